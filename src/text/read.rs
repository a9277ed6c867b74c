//! Reading a file, and decoding it.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE};

/// Reads a whole file of at most `limit_mib` MiB.
pub fn read_file(path: &Path, limit_mib: u64) -> io::Result<Vec<u8>> {
    let limit = limit_mib << 20;
    let mut bytes = Vec::new();
    File::open(path)?.take(limit + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit {
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, format!("it is larger than {limit_mib} MiB")));
    }
    Ok(bytes)
}

/// Decodes UTF-8 or UTF-16, with or without a byte order mark, and turns every kind of line end into `\n`.
pub fn decode(bytes: &[u8]) -> Result<String, String> {
    decode_checking(bytes, |line| line)
}

/// Like [`decode`], but lets a `#` comment be in a legacy code page, since nothing reads it.
pub fn decode_commented(bytes: &[u8]) -> Result<String, String> {
    decode_checking(bytes, |line| line.split('#').next().unwrap_or_default())
}

/// `checked_part` picks the part of a line in which an invalid byte is an error.
fn decode_checking(bytes: &[u8], checked_part: fn(&str) -> &str) -> Result<String, String> {
    // The library knows UTF-16 only by its byte order mark, and files without one have always been accepted.
    let unmarked = match bytes {
        [1..=0x7F, 0, ..] => UTF_16LE,
        [0, 1..=0x7F, ..] => UTF_16BE,
        _ => UTF_8,
    };
    let (text, encoding, has_errors) = unmarked.decode(bytes);
    // Files joined with `cat` have a byte order mark at the start of each part.
    let text = text.replace("\r\n", "\n").replace('\r', "\n").replace('\u{FEFF}', "");
    if !has_errors {
        return Ok(text);
    }
    if encoding != UTF_8 {
        return Err("it is broken UTF-16 text; save the file as UTF-8".into());
    }
    match text.lines().position(|line| checked_part(line).contains(char::REPLACEMENT_CHARACTER)) {
        Some(index) => Err(format!("line {} is not UTF-8 text; save the file as UTF-8", index + 1)),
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
