//! Decoding a file's bytes.

use std::io::{self, Read};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

const BROKEN_UTF16: &str = "it is broken UTF-16 text; save the file as UTF-8";

pub fn not_utf8(line: usize) -> String {
    format!("line {line} is not UTF-8 text; save the file as UTF-8")
}

/// The library knows UTF-16 only by its byte order mark, and files without one have always been accepted.
pub(super) fn unmarked_encoding(start: &[u8]) -> &'static Encoding {
    match start {
        [1..=0x7F, 0, ..] => UTF_16LE,
        [0, 1..=0x7F, ..] => UTF_16BE,
        _ => UTF_8,
    }
}

/// Decodes a file of any size in little memory, until `take` returns false. Line ends stay as they are, and bytes that
/// are not UTF-8 become U+FFFD. Broken UTF-16 is an error of the kind `InvalidData`.
pub fn decode_in_pieces(mut source: impl Read, mut take: impl FnMut(&str) -> bool) -> io::Result<()> {
    const PIECE: usize = 16 << 10;
    // A byte becomes at most three, and a few may be left over from the piece before.
    let (mut bytes, mut text, mut decoder) = (Vec::new(), String::with_capacity(4 * PIECE), None);
    loop {
        bytes.clear();
        text.clear();
        let is_last = source.by_ref().take(PIECE as u64).read_to_end(&mut bytes)? < PIECE;
        let decoder = decoder.get_or_insert_with(|| unmarked_encoding(&bytes).new_decoder());
        let (_, _, has_errors) = decoder.decode_to_string(&bytes, &mut text, is_last);
        if has_errors && decoder.encoding() != UTF_8 {
            return Err(io::Error::new(io::ErrorKind::InvalidData, BROKEN_UTF16));
        }
        if !take(&text) || is_last {
            return Ok(());
        }
    }
}

/// Decodes UTF-8 or UTF-16, with or without a byte order mark, and turns every kind of line end into `\n`.
pub fn decode(bytes: &[u8]) -> Result<String, String> {
    decode_checking(bytes, |line| line)
}

/// Like [`decode`], but lets a `#` comment be in a legacy code page, since nothing reads it.
pub fn decode_commented(bytes: &[u8]) -> Result<String, String> {
    decode_checking(bytes, |line| line.split('#').next().unwrap_or_default())
}

/// Like [`decode`], but an invalid byte becomes U+FFFD, for a file whose other lines must still count.
pub fn decode_lossy(bytes: &[u8]) -> String {
    decode_lines(bytes).0
}

fn decode_lines(bytes: &[u8]) -> (String, &'static Encoding, bool) {
    let (text, encoding, has_errors) = unmarked_encoding(bytes).decode(bytes);
    // Files joined with `cat` have a byte order mark at the start of each part.
    (text.replace("\r\n", "\n").replace('\r', "\n").replace('\u{FEFF}', ""), encoding, has_errors)
}

/// `checked_part` picks the part of a line in which an invalid byte is an error.
fn decode_checking(bytes: &[u8], checked_part: fn(&str) -> &str) -> Result<String, String> {
    let (text, encoding, has_errors) = decode_lines(bytes);
    if !has_errors {
        return Ok(text);
    }
    if encoding != UTF_8 {
        return Err(BROKEN_UTF16.into());
    }
    match text.lines().position(|line| checked_part(line).contains(char::REPLACEMENT_CHARACTER)) {
        Some(index) => Err(not_utf8(index + 1)),
        None => Ok(text),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_encoding_gives_the_same_text() {
        let saved = "\u{FEFF}a = \"é\"\r\nb\r";
        let little: Vec<u8> = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big: Vec<u8> = saved.encode_utf16().flat_map(u16::to_be_bytes).collect();
        for bytes in [saved.as_bytes(), &little, &little[2..], &big, &big[2..]] {
            assert_eq!(decode(bytes).unwrap(), "a = \"é\"\nb\n");
        }
        assert!(decode(&little[..5]).unwrap_err().contains("UTF-16"));
    }

    #[test]
    fn a_legacy_code_page_passes_only_in_comments() {
        assert_eq!(decode_commented(b"a # caf\xE9\r\n").unwrap(), "a # caf\u{FFFD}\n");
        assert!(decode_commented(b"# fine\ncaf\xE9 # not").unwrap_err().starts_with("line 2 "));
    }
}
