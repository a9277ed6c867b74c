//! What the agent keeps across restarts: its credential, and the certificates.

use std::fs::File;
use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};

use super::certificates::Certificates;
use crate::control::agent::Enrollment;
use crate::kube_objects::agent::object_name;
use crate::plugin::api::ApiConnection;
use crate::plugin::nodes::file;
use crate::plugin::token;
use crate::tools::pair::authority::DAY;

const FILE: &str = "state.json";

#[derive(Clone, Serialize, Deserialize)]
pub struct State {
    pub credential: Credential,
    pub certificates: Certificates,
}

/// Times are in seconds since 1970, by the API server's clock.
#[derive(Clone, Serialize, Deserialize)]
pub struct Credential {
    pub enrollment: Enrollment,
    pub expires: u64,
    renewed: u64,
}

impl State {
    /// `None` before the first `doorstep join`.
    pub fn load(folder: &Path) -> Result<Option<Self>, String> {
        let path = folder.join(FILE);
        match std::fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(format!("cannot read {}: {error}", path.display())),
            Ok(bytes) => serde_json::from_slice(&bytes).map_err(|_| format!("{} is damaged", path.display())),
        }
    }

    pub fn save(&self, folder: &Path) -> Result<(), String> {
        store(folder, FILE, &serde_json::to_string(self).map_err(|error| error.to_string())?, 0o600).map(drop)
    }
}

/// Writes a file unless it has that text already, and says whether it wrote. The change survives a power cut.
pub fn store(folder: &Path, name: &str, text: &str, mode: u32) -> Result<bool, String> {
    let path = folder.join(name);
    let write = || {
        let has_changed = file::replace(&path, text, mode)?;
        if has_changed {
            File::open(folder)?.sync_all()?;
        }
        Ok(has_changed)
    };
    write().map_err(|error: std::io::Error| format!("cannot write {}: {error}", path.display()))
}

impl Credential {
    /// Trades the enrollment's token for a new one.
    pub async fn renew(api: &ApiConnection, enrollment: &Enrollment, now: u64) -> Result<Self, String> {
        let spec = token::bound_spec(&enrollment.device, token::LONGEST_SECONDS);
        let token = token::request(api, enrollment.home_namespace(), &object_name(&enrollment.device), &spec).await;
        let token = token.map_err(|error| format!("cannot renew the token: {error}"))?;
        let enrollment = Enrollment { token: token.text, ..enrollment.clone() };
        Ok(Self { enrollment, expires: token.expires, renewed: now })
    }

    /// Daily, or sooner if the server grants less time than was asked for.
    pub fn is_due(&self, now: u64) -> bool {
        now.abs_diff(self.renewed) >= DAY.min(self.expires.saturating_sub(self.renewed) / 3)
    }
}

pub fn connect(enrollment: &Enrollment, timeout: Duration) -> Result<ApiConnection, String> {
    let server = &enrollment.server;
    let mut config = kube::Config::new(server.parse().map_err(|_| format!("`{server}` is not a URL"))?);
    let authorities = enrollment.authorities.iter().map(|text| STANDARD.decode(text)).collect::<Result<Vec<_>, _>>();
    config.root_cert = Some(authorities.map_err(|_| "the server's CA is damaged")?).filter(|all| !all.is_empty());
    config.tls_server_name.clone_from(&enrollment.tls_server_name);
    config.auth_info.token = Some(enrollment.token.clone().into());
    ApiConnection::new(config, timeout).map_err(|error| error.into_message())
}
