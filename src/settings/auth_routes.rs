//! The `auth.*` rules that depend on other apps: where the login pages go, and warnings about paths and URLs.

use std::collections::{BTreeSet, HashMap};

use super::app::AppSettings;
use super::keys;
use super::sharing::ListenerSettings;
use super::table::KeyFault;
use crate::policy::path::is_under;
use crate::text::Fault;

/// Only one app can have the login's pages under a public path. Where several would, those whose routes publish only
/// `cluster.path_prefix` have theirs under that.
pub fn place_login_pages(apps: &mut [AppSettings]) {
    let urls = |app: &AppSettings| -> BTreeSet<_> {
        let has_pages = app.auth.as_ref().is_some_and(|auth| auth.rules.has_users);
        app.http.public_urls.iter().filter(|_| has_pages).map(|site| (site.name.clone(), site.path.clone())).collect()
    };
    let mut counts = HashMap::<_, usize>::new();
    apps.iter().flat_map(urls).for_each(|url| *counts.entry(url).or_default() += 1);
    for app in apps {
        let is_contested = urls(app).iter().any(|url| counts[url] > 1);
        if let Some(auth) = &mut app.auth {
            (auth.rules.home, auth.rules.has_pages_at_home) = (app.cluster.path_prefix.first().cloned(), is_contested);
        }
    }
}

pub fn risks(listeners: &[ListenerSettings], all: &[AppSettings]) -> Vec<KeyFault> {
    let mut is_shared = vec![true; all.len()];
    listeners.iter().filter(|listener| !listener.is_shared()).for_each(|own| is_shared[own.apps[0]] = false);
    let mut risks = Vec::new();
    for (index, app) in all.iter().enumerate() {
        risks.extend(asks_itself(app, all).map(|fault| KeyFault::of_app(index, &keys::AUTH_FORWARD, fault)));
        if is_shared[index] || app.http.stripped_sites.is_some() {
            let open_paths = app.auth.as_ref().map_or(&[][..], |auth| &auth.open_paths);
            for (key, paths) in
                [(&*keys::AUTH_OPEN_PATHS, open_paths), (&*keys::AUTH_OPEN_UPGRADES, &app.open_upgrades)]
            {
                risks.extend(unreachable(paths, app).map(|fault| KeyFault::of_app(index, key, fault)));
            }
        }
    }
    risks
}

fn asks_itself(app: &AppSettings, all: &[AppSettings]) -> Option<Fault> {
    let url = &app.auth.as_ref()?.forward.as_ref()?.url;
    let longest_prefix = |app: &AppSettings| {
        let sites = app.http.public_urls.iter().filter(|site| site.host() == url.site.host());
        sites.filter(|site| is_under(url.target.path(), &site.path)).map(|site| site.path.len()).max()
    };
    let own = longest_prefix(app)?;
    all.iter().all(|other| longest_prefix(other) <= Some(own)).then(|| {
        Fault::new(
            "this URL is under the app's own public_url, so doorstep would ask itself",
            "name the service's own address, unless Traefik routes this path to the service",
        )
    })
}

/// For an app that gets only the requests under the paths of its `public_url`.
fn unreachable(open_paths: &[String], app: &AppSettings) -> impl Iterator<Item = Fault> {
    let sites = &app.http.public_urls;
    open_paths.iter().filter(|open| *open != "/").filter_map(move |open| {
        let prefix = &sites.first()?.path;
        let can_match = sites.iter().any(|site| is_under(open, &site.path) || is_under(&site.path, open));
        let what = format!("{open} can never match, since the app's requests arrive under {prefix}");
        (!can_match).then(|| Fault::new(what, format!("write {prefix}{open}")))
    })
}
