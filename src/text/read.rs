//! Decoding a file's bytes.

/// Decodes UTF-8, or UTF-16 that starts with a byte order mark. An invalid byte becomes U+FFFD, and every kind of line
/// end becomes `\n`.
pub fn decode_lossy(bytes: &[u8]) -> String {
    // Files joined with `cat` have a byte order mark at the start of each part.
    encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n").replace('\r', "\n").replace('\u{FEFF}', "")
}

/// Like [`decode_lossy`], for text in which every character matters, such as a password.
pub fn decode(bytes: &[u8]) -> Result<String, String> {
    let text = decode_lossy(bytes);
    match text.lines().position(is_garbled) {
        Some(index) => Err(format!("line {} is not UTF-8 text; save it as UTF-8", index + 1)),
        None => Ok(text),
    }
}

/// Whether decoded text had invalid bytes, or has the NULs of a binary file or of UTF-16 without a byte order mark.
pub fn is_garbled(text: &str) -> bool {
    text.contains(['\0', char::REPLACEMENT_CHARACTER])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_encoding_gives_the_same_text() {
        let saved = "\u{FEFF}a = \"é\"\r\nb\r";
        let little: Vec<u8> = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big: Vec<u8> = saved.encode_utf16().flat_map(u16::to_be_bytes).collect();
        for bytes in [saved.as_bytes(), &little, &big] {
            assert_eq!(decode(bytes).unwrap(), "a = \"é\"\nb\n");
        }
        for bytes in [&little[..5], &little[2..], &big[2..]] {
            assert!(decode(bytes).unwrap_err().contains("save it as UTF-8"));
        }
    }

    #[test]
    fn an_invalid_byte_is_replaced_or_reported_with_its_line() {
        assert_eq!(decode_lossy(b"a # caf\xE9\r\n"), "a # caf\u{FFFD}\n");
        assert!(decode(b"fine\ncaf\xE9").unwrap_err().starts_with("line 2 "));
    }
}
