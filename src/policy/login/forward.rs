//! What a forward-auth service is asked, and what its answer means.

use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use http::response::Parts;
use http::{Method, StatusCode};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::grant::{Grant, Proof, REMOTE_USER};
use super::private::keep_from_shared_caches;
use crate::policy::accept::accepts_html;
use crate::policy::client::Client;
use crate::policy::fields::{
    HeaderFilter, NamePattern, is_hop_by_hop, is_hyphenated, is_login_field, is_ours, named_by_connection,
};
use crate::policy::host::{Site, split_url};

/// Where services other than Authelia and tinyauth name the user.
const OTHER_USER_FIELDS: [&str; 5] =
    ["x-authentik-username", "x-auth-request-user", "x-forwarded-user", "x-remote-user", "x-webauth-user"];
const RESERVED_IN_QUERY: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub struct Question {
    /// For a GET with no body. They lack only Host.
    pub headers: HeaderMap,
    /// The URL to come back to, if a browser is opening a page.
    page: Option<String>,
    copy_headers: Vec<NamePattern>,
}

impl Question {
    /// `target` is the path and query as the visitor sent them to `site`.
    pub fn new(
        method: &Method,
        site: &Site,
        target: &str,
        fields: &HeaderMap,
        client: Client,
        copy_headers: &[NamePattern],
    ) -> Self {
        let mut headers = fields.clone();
        // As from a peer that is not trusted, so that `pass_headers` lets nothing through to the service.
        HeaderFilter { pass_headers: &[], strip_headers: &[] }.remove_untrusted(&mut headers);
        // A service may repeat a field that it was sent. It needs the visitor's credentials all the same.
        let is_copied = |name: &str| {
            !matches!(name, "authorization" | "cookie") && copy_headers.iter().any(|pattern| pattern.matches(name))
        };
        let is_removed = |name: &&HeaderName| is_about_body(name.as_str()) || is_copied(name.as_str());
        let unfit: Vec<_> = headers.keys().filter(is_removed).cloned().collect();
        for name in unfit.into_iter().chain(named_by_connection(fields)) {
            headers.remove(name);
        }
        let (url, client) = (format!("{}{target}", site.origin()), client.to_string());
        for (name, value) in [
            ("x-forwarded-method", method.as_str()),
            ("x-forwarded-proto", site.scheme.as_str()),
            ("x-forwarded-host", site.host()),
            ("x-forwarded-port", itoa::Buffer::new().format(site.port)),
            ("x-forwarded-uri", target),
            ("x-forwarded-for", &client),
            ("x-real-ip", &client),
            ("x-original-method", method.as_str()),
            ("x-original-url", &url),
        ] {
            let value =
                HeaderValue::from_bytes(value.as_bytes()).expect("a method, a host and a target have no control byte");
            headers.insert(name, value);
        }
        let is_page = matches!(*method, Method::GET | Method::HEAD)
            && accepts_html(fields)
            && !fields.contains_key(header::UPGRADE);
        Self { headers, page: is_page.then_some(url), copy_headers: copy_headers.to_vec() }
    }

    /// Whether this answer would send a browser to sign in at the very page that it is being refused.
    pub fn would_loop(&self, status: StatusCode, signin_url: Option<&str>) -> bool {
        let signin = signin_url.zip(self.page.as_deref()).filter(|_| status == StatusCode::UNAUTHORIZED);
        signin.is_some_and(|(url, page)| {
            let ((signin_host, signin_path), (host, path)) = (host_and_path(url), host_and_path(page));
            signin_path == path && (signin_host.is_none() || signin_host == host)
        })
    }

    /// A 2xx admits. Any other answer is made fit for the visitor, who gets it in the app's place.
    pub fn judge(&self, answer: &mut Parts, signin_url: Option<&str>) -> Option<Grant> {
        let names = answer.headers.keys().filter(|name| is_hop_by_hop(name.as_str())).cloned();
        for name in names.chain(named_by_connection(&answer.headers)).collect::<Vec<_>>() {
            answer.headers.remove(name);
        }
        if answer.status.is_success() {
            return Some(grant(&answer.headers, &self.copy_headers));
        }
        let signin = signin_url.zip(self.page.as_ref()).filter(|_| answer.status == StatusCode::UNAUTHORIZED);
        if let Some(Ok(location)) = signin.map(|(url, page)| with_return_url(url, page).try_into()) {
            answer.status = StatusCode::FOUND;
            answer.headers.remove(header::WWW_AUTHENTICATE);
            answer.headers.insert(header::LOCATION, location);
        }
        keep_from_shared_caches(&mut answer.headers);
        None
    }
}

/// Of a whole URL, or of a path with a query. The scheme is left out, since Traefik may redirect one to the other.
fn host_and_path(url: &str) -> (Option<String>, &[u8]) {
    let url = url.split('?').next().unwrap_or_default().as_bytes();
    let Some((scheme, authority, path)) = split_url(url) else { return (None, url) };
    (Some(Site::new(scheme, authority, "").host().to_owned()), if path.is_empty() { b"/" } else { path })
}

/// The service is sent no body.
fn is_about_body(name: &str) -> bool {
    let name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    name.starts_with("content-") || matches!(&*name, "expect" | "trailer")
}

fn grant(answer: &HeaderMap, copy_headers: &[NamePattern]) -> Grant {
    let is_identity = |name: &HeaderName| {
        let name = name.as_str();
        is_login_field(name) && is_hyphenated(name)
            || copy_headers.iter().any(|pattern| pattern.matches(name)) && !is_ours(name)
    };
    let identity = answer.iter().filter(|(name, _)| is_identity(name) && **name != REMOTE_USER);
    let mut users = std::iter::once(REMOTE_USER.as_str()).chain(OTHER_USER_FIELDS).filter_map(|name| answer.get(name));
    Grant {
        service_user: users.find(|user| !user.is_empty()).cloned(),
        service_headers: identity.map(|(name, value)| (name.clone(), value.clone())).collect(),
        cookies: answer.get_all(header::SET_COOKIE).iter().cloned().collect(),
        ..Grant::anonymous(Proof::Service)
    }
}

/// Most services call the parameter `rd`. A URL that ends in `=` names another.
fn with_return_url(signin_url: &str, page: &str) -> String {
    let parameter = match signin_url {
        url if url.ends_with('=') => "",
        url if url.contains('?') => "&rd=",
        _ => "?rd=",
    };
    format!("{signin_url}{parameter}{}", utf8_percent_encode(page, RESERVED_IN_QUERY))
}
