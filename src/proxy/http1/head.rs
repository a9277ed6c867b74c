//! Writes a request's head, and parses a response's.

use std::mem::MaybeUninit;

use bytes::Bytes;
use http::header::{CONNECTION, CONTENT_LENGTH, TRANSFER_ENCODING, UPGRADE};
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode, Version, request, response};
use hyper::ext::ReasonPhrase;

use super::Malformed;
use crate::policy::MAX_FIELDS;
use crate::policy::fields::is_chunked;

/// Finds the blank line that ends a head or a trailer section, without searching any byte twice.
#[derive(Debug, Default)]
pub struct EndOfHead {
    searched: usize,
}

impl EndOfHead {
    /// The length of the head, if `bytes` hold all of it. Each call must have the same bytes as before, or more.
    pub fn find(&mut self, bytes: &[u8]) -> Option<usize> {
        let start = self.searched.saturating_sub(2);
        let end = memchr::memchr_iter(b'\n', &bytes[start..]).find_map(|at| match bytes[start + at + 1..] {
            [b'\n', ..] => Some(start + at + 2),
            [b'\r', b'\n', ..] => Some(start + at + 3),
            _ => None,
        });
        self.searched = if end.is_some() { 0 } else { bytes.len() };
        end
    }
}

/// `length` is the body's, and `None` makes it chunked. It alone decides the framing, whatever the headers say.
/// Returns the head, and whether it lets the connection be used again.
pub fn write_request(head: &request::Parts, length: Option<u64>) -> (Vec<u8>, bool) {
    let mut out = Vec::with_capacity(1000);
    for text in [head.method.as_str(), " ", head.uri.path()] {
        out.extend_from_slice(text.as_bytes());
    }
    if let Some(query) = head.uri.query() {
        out.push(b'?');
        out.extend_from_slice(query.as_bytes());
    }
    out.extend_from_slice(b" HTTP/1.1\r\n");
    let (mut has_length, mut is_keep_alive) = (false, true);
    for (name, value) in &head.headers {
        if name == CONTENT_LENGTH || name == TRANSFER_ENCODING {
            has_length = true;
            continue;
        }
        is_keep_alive &= name != CONNECTION || !lists(value, "close");
        let start = out.len();
        write_field(&mut out, name, value.as_bytes());
        // Some apps compare names by case, and know only the spelling that Traefik gives them.
        if name.as_str().starts_with("sec-websocket-") && head.headers.contains_key(UPGRADE) {
            out[start + "sec-web".len()] = b'S';
        }
    }
    match length {
        Some(0) if !has_length => {}
        Some(length) => write_field(&mut out, &CONTENT_LENGTH, itoa::Buffer::new().format(length).as_bytes()),
        None => write_field(&mut out, &TRANSFER_ENCODING, b"chunked"),
    }
    out.extend_from_slice(b"\r\n");
    (out, is_keep_alive)
}

/// With the name in Title-Case.
pub fn write_field(out: &mut Vec<u8>, name: &HeaderName, value: &[u8]) {
    let name = name.as_str().as_bytes();
    out.reserve(name.len() + value.len() + 4);
    let start = out.len();
    out.extend_from_slice(name);
    out[start].make_ascii_uppercase();
    for (before, byte) in name.iter().zip(&mut out[start + 1..]) {
        if *before == b'-' {
            byte.make_ascii_uppercase();
        }
    }
    out.extend_from_slice(b": ");
    out.extend_from_slice(value);
    out.extend_from_slice(b"\r\n");
}

fn items(value: &HeaderValue) -> impl Iterator<Item = &[u8]> {
    value.as_bytes().split(|&byte| byte == b',').map(<[u8]>::trim_ascii)
}

fn lists(value: &HeaderValue, token: &str) -> bool {
    items(value).any(|item| item.eq_ignore_ascii_case(token.as_bytes()))
}

/// How a response's body ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    Length(u64),
    Chunked,
    UntilClose,
}

#[derive(Debug)]
pub struct ResponseHead {
    pub parts: response::Parts,
    pub framing: Framing,
    /// The connection may carry another request after this response.
    pub is_keep_alive: bool,
}

