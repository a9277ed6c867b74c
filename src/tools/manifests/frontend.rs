//! The side of a route that visitors see: its hosts, its entry points and its TLS.

use super::findings::Findings;
use super::kind;
use super::siblings::Siblings;
use super::sites::{self, PublicHost};
use crate::policy::host::Scheme;
use crate::settings::{AppSettings, ClusterSettings, RouteApi};

pub struct Frontend {
    /// Traefik passes bytes, not requests.
    pub is_tcp: bool,
    pub has_tls: bool,
    pub hosts: Vec<PublicHost>,
    pub entry_points: Vec<String>,
}

impl Frontend {
    pub fn new(app: &AppSettings, cluster: &ClusterSettings, siblings: &Siblings, findings: &mut Findings) -> Self {
        let is_tcp = kind::needs_tcp(app);
        let published = if cluster.route == RouteApi::None { &[][..] } else { &app.http.public_urls };
        let urls = sites::of_one_scheme(published, findings);
        let has_tls = urls.iter().any(|url| url.scheme == Scheme::Https);
        let mut entry_points = cluster.entrypoint.clone();
        if entry_points.is_empty() && (has_tls || !is_tcp) {
            entry_points.push(kind::default_entry_point(has_tls).into());
            let unusual = urls.iter().find(|url| url.port != url.scheme.default_port());
            if let Some(url) = unusual.filter(|_| cluster.route != RouteApi::Contour) {
                let what = format!("no usual entry point serves port {} of {}", url.port, url.origin());
                findings.reject(what, "name the one that does in cluster.entrypoint or with --entrypoint");
            }
        }
        let mut hosts = sites::hosts(app, &urls, cluster, findings);
        hosts.iter_mut().for_each(|host| host.settle_paths(app, siblings, findings));
        Self { is_tcp, has_tls, hosts, entry_points }
    }

    /// Without TLS a TCP route sees no host name, so it takes every connection to its entry points.
    pub fn takes_all(&self) -> bool {
        self.is_tcp && !self.has_tls
    }
}
