//! Where log lines go: stderr, or journald's socket.

use std::io::{self, Write};
use std::os::unix::net::UnixDatagram;

use tracing::Level;

use super::log_line::{LineFormat, journal_entry_as_text};

const JOURNAL: &str = "/run/systemd/journal/socket";

pub enum Sink {
    Text,
    Json,
    Journal(UnixDatagram),
}

impl Sink {
    pub fn journal() -> io::Result<Self> {
        let socket = UnixDatagram::unbound()?;
        socket.send_to(&[], JOURNAL)?;
        Ok(Self::Journal(socket))
    }

    pub fn line_format(&self) -> LineFormat {
        match self {
            Self::Text => LineFormat::Text,
            Self::Json => LineFormat::Json,
            Self::Journal(_) => LineFormat::Journal,
        }
    }

    /// May block. An error on stderr is ignored, since there is nowhere left to report it.
    pub fn write(&self, level: Level, line: &[u8]) {
        let _ = match self {
            Self::Text | Self::Json => io::stderr().write_all(line),
            Self::Journal(socket) => socket.send_to(line, JOURNAL).map(drop).or_else(|_| {
                io::stderr().write_all(journal_entry_as_text(level, &String::from_utf8_lossy(line)).as_bytes())
            }),
        };
    }
}

/// The variable is inherited by children whose stderr goes elsewhere, so it must name our own.
pub fn is_stderr_the_journal() -> bool {
    let ours = rustix::fs::fstat(io::stderr()).map(|stat| format!("{}:{}", stat.st_dev, stat.st_ino));
    std::env::var("JOURNAL_STREAM").is_ok_and(|stream| ours == Ok(stream))
}
