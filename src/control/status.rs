//! What the running proxy says of itself. The field names are the JSON of `doorstep status`, and must stay.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};

use serde::{Deserialize, Serialize};

use crate::notice::Notice;

// A command may be newer than the proxy that it asks, so a missing field takes its default.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Status {
    pub version: String,
    pub pid: u32,
    pub uptime_seconds: u64,
    pub config: Option<String>,
    /// Keys whose value in that file is no longer the one in force.
    pub changed_keys: Vec<String>,
    /// Why that file, as it is now, would fail a reload or a restart.
    pub config_problem: Option<String>,
    /// After it was lowered to fit the descriptor limit.
    pub max_connections: usize,
    pub reloads: Reloads,
    pub allow_file: Option<AllowFileStatus>,
    pub metrics_listeners: Vec<SocketAddr>,
    pub log_lines_dropped: u64,
    pub apps: Vec<AppStatus>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Reloads {
    pub succeeded: u64,
    pub failed: u64,
    /// Why the latest one failed, if it did.
    pub last_error: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct AllowFileStatus {
    pub path: String,
    /// In the list in force, less those that another covers.
    pub entries: usize,
    /// Why the file as it is now is not the list in force.
    pub problem: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct AppStatus {
    pub name: String,
    pub mode: String,
    pub listeners: Vec<SocketAddr>,
    /// Why each entry of `listen` that is not being served is not.
    pub waiting: Vec<String>,
    pub upstream: String,
    /// Whether the app accepted a connection just now.
    pub upstream_up: bool,
    pub upstream_error: Option<String>,
    pub tls: Option<TlsStatus>,
    pub counts: Counts,
    /// The latest first.
    pub refused_peers: Vec<RefusedPeer>,
    /// Visitors that a peer named, the latest first.
    pub recent_clients: Vec<RecentClient>,
}

/// Times are in seconds since 1970.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TlsStatus {
    pub certificate_expires: u64,
    pub client_ca_expires: Option<u64>,
    /// Why the files as they are now are not the ones in use.
    pub problem: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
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

/// The answer to `doorstep reload`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ReloadReport {
    pub ok: bool,
    pub errors: Vec<Notice>,
    pub warnings: Vec<Notice>,
    /// The file that was read.
    pub config: Option<String>,
    /// Keys that changed, but keep their old value until a restart.
    pub needs_restart: Vec<String>,
}
