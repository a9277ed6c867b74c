//! Finds the end of a response's body, and the chunked coding in both directions.

use bytes::{Buf, Bytes};
use http::HeaderMap;

use super::Malformed;
use super::head::{EndOfHead, Framing, parse_trailers, write_field};
use crate::policy::MAX_HEAD_BYTES;

/// For a chunk's size with its extensions.
const MAX_SIZE_LINE: usize = 16 * 1024;
pub const CHUNK_END: &[u8] = b"\r\n";

/// What comes before a chunk's data. `length` must not be 0.
pub fn chunk_start(length: usize) -> Vec<u8> {
    format!("{length:X}\r\n").into_bytes()
}

pub fn last_chunk(trailers: &HeaderMap) -> Vec<u8> {
    let mut out = Vec::from("0\r\n");
    trailers.iter().for_each(|(name, value)| write_field(&mut out, name, value.as_bytes()));
    out.extend_from_slice(b"\r\n");
    out
}

#[derive(Debug, PartialEq, Eq)]
pub enum Decoded {
    Data(Bytes),
    /// These end the body too.
    Trailers(Box<HeaderMap>),
    End,
    NeedMore,
}

#[derive(Debug)]
pub enum Decoder {
    /// With the bytes that remain. At 0, any body has ended.
    Length(u64),
    UntilClose,
    ChunkSize,
    ChunkData(u64),
    ChunkEnd,
    Trailers(EndOfHead),
}

impl Decoder {
    pub fn new(framing: Framing) -> Self {
        match framing {
            Framing::Length(length) => Self::Length(length),
            Framing::Chunked => Self::ChunkSize,
            Framing::UntilClose => Self::UntilClose,
        }
    }

    /// Takes the next part of the body off the front of `input`, and never a byte beyond the body's end.
    pub fn decode(&mut self, input: &mut Bytes) -> Result<Decoded, Malformed> {
        loop {
            *self = match self {
                Self::Length(0) => return Ok(Decoded::End),
                _ if input.is_empty() => return Ok(Decoded::NeedMore),
                Self::UntilClose => return Ok(Decoded::Data(std::mem::take(input))),
                Self::ChunkData(0) => Self::ChunkEnd,
                Self::Length(left) | Self::ChunkData(left) => {
                    let data = input.split_to((*left).min(input.len() as u64) as usize);
                    *left -= data.len() as u64;
                    return Ok(Decoded::Data(data));
                }
                Self::ChunkSize => {
                    let Some(end) = memchr::memchr(b'\n', &input[..input.len().min(MAX_SIZE_LINE)]) else {
                        return need_more(input, MAX_SIZE_LINE, "a chunk's extensions are over 16 KiB");
                    };
                    let size = parse_chunk_size(&input[..end]).ok_or(Malformed("a chunk's size is malformed"))?;
                    // The last chunk's line feed stays, so that a blank line is found right after it too.
                    input.advance(end + usize::from(size > 0));
                    if size > 0 { Self::ChunkData(size) } else { Self::Trailers(EndOfHead::default()) }
                }
                Self::ChunkEnd if input[..] == *b"\r" => return Ok(Decoded::NeedMore),
                Self::ChunkEnd if input.starts_with(CHUNK_END) => {
                    input.advance(CHUNK_END.len());
                    Self::ChunkSize
                }
                Self::ChunkEnd => return Err(Malformed("a chunk is longer than its size")),
                Self::Trailers(end) => {
                    let Some(length) = end.find(&input[..input.len().min(MAX_HEAD_BYTES)]) else {
                        return need_more(input, MAX_HEAD_BYTES, "its trailers are over 64 KiB");
                    };
                    let section = input.split_to(length).slice(1..);
                    let trailers = (section != CHUNK_END).then(|| parse_trailers(&section)).transpose()?;
                    *self = Self::Length(0);
                    let trailers = trailers.filter(|trailers| !trailers.is_empty());
                    return Ok(trailers.map_or(Decoded::End, |trailers| Decoded::Trailers(Box::new(trailers))));
                }
            };
        }
    }
}

fn need_more(input: &[u8], limit: usize, too_long: &'static str) -> Result<Decoded, Malformed> {
    if input.len() < limit { Ok(Decoded::NeedMore) } else { Err(Malformed(too_long)) }
}

/// `line` lacks its line feed. httparse's own function would take an empty size for 0, which ends the body.
fn parse_chunk_size(line: &[u8]) -> Option<u64> {
    let line = line.strip_suffix(b"\r").filter(|line| !line.contains(&b'\r'))?;
    let (digits, rest) = line.split_at(line.iter().take_while(|byte| byte.is_ascii_hexdigit()).count());
    let after_spaces = rest.iter().find(|byte| !matches!(byte, b' ' | b'\t'));
    u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok().filter(|_| matches!(after_spaces, None | Some(b';')))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The body, its trailers and what follows it, when the bytes come `step` at a time.
    fn decode(wire: &str, step: usize) -> Result<(String, String, String), Malformed> {
        let (mut decoder, mut input, mut body) = (Decoder::new(Framing::Chunked), Bytes::new(), Vec::new());
        let mut pieces = wire.as_bytes().chunks(step);
        let trailers = loop {
            match decoder.decode(&mut input)? {
                Decoded::Data(data) => body.extend(data),
                Decoded::Trailers(trailers) => break format!("{trailers:?}"),
                Decoded::End => break String::new(),
                Decoded::NeedMore => input = [&input, pieces.next().ok_or(Malformed("cut"))?].concat().into(),
            }
        };
        let rest = input.into_iter().chain(pieces.flatten().copied()).collect();
        Ok((String::from_utf8(body).unwrap(), trailers, String::from_utf8(rest).unwrap()))
    }

    #[test]
    fn chunks_decode_alike_however_they_are_split_and_leave_what_follows() {
        let table = [
            ("0\r\n\r\n", "", ""),
            ("2\r\nab\r\n0A \t;x=\"y\"\r\n0123456789\r\n000;z\r\n\r\n", "ab0123456789", ""),
            ("2\r\n\r\n\r\n0\r\nX-Sum : 1\r\n 2\r\n\r\n", "\r\n", "{\"x-sum\": \"1 2\"}"),
        ];
        for ((wire, body, trailers), step) in table.into_iter().flat_map(|row| [1, 2, 3, 999].map(|step| (row, step))) {
            assert_eq!(decode(&format!("{wire}HTTP"), step), Ok((body.into(), trailers.into(), "HTTP".into())));
        }
    }

    #[test]
    fn a_body_whose_end_is_in_doubt_is_an_error() {
        let long = "x".repeat(70_000);
        let (long_line, long_trailer) = (format!("1;{long}\r\na\r\n"), format!("0\r\nX: {long}\r\n"));
        let starts =
            ["\r\n", "+1\r\na\r\n", "0x1\r\na\r\n", " 1\r\na\r\n", "1 1\r\na\r\n", "1\na\r\n", "1;\rx\r\na\r\n"];
        let more = ["1\r\nab\r\n", "1\r\na\n", "10000000000000001\r\na\r\n", "0\r\nHTTP/1.1 200 OK\r\n", &long_line];
        for start in starts.into_iter().chain(more).chain([&*long_trailer]) {
            for step in [7, 100_000] {
                let error = decode(&format!("{start}0\r\n\r\n"), step).unwrap_err();
                assert_ne!(error, Malformed("cut"), "{:?}", &start[..start.len().min(30)]);
            }
        }
    }
}
