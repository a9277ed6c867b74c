//! Judges the head of the app's response, and rewrites it for the peer.

use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use http::response::Parts;
use http::{StatusCode, Version};

use super::fields::{is_chunked, is_hop_by_hop, named_by_connection, tokens};
use super::host::Site;
use super::request::Forward;
use super::rules::HttpRules;
use super::translate::{cookie_domain_to_public, urls_to_public};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResponseShape {
    /// A body whose end is marked.
    Framed,
    /// A body that ends when the app closes the connection.
    UntilClose,
    /// A body that is not meant to end, such as an event stream.
    Endless,
    /// The connection becomes a tunnel.
    Switch,
    /// A 101 that nobody asked for.
    UnaskedSwitch,
    /// A transfer coding that we cannot undo.
    UnknownCoding,
}

pub fn judge(head: &mut Parts, request: &Forward<'_>, rules: &HttpRules) -> ResponseShape {
    let mut hop_by_hop = Vec::new();
    let (mut is_framed, mut is_endless) = (head.version == Version::HTTP_2, false);
    let (mut has_connection, mut names_fields) = (false, false);
    let mut lengths = 0;
    for (name, value) in &head.headers {
        match name.as_str() {
            "content-length" => lengths += 1 + value.as_bytes().iter().filter(|&&byte| byte == b',').count(),
            "content-type" => is_endless = is_endless_type(value.as_bytes()),
            "transfer-encoding" if is_framed || !is_chunked(value.as_bytes()) => return ResponseShape::UnknownCoding,
            "connection" => {
                has_connection = true;
                names_fields |= !value.as_bytes().eq_ignore_ascii_case(b"keep-alive");
            }
            other if is_hop_by_hop(other) => {
                is_framed |= other == "transfer-encoding";
                hop_by_hop.push(name.clone());
            }
            _ => {}
        }
    }
    let switched_to = if head.status == StatusCode::SWITCHING_PROTOCOLS {
        let Some(protocol) = accepted_upgrade(&head.headers, request) else { return ResponseShape::UnaskedSwitch };
        Some(protocol)
    } else {
        None
    };

    if names_fields {
        hop_by_hop.extend(named_by_connection(&head.headers));
    }
    if has_connection {
        head.headers.remove(header::CONNECTION);
    }
    for name in hop_by_hop {
        head.headers.remove(name);
    }
    // hyper has checked that repeated lengths agree, and writes one of its own. Over HTTP/2, Traefik aborts a response
    // that has a length and can have no body.
    let is_bodiless = matches!(head.status, StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED) || switched_to.is_some();
    if lengths > 1 || lengths == 1 && is_bodiless {
        head.headers.remove(header::CONTENT_LENGTH);
    }
    if let Some((upstream, public)) = rules.upstream_site.as_ref().zip(request.site) {
        translate(&mut head.headers, upstream, public, request.origin_site.unwrap_or(public));
    }
    // An HTTP/1.0 app must not end the peer's keep-alive.
    head.version = Version::HTTP_11;

    match switched_to {
        Some(protocol) => {
            head.headers.insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
            head.headers.insert(header::UPGRADE, protocol);
            ResponseShape::Switch
        }
        None if lengths > 0 => ResponseShape::Framed,
        None if is_endless => ResponseShape::Endless,
        None if is_framed => ResponseShape::Framed,
        None => ResponseShape::UntilClose,
    }
}

fn is_endless_type(media_type: &[u8]) -> bool {
    [&b"text/event-stream"[..], b"multipart/x-mixed-replace"]
        .iter()
        .any(|endless| media_type.get(..endless.len()).is_some_and(|start| start.eq_ignore_ascii_case(endless)))
}

/// The app's `Upgrade`, if it names only what the request offered.
fn accepted_upgrade(headers: &HeaderMap, request: &Forward<'_>) -> Option<HeaderValue> {
    let offered = request.upgrade.as_ref()?.as_bytes();
    let was_offered =
        |chosen: &[u8]| offered.split(|&b| b == b',').any(|o| o.trim_ascii().eq_ignore_ascii_case(chosen));
    let chosen = headers.get(header::UPGRADE).filter(|chosen| !chosen.is_empty())?;
    tokens(headers, &header::UPGRADE).all(was_offered).then(|| chosen.clone())
}

/// Makes every field that names the upstream name the public site. `origin` is the site that the request's Origin named.
pub fn translate(headers: &mut HeaderMap, upstream: &Site, public: &Site, origin: &Site) {
    for (name, value) in headers {
        let bytes = value.as_bytes();
        let translated = match name.as_str() {
            // It is opaque, and comes back in `If-Match`.
            "etag" => None,
            "set-cookie" => cookie_domain_to_public(bytes, upstream, public),
            "access-control-allow-origin" | "timing-allow-origin" => urls_to_public(bytes, upstream, origin, ""),
            "content-security-policy" | "content-security-policy-report-only" => {
                urls_to_public(bytes, upstream, public, "")
            }
            "location" | "content-location" if bytes.starts_with(b"//") => {
                urls_to_public(&[b"http:", bytes].concat(), upstream, public, &public.path)
            }
            _ => urls_to_public(bytes, upstream, public, &public.path),
        };
        if let Some(Ok(translated)) = translated.map(HeaderValue::try_from) {
            *value = translated;
        }
    }
}

/// For trailers and interim responses, which must not speak of framing or of the connection.
pub fn clean_extra_fields(fields: &mut HeaderMap) {
    let is_unfit =
        |name: &&HeaderName| is_hop_by_hop(name.as_str()) || matches!(name.as_str(), "content-length" | "trailer");
    for name in fields.keys().filter(is_unfit).cloned().collect::<Vec<_>>() {
        fields.remove(name);
    }
}