/// `head` ends with its blank line. `headers` is an empty map to fill, whose values will be slices of `head`.
pub fn parse_response(head: &Bytes, is_to_head: bool, headers: HeaderMap) -> Result<ResponseHead, Malformed> {
    let parser = httparse::ParserConfig::default();
    let mut usual = [MaybeUninit::uninit(); 48];
    let mut response = httparse::Response::new(&mut []);
    if let Ok(httparse::Status::Complete(_)) =
        parser.parse_response_with_uninit_headers(&mut response, head, &mut usual)
    {
        return interpret(head, &response, is_to_head, headers);
    }
    let head = Bytes::from(normalize_head(head)?);
    let mut many = vec![httparse::EMPTY_HEADER; MAX_FIELDS];
    let mut response = httparse::Response::new(&mut many);
    check_parsed(response.parse(&head))?;
    interpret(&head, &response, is_to_head, headers)
}

/// `section` ends with its blank line.
pub fn parse_trailers(section: &[u8]) -> Result<HeaderMap, Malformed> {
    let mut normal = Vec::new();
    normalize_fields(section, &mut normal)?;
    let (normal, mut fields) = (Bytes::from(normal), vec![httparse::EMPTY_HEADER; MAX_FIELDS]);
    let (_, fields) = check_parsed(httparse::parse_headers(&normal, &mut fields))?;
    fields.iter().map(|field| to_field(&normal, field)).collect()
}

const BAD_STATUS_LINE: Malformed = Malformed("its status line is malformed");
const BAD_FIELD: Malformed = Malformed("a header line is malformed");
const BAD_FRAMING: Malformed = Malformed("Content-Length or Transfer-Encoding is folded or malformed");

fn check_parsed<T>(parsed: httparse::Result<T>) -> Result<T, Malformed> {
    match parsed {
        Ok(httparse::Status::Complete(parsed)) => Ok(parsed),
        Err(httparse::Error::TooManyHeaders) => Err(Malformed("it has over 1,000 headers")),
        Err(httparse::Error::Version | httparse::Error::Status) => Err(BAD_STATUS_LINE),
        _ => Err(BAD_FIELD),
    }
}

fn to_field(head: &Bytes, field: &httparse::Header<'_>) -> Result<(HeaderName, HeaderValue), Malformed> {
    let name = HeaderName::from_bytes(field.name.as_bytes()).map_err(|_| BAD_FIELD)?;
    Ok((name, HeaderValue::from_maybe_shared(head.slice_ref(field.value)).map_err(|_| BAD_FIELD)?))
}

fn interpret(
    head: &Bytes,
    response: &httparse::Response<'_, '_>,
    is_to_head: bool,
    mut headers: HeaderMap,
) -> Result<ResponseHead, Malformed> {
    let status = response.code.and_then(|code| StatusCode::from_u16(code).ok()).ok_or(BAD_STATUS_LINE)?;
    let is_http11 = response.version == Some(1);
    // The outer `None` is no such header, and the inner one a value that is not valid.
    let (mut length, mut is_coded_as_chunks) = (None::<Option<u64>>, None);
    let (mut says_close, mut says_keep_alive) = (false, false);
    headers.reserve(response.headers.len());
    for field in response.headers.iter() {
        // Most responses have this line, and it goes no further.
        if (field.name, field.value) == ("Connection", b"keep-alive") {
            says_keep_alive = true;
            continue;
        }
        let (name, value) = to_field(head, field)?;
        if name == CONTENT_LENGTH {
            for item in items(&value).map(parse_length) {
                length = Some(item.filter(|_| length.is_none_or(|earlier| earlier == item)));
            }
        } else if name == TRANSFER_ENCODING {
            is_coded_as_chunks = Some(is_coded_as_chunks.is_none() && is_chunked(value.as_bytes()));
        } else if name == CONNECTION {
            says_close |= lists(&value, "close");
            says_keep_alive |= lists(&value, "keep-alive");
        }
        headers.append(name, value);
    }
    let is_bodiless = is_to_head || matches!(status.as_u16(), 100..200 | 204 | 304);
    let framing = match (is_coded_as_chunks, length) {
        _ if is_bodiless => Framing::Length(0),
        (Some(_), _) if !is_http11 => return Err(Malformed("it is HTTP/1.0, and has a Transfer-Encoding")),
        (Some(true), _) => Framing::Chunked,
        (Some(false), _) => return Err(Malformed("an unknown transfer coding")),
        (None, Some(length)) => Framing::Length(length.ok_or(Malformed("its Content-Length is not one number"))?),
        (None, None) => Framing::UntilClose,
    };
    // RFC 9112 lets the coding win. The app may have meant otherwise, so the connection is not used again.
    let has_two_framings = is_coded_as_chunks.is_some() && headers.remove(CONTENT_LENGTH).is_some();
    let is_keep_alive =
        (is_http11 || says_keep_alive) && !says_close && !has_two_framings && framing != Framing::UntilClose;

    let (mut parts, ()) = Response::new(()).into_parts();
    (parts.status, parts.headers) = (status, headers);
    parts.version = if is_http11 { Version::HTTP_11 } else { Version::HTTP_10 };
    if let Some(reason) = response.reason.filter(|&reason| Some(reason) != status.canonical_reason()) {
        parts.extensions.insert(ReasonPhrase::try_from(reason.as_bytes()).map_err(|_| BAD_STATUS_LINE)?);
    }
    Ok(ResponseHead { parts, framing, is_keep_alive })
}

