//! One app's settings and the flags, checked against each other.

use super::endpoint::{self, Endpoint, Host, Peers};
use super::findings::Findings;
use super::frontend::Frontend;
use super::kind::RouteKind;
use super::siblings::Siblings;
use super::{fit, limits, paths, standby};
use crate::kube_objects::document::Metadata;
use crate::kube_objects::names::{self, DEVICE_LABEL, INSTANCE_LABEL, PRODUCT_LABEL};
use crate::settings::{AppSettings, ClusterSettings, Login};
use crate::text;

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
    /// Ends the names of the objects for this hop.
    pub suffix: &'static str,
}

/// The first Pi, or the standby.
pub struct Pi<'a> {
    /// The name of its Service.
    pub service: String,
    pub host: Host,
    pub secret: &'a str,
}

impl Pi<'_> {
    pub fn transport(&self, hop: &Hop) -> String {
        format!("{}{}", self.service, hop.suffix)
    }
}

pub fn object_name(app: &AppSettings, cluster: &ClusterSettings) -> String {
    cluster.name.clone().unwrap_or_else(|| format!("{}-doorstep", app.name.to_ascii_lowercase().replace('_', "-")))
}

/// Elsewhere, or without the device's label, the agent could give the route neither an address nor a Secret.
fn check_enrollment(app: &AppSettings, cluster: &ClusterSettings, findings: &mut Findings) {
    let enrolled = &cluster.agent_namespaces;
    if enrolled.is_empty() {
        return;
    }
    if !cluster.namespace.as_ref().is_some_and(|namespace| enrolled.contains(namespace)) {
        let namespace = cluster.namespace.as_deref().unwrap_or("not set");
        findings.reject(
            format!("the app's namespace is {namespace}, but this Pi is enrolled only in {}", text::list(enrolled)),
            "set cluster.namespace to one of those, or run both `kubectl doorstep enroll` commands with another -n",
        );
    }
    if cluster.device.is_none() && cluster.followed_interface(&app.listen).is_some() {
        let remedy = "set that key to the enrolled name; a second route from --name needs --address";
        findings.reject("the agent finds its slices by cluster.device, which this route lacks", remedy);
    }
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
        standby::check(app, &cluster, &name, findings);
        check_enrollment(app, &cluster, findings);
        let endpoint = endpoint.ok().filter(|_| findings.errors.is_empty())?;
        Some(Self { app, cluster, name, endpoint, frontend, kind })
    }

    /// The hop that ordinary requests take.
    pub fn hop(&self) -> Hop {
        self.hop_over(self.app.upstream.is_h2c, "")
    }

    /// The ordinary hop, and for an IngressRoute to an h2c app an HTTP/1.1 hop for requests with unusual methods.
    pub fn hops(&self) -> Vec<Hop> {
        let has_second = self.app.upstream.is_h2c && self.kind == RouteKind::IngressRoute;
        let second = has_second.then(|| self.hop_over(false, "-http1"));
        [self.hop()].into_iter().chain(second).collect()
    }

    fn hop_over(&self, is_http2: bool, suffix: &'static str) -> Hop {
        let scheme = match (self.app.tls.is_some(), is_http2) {
            (true, _) => "https",
            (false, true) => "h2c",
            (false, false) => "http",
        };
        Hop { scheme, is_http2, suffix }
    }

    /// The first Pi, and then the standby if there is one.
    pub fn pis(&self) -> Vec<Pi<'_>> {
        let first = Pi { service: self.name.clone(), host: self.endpoint.host.clone(), secret: self.cluster.secret() };
        let second = self.cluster.standby.map(|address| Pi {
            service: standby::service_name(&self.name),
            host: Host::Address(address),
            secret: self.cluster.standby_secret(),
        });
        [first].into_iter().chain(second).collect()
    }

    /// What a route adds to its priority for its guards, so that it wins over a stale twin that has fewer.
    ///
    /// It stays below 4, the least by which the rule for a longer path ranks higher.
    pub fn guard_rank(&self) -> usize {
        match self.cluster.middleware.len() + self.cluster.tcp_middleware.len() {
            1.. if self.app.login == Some(Login::Traefik) => 3,
            count => count.min(2),
        }
    }

    pub fn metadata(&self) -> Metadata {
        self.metadata_named(self.name.clone())
    }

    pub fn metadata_named(&self, name: String) -> Metadata {
        let labels = [(PRODUCT_LABEL, "doorstep".into()), (INSTANCE_LABEL, self.name.clone())];
        let device = self.cluster.device.clone().map(|device| (DEVICE_LABEL, device));
        let labels = labels.into_iter().chain(device).collect();
        Metadata { name, namespace: self.cluster.namespace.clone(), labels, ..Metadata::default() }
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
