//! Which GETs to send: as few as tell a refused Host from refused headers from a login.

use std::time::Duration;

use http::header::{HeaderMap, HeaderName, HeaderValue, SET_COOKIE};
use tokio::time::Instant;

use super::request::Visit;
use crate::policy::HttpRules;
use crate::policy::host::{Authority, Scheme, Site};
use crate::settings::AppSettings;
use crate::tools::doctor::answer::Answer;
use crate::tools::doctor::facts::{Survey, Trial};
use crate::tools::doctor::known::{self, Known, Proof};

/// For all the GETs to one app.
const TIME_LIMIT: Duration = Duration::from_secs(30);

/// Without `public_url`, a made-up name shows whether the app cares about Host at all.
pub async fn each_host(app: &AppSettings, known: &mut Option<&'static Known>) -> Vec<Survey> {
    let mut sites = app.http.public_urls.clone();
    if sites.is_empty() {
        let name = "app.example.org";
        sites.push(Site::new(Scheme::Https, Authority { text: name, name, port: None }, ""));
    }
    let rules = HttpRules { public_urls: sites.clone(), health_path: None, ..app.http.clone() };
    let deadline = Instant::now() + TIME_LIMIT;
    let mut surveys = Vec::new();
    for site in sites {
        let visit = Visit { app, site: &site, rules: &rules, headers: &HeaderMap::new(), is_bare: false, deadline };
        let mut prefix = site.path.as_str();
        let mut front = trial(visit, &format!("{prefix}/")).await;
        // A middleware of Traefik's may take the prefix off.
        if !prefix.is_empty() && front.answers().any(|answer| answer.status == 404) {
            (prefix, front) = ("", trial(visit, "/").await);
        }
        let within = |path: &str| if path.starts_with(prefix) { path.to_owned() } else { format!("{prefix}{path}") };
        *known = front.answers().find_map(known::by_answer).or(*known);
        // Some apps count each 401 towards a lock-out.
        let private = match known.map(|known| &known.proof).filter(|_| front.actual.status != 401) {
            Some(Proof::Path(path, _)) => Some(trial(visit, &within(path)).await),
            Some(Proof::PathWithToken(path, cookie)) => {
                let headers = front.answers().filter_map(|answer| token(answer, cookie)).take(1).collect();
                Some(trial(Visit { headers: &headers, ..visit }, &within(path)).await)
            }
            _ => None,
        };
        surveys.push(Survey { site, front, private });
    }
    surveys
}

async fn trial(visit: Visit<'_>, path: &str) -> Trial {
    let rewrites_host = visit.rules.upstream_site.is_some();
    let upstream_site = (!rewrites_host).then(|| visit.app.upstream.site());
    let other = Visit { rules: &HttpRules { upstream_site, ..visit.rules.clone() }, ..visit };
    let actual = visit.follow(path).await;
    let mut trial = Trial { rewrites_host, actual, bare: None, other: None, other_bare: None };
    if trial.actual.is_rebuff() {
        trial.bare = Some(Visit { is_bare: true, ..visit }.follow(path).await);
        trial.other_bare = Some(Visit { is_bare: true, ..other }.follow(path).await);
    }
    if trial.actual.is_rebuff() || rewrites_host && trial.actual.has_status() {
        trial.other = Some(other.follow(path).await);
    }
    trial
}

/// The header in which a page's script would send back a cookie against cross-site requests.
fn token(answer: &Answer, cookie: &str) -> Option<(HeaderName, HeaderValue)> {
    let mut cookies = answer.headers.get_all(SET_COOKIE).iter().filter_map(|line| line.to_str().ok());
    let (name, value) = cookies.find(|line| line.starts_with(cookie))?.split(';').next()?.split_once('=')?;
    Some((format!("x-{name}").parse().ok()?, value.parse().ok()?))
}
