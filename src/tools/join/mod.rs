//! `doorstep join`: hands the agent its credential, and points the settings at the agent's files.

mod settings;

use std::io::{self, ErrorKind};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

pub use self::settings::SettingsChange;
use crate::control::agent::{self, AgentStatus, DEFAULT_FOLDER, Enrollment};
use crate::text::{self, Fault};

const UNIT: &str = "doorstep-agent";
const READY_TIMEOUT: Duration = Duration::from_secs(30);

/// Returns the agent's notes, once the allow-list and the certificates are in place on both sides.
pub fn hand_over(socket: &Path, enrollment: &Enrollment) -> Result<Vec<String>, Fault> {
    // Any other agent, such as one in a container, is the user's to start.
    let is_service = socket.starts_with(DEFAULT_FOLDER) && Path::new("/run/systemd/system").exists();
    if is_service {
        systemctl("start")?;
    }
    let reply = agent::join(socket, enrollment).map_err(|error| match error.kind() {
        ErrorKind::PermissionDenied => Fault::new(format!("{} is only for root", socket.display()), "try sudo"),
        _ => Fault::new(text::list(AgentStatus::unreachable(socket, &error).problems), "start it, and try again"),
    })?;
    let notes = reply.map_err(|why| Fault::new(why, "nothing was changed"))?;
    if is_service {
        systemctl("enable")?;
    }
    let deadline = Instant::now() + READY_TIMEOUT;
    loop {
        let status = agent::status(socket).unwrap_or_else(|error| AgentStatus::unreachable(socket, &error));
        if status.is_healthy {
            return Ok(notes);
        }
        if Instant::now() > deadline {
            let what = format!("the agent has its credential, but is not ready: {}", text::list(status.problems));
            return Err(Fault::new(what, "the settings were not changed, so fix that and join again"));
        }
        std::thread::sleep(Duration::from_millis(100));
    }
}

/// systemctl says on stderr why it failed.
fn systemctl(verb: &str) -> Result<(), Fault> {
    let status =
        Command::new("systemctl").args(["--quiet", verb, UNIT]).stdin(Stdio::null()).stdout(io::stderr()).status();
    status.is_ok_and(|status| status.success()).then_some(()).ok_or_else(|| {
        let remedy = format!("install kubectl-doorstep on this machine, or see `journalctl -u {UNIT}`");
        Fault::new(format!("cannot {verb} {UNIT}.service"), remedy)
    })
}
