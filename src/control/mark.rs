//! The messages by which `doorstep verify` learns what happened to a request that it has marked.

use std::net::IpAddr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// How long a mark is valid.
pub const LIFETIME: Duration = Duration::from_secs(60);

/// A marked request that reached the proxy.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Arrival {
    pub peer: IpAddr,
    pub client: IpAddr,
    /// The name in the request's Host, if it is well-formed.
    pub host: Option<String>,
    pub hop: Hop,
    /// `None` until the response has begun.
    pub answer: Option<Answer>,
}

/// How the connection from the peer is protected.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Hop {
    Plain,
    Tls,
    MutualTls,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Answer {
    /// The app that was chosen. For a request that was refused before that, it names the listener.
    pub app: String,
    pub status: u16,
    /// Why the proxy answered in the app's place, as in the access log.
    pub reason: Option<String>,
}
