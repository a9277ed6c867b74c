//! Small helpers for the text of the report.

/// Makes a sentence of one of the settings' remedies.
pub fn sentence(remedy: &str) -> String {
    let mut letters = remedy.chars();
    let first = letters.next().map(|first| first.to_ascii_uppercase());
    first.into_iter().chain(letters).chain((!remedy.contains(": ")).then_some('.')).collect()
}

/// Such as `1 request` or `2 requests`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
