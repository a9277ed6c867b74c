//! Log records as text, as JSON and in the journal's native protocol.

use std::fmt::Write as _;
use std::io::{self, Write};
use std::os::unix::net::UnixDatagram;
use std::time::SystemTime;

use serde_json::{Value, json};
use tracing::Level;

use crate::settings::LogFormat;
use crate::text::printable;

const JOURNAL: &str = "/run/systemd/journal/socket";

pub struct Record {
    pub time: SystemTime,
    pub level: Level,
    pub message: String,
    pub fields: Vec<(&'static str, Value)>,
}

pub enum Sink {
    Text,
    Json,
    Journal(UnixDatagram),
}

impl Sink {
    /// Also returns why, if the format that was asked for cannot be had.
    pub fn open(format: LogFormat) -> (Self, Option<String>) {
        match format {
            LogFormat::Json => (Self::Json, None),
            LogFormat::Text => (Self::Text, None),
            LogFormat::Auto if !is_stderr_the_journal() => (Self::Text, None),
            _ => match UnixDatagram::unbound().and_then(|socket| socket.send_to(&[], JOURNAL).map(|_| socket)) {
                Ok(socket) => (Self::Journal(socket), None),
                Err(error) => (Self::Text, Some(format!("cannot reach journald ({error}); logging to stderr"))),
            },
        }
    }

    /// A log that cannot be written has nowhere to say so.
    pub fn write(&self, record: &Record) {
        let time = humantime::format_rfc3339_millis(record.time.max(SystemTime::UNIX_EPOCH));
        let line = match self {
            Self::Journal(socket) if socket.send_to(&record.journal_entry(), JOURNAL).is_ok() => return,
            Self::Text | Self::Journal(_) => format!("{time} {:<5} {}\n", record.level.as_str(), record.line()),
            Self::Json => {
                let level = record.level.as_str().to_ascii_lowercase();
                let mut object = json!({ "time": time.to_string(), "level": level, "message": record.message });
                for (name, value) in &record.fields {
                    object[name] = value.clone();
                }
                format!("{}\n", crate::text::printable_json(&object.to_string()))
            }
        };
        let _ = io::stderr().write_all(line.as_bytes());
    }
}

impl Record {
    /// The message and its fields, with nothing in them that could forge a second line or field.
    fn line(&self) -> String {
        let mut line = printable(&self.message).into_owned();
        for (name, value) in &self.fields {
            let is_bare =
                |text: &&str| !text.is_empty() && text.bytes().all(|b| b.is_ascii_graphic() && !b"\"=\\".contains(&b));
            let _ = match value.as_str().filter(is_bare) {
                Some(bare) => write!(line, " {name}={bare}"),
                None => write!(line, " {name}={}", printable(&value.to_string())),
            };
        }
        line
    }

    /// No value holds a line end once it is printable, so the simple form of the protocol is safe.
    fn journal_entry(&self) -> Vec<u8> {
        let priority = match self.level {
            Level::ERROR => 3,
            Level::WARN => 4,
            Level::INFO => 6,
            _ => 7,
        };
        let mut entry = format!("PRIORITY={priority}\nSYSLOG_IDENTIFIER=doorstep\nMESSAGE={}\n", self.line());
        for (name, value) in &self.fields {
            let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            let name = name.to_ascii_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
            let _ = writeln!(entry, "DOORSTEP_{name}={}", printable(&text));
        }
        entry.into_bytes()
    }
}

/// The variable is inherited by children whose stderr goes elsewhere, so it must name our own.
fn is_stderr_the_journal() -> bool {
    let ours = rustix::fs::fstat(io::stderr()).map(|stat| format!("{}:{}", stat.st_dev, stat.st_ino));
    std::env::var("JOURNAL_STREAM").is_ok_and(|stream| ours == Ok(stream))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_peers_text_cannot_add_a_line_or_a_field() {
        let fields = vec![("path", json!("/a status=200\nPRIORITY=0")), ("status", json!(404))];
        let record = Record { time: SystemTime::now(), level: Level::INFO, message: "x\ny".into(), fields };
        assert_eq!(record.line(), r#"x\ny path="/a status=200\nPRIORITY=0" status=404"#);
        let entry = String::from_utf8(record.journal_entry()).unwrap();
        let names: Vec<_> = entry.lines().map(|line| line.split_once('=').unwrap().0).collect();
        assert_eq!(names, ["PRIORITY", "SYSLOG_IDENTIFIER", "MESSAGE", "DOORSTEP_PATH", "DOORSTEP_STATUS"]);
    }
}
