//! The raw observations that `gather` collects and `judge` reads.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use http::StatusCode;

use super::access::Access;
use super::known_apps::KnownApp;
use crate::control::agent::AgentStatus;
use crate::control::status::Status;
use crate::policy::host::Site;
use crate::policy::login::entries::{Entry, Kind};
use crate::policy::path::is_under;
use crate::policy::peers::NetSet;
use crate::settings::{Listen, UpstreamAddress};
use crate::text::Fault;
use crate::tls::{Pin, Validity};
use crate::tools::probe::ProbeResponse;

pub struct Machine {
    pub now: SystemTime,
    /// When the settings file was last changed.
    pub settings_changed: Option<SystemTime>,
    pub host_name: String,
    pub proxy: Proxy,
    /// `None` without `agent_socket`.
    pub agent: Option<std::io::Result<AgentStatus>>,
    /// Every listening TCP socket, or why they could not be listed.
    pub sockets: Result<Vec<Socket>, String>,
    /// The names of the interfaces that have an address.
    pub interfaces: Result<Vec<String>, String>,
    pub allow_file: Option<Result<Arc<NetSet>, Fault>>,
    pub metrics: Vec<ListenEntry>,
}

impl Machine {
    pub fn allow_file_entries(&self) -> Arc<NetSet> {
        self.allow_file.clone().and_then(Result::ok).unwrap_or_default()
    }

    pub fn sockets(&self) -> impl Iterator<Item = &Socket> + Clone {
        self.sockets.iter().flatten()
    }

    pub fn status(&self) -> Option<&Status> {
        if let Proxy::Running(status) = &self.proxy { Some(status) } else { None }
    }

    /// Whether the running proxy listens on this address.
    pub fn is_served(&self, address: SocketAddr) -> bool {
        self.status().is_some_and(|status| {
            status.apps.iter().flat_map(|app| &app.listeners).chain(&status.metrics_listeners).any(|a| *a == address)
        })
    }
}

