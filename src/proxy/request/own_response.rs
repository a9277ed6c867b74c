//! The proxy's own responses.

use bytes::Bytes;
use http::header::{self, HeaderName, HeaderValue};
use http::{Response, StatusCode};
use tracing::{info, warn};

use crate::observe::log::ACCESS;
use crate::policy::client::Client;
use crate::policy::peers::Peer;
use crate::policy::refusal::{Explanation, Refusal};
use crate::proxy::snapshot::App;

pub static PROXY_STATUS: HeaderName = HeaderName::from_static("proxy-status");

pub fn plain_text(status: StatusCode, text: String) -> Response<String> {
    let length = text.len();
    let mut response = Response::new(text);
    *response.status_mut() = status;
    response.headers_mut().extend([
        (header::CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8")),
        (header::CONTENT_LENGTH, length.into()),
        (header::CACHE_CONTROL, HeaderValue::from_static("no-store")),
    ]);
    response
}

pub fn explained(Explanation { status, reason, proxy_error, text }: Explanation) -> Response<String> {
    let mut response = plain_text(status, format!("doorstep: {text}\n"));
    if let Ok(value) = format!("doorstep; error={proxy_error}; details=\"{reason}\"").try_into() {
        response.headers_mut().insert(&PROXY_STATUS, value);
    }
    if status == StatusCode::METHOD_NOT_ALLOWED {
        let methods = HeaderValue::from_static("GET, HEAD, POST, PUT, PATCH, DELETE, OPTIONS");
        response.headers_mut().insert(header::ALLOW, methods);
    }
    response
}

/// In place of the error that `explanation` describes, whose `Proxy-Status` it keeps.
pub fn unavailable(page: Bytes, explanation: Explanation) -> Response<Bytes> {
    let mut response = explained(Explanation { status: StatusCode::SERVICE_UNAVAILABLE, ..explanation });
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("text/html; charset=utf-8"));
    headers.insert(header::CONTENT_LENGTH, page.len().into());
    headers.insert(header::RETRY_AFTER, HeaderValue::from_static("10"));
    response.map(|_| page)
}

/// With the fields that tell a visitor how to get in.
pub fn refusal_of(app: &App, refusal: Refusal) -> Response<String> {
    let mut response = explained(refusal.explanation());
    if let Some(auth) = app.settings.auth.as_ref().filter(|_| response.status() == StatusCode::UNAUTHORIZED) {
        let challenges = auth.rules.challenges(refusal == Refusal::WrongToken);
        response.headers_mut().extend(challenges.map(|one| (header::WWW_AUTHENTICATE, one)));
    } else if refusal == Refusal::TooManyGuesses {
        response.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from_static("30"));
    }
    response
}

/// For a connection on which hyper has no request to respond to.
pub fn raw_response(refusal: Refusal) -> String {
    let (head, body) = explained(refusal.explanation()).into_parts();
    let fields = head.headers.iter().map(|(name, value)| format!("{name}: {}\r\n", value.to_str().unwrap_or_default()));
    format!("HTTP/1.1 {}\r\n{}connection: close\r\n\r\n{body}", head.status, fields.collect::<String>())
}

/// For a head that never became a request, and so has no `Exchange` to count and log it. `cause` is the parser's.
pub fn note_unparsed(app: &App, peer: Peer, refusal: Refusal, cause: Option<String>) {
    let Explanation { status, reason, .. } = refusal.explanation();
    app.stats.count_request(Some(status));
    note_refusal(app, peer, None, refusal, cause.as_deref().map(str::as_bytes));
    if app.access_log {
        info!(target: ACCESS, app = app.name(), %peer, status = status.as_u16(), reason, "request");
    }
}

/// `got` is the value that was refused, where a setting could admit it.
pub fn note_refusal(app: &App, peer: Peer, client: Option<Client>, refusal: Refusal, got: Option<&[u8]>) {
    let Explanation { status, reason, text, .. } = refusal.explanation();
    // Every login begins with one of these.
    let is_ordinary = matches!(refusal, Refusal::LoginRequired | Refusal::AuthDenied);
    if let Some(skipped) = app.stats.requests_refused.count(reason).filter(|_| !is_ordinary) {
        let client = client.map(tracing::field::display);
        let got = got.map(String::from_utf8_lossy);
        warn!(app = app.name(), %peer, client, got = got.as_deref(), "answered {}: {text}{skipped}", status.as_u16());
    }
}
