//! Turns an authorized request's head into the one that the app receives.

use std::io::Write;
use std::net::IpAddr;

use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use http::request::Parts;
use http::uri::PathAndQuery;
use http::{Uri, Version};

use super::authorize::Authorized;
use super::inspect::Inspected;
use super::scan::{Lines, Scan};
use crate::policy::client::Client;
use crate::policy::fields::{self, LoginFields, has_token};
use crate::policy::host::{Authority, Scheme, Site};
use crate::policy::rules::HttpRules;
use crate::policy::translate::urls_to_upstream;

/// What the response and the log need to know of a request that was rewritten.
pub struct Forward<'r> {
    pub client: Client,
    /// The peer named a client, so this is a visitor and not a health check.
    pub is_client_named: bool,
    /// The entry of `public_url` that was asked for.
    pub site: Option<&'r Site>,
    /// The entry that Origin named, if that was translated for the app.
    pub origin_site: Option<&'r Site>,
    /// The protocols that the app may switch to.
    pub upgrade: Option<HeaderValue>,
    /// The request says `Connection: close`.
    pub is_last: bool,
    /// The app is told `Connection: close`, and its connection serves no other request.
    pub closes_app_connection: bool,
    pub stripped_logins: LoginFields,
}

/// The changes to a head. They are made apart, since the scan borrows the head while they are worked out.
pub struct Rewrite<'r> {
    edits: Edits,
    stripped: Vec<HeaderName>,
    /// How many bytes `strip_prefix` takes off the path.
    prefix_length: usize,
    forward: Forward<'r>,
}

impl<'r> Rewrite<'r> {
    /// The head comes out as HTTP/1.1, with a target in origin form.
    pub fn apply(self, head: &mut Parts) -> Forward<'r> {
        self.edits.apply(&mut head.headers, &self.stripped);
        if self.prefix_length > 0 {
            head.uri = without_prefix(&head.uri, self.prefix_length);
        } else if head.uri.authority().is_some() {
            head.uri = head.uri.path_and_query().cloned().map(Uri::from).unwrap_or_default();
        }
        head.version = Version::HTTP_11;
        self.forward
    }
}

pub fn rewrite<'r>(authorized: Authorized<'_, 'r>) -> Rewrite<'r> {
    let Authorized { request, rules, scan, claims, site, client, is_trusted, upgrade, distrusts_body } = authorized;
    let Inspected { head, caller, host: asked, length } = request;
    let is_peer_local = caller.permit.peer().ip().is_loopback();
    let scheme = claims.public_scheme(site, caller);
    let public = match site {
        // A signed request covers Host as it was sent.
        Some(site) if site.is_spelling_of_host(asked) => asked,
        Some(site) => site.authority(),
        None => {
            claims.host.and_then(Authority::parse).filter(|host| is_peer_local || !host.is_local()).unwrap_or(asked)
        }
    };

    let mut edits = Edits::default();
    let mut origin_site = None;
    let mut digits = [0; 48];
    let address = write_address(&mut digits, client.ip());
    edits.set(&fields::X_FORWARDED_FOR, scan.forwarded_for, Some(address));
    edits.set(&fields::X_REAL_IP, scan.real_ip, Some(address));
    edits.set(&fields::X_FORWARDED_PROTO, scan.forwarded_proto, Some(scheme.as_str().as_bytes()));
    let prefix =
        site.map(|site| site.path.as_bytes()).filter(|path| rules.stripped_sites.is_some() && !path.is_empty());
    edits.set(&fields::X_FORWARDED_PREFIX, scan.forwarded_prefix, prefix.or(claims.prefix));
    if let Some(upstream) = &rules.upstream_site {
        edits.set(&header::HOST, scan.host, Some(upstream.host().as_bytes()));
        // Apps compare these two with Origin, which now names the upstream.
        edits.set(&fields::X_FORWARDED_HOST, scan.forwarded_host, None);
        edits.set(&fields::X_FORWARDED_PORT, scan.forwarded_port, None);
        origin_site = translate_origin(&scan, rules, upstream, &mut edits);
        translate_urls(&head.headers, &scan, rules, upstream, &mut edits);
    } else {
        let host = if site.is_some() { public } else { asked };
        let port = claims.port.or(public.port).unwrap_or(scheme.default_port());
        edits.set(&header::HOST, scan.host, Some(host.text.as_bytes()));
        edits.set(&fields::X_FORWARDED_HOST, scan.forwarded_host, Some(public.text.as_bytes()));
        edits.set(&fields::X_FORWARDED_PORT, scan.forwarded_port, Some(itoa::Buffer::new().format(port).as_bytes()));
    }
    if rules.emit_forwarded {
        let host = rules.upstream_site.is_none().then_some(public.text);
        edits.set(&header::FORWARDED, Lines::None, Some(forwarded(client, host, scheme).as_bytes()));
    }

    let closes_app_connection = distrusts_body && length != Some(0);
    let upgrade = upgrade.filter(|_| !closes_app_connection);
    if closes_app_connection {
        edits.set(&header::CONNECTION, Lines::None, Some(b"close"));
    }
    if let Some(protocols) = &upgrade {
        edits.set(&header::CONNECTION, Lines::None, Some(b"Upgrade"));
        edits.set(&header::UPGRADE, Lines::None, Some(protocols.as_bytes()));
    }
    // Trailers do pass, and gRPC insists on hearing so.
    if scan.has_te && has_token(&head.headers, &header::TE, "trailers") {
        edits.set(&header::TE, Lines::None, Some(b"trailers"));
    }

    let is_last = scan.has_connection && upgrade.is_none() && has_token(&head.headers, &header::CONNECTION, "close");
    let is_client_named = is_trusted && scan.forwarded_for.is_present() || client.ip() != caller.permit.peer().ip();
    let Scan { stripped, stripped_logins, .. } = scan;
    Rewrite {
        edits,
        stripped,
        prefix_length: prefix.map_or(0, <[u8]>::len),
        forward: Forward {
            client,
            is_client_named,
            site,
            origin_site,
            upgrade,
            is_last,
            closes_app_connection,
            stripped_logins,
        },
    }
}

