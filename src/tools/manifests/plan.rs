//! One app's settings and the flags, checked against each other.

use super::endpoint::{self, Endpoint, Peers};
use super::findings::Findings;
use super::frontend::Frontend;
use super::limits;
use super::options::Options;
use super::sites::PublicHost;
use crate::kube_objects::document::Metadata;
use crate::kube_objects::names;
use crate::settings::AppSettings;
use crate::text::Fault;

pub struct AppPlan<'a> {
    pub app: &'a AppSettings,
    pub options: &'a Options,
    pub name: String,
    pub endpoint: Endpoint,
    pub frontend: Frontend,
}

impl<'a> AppPlan<'a> {
    /// `None` after an error was recorded.
    pub fn new(app: &'a AppSettings, peers: &Peers, options: &'a Options, findings: &mut Findings) -> Option<Self> {
        let name = options.name.clone().unwrap_or_else(|| format!("{}-doorstep", app.name.to_ascii_lowercase()));
        let name = name.replace('_', "-");
        if let Err(why) = names::service(&name) {
            findings.reject(format!("`{name}` cannot name a Service"), format!("pick another with --name: {why}"));
        }
        let endpoint = endpoint::choose(app, peers, options, findings).map_err(|fault| findings.errors.push(fault));
        let frontend = Frontend::new(app, options, findings);
        limits::check(app, &frontend, options, findings);
        let endpoint = endpoint.ok().filter(|_| findings.errors.is_empty())?;
        Some(Self { app, options, name, endpoint, frontend })
    }

    pub fn clash_with(&self, other: &Self) -> Option<Fault> {
        let rival = &other.app.name;
        if self.name == other.name {
            let what = format!("its objects and those of {rival} would both be named {}", self.name);
            return Some(Fault::new(what, "rename one app"));
        }
        let (own, theirs) = (&self.frontend, &other.frontend);
        let entry_point = own.entry_points.iter().find(|name| theirs.entry_points.contains(name))?;
        if own.takes_all() || theirs.takes_all() {
            let what = format!("it cannot share the entry point {entry_point} with {rival}, as one has no host name");
            return Some(Fault::new(what, "run once for each, with --app and an --entrypoint of its own"));
        }
        let overlaps = |a: &PublicHost, b: &PublicHost| {
            a.name == b.name && (own.is_tcp || theirs.is_tcp || a.paths.iter().any(|path| b.paths.contains(path)))
        };
        let host = own.hosts.iter().find(|host| theirs.hosts.iter().any(|their| overlaps(host, their)))?;
        Some(Fault::new(format!("{rival} is published at {} too", host.name), "give each app its own public_url"))
    }

    /// How the cluster speaks to doorstep, in Traefik's words.
    pub fn scheme(&self) -> &'static str {
        match (self.app.tls.is_some(), self.app.upstream.is_h2c) {
            (true, _) => "https",
            (false, true) => "h2c",
            (false, false) => "http",
        }
    }

    pub fn metadata(&self) -> Metadata {
        Metadata {
            name: self.name.clone(),
            namespace: self.options.namespace.clone(),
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
        if !self.options.dns_target.is_empty() {
            // external-dns reads the second from 0.22 on.
            let keys = ["external-dns.alpha.kubernetes.io/target", "external-dns.kubernetes.io/target"];
            metadata.annotations.extend(keys.map(|key| (key, self.options.dns_target.join(","))));
        }
        metadata
    }
}
