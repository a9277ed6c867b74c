//! Escaping, so that untrusted text stays text on a terminal and in a log, and writing it to stdout.

use std::borrow::Cow;
use std::io::{self, Write};

/// Whether a character could start a new line, drive a terminal or reorder the text around it.
fn is_unsafe(c: char) -> bool {
    c.is_control() || matches!(c, '\u{200B}'..='\u{200F}' | '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
}

fn escape(text: &str, needs_it: impl Fn(char) -> bool, escaped: impl Fn(char) -> String) -> Cow<'_, str> {
    if !text.contains(&needs_it) {
        return Cow::Borrowed(text);
    }
    text.chars().map(|c| if needs_it(c) { escaped(c) } else { c.to_string() }).collect()
}

/// Escapes whatever is not safe on one line of a terminal or a log.
pub fn printable(text: &str) -> Cow<'_, str> {
    escape(text, is_unsafe, |c| c.escape_default().to_string())
}

/// Escapes the unsafe characters in serialised JSON, whose own escapes stop at U+001F.
pub fn printable_json(json: &str) -> Cow<'_, str> {
    escape(json, |c| c > '\u{1F}' && is_unsafe(c), |c| format!("\\u{:04x}", u32::from(c)))
}

/// Writes to stdout. A pipe that its reader has closed, as `head` does, is not an error.
pub fn print(text: &str) -> Result<(), String> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(format!("cannot print: {error}")),
        _ => Ok(()),
    }
}

pub fn print_json(value: &impl serde::Serialize) -> Result<(), String> {
    let json = serde_json::to_string_pretty(value).map_err(|error| error.to_string())?;
    print(&format!("{}\n", printable_json(&json)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_escaped() {
        assert_eq!(printable("é\n\x1b[2J\u{202E}\u{9b}"), r"é\n\u{1b}[2J\u{202e}\u{9b}");
    }
}
