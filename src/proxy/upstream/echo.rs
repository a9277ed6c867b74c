//! The built-in app, which shows what it received. It sits behind a real socket, so a request takes the whole path.

use std::fmt::Write;
use std::future::poll_fn;

use bytes::Bytes;
use http::header::{CACHE_CONTROL, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderValue, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::AsyncWriteExt;

use crate::policy::MAX_FIELDS;
use crate::policy::fields::title_case;
use crate::proxy::proxy_header;
use crate::proxy::stream::Stream;
use crate::settings::Mode;
use crate::text::printable;

const HIDDEN: &str = "(hidden)";

pub async fn serve(mut stream: Stream, mode: Mode, expects_proxy_header: bool) {
    let mut preface = String::new();
    if expects_proxy_header {
        let Ok(Some(ends)) = proxy_header::read(&mut stream).await else { return };
        preface = format!("PROXY source {}, destination {}\n", ends.source, ends.destination);
    }
    if mode == Mode::Tcp && !starts_like_http(&mut stream).await {
        let (mut from, mut to) = tokio::io::split(stream);
        let _ = to.write_all(preface.as_bytes()).await;
        let _ = tokio::io::copy(&mut from, &mut to).await;
        return;
    }
    let service = service_fn(|request| describe(request, preface.clone()));
    // Room for the fields that the proxy adds to a full head.
    let _ = http1::Builder::new()
        .max_headers(MAX_FIELDS + 16)
        .half_close(true)
        .serve_connection(TokioIo::new(stream), service)
        .await;
}

async fn starts_like_http(stream: &mut Stream) -> bool {
    if stream.unread().is_empty() {
        let _ = poll_fn(|cx| stream.poll_read_ahead(cx, 4096)).await;
    }
    let line = stream.unread().split(|&byte| byte == b'\n').next().unwrap_or_default().trim_ascii_end();
    line.ends_with(b" HTTP/1.1") || line.ends_with(b" HTTP/1.0")
}

async fn describe(request: Request<Incoming>, mut text: String) -> hyper::Result<Response<Full<Bytes>>> {
    let (head, mut body) = request.into_parts();
    let _ = writeln!(text, "{} {} {:?}", head.method, printable(&without_secrets(&head.uri.to_string())), head.version);
    let mut fields: Vec<_> = head.headers.iter().collect();
    fields.sort_by_key(|(name, _)| name.as_str());
    for (name, value) in fields {
        let value = String::from_utf8_lossy(value.as_bytes());
        let value = if is_secret(name.as_str()) { HIDDEN.to_owned() } else { without_secrets(&value) };
        let _ = writeln!(text, "{}: {}", title_case(name.as_str()), printable(&value));
    }
    let mut length = 0;
    while let Some(frame) = body.frame().await {
        length += frame?.data_ref().map_or(0, |data| data.len() as u64);
    }
    let _ = writeln!(text, "\nBody: {length} bytes");

    let mut response = Response::new(Full::from(text));
    let fields =
        [(CONTENT_TYPE, "text/plain; charset=utf-8"), (X_CONTENT_TYPE_OPTIONS, "nosniff"), (CACHE_CONTROL, "no-store")];
    response.headers_mut().extend(fields.map(|(name, value)| (name, HeaderValue::from_static(value))));
    Ok(response)
}

/// A page's script could read back here what HttpOnly, or a login in front, keeps from it.
fn is_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let words = [
        "authorization",
        "authentication",
        "cookie",
        "token",
        "secret",
        "key",
        "pass",
        "jwt",
        "session",
        "csrf",
        "xsrf",
        "signature",
        "credential",
        "assertion",
        "oidc",
        "websocket-protocol",
    ];
    let has_ending = ["auth", "pw", "pwd", "otp"].iter().any(|ending| name.ends_with(ending));
    words.iter().any(|word| name.contains(word)) || has_ending || name == "code" || name == "sig"
}

/// Hides the secret parameters of a URL's query.
fn without_secrets(url: &str) -> String {
    let Some((path, query)) = url.split_once('?') else { return url.to_owned() };
    let hide = |parameter: &str| match parameter.split_once('=') {
        Some((name, _)) if is_secret(name) => format!("{name}={HIDDEN}"),
        _ => parameter.to_owned(),
    };
    format!("{path}?{}", query.split('&').map(hide).collect::<Vec<_>>().join("&"))
}
