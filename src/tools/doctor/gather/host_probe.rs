//! Sends the fewest GETs that tell apart a rejected Host, rejected forwarded headers and a login.

use std::time::Duration;

use http::header::{HeaderMap, HeaderName, HeaderValue, SET_COOKIE};
use tokio::time::Instant;

use super::request::{OWN_APP, Visit};
use crate::policy::HttpRules;
use crate::policy::host::Site;
use crate::policy::sites::Sites;
use crate::settings::{AppSettings, Settings};
use crate::tools::doctor::access::{Access, LoginTest};
use crate::tools::doctor::facts::{HostProbe, PathProbe, Workaround};
use crate::tools::doctor::known_apps::{self, KnownApp};
use crate::tools::probe::ProbeResponse;

/// The timeout for all requests to one app together.
const TIMEOUT: Duration = Duration::from_secs(30);

/// Which app the proxy gives each path of this app's hosts. `None` if the app gets every request on its listener.
pub fn routes(settings: &Settings, app: &AppSettings) -> Option<Sites> {
    let mut siblings = settings.siblings(app).peekable();
    (app.http.stripped_sites.is_some() || siblings.peek().is_some()).then(|| {
        let has_own_host = |site: &&Site| app.http.public_urls.iter().any(|own| own.name == site.name);
        let of_siblings = siblings.flat_map(|sibling| &sibling.http.public_urls).filter(has_own_host);
        let own = app.http.public_urls.iter().map(|site| (site, OWN_APP));
        of_siblings.map(|site| (site, OWN_APP + 1)).chain(own).collect()
    })
}

/// The app's rules for a probe. Without `public_url`, a made-up name shows whether the app cares about Host at all.
pub fn rules(app: &AppSettings) -> HttpRules {
    let mut sites = app.http.public_urls.clone();
    if sites.is_empty() {
        sites.push(Site::example());
    }
    HttpRules { public_urls: sites, health_path: None, shared_upstream: None, ..app.http.clone() }
}

pub async fn each_host(
    app: &AppSettings,
    routes: Option<&Sites>,
    known: &mut Option<&'static KnownApp>,
) -> Vec<HostProbe> {
    let rules = rules(app);
    let deadline = Instant::now() + TIMEOUT;
    let mut host_probes = Vec::new();
    for site in &rules.public_urls {
        let visit = Visit { app, site, routes, rules: &rules, headers: &HeaderMap::new(), is_bare: false, deadline };
        let mut prefix = site.path.as_str();
        let is_confined = app.http.confinement().is_some();
        let mut front =
            probe_path(visit, &format!("{}/", if is_confined { app.front_path(site) } else { prefix })).await;
        // A middleware of Traefik's may take the prefix off, unless the proxy needs it.
        if routes.is_none()
            && !is_confined
            && !prefix.is_empty()
            && front.responses().any(|response| response.status == 404)
        {
            (prefix, front) = ("", probe_path(visit, "/").await);
        }
        *known = front.responses().find_map(known_apps::by_response).or(*known);
        let mut host_probe = HostProbe {
            site: site.clone(),
            prefix: prefix.into(),
            is_stripped: rules.stripped_sites.is_some(),
            front,
            private: None,
            setup: None,
        };
        // Some apps count each 401 towards a lock-out.
        if let Some(known) = known
            .filter(|_| host_probe.front.actual.status != 401 && (!is_confined || app.front_path(site) == site.path))
        {
            probe_known_app(visit, known, &mut host_probe).await;
        }
        host_probes.push(host_probe);
    }
    host_probes
}

async fn probe_known_app(visit: Visit<'_>, known: &KnownApp, host_probe: &mut HostProbe) {
    if let Some(test) = &known.setup_test {
        // An open set-up is reported even while the app rejects the proxy's requests, since the remedy for that opens
        // it.
        let workaround @ Workaround { other_host, is_bare } = host_probe.front.workaround();
        let rules = if other_host { &with_other_host(visit) } else { visit.rules };
        let response = Visit { rules, is_bare, ..visit }.follow(&host_probe.within(test.path)).await;
        let is_open = matches!(test.access(&response), Some(Access::Open(_)));
        host_probe.setup = Some((response, workaround));
        if is_open {
            return;
        }
    }
    let (test, headers) = match &known.login_test {
        LoginTest::Path(test) => (test, HeaderMap::new()),
        LoginTest::PathWithToken(test, cookie) => {
            (test, host_probe.front.responses().filter_map(|response| token(response, cookie)).take(1).collect())
        }
        _ => return,
    };
    host_probe.private = Some(probe_path(Visit { headers: &headers, ..visit }, &host_probe.within(test.path)).await);
}

/// The rules with the other value of `host_header`.
fn with_other_host(visit: Visit<'_>) -> HttpRules {
    let upstream_site = visit.rules.upstream_site.is_none().then(|| visit.app.upstream.site());
    HttpRules { upstream_site, ..visit.rules.clone() }
}

async fn probe_path(visit: Visit<'_>, path: &str) -> PathProbe {
    let rewrites_host = visit.rules.upstream_site.is_some();
    let other = Visit { rules: &with_other_host(visit), ..visit };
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
