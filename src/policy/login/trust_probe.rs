//! Whether `X-Forwarded-*` reach a forward-auth service. A Traefik that does not trust the Pi replaces them, and the
//! service then applies the rules for its own name in place of the app's.
//!
//! A service does not say what it received. So the probe asks the service's address for the app's own URL. If that
//! address is a Traefik, the probe comes back to doorstep, which says what is left of it.

use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use http::response::Parts;
use http::{Request, Response, StatusCode};
use percent_encoding::percent_decode_str;

use crate::policy::host::{Site, split_url};

static PROBE: HeaderName = HeaderName::from_static("doorstep-trust-probe");
static FORWARDED_URI: HeaderName = HeaderName::from_static("x-forwarded-uri");

/// The probe for an app that is published at `path` of `site`.
pub fn request(site: &Site, path: &str) -> Option<Request<()>> {
    let request = Request::get(if path.is_empty() { "/" } else { path }).header(header::HOST, site.host());
    request.header(&PROBE, "1").header(&FORWARDED_URI, "/").body(()).ok()
}

/// The response, if these are the headers of a probe.
pub(in crate::policy) fn echo(headers: &HeaderMap) -> Option<Response<String>> {
    headers.get(&PROBE)?;
    let verdict = HeaderValue::from_static(if headers.contains_key(&FORWARDED_URI) { "trusted" } else { "untrusted" });
    let response = Response::builder().status(StatusCode::UNAUTHORIZED).header(header::CACHE_CONTROL, "no-store");
    response.header(&PROBE, verdict).body(String::new()).ok()
}

/// `None` if the probe did not come back to a doorstep.
pub fn is_trusted(response: &Parts) -> Option<bool> {
    response.headers.get(&PROBE).map(|verdict| verdict == "trusted")
}

/// Whether this is Traefik's own response to a host name that it has no route for.
pub fn is_unrouted(response: &Parts) -> bool {
    let has = |name, value| response.headers.get(name).is_some_and(|found| found == value);
    response.status == StatusCode::NOT_FOUND
        && has(header::CONTENT_LENGTH, "19")
        && has(header::X_CONTENT_TYPE_OPTIONS, "nosniff")
}

/// Like [`is_trusted`], judged by where the service's redirect would bring a visitor after the sign-in: to the app, or back to the
/// service's own URL. It helps where the probe finds no route to the app.
pub fn is_trusted_by_redirect(response: &Parts, app: &Site, service: &Site, service_path: &str) -> Option<bool> {
    let (_, query) = response.headers.get(header::LOCATION)?.to_str().ok()?.split_once('?')?;
    let verdict = |pair: &str| {
        let value: Vec<_> = percent_decode_str(pair.split_once('=')?.1).collect();
        let (_, host, path) = split_url(&value)?;
        let is_app = host.name.eq_ignore_ascii_case(&app.name);
        // Any other path may be the service's callback.
        let is_service =
            host.name.eq_ignore_ascii_case(&service.name) && [&b""[..], b"/", service_path.as_bytes()].contains(&path);
        (is_app != is_service).then_some(is_app)
    };
    query.split('&').filter_map(verdict).max().filter(|_| app.name != service.name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_redirect_shows_which_host_the_service_saw() {
        let site = |url: &str| split_url(url.as_bytes()).map(|(scheme, host, _)| Site::new(scheme, host, "")).unwrap();
        for (query, is_trusted) in [
            ("redirect_uri=https%3A%2F%2Fauth.example.org", Some(false)),
            ("rm=GET&rd=http://AUTH.example.org:8080/verify", Some(false)),
            ("rd=https%3A%2F%2Fapp.example.org%2F", Some(true)),
            ("redirect_uri=https%3A%2F%2Fauth.example.org%2Fcallback&state=x", None),
        ] {
            let response = Response::builder().header("location", format!("https://auth.example.org/in?{query}"));
            let (head, ()) = response.body(()).unwrap().into_parts();
            let [app, service] = ["https://app.example.org", "https://auth.example.org"].map(site);
            assert_eq!(is_trusted_by_redirect(&head, &app, &service, "/verify"), is_trusted, "{query}");
        }
    }
}
