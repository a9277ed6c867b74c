//! An error message with its remedy.

use std::borrow::Cow;
use std::path::Path;
use std::{fmt, io};

use super::format::{excerpt, shorten};

/// Something wrong with what a user gave us, and what to do about it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub what: String,
    pub remedy: String,
}

impl Fault {
    pub fn new(what: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { what: what.into(), remedy: remedy.into() }
    }

    /// Cuts each quotation of a long `value` down to its start.
    pub fn quoting_briefly(self, value: &str) -> Self {
        match excerpt(value) {
            Cow::Borrowed(_) => self,
            Cow::Owned(start) => Self::new(self.what.replace(value, &start), self.remedy.replace(value, &start)),
        }
    }

    pub fn unreadable(path: &Path, error: &io::Error) -> Self {
        let remedy = match error.kind() {
            io::ErrorKind::PermissionDenied => "let the user that runs doorstep read the file and enter its folders",
            _ => "check that the path names the right file",
        };
        Self::new(format!("cannot read {}: {error}", shorten(&path.to_string_lossy(), 1000)), remedy)
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}; {}", self.what, self.remedy)
    }
}
