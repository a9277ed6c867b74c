//! One app's settings and the flags, checked against each other.

use super::endpoint::{self, Endpoint, Peers};
use super::object::Metadata;
use super::options::{Options, Route};
use super::sites::{self, PublicHost};
use super::{Findings, limits, names};
use crate::policy::host::Scheme;
use crate::settings::{AppSettings, Mode};
use crate::text::Fault;

pub struct Plan<'a> {
    pub app: &'a AppSettings,
    pub options: &'a Options,
    pub name: String,
    pub endpoint: Endpoint,
    pub front: Front,
}

/// The side that visitors see.
pub struct Front {
    /// Traefik passes bytes, not requests.
    pub is_tcp: bool,
    pub has_tls: bool,
    pub hosts: Vec<PublicHost>,
    pub entry_points: Vec<String>,
}

impl Front {
    fn new(app: &AppSettings, options: &Options, findings: &mut Findings) -> Self {
        let is_tcp = app.mode == Mode::Tcp || app.proxy_protocol;
        let published = if options.route == Route::None { &[][..] } else { &app.http.public_urls };
        let urls = sites::of_one_scheme(published, findings);
        let has_tls = urls.iter().any(|url| url.scheme == Scheme::Https);
        let mut entry_points = options.entrypoint.clone();
        if entry_points.is_empty() && (has_tls || !is_tcp) {
            entry_points.push(if has_tls { "websecure" } else { "web" }.into());
            let unusual = urls.iter().find(|url| url.port != url.scheme.default_port());
            if let Some(url) = unusual.filter(|_| options.route != Route::Contour) {
                let what = format!("no usual entry point serves port {} of {}", url.port, url.origin());
                findings.reject(what, "name the one that does with --entrypoint");
            }
        }
        Self { is_tcp, has_tls, hosts: sites::hosts(&urls, options, findings), entry_points }
    }

    /// Without TLS a TCP route sees no host name, so it takes every connection to its entry points.
    pub fn takes_all(&self) -> bool {
        self.is_tcp && !self.has_tls
    }
}

impl<'a> Plan<'a> {
    /// `None` after an error was recorded.
    pub fn new(app: &'a AppSettings, peers: &Peers, options: &'a Options, findings: &mut Findings) -> Option<Self> {
        let name = options.name.clone().unwrap_or_else(|| format!("{}-doorstep", app.name.to_ascii_lowercase()));
        let name = name.replace('_', "-");
        if let Err(why) = names::service(&name) {
            findings.reject(format!("`{name}` cannot name a Service"), format!("pick another with --name: {why}"));
        }
        let endpoint = endpoint::choose(app, peers, options, findings).map_err(|fault| findings.errors.push(fault));
        let front = Front::new(app, options, findings);
        limits::check(app, &front, options, findings);
        let endpoint = endpoint.ok().filter(|_| findings.errors.is_empty())?;
        Some(Self { app, options, name, endpoint, front })
    }

    pub fn clash_with(&self, other: &Self) -> Option<Fault> {
        let rival = &other.app.name;
        if self.name == other.name {
            let what = format!("its objects and those of {rival} would both be named {}", self.name);
            return Some(Fault::new(what, "rename one app"));
        }
        let (own, theirs) = (&self.front, &other.front);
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
