//! Which header fields an app may not receive.

use std::fmt;

use http::header::{self, HeaderMap, HeaderName};

pub static X_FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
pub static X_FORWARDED_HOST: HeaderName = HeaderName::from_static("x-forwarded-host");
pub static X_FORWARDED_PORT: HeaderName = HeaderName::from_static("x-forwarded-port");
pub static X_FORWARDED_PREFIX: HeaderName = HeaderName::from_static("x-forwarded-prefix");
pub static X_FORWARDED_PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");
pub static X_REAL_IP: HeaderName = HeaderName::from_static("x-real-ip");
/// Carries the mark of `doorstep verify`.
pub static VERIFY_MARK: HeaderName = HeaderName::from_static("doorstep-verify");

/// Fields whose value the proxy decides, so that no setting can pass or strip them.
const OURS: [&str; 10] = [
    "Doorstep-Verify",
    "X-Forwarded-For",
    "X-Forwarded-Host",
    "X-Forwarded-Port",
    "X-Forwarded-Prefix",
    "X-Forwarded-Proto",
    "X-Real-IP",
    "Host",
    "Content-Length",
    "Transfer-Encoding",
];

/// Fields by which a login in front tells the app who the user is. The log names the first entry that matches, so the
/// best known names come before their family.
pub const LOGIN: [&str; 52] = [
    "Remote-User",
    "Remote-Groups",
    "Remote-Name",
    "Remote-Email",
    "Remote-*",
    "X-Remote-User",
    "X-Remote-*",
    "X-Auth-Request-*",
    "X-Auth-User*",
    "X-Auth-Name",
    "X-Auth-Subject",
    "X-Auth-Roles",
    "X-Auth-Groups",
    "X-Auth-CouchDB-*",
    "X-Authenticated-*",
    "X-Authentik-*",
    "X-WebAuth-*",
    "X-Pomerium-Claim-*",
    "X-Vouch-*",
    "X-Token-User-*",
    "X-Token-Subject",
    "X-SSO-*",
    "X-Sandstorm-*",
    "X-User",
    "X-Username",
    "X-Userinfo",
    "X-Email",
    "X-Proxy-User",
    "X-Consumer-*",
    "Auth-User",
    "Auth-Type",
    "Logon-User",
    "Gap-Auth",
    "OIDC-Claim-*",
    "SSOwat-User",
    "YNH-User*",
    "Tailscale-*",
    "Cf-Access-Authenticated-User-Email",
    "X-Goog-Authenticated-User-*",
    "X-MS-Client-Principal*",
    "X-Amzn-OIDC-Identity",
    "SSL-Client-*",
    "X-SSL-*",
    "Client-Cert*",
    "X-Client-Cert*",
    "X-Client-DN",
    "X-Client-Verify",
    "X-Forwarded-User",
    "X-Forwarded-Email",
    "X-Forwarded-Groups",
    "X-Forwarded-Preferred-Username",
    "X-Forwarded-Access-Token",
];

/// Fields from which some app takes the client's address, the scheme, the host or the path.
const ROUTING: [&str; 39] = [
    "X-Forwarded-*",
    "X-Original-*",
    "X-Rewrite-*",
    "X-Real-*",
    "X-Envoy-*",
    "Forwarded",
    "X-Forwarded",
    "Forwarded-*",
    "Client-IP",
    "X-Client-IP",
    "X-Cluster-Client-IP",
    "X-Originating-IP",
    "Fastly-Client-IP",
    "Fly-Client-IP",
    "True-Client-IP",
    "CF-Connecting-IP*",
    "Proxy",
    "X-Scheme",
    "X-Url-Scheme",
    "Front-End-Https",
    "X-Host",
    "X-HTTP-Host-Override",
    "X-Script-*",
    "X-Path-Info",
    "X-Request-URI",
    "X-Request-URL",
    "X-Override-URL",
    "X-Replaced-Path",
    "X-Ingress-Path",
    "X-Base-Path",
    "X-Astro-Path",
    "X-Vhm-*",
    "IIS-WasUrlRewritten",
    // Next.js skips its middleware or picks another route by these.
    "X-Middleware-Subrequest*",
    "X-Matched-Path",
    "X-Invoke-*",
    "X-Now-Route-Matches",
    // Rack lets the app's files be sent by another path.
    "X-Sendfile-Type",
    "X-Accel-Mapping",
];

/// CGI's variables for the path, which servers such as gunicorn take from a caller on loopback. They do so only in this
/// spelling, so it is the one that `pass_headers` lets through.
const CGI_PATHS: [&str; 12] = [
    "SCRIPT_*",
    "PATH_INFO",
    "PATH_TRANSLATED",
    "ORIG_PATH_INFO",
    "ORIG_SCRIPT_NAME",
    "REQUEST_URI",
    "RAW_URI",
    "QUERY_STRING",
    "REDIRECT_URL",
    "UNENCODED_URL",
    "DOCUMENT_ROOT",
    "DOCUMENT_URI",
];

/// Fields that replace the method. Apps really use them, so in this spelling they pass except on an open path.
const METHOD_OVERRIDES: [&str; 3] = ["x-http-method-override", "x-http-method", "x-method-override"];

