//! What hyper's clients need in a request's head, and do not put there themselves.

use http::header::{HOST, HeaderValue, TRANSFER_ENCODING, UPGRADE};
use http::uri::{Authority, Scheme};
use http::{Request, Uri, Version};
use hyper::body::Body;

use super::header_case::WEBSOCKET_SPELLINGS;

/// The HTTP/1 client drops a GET's body of unknown length, unless the head says that it is chunked.
///
/// Needed by `bodies_arrive_whole_with_or_without_a_length`.
pub fn for_http1<B: Body>(request: &mut Request<B>) {
    if request.body().size_hint().exact().is_none() {
        request.headers_mut().insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
    }
    if request.headers().contains_key(UPGRADE) {
        request.extensions_mut().extend(WEBSOCKET_SPELLINGS.clone());
    }
}

/// The HTTP/2 client takes `:authority` from the URI, and not from Host.
///
/// Needed by every test with an h2c app.
pub fn for_http2<B>(request: &mut Request<B>) {
    let Some(host) = request.headers_mut().remove(HOST) else { return };
    let mut parts = request.uri().clone().into_parts();
    parts.scheme = Some(Scheme::HTTP);
    parts.authority = Authority::from_maybe_shared(host).ok();
    if let Ok(uri) = Uri::from_parts(parts) {
        *request.uri_mut() = uri;
    }
    *request.version_mut() = Version::HTTP_2;
}
