//! What concerns every app: the proxy, the clock, `allow_file` and the agent.

use std::io::ErrorKind;
use std::time::{Duration, UNIX_EPOCH};

use super::case::sentence;
use crate::control::agent::{AgentStatus, join_command};
use crate::control::status::Status;
use crate::settings::Settings;
use crate::text::{self, counted, date, list, shell_word};
use crate::tls::is_clock_unset;
use crate::tools::doctor::facts::{AppFacts, Machine, Proxy};
use crate::tools::doctor::line::{Check, Line};

pub fn lines(settings: &Settings, machine: &Machine, apps: &[AppFacts]) -> Vec<Line> {
    [proxy(machine, apps), clock(machine, apps)]
        .into_iter()
        .chain(allow_file(settings, machine))
        .chain(agent(settings, machine))
        .collect()
}

fn proxy(machine: &Machine, apps: &[AppFacts]) -> Line {
    let check = Check::ProxyRunning;
    match &machine.proxy {
        Proxy::Running(status) => running(status),
        Proxy::Absent(path) => {
            let mut addresses = apps.iter().flat_map(|app| &app.entries).flat_map(|entry| &entry.addresses);
            let holder = |address| machine.sockets().filter(|s| s.address == address).find_map(|s| s.doorstep());
            match addresses.find_map(|(address, _)| holder(*address)) {
                Some(process) => check
                    .unchecked(format!("doorstep runs as pid {}, but not on {}", process.pid, path.display()))
                    .advise("Give both `run` and `doctor` the same --control-socket."),
                None => check.note(format!("no doorstep is running on {}", path.display())),
            }
        }
        Proxy::Forbidden(why) => check.unchecked(why),
        Proxy::Silent(why) => check.fault(why, "Read its log, and restart it."),
    }
}

fn running(status: &Status) -> Line {
    let check = Check::ProxyRunning;
    let fix_first = |message, errors: &String| {
        check.fault(message, errors.replace('\n', "; ")).advise("Once that is fixed:").quote("doorstep reload")
    };
    if let Some(errors) = &status.reloads.last_error {
        fix_first("doorstep runs on older settings, since its last reload failed", errors)
    } else if let Some(errors) = &status.config_problem {
        fix_first("doorstep runs on older settings, and could not start again with its file as it is now", errors)
    } else if !status.changed_keys.is_empty() {
        let message = format!("doorstep runs on older settings, without the changes to {}", list(&status.changed_keys));
        check.fault(message, "This applies them, or says which need a restart:").quote("doorstep reload")
    } else {
        check.ok(format!("doorstep {} is running, pid {}", status.version, status.pid))
    }
}

fn clock(machine: &Machine, apps: &[AppFacts]) -> Line {
    /// A file may come from a machine whose clock, or whose idea of the time zone, is a little off.
    const SLACK: Duration = Duration::from_secs(24 * 3600);
    let certificates = apps.iter().filter_map(|app| app.tls.as_ref()).flat_map(|tls| [tls.certificate, tls.client_ca]);
    let issued = certificates.flatten().map(|validity| UNIX_EPOCH + Duration::from_secs(validity.not_before)).max();
    let before = if is_clock_unset(machine.now) {
        "this program was written"
    } else if issued.is_some_and(|issued| issued > machine.now) {
        "a certificate's start"
    } else if machine.settings_changed.is_some_and(|changed| changed > machine.now + SLACK) {
        "the settings were saved"
    } else {
        return Check::Clock.ok(format!("reads {}, which is plausible", date(machine.now)));
    };
    let remedy =
        "Certificates fail while the clock is wrong, and a Pi has no battery for it. Let it reach a time server:";
    Check::Clock
        .fault(format!("reads {}, which is before {before}", date(machine.now)), remedy)
        .quote("sudo timedatectl set-ntp true")
}

fn allow_file(settings: &Settings, machine: &Machine) -> Option<Line> {
    let check = Check::AllowFile;
    let path = settings.allow_file.as_ref()?.display();
    let of_proxy = machine.status().and_then(|status| status.allow_file.as_ref()?.problem.as_ref());
    Some(match (machine.allow_file.as_ref()?, of_proxy) {
        (Err(fault), _) => check.fault(&fault.what, sentence(&fault.remedy)),
        (Ok(_), Some(problem)) => check.fault(format!("the running proxy cannot use {path}"), problem),
        (Ok(list), None) => check.ok(format!("{path} holds {}", counted(list.nets().len(), "network"))),
    })
}

/// The apps that rely on the agent, and whose objects carry another device's label.
fn stray_apps(settings: &Settings, device: &str) -> String {
    let followed = settings.apps.iter().filter(|app| app.is_address_followed());
    text::list(followed.filter(|app| app.cluster.device.as_deref() != Some(device)).map(|app| &app.name))
}

/// `None` unless the settings name an agent.
fn agent(settings: &Settings, machine: &Machine) -> Option<Line> {
    let (check, socket) = (Check::Agent, settings.agent_socket.as_ref()?);
    let status = match machine.agent.as_ref()? {
        Ok(status) => status,
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            return Some(check.unchecked(format!("{} is only for root and the proxy; try sudo", socket.display())));
        }
        Err(error) => {
            let remedy = "The proxy keeps serving, but the nodes, the address and the certificates are not updated. Read the agent's log, and start it:";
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
    } else if let Some(device) = &status.device
        && let apps = stray_apps(settings, device)
        && !apps.is_empty()
    {
        check.fault(
            format!("the agent runs as `{device}`, which is not the cluster.device of {apps}"),
            "It cannot give those apps their address. Change cluster.device back, or enroll and join under the new name.",
        )
    } else if !problems.is_empty() {
        check.fault(
            problems,
            format!("The proxy keeps serving, and the agent keeps trying. Its token expires on {expires}."),
        )
    } else if status.is_healthy {
        check.ok(format!("the agent is up to date with the cluster, and its token is valid until {expires}"))
    } else {
        check.unchecked("the agent is still waiting for the API server's first answers")
    })
}
