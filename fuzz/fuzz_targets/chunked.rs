//! A chunked body decodes alike however it is split, its sizes are those that httparse reads, and what is encoded comes
//! back whole.
#![no_main]

use bytes::Bytes;
use doorstep::proxy::http1::body::{CHUNK_END, Decoded, Decoder, chunk_start, last_chunk};
use doorstep::proxy::http1::head::Framing;
use http::HeaderMap;

/// The body, its trailers, and how many bytes follow it. `None` if it is malformed or cut short.
fn decode(wire: &[u8], step: usize) -> Option<(Vec<u8>, HeaderMap, usize)> {
    let (mut decoder, mut input, mut body) = (Decoder::new(Framing::Chunked), Bytes::new(), Vec::new());
    let mut pieces = wire.chunks(step);
    let trailers = loop {
        match decoder.decode(&mut input).ok()? {
            Decoded::Data(data) => body.extend(data),
            Decoded::Trailers(trailers) => break *trailers,
            Decoded::End => break HeaderMap::new(),
            Decoded::NeedMore => input = [&input, pieces.next()?].concat().into(),
        }
    };
    Some((body, trailers, input.len() + pieces.flatten().count()))
}

/// `None` if httparse refuses a size, as it does one with over 16 digits.
fn data_by_httparse(mut wire: &[u8]) -> Option<Vec<u8>> {
    let mut body = Vec::new();
    while let (start, size @ 1..) = httparse::parse_chunk_size(wire).ok()?.unwrap() {
        let (data, rest) = wire[start..].split_at(size as usize);
        body.extend(data);
        wire = rest.strip_prefix(b"\r\n").unwrap();
    }
    Some(body)
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((step, wire)) = bytes.split_first().map(|(&step, wire)| (usize::from(step) + 1, wire)) else { return };
    let whole = decode(wire, usize::MAX);
    assert_eq!(decode(wire, step), whole);
    if let Some((body, ..)) = &whole {
        assert!(data_by_httparse(wire).is_none_or(|expected| expected == *body));
    }

    let trailers = whole.map(|(_, trailers, _)| trailers).unwrap_or_default();
    let chunks = wire.chunks(step).flat_map(|data| [&chunk_start(data.len()), data, CHUNK_END].concat());
    let encoded: Vec<_> = chunks.chain(last_chunk(&trailers)).chain(*b"next").collect();
    assert_eq!(decode(&encoded, step + 7), Some((wire.to_vec(), trailers, 4)));
});