/// The rest of the target stays byte for byte.
fn without_prefix(target: &Uri, length: usize) -> Uri {
    let rest = target.path_and_query().and_then(|target| target.as_str().get(length..)).unwrap_or_default();
    let rest = PathAndQuery::try_from(format!("/{}", rest.strip_prefix('/').unwrap_or(rest)));
    rest.map(Uri::from).unwrap_or_default()
}

/// Makes Origin name the upstream if it names a public site, and returns that site.
fn translate_origin<'r>(scan: &Scan<'_>, rules: &'r HttpRules, upstream: &Site, edits: &mut Edits) -> Option<&'r Site> {
    let site = rules.site_of_origin(scan.origin.only()?)?;
    let is_kept = !scan.stripped.contains(&header::ORIGIN);
    edits.set(&header::ORIGIN, scan.origin, is_kept.then_some(upstream.origin().as_bytes()));
    Some(site)
}

/// The same for the fields whose URLs an app compares with its own: a browser's, WebDAV's and htmx's.
fn translate_urls(headers: &HeaderMap, scan: &Scan<'_>, rules: &HttpRules, upstream: &Site, edits: &mut Edits) {
    let names = ["referer", "destination", "if", "hx-current-url"].map(HeaderName::from_static);
    for name in names.iter().filter(|name| !scan.stripped.contains(name)) {
        let lines = Lines::of(headers, name);
        if let Some(translated) = lines.only().and_then(|value| urls_to_upstream(value, &rules.public_urls, upstream)) {
            edits.set(name, lines, Some(&translated));
        }
    }
}

/// An element of RFC 7239.
fn forwarded(client: Client, host: Option<&str>, scheme: Scheme) -> String {
    let node = if client.ip().is_ipv6() { format!("\"[{client}]\"") } else { client.to_string() };
    let host = match host {
        Some(host) if host.contains(':') => format!(";host=\"{host}\""),
        Some(host) => format!(";host={host}"),
        None => String::new(),
    };
    format!("for={node}{host};proto={}", scheme.as_str())
}

/// Without allocating, and for IPv4 without `fmt`, which would be a fortieth of a request's instructions.
fn write_address(buffer: &mut [u8; 48], address: IpAddr) -> &[u8] {
    let IpAddr::V4(address) = address else {
        let mut rest = &mut buffer[..];
        let _ = write!(rest, "{address}");
        let unused = rest.len();
        return &buffer[..buffer.len() - unused];
    };
    let mut length = 0;
    for octet in address.octets() {
        for &byte in itoa::Buffer::new().format(octet).as_bytes().iter().chain(b".") {
            buffer[length] = byte;
            length += 1;
        }
    }
    &buffer[..length - 1]
}

/// Fields to set or remove. From Traefik most fields are right already, and need no entry.
#[derive(Default)]
struct Edits(Vec<(HeaderName, Option<HeaderValue>)>);

impl Edits {
    fn set(&mut self, name: &HeaderName, received: Lines<'_>, wanted: Option<&[u8]>) {
        if received.only() != wanted || matches!(received, Lines::Many) {
            self.0.push((name.clone(), wanted.and_then(|bytes| HeaderValue::from_bytes(bytes).ok())));
        }
    }

    fn apply(self, headers: &mut HeaderMap, stripped: &[HeaderName]) {
        for name in stripped {
            headers.remove(name);
        }
        for (name, value) in self.0 {
            match value {
                Some(value) => headers.insert(name, value),
                None => headers.remove(name),
            };
        }
    }
}
