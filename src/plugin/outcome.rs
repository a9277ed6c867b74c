//! How a command ends, which decides the exit code.

/// Why a command gave up.
#[derive(Debug)]
pub enum Error {
    /// The user's arguments or input files are wrong.
    Usage(String),
    Failed(String),
}

impl Error {
    pub fn into_message(self) -> String {
        let (Self::Usage(message) | Self::Failed(message)) = self;
        message
    }
}

/// How a command that ran to its end came out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Conclusion {
    Fine,
    NeedsAttention,
}
