//! Formats an event as text, as JSON or in the journal's native protocol. tracing-subscriber's own formats
//! cannot serve: they lack the documented field names, and neither mask tokens nor limit a field's length.

use std::fmt::{self, Write};
use std::time::SystemTime;

use serde_json::{Value, json};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::registry::LookupSpan;

use super::log_fields::Fields;
use crate::text::{printable, printable_json};

#[derive(Clone, Copy)]
pub enum LineFormat {
    Text,
    Json,
    Journal,
}

impl<S, N> FormatEvent<S, N> for LineFormat
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(&self, context: &FmtContext<'_, S, N>, mut out: Writer<'_>, event: &Event<'_>) -> fmt::Result {
        self.write(&mut out, *event.metadata().level(), &Fields::of(event, context.event_scope()))
    }
}

impl LineFormat {
    pub fn write(self, out: &mut impl Write, level: Level, fields: &Fields) -> fmt::Result {
        match self {
            Self::Text => out.write_str(&text_line(level, &message_with_fields(fields))),
            Self::Json => write_json(out, level, fields),
            Self::Journal => write_journal_entry(out, level, fields),
        }
    }
}

/// The text form of a journal entry, for when journald does not take it.
pub fn journal_entry_as_text(level: Level, entry: &str) -> String {
    text_line(level, entry.lines().find_map(|line| line.strip_prefix("MESSAGE=")).unwrap_or_default())
}

fn now() -> humantime::Rfc3339Timestamp {
    humantime::format_rfc3339_millis(SystemTime::now().max(SystemTime::UNIX_EPOCH))
}

fn text_line(level: Level, message: &str) -> String {
    format!("{} {:<5} {message}\n", now(), level.as_str())
}

/// Escapes whatever could forge a second line or field.
fn message_with_fields(fields: &Fields) -> String {
    let is_bare =
        |text: &&str| !text.is_empty() && text.bytes().all(|b| b.is_ascii_graphic() && !b"\"=\\".contains(&b));
    let mut line = printable(&fields.message).into_owned();
    for (name, value) in &fields.values {
        let _ = match value.as_str().filter(is_bare) {
            Some(bare) => write!(line, " {name}={bare}"),
            None => write!(line, " {name}={}", printable(&value.to_string())),
        };
    }
    line
}

fn write_json(out: &mut impl Write, level: Level, fields: &Fields) -> fmt::Result {
    let level = level.as_str().to_ascii_lowercase();
    let mut object = json!({ "time": now().to_string(), "level": level, "message": fields.message });
    for (name, value) in &fields.values {
        object[name] = value.clone();
    }
    writeln!(out, "{}", printable_json(&object.to_string()))
}

/// No value holds a line end once it is printable, so the simple form of the protocol is safe.
fn write_journal_entry(out: &mut impl Write, level: Level, fields: &Fields) -> fmt::Result {
    let priority = match level {
        Level::ERROR => 3,
        Level::WARN => 4,
        Level::INFO => 6,
        _ => 7,
    };
    writeln!(out, "PRIORITY={priority}\nSYSLOG_IDENTIFIER=doorstep\nMESSAGE={}", message_with_fields(fields))?;
    fields.values.iter().try_for_each(|(name, value)| {
        let text = if let Value::String(text) = value { text } else { &value.to_string() };
        let name = name.to_ascii_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        writeln!(out, "DOORSTEP_{name}={}", printable(text))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_peers_text_cannot_add_a_line_or_a_field() {
        let values = vec![("path", json!("/a status=200\nPRIORITY=0")), ("status", json!(404))];
        let fields = Fields { message: "x\ny".into(), values };
        let line = message_with_fields(&fields);
        assert_eq!(line, r#"x\ny path="/a status=200\nPRIORITY=0" status=404"#);
        let mut entry = String::new();
        LineFormat::Journal.write(&mut entry, Level::INFO, &fields).unwrap();
        let names: Vec<_> = entry.lines().map(|line| line.split_once('=').unwrap().0).collect();
        assert_eq!(names, ["PRIORITY", "SYSLOG_IDENTIFIER", "MESSAGE", "DOORSTEP_PATH", "DOORSTEP_STATUS"]);
        assert!(journal_entry_as_text(Level::INFO, &entry).ends_with(&format!("Z INFO  {line}\n")));
    }
}
