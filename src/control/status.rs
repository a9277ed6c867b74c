//! The running proxy's status report. The field names are the JSON of `doorstep status`, and must stay.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};

use serde::{Deserialize, Serialize};

use crate::notice::Notice;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Status {
    pub version: String,
    pub pid: u32,
    pub uptime_seconds: u64,
    pub config: Option<String>,
    /// Keys whose value in the settings file differs from the one in use.
    pub changed_keys: Vec<String>,
    /// Why the settings file, as it is now, would fail a reload or a restart.
    pub config_problem: Option<String>,
    /// The effective limit, which is lowered to fit the limit on open files.
    pub max_connections: usize,
    pub budget: BudgetStatus,
    pub reloads: Reloads,
    pub allow_file: Option<AllowFileStatus>,
    pub logins: LoginsStatus,
    /// `None` without `agent_socket`.
    pub agent: Option<AgentStatus>,
    pub metrics_listeners: Vec<SocketAddr>,
    pub log_lines_dropped: u64,
    pub apps: Vec<AppStatus>,
    pub shared_listeners: Vec<SharedListenerStatus>,
}

/// A listener with several apps. Its connections belong to no one app, and neither does a request that names none.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SharedListenerStatus {
    /// Its entries of `listen`.
    pub name: String,
    pub apps: Vec<String>,
    pub listeners: Vec<SocketAddr>,
    pub counts: Counts,
    pub share: ShareStatus,
    /// Peers that none of its apps allows, the latest first.
    pub refused_peers: Vec<RefusedPeer>,
}

/// Memory is in bytes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct BudgetStatus {
    pub max_memory: u64,
    /// The process's RSS.
    pub resident_memory: u64,
    /// What `max_memory` leaves for traffic.
    pub memory_limit: u64,
    /// What traffic is charged, which is more than it adds to RSS.
    pub memory_used: u64,
    /// What the limit on open files leaves for traffic.
    pub descriptor_limit: u64,
    pub descriptors_used: u64,
}

