//! Finding our credentials in a request, and keeping them from an app.

use std::sync::LazyLock;

use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use base64::{Engine, alphabet};
use http::header::{AUTHORIZATION, COOKIE, Entry, HeaderMap, HeaderName, HeaderValue};
use memchr::memmem::Finder;

use super::cookies::{COOKIE_MARK, split_cookies};
use crate::policy::fields::tokens;

/// Every token starts with this, so that one can be kept from an app without knowing whose it is.
pub const TOKEN_PREFIX: &str = "doorstep_token_";
/// The prefix, and 256 bits in Base64.
const TOKEN_BYTES: usize = TOKEN_PREFIX.len() + 43;
/// Takes a token where the app needs `Authorization` for itself.
pub static TOKEN_HEADER: HeaderName = HeaderName::from_static("doorstep-token");
static TOKEN_FINDER: LazyLock<Finder> = LazyLock::new(|| Finder::new(TOKEN_PREFIX));
/// Room for the longest name and password that `htpasswd` takes. The rest is not decoded.
const MAX_BASIC_CHARS: usize = 688;

/// As lenient as an app's own decoder may be.
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::RequireNone),
);

/// Decoded Basic credentials: `name:password`.
pub struct Basic(Vec<u8>);

impl Basic {
    fn parse(credentials: &[u8]) -> Option<Self> {
        let text = after_scheme(credentials, "basic")?;
        let is_digit = |byte: &&u8| byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/');
        let length = text.iter().take(MAX_BASIC_CHARS).take_while(is_digit).count();
        // One digit alone holds no byte.
        BASE64.decode(&text[..length - usize::from(length % 4 == 1)]).ok().map(Self)
    }

    /// For the form's fields. A name with a colon is nobody's, and must stay so.
    pub fn new(name: &str, password: &[u8]) -> Self {
        Self([name.replace(':', "\n").as_bytes(), b":", password].concat())
    }

    pub fn name(&self) -> &[u8] {
        self.0.split(|&byte| byte == b':').next().unwrap_or_default()
    }

    pub fn password(&self) -> &[u8] {
        self.0.get(self.name().len() + 1..).unwrap_or_default()
    }
}

fn after_scheme<'a>(credentials: &'a [u8], scheme: &str) -> Option<&'a [u8]> {
    let (start, rest) = credentials.split_at_checked(scheme.len())?;
    (start.eq_ignore_ascii_case(scheme.as_bytes()) && rest.first()?.is_ascii_whitespace()).then(|| rest.trim_ascii())
}

/// The first token in `Authorization`. A script may send the app's credentials on another line, or after a comma.
pub fn token(headers: &HeaderMap) -> Option<&[u8]> {
    let bearers = tokens(headers, &AUTHORIZATION).filter_map(|credentials| after_scheme(credentials, "bearer"));
    bearers.into_iter().find(|token| token.starts_with(TOKEN_PREFIX.as_bytes()))
}

/// Only the first, so that a request is one guess at most.
pub fn basic(headers: &HeaderMap) -> Option<Basic> {
    tokens(headers, &AUTHORIZATION).find_map(Basic::parse)
}

/// Whether a bearer token is the request's only credential. A browser never sends one by itself, as it does a cookie, a
/// password or its own address.
pub fn has_only_bearer(headers: &HeaderMap) -> bool {
    let mut credentials = tokens(headers, &AUTHORIZATION).peekable();
    credentials.peek().is_some()
        && credentials.all(|one| after_scheme(one, "bearer").is_some())
        && !headers.contains_key(COOKIE)
}