/// Fields that name a user to some apps, and are part of the client's own credentials for others.
const MAYBE_LOGIN: [&str; 2] = ["X-User-*", "X-Auth-Email"];

/// Whether a field is kept from the app when its request has passed no login.
pub(super) fn needs_login(name: &str) -> bool {
    is_in(&METHOD_OVERRIDES, name) || is_in(&MAYBE_LOGIN, name)
}

/// For each [`bucket`], a bit for each length that a name on the lists above can have. Most fields match none, and so
/// skip the search.
const LISTED_LENGTHS: [u64; 256] = {
    let (lists, mut lengths) = ([&OURS as &[&str], &LOGIN, &ROUTING, &CGI_PATHS, &METHOD_OVERRIDES], [0; 256]);
    let mut list = 0;
    while list < lists.len() {
        let mut names = lists[list];
        while let [name, rest @ ..] = names {
            let name = name.as_bytes();
            let is_prefix = name[name.len() - 1] == b'*';
            lengths[bucket(name[0], name[2])] |= if is_prefix { u64::MAX << (name.len() - 1) } else { 1 << name.len() };
            names = rest;
        }
        list += 1;
    }
    lengths
};

/// A hash of a name's first and third letters, in either case.
const fn bucket(first: u8, third: u8) -> usize {
    (first as usize % 32 * 27 + third as usize % 32) % 256
}

fn may_be_listed(name: &str) -> bool {
    let &[first, _, third, ..] = name.as_bytes() else { return false };
    LISTED_LENGTHS[bucket(first, as_hyphen(third))] >> name.len().min(63) & 1 == 1
}

/// CGI turns `-` into `_`, PHP does so with `.` too, and some servers with every symbol. So all are alike to us.
fn as_hyphen(byte: u8) -> u8 {
    if byte.is_ascii_alphanumeric() { byte } else { b'-' }
}

pub(super) fn is_hyphenated(name: &str) -> bool {
    name.bytes().all(|byte| as_hyphen(byte) == byte)
}

fn is_in(list: &[&str], name: &str) -> bool {
    list.iter().any(|pattern| matches(pattern, name))
}

/// `name` is in lower case.
#[inline]
fn matches(pattern: &str, name: &str) -> bool {
    let (stem, fits) = match pattern.strip_suffix('*') {
        Some(stem) => (stem, name.len() >= stem.len()),
        None => (pattern, name.len() == pattern.len()),
    };
    fits && stem.bytes().zip(name.bytes()).all(|(a, b)| as_hyphen(a).to_ascii_lowercase() == as_hyphen(b))
}

/// A header name, or a prefix followed by `*`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NamePattern(String);

impl NamePattern {
    pub fn parse(text: &str) -> Option<Self> {
        let stem = text.strip_suffix('*').unwrap_or(text);
        let name = HeaderName::try_from(stem).ok().filter(|_| !stem.contains('*'))?;
        if is_in(&CGI_PATHS, name.as_str()) {
            return Some(Self(text.to_owned()));
        }
        Some(Self(stem.bytes().map(|byte| char::from(as_hyphen(byte))).chain(text[stem.len()..].chars()).collect()))
    }

    /// Whether `pass_headers` lets this spelling of a name through. Traefik overwrites a visitor's copy only in the
    /// spelling that it writes itself.
    pub(super) fn passes(&self, name: &str) -> bool {
        self.matches(name) && (is_hyphenated(name) || self.0.eq_ignore_ascii_case(name))
    }

    pub fn matches(&self, name: &str) -> bool {
        matches(&self.0, name)
    }

    /// Whether every name that this matches is one of [`LOGIN`].
    pub fn is_only_login(&self) -> bool {
        let name = self.0.to_ascii_lowercase();
        match name.strip_suffix('*') {
            Some(stem) => LOGIN.iter().any(|login| login.ends_with('*') && matches(login, stem)),
            None => is_login_field(&name),
        }
    }

    /// Whether this names a field that the proxy itself writes or removes, whatever the settings say.
    pub fn is_reserved(&self) -> bool {
        let name = self.0.to_ascii_lowercase();
        is_ours(&name) || is_hop_by_hop(&name)
    }
}

impl fmt::Display for NamePattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A set of entries of [`LOGIN`], a bit each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LoginFields(pub u64);

impl LoginFields {
    pub fn names(self) -> impl Iterator<Item = &'static str> {
        LOGIN.into_iter().enumerate().filter(move |(bit, _)| self.0 & (1 << bit) != 0).map(|(_, name)| name)
    }
}

pub(super) fn is_ours(name: &str) -> bool {
    is_in(&OURS, name)
}

/// Whether a field names a user, in any spelling that an app may take for one of [`LOGIN`].
pub(super) fn is_login_field(name: &str) -> bool {
    may_be_listed(name) && is_in(&LOGIN, name)
}