/// One app's part of the budget.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ShareStatus {
    pub memory: u64,
    pub descriptors: u64,
    /// The requests that wait for memory or descriptors.
    pub queued: u64,
    /// How many connections and requests were closed under overload, by kind.
    pub shed: BTreeMap<String, u64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Reloads {
    pub succeeded: u64,
    pub failed: u64,
    /// Why the latest reload failed, if it did.
    pub last_error: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct AllowFileStatus {
    pub path: String,
    /// The number of entries in use, not counting those that lie within another.
    pub entries: usize,
    /// Why the file's current content could not be loaded.
    pub problem: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct AppStatus {
    pub name: String,
    pub mode: String,
    pub public_urls: Vec<String>,
    pub listeners: Vec<SocketAddr>,
    /// For each entry of `listen` that is not bound, the reason.
    pub waiting: Vec<String>,
    /// The address that the cluster connects to, if it is known.
    pub cluster_address: Option<ClusterAddress>,
    pub last_arrival: Option<LastArrival>,
    pub upstream: String,
    /// Whether the app accepted a connection just now.
    pub upstream_up: bool,
    pub upstream_error: Option<String>,
    /// The proxy could not try the app, for the reason in `upstream_error`, so the app may well be up.
    pub upstream_untried: bool,
    /// Set if the upstream is `https://`. `upstream_up` then includes the handshake.
    pub upstream_tls: Option<UpstreamTlsStatus>,
    /// Why the current content of `unavailable_page` could not be loaded.
    pub unavailable_page_problem: Option<String>,
    pub tls: Option<TlsStatus>,
    /// `None` if doorstep asks for no login.
    pub auth: Option<AuthStatus>,
    pub counts: Counts,
    pub share: ShareStatus,
    /// The latest first.
    pub refused_peers: Vec<RefusedPeer>,
    /// Client addresses from forwarded headers or PROXY headers, the latest first.
    pub recent_clients: Vec<RecentClient>,
}

impl AppStatus {
    pub fn missing_address(&self) -> Option<&ClusterAddress> {
        self.cluster_address.as_ref().filter(|known| known.is_missing)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ClusterAddress {
    pub address: IpAddr,
    pub source: AddressSource,
    /// This machine does not have the address now.
    pub is_missing: bool,
}

/// How the address is known. The first of these that applies counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AddressSource {
    /// It is `cluster.address`.
    Settings,
    LastArrival,
    /// The interface had it, until it got another.
    FormerAddress,
}

impl ClusterAddress {
    /// The error message for an address that this machine does not have.
    pub fn describe_missing(&self) -> String {
        let address = self.address;
        match self.source {
            AddressSource::Settings => format!("cluster.address is {address}, which this machine does not have"),
            AddressSource::LastArrival => format!("peers last arrived at {address}, which this machine no longer has"),
            AddressSource::FormerAddress => {
                format!("this machine's address has changed from {address}, and no peer has arrived since")
            }
        }
    }
}

/// The latest connection from another machine that passed the allow-list and any handshake.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LastArrival {
    /// Our own address, at which it arrived.
    pub address: IpAddr,
    pub seconds_ago: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct UpstreamTlsStatus {
    /// How the app's certificate is checked: `none`, `pin` or `ca`.
    pub verification: String,
    /// Why the CA file's current content could not be loaded.
    pub problem: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct AuthStatus {
    pub users_file: Option<AuthFileStatus>,
    pub tokens_file: Option<AuthFileStatus>,
    pub forward: Option<String>,
    /// Why the latest request to that service got no usable response.
    pub forward_error: Option<String>,
    pub open_paths: Vec<String>,
    /// `auth.users`. `None` is everyone in the file.
    pub users: Option<Vec<String>>,
    /// Requests, by what admitted them.
    pub admitted: BTreeMap<String, u64>,
}

/// What the apps' logins have in common.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LoginsStatus {
    /// By the path of their file.
    pub users: BTreeMap<String, Vec<LastVisit>>,
    pub tokens: BTreeMap<String, Vec<LastVisit>>,
    /// `None` if sessions end at a restart.
    pub state_file: Option<String>,
    pub state_problem: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LastVisit {
    pub name: String,
    /// In seconds since 1970. Only a session's is known from before the proxy started.
    pub last_visit: Option<u64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct AuthFileStatus {
    pub path: String,
    /// The number of users or tokens in effect.
    pub entries: usize,
    /// Why the file, or one of its lines, cannot be used.
    pub problem: Option<String>,
}

/// Times are in seconds since 1970.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TlsStatus {
    pub certificate_expires: u64,
    pub client_ca_expires: Option<u64>,
    /// The latest that a peer has shown, and that was accepted.
    pub client_certificate: Option<ClientCertificate>,
    /// Why the files' current content could not be loaded.
    pub problem: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ClientCertificate {
    /// In seconds since 1970.
    pub expires: u64,
    pub needs_renewal: bool,
    pub peer: IpAddr,
    pub seconds_ago: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Counts {
    pub connections_accepted: u64,
    pub connections_open: u64,
    pub connections_refused: BTreeMap<String, u64>,
    pub tunnels_open: u64,
    pub requests: BTreeMap<String, u64>,
    pub requests_refused: BTreeMap<String, u64>,
    pub upstream_errors: BTreeMap<String, u64>,
    pub bytes_received: u64,
    pub bytes_sent: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RefusedPeer {
    pub address: IpAddr,
    pub count: u64,
    pub seconds_ago: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RecentClient {
    pub address: IpAddr,
    pub count: u64,
}

/// The response to `doorstep reload`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ReloadReport {
    pub ok: bool,
    pub errors: Vec<Notice>,
    pub warnings: Vec<Notice>,
    /// The file that was read.
    pub config: Option<String>,
    /// Keys that changed, but keep their old value until a restart.
    pub needs_restart: Vec<String>,
}

/// Times are in seconds since 1970.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct AgentStatus {
    /// `None` before `doorstep join`, and when the agent does not answer.
    pub device: Option<String>,
    /// The latest attempt at each of its tasks succeeded.
    pub is_healthy: bool,
    pub problems: Vec<String>,
    /// The API server refuses the token.
    pub needs_join: bool,
    pub token_expires: Option<u64>,
    /// The step of a certificate rotation that is under way.
    pub rotation: Option<String>,
}