/// Removes the cookies and tokens of every app, and Basic credentials for which `is_our_user` holds.
pub fn strip(headers: &mut HeaderMap, is_our_user: impl Fn(&[u8]) -> bool) {
    // One pass is cheaper than a look-up for each field that most requests lack.
    let (mut has_authorization, mut has_token) = (false, false);
    for (name, line) in &*headers {
        has_authorization |= name == AUTHORIZATION;
        has_token |= name == TOKEN_HEADER || holds_token(line.as_bytes());
    }
    strip_items(headers.entry(COOKIE), |line| {
        without(split_cookies(line), |cookie| contains(cookie, COOKIE_MARK), b"; ")
    });
    if has_authorization {
        let is_ours = |credentials: &[u8]| match Basic::parse(credentials) {
            Some(basic) if is_our_user(basic.name()) || contains(&basic.0, TOKEN_PREFIX) => true,
            _ => contains(credentials, TOKEN_PREFIX),
        };
        strip_items(headers.entry(AUTHORIZATION), |line| {
            without(line.split(|&byte| byte == b',').map(<[u8]>::trim_ascii), is_ours, b", ")
        });
    }
    if has_token {
        headers.remove(&TOKEN_HEADER);
        strip_misplaced_tokens(headers);
    }
}

fn holds_token(bytes: &[u8]) -> bool {
    bytes.len() >= TOKEN_BYTES && TOKEN_FINDER.find(bytes).is_some()
}

/// Removes each cookie, and each line of another field, that holds a token.
#[cold]
fn strip_misplaced_tokens(headers: &mut HeaderMap) {
    strip_items(headers.entry(COOKIE), |line| without(split_cookies(line), holds_token, b"; "));
    let has_token = |name: &&HeaderName| headers.get_all(*name).iter().any(|line| holds_token(line.as_bytes()));
    for name in Vec::from_iter(headers.keys().filter(|name| !describes_request(name)).filter(has_token).cloned()) {
        strip_items(headers.entry(name), |line| holds_token(line).then(Vec::new));
    }
}

/// An app or a forward-auth service judges the request by these, so no text in a URL may make them vanish.
fn describes_request(name: &HeaderName) -> bool {
    let name = name.as_str();
    matches!(name, "host" | "origin" | "forwarded" | "x-original-url" | "x-original-method")
        || matches!(name.strip_prefix("x-forwarded-"), Some("host" | "prefix" | "uri" | "method"))
}

/// The text with stars for the secret part of each token, or `None` if it has no token.
pub fn mask_tokens(text: &str) -> Option<String> {
    let start = TOKEN_FINDER.find(text.as_bytes())?;
    let (before, after) = (&text[..start], &text[start + TOKEN_PREFIX.len()..]);
    let is_secret = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '%');
    let masked = after.split(TOKEN_PREFIX).flat_map(|part| [TOKEN_PREFIX, "***", part.trim_start_matches(is_secret)]);
    Some(std::iter::once(before).chain(masked).collect())
}

fn contains(bytes: &[u8], mark: &str) -> bool {
    memchr::memchr_iter(mark.as_bytes()[0], bytes).any(|at| bytes[at..].starts_with(mark.as_bytes()))
}

/// The other items of a line, or `None` if it has none of ours and so stays as it is.
fn without<'a>(items: impl Iterator<Item = &'a [u8]>, is_ours: impl Fn(&[u8]) -> bool, glue: &[u8]) -> Option<Vec<u8>> {
    let (mut rest, mut has_ours) = (Vec::new(), false);
    for item in items.filter(|item| !item.is_empty()) {
        if is_ours(item) {
            has_ours = true;
        } else {
            rest.extend_from_slice(if rest.is_empty() { b"" } else { glue });
            rest.extend_from_slice(item);
        }
    }
    has_ours.then_some(rest)
}

/// Replaces each line for which `rest_of` gives a rest, and drops those of which nothing is left.
fn strip_items(field: Entry<'_, HeaderValue>, rest_of: impl Fn(&[u8]) -> Option<Vec<u8>>) {
    let Entry::Occupied(mut field) = field else { return };
    let mut has_emptied = false;
    for line in field.iter_mut() {
        if let Some(rest) = rest_of(line.as_bytes()) {
            *line = rest.try_into().unwrap_or(HeaderValue::from_static(""));
            has_emptied |= line.is_empty();
        }
    }
    if has_emptied {
        let mut kept = field.iter().filter(|line| !line.is_empty()).cloned().collect::<Vec<_>>().into_iter();
        match kept.next() {
            Some(first) => _ = field.insert(first),
            None => return drop(field.remove()),
        }
        kept.for_each(|line| field.append(line));
    }
}