pub fn is_hop_by_hop(name: &str) -> bool {
    matches!(
        name,
        "connection"
            | "keep-alive"
            | "proxy-connection"
            | "proxy-authenticate"
            | "proxy-authorization"
            | "te"
            | "transfer-encoding"
            | "upgrade"
            | "http2-settings"
    )
}

/// RFC 9110 keeps fields about routing, authentication and the content's format out of trailers.
pub fn may_be_trailer(name: &HeaderName) -> bool {
    !matches!(
        name.as_str(),
        "authorization"
            | "cache-control"
            | "content-encoding"
            | "content-range"
            | "content-type"
            | "max-forwards"
            | "set-cookie"
            | "trailer"
    )
}

/// A name as an HTTP/1 app receives it.
pub fn title_case(name: &str) -> String {
    let before = std::iter::once('-').chain(name.chars());
    name.chars().zip(before).map(|(c, before)| if before == '-' { c.to_ascii_uppercase() } else { c }).collect()
}

/// The items of a field that holds a comma-separated list.
pub fn tokens<'a>(headers: &'a HeaderMap, name: &HeaderName) -> impl Iterator<Item = &'a [u8]> + use<'a> {
    let lines = headers.get_all(name).into_iter();
    lines.flat_map(|line| line.as_bytes().split(|&byte| byte == b',')).map(<[u8]>::trim_ascii).filter(|t| !t.is_empty())
}

pub fn has_token(headers: &HeaderMap, name: &HeaderName, wanted: &str) -> bool {
    tokens(headers, name).any(|token| token.eq_ignore_ascii_case(wanted.as_bytes()))
}

/// The fields that `Connection` names, beyond those that are hop-by-hop anyway.
pub fn named_by_connection(headers: &HeaderMap) -> impl Iterator<Item = HeaderName> {
    tokens(headers, &header::CONNECTION)
        .filter(|token| !token.eq_ignore_ascii_case(b"keep-alive") && !token.eq_ignore_ascii_case(b"close"))
        .filter_map(|token| HeaderName::from_bytes(token).ok())
}

/// Whether the request carries credentials that log in the connection, and not only this request.
pub fn has_connection_login(headers: &HeaderMap) -> bool {
    headers.get_all(header::AUTHORIZATION).iter().any(|credentials| logs_in_connection(credentials.as_bytes()))
}

/// Whether the response asks for such credentials.
pub fn asks_for_connection_login(headers: &HeaderMap) -> bool {
    tokens(headers, &header::WWW_AUTHENTICATE).any(logs_in_connection)
}

fn logs_in_connection(value: &[u8]) -> bool {
    let scheme = value.split(u8::is_ascii_whitespace).next().unwrap_or_default();
    ["NTLM", "Negotiate", "Nego2", "Kerberos"].iter().any(|known| scheme.eq_ignore_ascii_case(known.as_bytes()))
}

pub fn is_chunked(coding: &[u8]) -> bool {
    coding.eq_ignore_ascii_case(b"chunked")
}

/// An app's `pass_headers` and `strip_headers`, on top of the lists above.
#[derive(Clone, Copy)]
pub struct HeaderFilter<'a> {
    pub pass_headers: &'a [NamePattern],
    pub strip_headers: &'a [NamePattern],
}

impl HeaderFilter<'_> {
    /// Whether a received field is kept from the app. A stripped login field is noted in `logins`.
    pub(super) fn strips(&self, name: &str, is_trusted: bool, logins: &mut LoginFields) -> bool {
        if is_hop_by_hop(name) || self.strip_headers.iter().any(|pattern| pattern.matches(name)) {
            return true;
        }
        let is_passable = self.pass_headers.iter().any(|pattern| pattern.matches(name));
        let is_passed = is_passable && is_trusted && self.pass_headers.iter().any(|pattern| pattern.passes(name));
        if !may_be_listed(name) {
            return is_passable && !is_passed;
        }
        if is_passed {
            return is_ours(name);
        }
        // Traefik sends this one with every request, so it skips the search.
        if name == "x-forwarded-server" {
            return true;
        }
        if let Some(bit) = LOGIN.iter().position(|pattern| matches(pattern, name)) {
            logins.0 |= 1 << bit;
            return true;
        }
        is_passable
            || is_in(&ROUTING, name)
            || is_in(&CGI_PATHS, name)
            || is_ours(name)
            // A forward-auth service would overlook an odd spelling that the app obeys.
            || !is_hyphenated(name) && is_in(&METHOD_OVERRIDES, name)
    }

    /// Removes what a peer that is not trusted may not send.
    pub(super) fn remove_untrusted(&self, fields: &mut HeaderMap) {
        let mut logins = LoginFields::default();
        let stripped: Vec<_> = fields.keys().filter(|n| self.strips(n.as_str(), false, &mut logins)).cloned().collect();
        for name in stripped {
            fields.remove(name);
        }
    }

    /// Some frameworks merge trailers into the headers. Traefik cleans none, so `pass_headers` does not apply, and no
    /// login has seen them.
    pub fn clean_trailers(&self, trailers: &mut HeaderMap) {
        self.remove_untrusted(trailers);
        for name in METHOD_OVERRIDES {
            trailers.remove(name);
        }
    }
}