/// Digits only, since `parse` would also take a sign.
pub fn parse_length(digits: &[u8]) -> Option<u64> {
    let length = str::from_utf8(digits).ok()?.parse().ok();
    length.filter(|&length| digits[0] != b'+' && length <= i64::MAX as u64)
}

fn lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split(|&byte| byte == b'\n').map(|line| line.strip_suffix(b"\r").unwrap_or(line))
}

/// Rewrites what Traefik accepts and httparse does not. In the status line, that is extra spaces, control bytes and a
/// version above 1.1.
fn normalize_head(head: &[u8]) -> Result<Vec<u8>, Malformed> {
    let (line, fields) = head.split_at(memchr::memchr(b'\n', head).map_or(0, |at| at + 1));
    let Some([major @ b'1'..=b'9', b'.', minor @ b'0'..=b'9', b' ', rest @ ..]) = line.strip_prefix(b"HTTP/") else {
        return Err(BAD_STATUS_LINE);
    };
    let mut normal = Vec::from(if (*major, *minor) == (b'1', b'0') { "HTTP/1.0 " } else { "HTTP/1.1 " });
    normal.extend(rest.trim_ascii().iter().map(|&byte| if byte.is_ascii_control() { b' ' } else { byte }));
    normal.extend_from_slice(b"\r\n");
    normalize_fields(fields, &mut normal)?;
    Ok(normal)
}

/// Unfolds lines, removes spaces before a colon, and drops a field whose name has a space. For a field that decides
/// the framing each of those is an error, since a wrong guess could mix two responses up.
fn normalize_fields(fields: &[u8], normal: &mut Vec<u8>) -> Result<(), Malformed> {
    let is_blank = |byte: &u8| matches!(byte, b' ' | b'\t');
    let mut lines = lines(fields).take_while(|line| !line.is_empty()).peekable();
    while let Some(line) = lines.next() {
        let folded: Vec<_> = std::iter::from_fn(|| lines.next_if(|next| is_blank(&next[0]))).collect();
        let name = line.trim_ascii_start().split(|byte| *byte == b':' || is_blank(byte)).next().unwrap_or_default();
        let is_framing =
            [CONTENT_LENGTH, TRANSFER_ENCODING].iter().any(|known| name.eq_ignore_ascii_case(known.as_ref()));
        let after_name = line.strip_prefix(name).filter(|_| !name.is_empty());
        if is_framing && !(after_name.is_some_and(|rest| rest.starts_with(b":")) && folded.is_empty()) {
            return Err(BAD_FRAMING);
        }
        let rest = after_name.filter(|rest| rest.contains(&b':')).ok_or(BAD_FIELD)?;
        let value = &rest[rest.iter().take_while(|byte| is_blank(byte)).count()..];
        if value.starts_with(b":") {
            normal.extend([name, value].concat());
            for more in folded {
                normal.truncate(normal.trim_ascii_end().len());
                normal.extend([b" ", more.trim_ascii()].concat());
            }
            normal.extend_from_slice(b"\r\n");
        }
    }
    normal.extend_from_slice(b"\r\n");
    Ok(())
}
