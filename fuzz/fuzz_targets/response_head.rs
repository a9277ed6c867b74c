//! A response head that passes the watch has the same framing for a lenient parser as for a strict one, however it is
//! split, and only its status lines are changed.
#![no_main]

use doorstep::proxy::hyper_compat::lenient_head::HeadWatch;

const STATUS: &[u8] = b"HTTP/1.1 200 OK\r\n";

/// The framing fields that hyper's parser finds, with the switches that the proxy sets.
fn framing(head: &[u8]) -> Option<Vec<(String, Vec<u8>)>> {
    let mut fields = [httparse::EMPTY_HEADER; 256];
    let mut response = httparse::Response::new(&mut fields);
    let mut lenient = httparse::ParserConfig::default();
    lenient.allow_obsolete_multiline_headers_in_responses(true).allow_spaces_after_header_name_in_responses(true);
    lenient
        .ignore_invalid_headers_in_responses(true)
        .parse_response(&mut response, head)
        .ok()?
        .is_complete()
        .then_some(())?;
    let named = response.headers.iter().map(|field| (field.name.to_ascii_lowercase(), field.value.to_vec()));
    Some(named.filter(|(name, _)| name == "content-length" || name == "transfer-encoding").collect())
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&step, fields)) = bytes.split_first() else { return };
    let mut any = fields.to_vec();
    let _ = HeadWatch::default().feed(&mut any);
    assert!(any.iter().zip(fields).all(|(after, before)| (*after == b'\n') == (*before == b'\n')));

    // Two bytes stand for the names, which the fuzzer would be slow to find.
    let spell = |byte: &u8| match byte {
        0xF0 => b"Content-Length".to_vec(),
        0xF1 => b"transfer-encoding".to_vec(),
        other => vec![*other],
    };
    let head = [STATUS, &fields.iter().flat_map(spell).collect::<Vec<_>>(), b"\r\n\r\n"].concat();
    let (mut whole, mut split, mut watch) = (head.clone(), head.clone(), HeadWatch::default());
    let verdict = HeadWatch::default().feed(&mut whole);
    assert_eq!(split.chunks_mut(usize::from(step) + 1).try_for_each(|piece| watch.feed(piece)), verdict);
    assert!(whole == head && split == head);
    let (Ok(()), Some(found)) = (verdict, framing(&head)) else { return };

    // Each line that names a framing field must be strictly valid by itself, and be the one that was found.
    let lines = head[STATUS.len()..]
        .split_inclusive(|&byte| byte == b'\n')
        .take_while(|line| !matches!(*line, b"\n" | b"\r\n"));
    let strict = lines.filter_map(|line| {
        let name = line.split(|byte| b": \t".contains(byte)).next().unwrap().to_ascii_lowercase();
        (name == b"content-length" || name == b"transfer-encoding").then(|| {
            let (alone, mut fields) = ([line, b"\r\n"].concat(), [httparse::EMPTY_HEADER; 1]);
            httparse::parse_headers(&alone, &mut fields).unwrap();
            (fields[0].name.to_ascii_lowercase(), fields[0].value.to_vec())
        })
    });
    assert_eq!(found, strict.collect::<Vec<_>>());
});
