//! Adding and removing lines of a file, in the form in which it was saved. Every other byte stays.

use std::collections::{BTreeMap, BTreeSet};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

/// The file, a blank line, and then `lines`.
pub fn append(file: &[u8], lines: &str) -> Vec<u8> {
    let mut saved = SavedFile::new(file);
    let is_blank = |line: &[u8]| matches!(line, b"\n" | b"\r" | b"\r\n");
    let gap = if saved.lines.last().is_some_and(|last| !is_blank(last)) { "\n" } else { "" };
    saved.insert(saved.lines.len(), &format!("{gap}{lines}"));
    saved.into_bytes()
}

/// Lines are counted from 1.
pub fn insert_after_lines(file: &[u8], texts: &BTreeMap<usize, String>) -> Vec<u8> {
    let mut saved = SavedFile::new(file);
    texts.iter().rev().for_each(|(number, text)| saved.insert(*number, text));
    saved.into_bytes()
}

pub fn remove_lines(file: &[u8], numbers: &BTreeSet<usize>) -> Vec<u8> {
    let mut saved = SavedFile::new(file);
    saved.lines = (1..).zip(saved.lines).filter(|(number, _)| !numbers.contains(number)).map(|it| it.1).collect();
    saved.into_bytes()
}

struct SavedFile<'a> {
    byte_order_mark: &'a [u8],
    encoding: &'static Encoding,
    /// Each with its line end. UTF-16 is held as UTF-8, and any other bytes as they are.
    lines: Vec<Vec<u8>>,
}

impl<'a> SavedFile<'a> {
    fn new(file: &'a [u8]) -> Self {
        let (encoding, length) = Encoding::for_bom(file).unwrap_or((UTF_8, 0));
        let (byte_order_mark, body) = file.split_at(length);
        let is_wide = [UTF_16LE, UTF_16BE].contains(&encoding);
        let body =
            if is_wide { encoding.decode_without_bom_handling(body).0.as_bytes().to_vec() } else { body.to_vec() };
        let is_one_line = |byte: &u8, next: &u8| *byte != b'\n' && (*byte != b'\r' || *next == b'\n');
        Self { byte_order_mark, encoding, lines: body.chunk_by(is_one_line).map(<[u8]>::to_vec).collect() }
    }

    fn insert(&mut self, index: usize, text: &str) {
        let is_used = |end: &&str| self.lines.iter().any(|line| line.ends_with(end.as_bytes()));
        let line_end = ["\r\n", "\n", "\r"].into_iter().find(is_used).unwrap_or("\n");
        if let Some(last) = self.lines[..index].last_mut().filter(|line| !matches!(line.last(), Some(b'\n' | b'\r'))) {
            last.extend(line_end.bytes());
        }
        self.lines.insert(index, text.replace('\n', line_end).into());
    }

    /// The library reads UTF-16, but does not write it.
    fn into_bytes(self) -> Vec<u8> {
        let body = self.lines.concat();
        let wide =
            |to_bytes: fn(u16) -> [u8; 2]| String::from_utf8_lossy(&body).encode_utf16().flat_map(to_bytes).collect();
        let body: Vec<u8> = match self.encoding {
            encoding if encoding == UTF_16LE => wide(u16::to_le_bytes),
            encoding if encoding == UTF_16BE => wide(u16::to_be_bytes),
            _ => body,
        };
        [self.byte_order_mark, &body].concat()
    }
}
