//! One app's settings and the flags, checked against each other.

use super::endpoint::{self, Endpoint, Peers};
use super::findings::Findings;
use super::frontend::Frontend;
use super::kind::RouteKind;
use super::siblings::Siblings;
use super::{fit, limits, paths};
use crate::kube_objects::document::Metadata;
use crate::kube_objects::names;
use crate::settings::{AppSettings, ClusterSettings};

pub struct AppPlan<'a> {
    pub app: &'a AppSettings,
    pub cluster: ClusterSettings,
    pub name: String,
    pub endpoint: Endpoint,
    pub frontend: Frontend,
    pub kind: RouteKind,
}

/// How the cluster speaks HTTP to doorstep.
pub struct Hop {
    /// In Traefik's words.
    pub scheme: &'static str,
    pub is_http2: bool,
    /// The name of its ServersTransport.
    pub transport: String,
}

pub fn object_name(app: &AppSettings, cluster: &ClusterSettings) -> String {
    cluster.name.clone().unwrap_or_else(|| format!("{}-doorstep", app.name.to_ascii_lowercase().replace('_', "-")))
}

impl<'a> AppPlan<'a> {
    /// `None` after an error was recorded.
    pub fn new(
        app: &'a AppSettings,
        peers: &Peers,
        siblings: &Siblings,
        cluster: ClusterSettings,
        findings: &mut Findings,
    ) -> Option<Self> {
        let kind = RouteKind::choose(app, cluster.route).map_err(|fault| findings.errors.push(fault)).ok()?;
        let cluster = fit::to_app(cluster, app, kind, findings);
        let name = object_name(app, &cluster);
        if let Err(why) = names::service(&name) {
            findings.reject(
                format!("`{name}` cannot name a Service"),
                format!("pick another in cluster.name or with --name: {why}"),
            );
        }
        let endpoint = endpoint::choose(app, peers, &cluster, findings).map_err(|fault| findings.errors.push(fault));
        let frontend = Frontend::new(app, &cluster, siblings, findings);
        siblings.check(app, findings);
        limits::check(kind, app, &frontend, &cluster, findings);
        limits::check_shared_connection(kind, app, siblings, findings);
        paths::check(kind, app, &cluster, siblings, findings);
        let endpoint = endpoint.ok().filter(|_| findings.errors.is_empty())?;
        Some(Self { app, cluster, name, endpoint, frontend, kind })
    }

    /// The hop that ordinary requests take.
    pub fn hop(&self) -> Hop {
        self.hop_over(self.app.upstream.is_h2c, self.name.clone())
    }

    /// The ordinary hop, and for an IngressRoute to an h2c app an HTTP/1.1 hop for requests with unusual methods.
    pub fn hops(&self) -> Vec<Hop> {
        let has_second = self.app.upstream.is_h2c && self.kind == RouteKind::IngressRoute;
        let second = has_second.then(|| self.hop_over(false, format!("{}-http1", self.name)));
        [self.hop()].into_iter().chain(second).collect()
    }

    fn hop_over(&self, is_http2: bool, transport: String) -> Hop {
        let scheme = match (self.app.tls.is_some(), is_http2) {
            (true, _) => "https",
            (false, true) => "h2c",
            (false, false) => "http",
        };
        Hop { scheme, is_http2, transport }
    }

    pub fn metadata(&self) -> Metadata {
        Metadata {
            name: self.name.clone(),
            namespace: self.cluster.namespace.clone(),
            labels: [("app.kubernetes.io/name", "doorstep".into()), ("app.kubernetes.io/instance", self.name.clone())]
                .into(),
            ..Metadata::default()
        }
    }

    /// Where a kind takes one object for each host, `index` counts them.
    pub fn route_metadata(&self, index: usize) -> Metadata {
        let mut metadata = self.metadata();
        if index > 0 {
            metadata.name += &format!("-{}", index + 1);
        }
        if !self.cluster.dns_target.is_empty() {
            // external-dns reads the second from 0.22 on.
            let keys = ["external-dns.alpha.kubernetes.io/target", "external-dns.kubernetes.io/target"];
            metadata.annotations.extend(keys.map(|key| (key, self.cluster.dns_target.join(","))));
        }
        metadata
    }
}