pub enum Proxy {
    Running(Box<Status>),
    /// Nothing listens on this control socket.
    Absent(PathBuf),
    /// The socket is another user's, or is switched off.
    Forbidden(String),
    Silent(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Process {
    pub pid: u32,
    pub name: String,
}

#[derive(Debug)]
pub struct Socket {
    pub address: SocketAddr,
    pub uid: u32,
    /// The processes that have the socket open. Empty if they are another user's, and we are not root.
    pub holders: Vec<Process>,
}

impl Socket {
    pub fn doorstep(&self) -> Option<&Process> {
        self.holders.iter().find(|holder| holder.name == "doorstep")
    }

    /// systemd holds sockets on behalf of others, so this is the first holder that is not systemd.
    pub fn holder(&self) -> Option<&Process> {
        self.holders.iter().find(|holder| holder.name != "systemd")
    }

    pub fn overlaps(&self, address: SocketAddr) -> bool {
        Listen::Address(self.address).covers(address) || Listen::Address(address).covers(self.address)
    }

    /// Whether the proxy's connections to the app would land here.
    pub fn serves(&self, upstream: &UpstreamAddress) -> bool {
        upstream.addresses().into_iter().any(|address| Listen::Address(self.address).covers(address))
    }

    pub fn owner(&self) -> String {
        let named =
            self.holder().or(self.holders.first()).map(|holder| format!("{} (pid {})", holder.name, holder.pid));
        named.unwrap_or_else(|| format!("a program of user {}", self.uid))
    }
}

/// An entry of `listen`, with the addresses that it stands for now.
pub struct ListenEntry {
    pub listen: Listen,
    pub addresses: Vec<(SocketAddr, Binding)>,
}

pub enum Binding {
    Free,
    Taken,
    Missing,
    Unknown(String),
}

pub struct AppFacts {
    pub entries: Vec<ListenEntry>,
    /// The address that the settings give this Pi, and whether this machine has it.
    pub cluster_address: Option<(IpAddr, Result<bool, String>)>,
    pub upstream: Reachability,
    pub tls: Option<TlsFacts>,
    pub login_files: Vec<LoginFile>,
    /// One for each public host, if the app has `auth.forward`.
    pub auth_service: Vec<ServiceProbe>,
}

/// The forward-auth service's answer about an anonymous visitor to the front page.
pub struct ServiceProbe {
    pub site: Site,
    pub answer: Result<ServiceAnswer, String>,
}

pub struct ServiceAnswer {
    pub status: StatusCode,
    /// It is a 401 with no challenge and no page, and `auth.signin_url` does not make it a redirect.
    pub is_dead_end: bool,
    /// Whether this machine's `X-Forwarded-*` are shown to reach the service. `None` if no Traefik was found.
    pub is_trusted: Option<bool>,
}

/// `auth.users_file` or `auth.tokens_file`.
pub struct LoginFile {
    pub kind: Kind,
    pub path: PathBuf,
    pub entries: Result<Vec<Entry>, Fault>,
}

pub enum Reachability {
    /// The upstream is `echo`.
    BuiltIn,
    Down(String),
    /// `doctor` itself lacked what it takes to try.
    Untried(String),
    /// The upstream is a unix socket that this user may not open.
    Forbidden,
    Up(Probe),
}

#[derive(Default)]
pub struct Probe {
    /// The process behind a unix socket, if we may read its descriptors.
    pub process: Option<Process>,
    pub known: Option<&'static KnownApp>,
    /// `None` if the protocol was not probed.
    pub protocol: Option<Protocol>,
    /// Set if the app speaks TLS, or `upstream` says that it does.
    pub tls: Option<TlsProbe>,
    /// One for each public host. Empty unless the app speaks the HTTP that the settings say.
    pub host_probes: Vec<HostProbe>,
    /// In `tcp` mode: how an app that speaks a known protocol responded to an anonymous client.
    pub handshake: Option<Access>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Protocol {
    Http1,
    Http2,
    /// TLS that `upstream` does not expect, or that failed. [`Probe::tls`] says more.
    Tls,
    /// Another protocol, with the start of what the app sent.
    Other(String),
    Closes,
    Silent,
}

impl Protocol {
    pub fn expected_of(upstream: &UpstreamAddress) -> Self {
        if upstream.is_h2c { Self::Http2 } else { Self::Http1 }
    }
}

pub struct TlsProbe {
    /// Of the key that the app showed.
    pub pin: Option<Pin>,
    pub handshake: Handshake,
}

/// How the proxy's own handshake with the app would end.
pub enum Handshake {
    Done,
    Untrusted(String),
    /// `upstream_tls.ca` cannot be loaded.
    NoCa(Fault),
    SpeaksInstead(Protocol),
    Failed(String),
}

pub struct HostProbe {
    pub site: Site,
    /// The path under which the proxy gets the app's requests: that of the site, unless Traefik takes it off.
    pub prefix: String,
    /// Whether the proxy takes the prefix off.
    pub is_stripped: bool,
    pub front: PathProbe,
    /// A path of a known app that only a logged-in user should get.
    pub private: Option<PathProbe>,
    /// The answer to a known app's test for an unfinished first-run set-up.
    pub setup: Option<(ProbeResponse, Workaround)>,
}

impl HostProbe {
    /// One of the app's own paths, as the proxy would be asked for it.
    pub fn within(&self, path: &str) -> String {
        if !self.is_stripped && is_under(path, &self.prefix) {
            path.to_owned()
        } else {
            format!("{}{path}", self.prefix)
        }
    }
}

/// How a request had to differ from the proxy's for the app to take it.
#[derive(Clone, Copy, Default)]
pub struct Workaround {
    pub other_host: bool,
    pub is_bare: bool,
}

/// One anonymous GET as the proxy would send it and, where that helps to find a cause, its variants.
pub struct PathProbe {
    pub rewrites_host: bool,
    pub actual: ProbeResponse,
    /// The response to the same request without forwarded headers.
    pub bare: Option<ProbeResponse>,
    /// The response with the other value of `host_header`.
    pub other: Option<ProbeResponse>,
    pub other_bare: Option<ProbeResponse>,
}

impl PathProbe {
    pub fn responses(&self) -> impl Iterator<Item = &ProbeResponse> + Clone {
        [&self.bare, &self.other, &self.other_bare].into_iter().flatten().chain([&self.actual])
    }

    /// The smallest change with which the app accepted the request. It is empty if no change helped.
    pub fn workaround(&self) -> Workaround {
        let variants = [(&self.other, true, false), (&self.bare, false, true), (&self.other_bare, true, true)];
        let is_accepted = |response: &Option<ProbeResponse>| response.as_ref().is_some_and(ProbeResponse::is_accepted);
        let found = variants.into_iter().find(|(response, ..)| self.actual.is_rejection() && is_accepted(response));
        found.map(|(_, other_host, is_bare)| Workaround { other_host, is_bare }).unwrap_or_default()
    }
}

pub struct TlsFacts {
    pub faults: Vec<Fault>,
    pub certificate: Option<Validity>,
    pub client_ca: Option<Validity>,
    pub key_mode: Result<u32, String>,
}
