//! The host names and paths that a route publishes.

use std::collections::HashMap;

use super::findings::Findings;
use super::siblings::Siblings;
use crate::policy::host::{Scheme, Site};
use crate::settings::{AppSettings, ClusterSettings, keys};

pub struct PublicHost {
    pub name: String,
    /// The list is never empty. No path ends in a slash, so the whole site is `""`.
    pub paths: Vec<String>,
    /// For each of `paths`, the paths below it that belong to other apps on the listener.
    pub excluded: HashMap<String, Vec<String>>,
}

/// One step of matching. Traefik and Contour compare prefixes by character, so `/hook` alone would open `/hooks`.
#[derive(serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum PathMatch {
    Exact(String),
    Prefix(String),
}

impl PublicHost {
    pub fn matches(&self) -> impl Iterator<Item = PathMatch> {
        self.paths.iter().flat_map(|path| {
            let exact = (!path.is_empty()).then(|| PathMatch::Exact(path.clone()));
            exact.into_iter().chain([PathMatch::Prefix(format!("{path}/"))])
        })
    }

    /// Finds what each path must leave to the siblings, and drops the paths that a shorter one covers.
    pub fn settle_paths(&mut self, app: &AppSettings, siblings: &Siblings, findings: &mut Findings) {
        for path in &self.paths {
            if let Some(owner) = siblings.other_owner(app, &self.name, path) {
                let what = format!("{}{path} belongs to {owner}, which has the same listener", self.name);
                findings.reject(what, "take it out of this app's cluster.path_prefix or public_url");
            }
            self.excluded.insert(path.clone(), siblings.outermost_below(app, &self.name, path));
        }
        self.paths.sort();
        self.paths.dedup_by(|later, earlier| {
            is_within(later, earlier) && !self.excluded[earlier].iter().any(|excluded| is_within(later, excluded))
        });
    }

    pub fn is_whole(&self) -> bool {
        self.paths == [""]
    }
}

/// One route cannot serve both http:// and https:// URLs. Given both, this keeps the https:// ones.
pub fn of_one_scheme<'a>(urls: &'a [Site], findings: &mut Findings) -> Vec<&'a Site> {
    let has_https = urls.iter().any(|url| url.scheme == Scheme::Https);
    let (kept, plain): (Vec<_>, _) = urls.iter().partition(|url| !has_https || url.scheme == Scheme::Https);
    for url in plain {
        let what = format!("the route leaves out {}, since it publishes the https:// URLs", url.origin());
        findings.warn(what, "for a second route without TLS, run again with that --public-url and another --name");
    }
    kept
}

/// In the order of `public_url`. A route for some paths alone also has the sign-in page's.
pub fn hosts(app: &AppSettings, urls: &[&Site], cluster: &ClusterSettings, findings: &mut Findings) -> Vec<PublicHost> {
    for prefix in &cluster.path_prefix {
        if let Some(url) = urls.first().filter(|_| !urls.iter().any(|url| is_within(prefix, &url.path))) {
            let what = format!("{} {prefix}/ lies outside public_url", cluster.spelling(&keys::CLUSTER_PATH_PREFIX));
            findings.reject(what, format!("write the whole path that visitors use, starting with {}", url.path));
        }
    }
    let mut hosts = Vec::<PublicHost>::new();
    for url in urls {
        let mut paths: Vec<_> = match &cluster.path_prefix[..] {
            [] => vec![url.path.clone()],
            prefixes => prefixes.iter().filter(|prefix| is_within(prefix, &url.path)).cloned().collect(),
        };
        let login = app.auth.as_ref().map(|auth| &auth.rules).filter(|login| login.has_users && !paths.is_empty());
        let pages = login.map(|login| login.folder_under(&url.path));
        paths.extend(pages.filter(|pages| !paths.iter().any(|path| is_within(pages, path))));
        let name = url.name.trim_matches(['[', ']']);
        match hosts.iter_mut().find(|host| host.name == name) {
            Some(host) => host.paths.extend(paths),
            None if paths.is_empty() => {}
            None => hosts.push(PublicHost { name: name.into(), paths, excluded: HashMap::new() }),
        }
    }
    hosts
}

fn is_within(path: &str, parent: &str) -> bool {
    path.strip_prefix(parent).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}
