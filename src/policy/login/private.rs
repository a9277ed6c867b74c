//! Keeps a logged-in answer out of shared caches.

use http::header::{CACHE_CONTROL, HeaderMap, HeaderName, HeaderValue};

/// Fields by which an app overrules `Cache-Control` in a CDN or a caching proxy.
fn is_for_shared_caches(name: &HeaderName) -> bool {
    let name = name.as_str();
    name.ends_with("-cache-control") || matches!(name, "surrogate-control" | "edge-control" | "x-accel-expires")
}

/// The browser's own cache goes on as the app wishes.
pub fn keep_from_shared_caches(headers: &mut HeaderMap) {
    let (mut overrides, mut has_cache_control) = (Vec::new(), false);
    for name in headers.keys() {
        has_cache_control |= name == CACHE_CONTROL;
        overrides.extend(is_for_shared_caches(name).then(|| name.clone()));
    }
    overrides.into_iter().for_each(|name| _ = headers.remove(name));
    let value = if has_cache_control { private_cache_control(headers) } else { HeaderValue::from_static("private") };
    headers.insert(CACHE_CONTROL, value);
}

fn private_cache_control(headers: &HeaderMap) -> HeaderValue {
    let lines = headers.get_all(CACHE_CONTROL).into_iter();
    let mut kept = lines.flat_map(|line| directives(line.as_bytes())).filter(|one| is_for_browsers(one)).peekable();
    let private = HeaderValue::from_static("private");
    if kept.peek().is_none() {
        return private;
    }
    // It comes first, where no stray quote of the app's can hide it.
    let mut text = Vec::with_capacity(64);
    text.extend_from_slice(private.as_bytes());
    kept.flat_map(|one| [b", ", one]).for_each(|part| text.extend_from_slice(part));
    text.try_into().unwrap_or(private)
}

/// Splits at the commas outside quotes.
fn directives(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut is_quoted = false;
    let is_separator = move |&byte: &u8| {
        is_quoted ^= byte == b'"';
        byte == b',' && !is_quoted
    };
    line.split(is_separator).map(<[u8]>::trim_ascii)
}

/// `private` goes too, since with a list of fields it lets a shared cache keep all the rest.
fn is_for_browsers(directive: &[u8]) -> bool {
    let name = directive.split(|&byte| byte == b'=').next().unwrap_or_default().trim_ascii();
    !["", "public", "private", "s-maxage"].iter().any(|other| name.eq_ignore_ascii_case(other.as_bytes()))
}
