//! The agent's socket: what `join` hands over, and what the agent says of itself. The server is in `plugin/agent`.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::client::request;
pub use super::status::AgentStatus;
use crate::kube_objects::names;

/// The folder of `doorstep-agent.service`. The other names are those of files in it.
pub const DEFAULT_FOLDER: &str = "/var/lib/doorstep-agent";
pub const SOCKET: &str = "agent.sock";
pub const ALLOW_FILE: &str = "nodes.allow";
pub const CA_FILE: &str = "ca.crt";
/// The certificate and its key share a file, so that they change together.
pub const SERVER_FILE: &str = "server.pem";

pub const STATUS_TIMEOUT: Duration = Duration::from_secs(2);
const JOIN_TIMEOUT: Duration = Duration::from_secs(120);

/// What `enroll --token` prints. It has no `Debug`, since it holds a token.
#[derive(Clone, Serialize, Deserialize)]
pub struct Enrollment {
    pub device: String,
    /// The first one has the service account.
    pub namespaces: Vec<String>,
    pub lan: Vec<String>,
    pub server: String,
    pub tls_server_name: Option<String>,
    /// The server's CAs, as DER in base64. With none, the system's count.
    pub authorities: Vec<String>,
    pub token: String,
}

impl Enrollment {
    /// The names go into URLs and into the settings, so they are checked here.
    pub fn parse(text: &str) -> Result<Self, String> {
        // serde's own message may quote the token.
        let parsed: Self = serde_json::from_str(text).map_err(|_| "it is not the JSON that that command prints")?;
        let is_label = |name: &String| names::label(name).as_ref() == Ok(name);
        if parsed.namespaces.is_empty() || !parsed.namespaces.iter().chain([&parsed.device]).all(is_label) {
            return Err("it lacks a valid name for the device or a namespace".into());
        }
        if !parsed.server.starts_with("https://") {
            return Err("its server is no https:// URL".into());
        }
        Ok(parsed)
    }

    pub fn home_namespace(&self) -> &str {
        &self.namespaces[0]
    }
}

impl AgentStatus {
    pub fn unreachable(socket: &Path, error: &io::Error) -> Self {
        let socket = socket.display();
        let problem = match error.kind() {
            ErrorKind::NotFound | ErrorKind::ConnectionRefused => format!("no agent is running on {socket}"),
            ErrorKind::WouldBlock | ErrorKind::TimedOut => format!("the agent on {socket} did not answer in time"),
            _ => format!("cannot ask the agent on {socket}: {error}"),
        };
        Self { problems: vec![problem], ..Self::default() }
    }
}

/// Notes for the user, or why the agent refuses the enrollment.
pub type JoinReply = Result<Vec<String>, String>;

pub fn status(socket: &Path) -> io::Result<AgentStatus> {
    request(socket, "status", STATUS_TIMEOUT)
}

pub fn join(socket: &Path, enrollment: &Enrollment) -> io::Result<JoinReply> {
    request(socket, &format!("join {}", serde_json::to_string(enrollment)?), JOIN_TIMEOUT)
}

/// Gives a Pi a new token. `host` is its name for ssh.
pub fn join_command(device: &str, host: &str) -> String {
    format!("kubectl doorstep enroll {device} --token | ssh {host} sudo doorstep join")
}
