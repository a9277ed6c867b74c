//! A response's head has the same end however it is split, and only a strictly valid line can decide its framing.
#![no_main]

use doorstep::proxy::http1::head::{EndOfHead, Framing, parse_response};
use http::HeaderMap;

const STATUS: &[u8] = b"HTTP/1.1 200 OK\r\n";

/// The value of each line that starts with this name. Each must be valid by itself, and not be folded.
fn strict_values(head: &[u8], wanted: &str) -> Vec<String> {
    let lines: Vec<_> = head[STATUS.len()..].split_inclusive(|&byte| byte == b'\n').collect();
    let named = lines.windows(2).filter(|pair| {
        pair[0].split(|byte| b": \t".contains(byte)).next().unwrap().eq_ignore_ascii_case(wanted.as_bytes())
    });
    let value = |pair: &[&[u8]]| {
        assert!(!b" \t".contains(&pair[1][0]));
        let (alone, mut fields) = ([pair[0], b"\r\n"].concat(), [httparse::EMPTY_HEADER; 1]);
        httparse::parse_headers(&alone, &mut fields).unwrap();
        String::from_utf8_lossy(fields[0].value).to_lowercase()
    };
    named.map(value).collect()
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&step, fields)) = bytes.split_first() else { return };
    if let Some(end) = EndOfHead::default().find(fields) {
        let _ = parse_response(&fields[..end].to_vec().into(), step % 2 == 0, HeaderMap::new());
    }

    // Some bytes stand for words, which the fuzzer would be slow to find.
    let spell = |byte: &u8| match byte {
        0xF0 => b"Content-Length".to_vec(),
        0xF1 => b"transfer-encoding".to_vec(),
        0xF2 => b"chunked".to_vec(),
        other => vec![*other],
    };
    let wire = [STATUS, &fields.iter().flat_map(spell).collect::<Vec<_>>(), b"\r\n\r\n"].concat();
    let (end, mut split) = (EndOfHead::default().find(&wire).unwrap(), EndOfHead::default());
    let mut lengths = (0..wire.len()).step_by(usize::from(step) + 1).chain([wire.len()]);
    assert_eq!(lengths.find_map(|length| split.find(&wire[..length])), Some(end));

    let head = &wire[..end];
    let Ok(response) = parse_response(&head.to_vec().into(), false, HeaderMap::new()) else { return };
    let (lengths, codings) = (strict_values(head, "content-length"), strict_values(head, "transfer-encoding"));
    match response.framing {
        Framing::Chunked => assert!(codings == ["chunked"] && (lengths.is_empty() || !response.is_keep_alive)),
        Framing::UntilClose => assert!(codings.is_empty() && lengths.is_empty() && !response.is_keep_alive),
        Framing::Length(length) => {
            let mut numbers = lengths.iter().flat_map(|value| value.split(',')).map(str::trim);
            assert!(codings.is_empty() && !lengths.is_empty());
            assert!(numbers.all(|number| !number.starts_with('+') && number.parse() == Ok(length)));
        }
    }
});
