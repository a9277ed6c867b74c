//! Dates, sizes, lists and paragraphs, formatted for people.

use std::borrow::Cow;
use std::time::{SystemTime, UNIX_EPOCH};

use bytesize::ByteSize;
use textwrap::{Options, WordSplitter};

use super::escape::printable;

/// Formats a time as in RFC 3339, to the second.
pub fn date(time: SystemTime) -> String {
    humantime::format_rfc3339_seconds(time.max(UNIX_EPOCH)).to_string()
}

/// Formats a number of bytes in binary units, such as `1.5 MiB`.
pub fn size(bytes: u64) -> String {
    ByteSize(bytes).display().iec().to_string()
}

/// Joins items with commas.
pub fn list<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// Such as `1 request` or `2 requests`.
pub fn counted(count: impl ToString, noun: &str) -> String {
    let count = count.to_string();
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}

/// Cuts text to at most `max_bytes`, and marks the cut.
pub fn shorten(text: &str, max_bytes: usize) -> Cow<'_, str> {
    if text.len() <= max_bytes {
        text.into()
    } else {
        format!("{}...", &text[..text.floor_char_boundary(max_bytes)]).into()
    }
}

/// As much of a bad value as a message may quote.
pub fn excerpt(value: &str) -> Cow<'_, str> {
    shorten(value, 100)
}

/// Escapes a paragraph and wraps it. The first line starts with `label`, and the others are indented as far. Lines
/// break only at spaces, so that a path or a flag can be copied.
pub fn wrap(label: &str, paragraph: &str, width: usize) -> String {
    let (label, paragraph) = (printable(label), printable(paragraph));
    let indent = " ".repeat(label.chars().count());
    let options = Options::new(width).break_words(false).word_splitter(WordSplitter::NoHyphenation);
    let lines = textwrap::wrap(&paragraph, options.initial_indent(&label).subsequent_indent(&indent));
    lines.iter().flat_map(|line| [line.trim_end(), "\n"]).collect()
}

/// Formats a duration in one unit, rounded down.
pub fn rough_duration(seconds: u64) -> String {
    match seconds {
        ..120 => format!("{seconds} s"),
        120..7200 => format!("{} min", seconds / 60),
        7200..172_800 => format!("{} h", seconds / 3600),
        _ => format!("{} days", seconds / 86_400),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_is_shown_in_its_largest_binary_unit() {
        let shown = [0, 1023, 1024, 1536, 1 << 20, 1 << 30, 1 << 40].map(size);
        assert_eq!(shown, ["0 B", "1023 B", "1.0 KiB", "1.5 KiB", "1.0 MiB", "1.0 GiB", "1.0 TiB"]);
    }

    #[test]
    fn wrapping_keeps_words_whole_and_escapes_line_ends() {
        assert_eq!(wrap("Fix: ", "a bcd --long-flag e\nf", 10), "Fix: a bcd\n     --long-flag\n     e\\nf\n");
        assert_eq!(wrap("Fix: ", "--long-flag", 10), "Fix: --long-flag\n");
    }
}
