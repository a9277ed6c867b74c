//! Whether a request comes from one of the app's own pages.

use http::header::{self, HeaderMap, HeaderValue, UPGRADE};
use http::request::Parts;
use http::{Method, Response, StatusCode};

use crate::policy::host::{Authority, Scheme, split_url};
use crate::policy::rules::HttpRules;

pub fn is_listed(origin: &[u8], rules: &HttpRules) -> bool {
    rules.allow_origins.iter().any(|allowed| origin.eq_ignore_ascii_case(allowed.as_bytes()))
}

/// Whether the request can change something, or hands its answer to any page that asks, as a WebSocket does.
pub fn needs_own_origin(method: &Method, headers: &HeaderMap) -> bool {
    !matches!(*method, Method::GET | Method::HEAD | Method::OPTIONS) || headers.contains_key(UPGRADE)
}

/// `host` and `scheme` are what the visitor asked for. They count only for an app without `public_url`.
pub fn is_own(origin: &[u8], headers: &HeaderMap, rules: &HttpRules, host: Authority<'_>, scheme: Scheme) -> bool {
    if origin == b"null" {
        // Under `Referrer-Policy: no-referrer`, the app's own forms say `null`. No page can set this other field.
        return headers.get("sec-fetch-site").is_some_and(|site| site == "same-origin");
    }
    if !rules.public_urls.is_empty() {
        return rules.site_of_origin(origin).is_some();
    }
    let Some((page_scheme, page, b"")) = split_url(origin) else { return false };
    let port = |authority: Authority<'_>| authority.port.unwrap_or(page_scheme.default_port());
    // A peer that is not trusted cannot tell us that the visitor used https.
    let is_as_secure = page_scheme == Scheme::Https || scheme == Scheme::Http;
    is_as_secure && page.name.eq_ignore_ascii_case(host.name) && port(page) == port(host)
}

/// The response to a CORS preflight from an origin that may use the login. A preflight has no credentials, so it cannot
/// be passed to the app.
pub fn answer_preflight(head: &Parts, rules: &HttpRules) -> Option<Response<String>> {
    let origin = (head.method == Method::OPTIONS).then(|| head.headers.get(header::ORIGIN))??;
    let method = head.headers.get(header::ACCESS_CONTROL_REQUEST_METHOD)?;
    if !is_listed(origin.as_bytes(), rules) && rules.site_of_origin(origin.as_bytes()).is_none() {
        return None;
    }
    let mut response = Response::new(String::new());
    *response.status_mut() = StatusCode::NO_CONTENT;
    response.headers_mut().extend([
        (header::ACCESS_CONTROL_ALLOW_ORIGIN, origin.clone()),
        (header::ACCESS_CONTROL_ALLOW_METHODS, method.clone()),
        (header::ACCESS_CONTROL_ALLOW_CREDENTIALS, HeaderValue::from_static("true")),
        (header::ACCESS_CONTROL_MAX_AGE, HeaderValue::from_static("600")),
        (
            header::VARY,
            HeaderValue::from_static("Origin, Access-Control-Request-Method, Access-Control-Request-Headers"),
        ),
    ]);
    let names = head.headers.get_all(header::ACCESS_CONTROL_REQUEST_HEADERS).iter();
    response.headers_mut().extend(names.map(|names| (header::ACCESS_CONTROL_ALLOW_HEADERS, names.clone())));
    Some(response)
}
