//! Sends the fewest GETs that tell apart a rejected Host, rejected forwarded headers and a login.

use std::time::Duration;

use http::header::{HeaderMap, HeaderName, HeaderValue, SET_COOKIE};
use tokio::time::Instant;

use super::request::Visit;
use crate::policy::HttpRules;
use crate::policy::host::{Authority, Scheme, Site};
use crate::settings::AppSettings;
use crate::tools::doctor::facts::{HostProbe, PathProbe};
use crate::tools::doctor::known_apps::{self, KnownApp, LoginTest};
use crate::tools::doctor::response::ProbeResponse;

/// The timeout for all requests to one app together.
const TIME_LIMIT: Duration = Duration::from_secs(30);

/// Without `public_url`, a made-up name shows whether the app cares about Host at all.
pub async fn each_host(app: &AppSettings, known: &mut Option<&'static KnownApp>) -> Vec<HostProbe> {
    let mut sites = app.http.public_urls.clone();
    if sites.is_empty() {
        let name = "app.example.org";
        sites.push(Site::new(Scheme::Https, Authority { text: name, name, port: None }, ""));
    }
    let rules = HttpRules { public_urls: sites.clone(), health_path: None, ..app.http.clone() };
    let deadline = Instant::now() + TIME_LIMIT;
    let mut host_probes = Vec::new();
    for site in sites {
        let visit = Visit { app, site: &site, rules: &rules, headers: &HeaderMap::new(), is_bare: false, deadline };
        let mut prefix = site.path.as_str();
        let mut front = probe_path(visit, &format!("{prefix}/")).await;
        // A middleware of Traefik's may take the prefix off.
        if !prefix.is_empty() && front.responses().any(|response| response.status == 404) {
            (prefix, front) = ("", probe_path(visit, "/").await);
        }
        let within = |path: &str| if path.starts_with(prefix) { path.to_owned() } else { format!("{prefix}{path}") };
        *known = front.responses().find_map(known_apps::by_response).or(*known);
        // Some apps count each 401 towards a lock-out.
        let private = match known.map(|known| &known.login_test).filter(|_| front.actual.status != 401) {
            Some(LoginTest::Path(path, _)) => Some(probe_path(visit, &within(path)).await),
            Some(LoginTest::PathWithToken(path, cookie)) => {
                let headers = front.responses().filter_map(|response| token(response, cookie)).take(1).collect();
                Some(probe_path(Visit { headers: &headers, ..visit }, &within(path)).await)
            }
            _ => None,
        };
        host_probes.push(HostProbe { site, front, private });
    }
    host_probes
}

async fn probe_path(visit: Visit<'_>, path: &str) -> PathProbe {
    let rewrites_host = visit.rules.upstream_site.is_some();
    let upstream_site = (!rewrites_host).then(|| visit.app.upstream.site());
    let other = Visit { rules: &HttpRules { upstream_site, ..visit.rules.clone() }, ..visit };
    let actual = visit.follow(path).await;
    let mut path_probe = PathProbe { rewrites_host, actual, bare: None, other: None, other_bare: None };
    if path_probe.actual.is_rejection() {
        path_probe.bare = Some(Visit { is_bare: true, ..visit }.follow(path).await);
        path_probe.other_bare = Some(Visit { is_bare: true, ..other }.follow(path).await);
    }
    if path_probe.actual.is_rejection() || rewrites_host && path_probe.actual.has_status() {
        path_probe.other = Some(other.follow(path).await);
    }
    path_probe
}

/// The request header in which a page's script would return the CSRF cookie.
fn token(response: &ProbeResponse, cookie: &str) -> Option<(HeaderName, HeaderValue)> {
    let mut cookies = response.headers.get_all(SET_COOKIE).iter().filter_map(|line| line.to_str().ok());
    let (name, value) = cookies.find(|line| line.starts_with(cookie))?.split(';').next()?.split_once('=')?;
    Some((format!("x-{name}").parse().ok()?, value.parse().ok()?))
}
