//! The agent, which keeps the nodes, the address and the certificates current.

use std::io::ErrorKind;
use std::time::{Duration, UNIX_EPOCH};

use crate::control::agent::{AgentStatus, join_command};
use crate::settings::Settings;
use crate::text::{self, shell_word};
use crate::tools::doctor::facts::Machine;
use crate::tools::doctor::line::{Check, Line};

/// `None` unless the settings name an agent.
pub fn line(settings: &Settings, machine: &Machine) -> Option<Line> {
    let (check, socket) = (Check::Agent, settings.agent_socket.as_ref()?);
    let status = match machine.agent.as_ref()? {
        Ok(status) => status,
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            return Some(check.unchecked(format!("{} is only for root and the proxy; try sudo", socket.display())));
        }
        Err(error) => {
            let remedy = "The proxy serves on, but nothing is kept current. Read the agent's log, and start it:";
            let what = text::list(AgentStatus::unreachable(socket, error).problems);
            return Some(check.fault(what, remedy).quote("sudo systemctl restart doorstep-agent"));
        }
    };
    let problems = status.problems.join("; ");
    let expires = text::date(UNIX_EPOCH + Duration::from_secs(status.token_expires.unwrap_or_default()));
    Some(if status.needs_join {
        let device =
            status.device.as_ref().or_else(|| settings.apps.iter().find_map(|app| app.cluster.device.as_ref()));
        let command = join_command(&shell_word(device.map_or("NAME", String::as_str)), &shell_word(&machine.host_name));
        check.fault(problems, "Give it a new token, from where you have kubectl:").quote(&command)
    } else if !problems.is_empty() {
        check.fault(problems, format!("The proxy serves on, and the agent keeps trying. Its token ends on {expires}."))
    } else if status.is_healthy {
        check.ok(format!("the agent is up to date with the cluster, and its token holds until {expires}"))
    } else {
        check.unchecked("the agent is still waiting for the API server's first answers")
    })
}
