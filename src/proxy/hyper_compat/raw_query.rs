//! hyper refuses a query with a raw `"`, `<`, `>` or a byte that is not UTF-8, and cuts one off at a `#`. Scripts send
//! such queries, so over HTTP/1 those bytes are percent-encoded before hyper parses the request. The path is never
//! touched. A pipelined request, which no proxy sends, is not looked for.
//!
//! Needed by `a_raw_query_arrives_percent_encoded`.

use crate::policy::MAX_HEAD_BYTES;

fn starts_with_method(line: &[u8]) -> bool {
    memchr::memchr(b' ', line).is_some_and(|at| http::Method::from_bytes(&line[..at]).is_ok())
}

/// Whether `bytes` are the start of a request line, whose query hyper must not see until it is whole.
pub fn is_unfinished(bytes: &[u8]) -> bool {
    memchr::memchr(b'\n', bytes).is_none()
        && bytes.len() < MAX_HEAD_BYTES
        && memchr::memchr(b'?', bytes).is_some_and(|at| starts_with_method(&bytes[..at]))
}

/// `bytes` start at a request. Returns them with the query encoded, if the whole request line is there and needs that.
pub fn encode(bytes: &[u8]) -> Option<Vec<u8>> {
    let line = &bytes[..memchr::memchr(b'\n', bytes)?];
    let start = memchr::memchr2(b'?', b'#', line).filter(|&at| line[at] == b'?')?;
    let end = start + memchr::memchr(b' ', &line[start..])?;
    let is_request_line = matches!(&line[end..], b" HTTP/1.1\r" | b" HTTP/1.0\r") && starts_with_method(line);
    let query = &line[start..end];
    let is_utf8 = str::from_utf8(query).is_ok();
    let is_refused = |byte: &u8| b"\"<>#".contains(byte) || !is_utf8 && !byte.is_ascii();
    if !is_request_line || !query.iter().any(is_refused) {
        return None;
    }
    let mut encoded = bytes[..start].to_vec();
    for byte in query {
        match is_refused(byte) {
            true => encoded.extend(format!("%{byte:02X}").bytes()),
            false => encoded.push(*byte),
        }
    }
    encoded.extend(&bytes[end..]);
    Some(encoded)
}
