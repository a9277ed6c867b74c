//! Whether this machine still has the address that the cluster calls.

use std::net::{IpAddr, SocketAddr};

use super::case::Case;
use crate::control::status::{AddressSource, ClusterAddress};
use crate::settings::Listen;
use crate::text::{self, rough_duration};
use crate::tools::command;
use crate::tools::doctor::line::{Check, Line};

const CHECK: Check = Check::ClusterAddress;

/// `None` for an app that no other machine can call, and for one whose address the agent keeps.
pub fn line(case: &Case) -> Option<Line> {
    if case.app.is_address_followed() && case.settings.agent_socket.is_some() {
        return None;
    }
    if let Some((stated, is_own)) = &case.facts.cluster_address {
        return Some(of_stated(case, *stated, is_own));
    }
    let is_local = |listen: &Listen| match listen {
        Listen::Address(address) => address.ip().is_loopback(),
        Listen::Interface { name, .. } => name == "lo",
        Listen::Systemd(_) => false,
    };
    (!case.app.listen.iter().all(is_local)).then(|| of_observed(case))
}

fn of_stated(case: &Case, stated: IpAddr, is_own: &Result<bool, String>) -> Line {
    let missing =
        ClusterAddress { address: stated, source: AddressSource::Settings, is_missing: true }.describe_missing();
    let elsewhere = case.status().and_then(|app| app.last_arrival.as_ref()).filter(|last| last.address != stated);
    match (is_own, elsewhere) {
        (Err(why), _) => CHECK.unchecked(format!("cannot tell whether this machine has {stated}: {why}")),
        (Ok(true), _) if !may_listen_on(case, stated) => CHECK.fault(
            format!("cluster.address is {stated}, but listen ({}) is not on it", text::list(&case.app.listen)),
            "Correct one of the two.",
        ),
        (Ok(true), Some(last)) => CHECK
            .risk(
                format!("cluster.address is {stated}, but the cluster last called {}", last.address),
                "Apply the address of every app, and then run `doorstep verify`:",
            )
            .quote(&apply_slice(case)),
        (Ok(true), None) if case.status().is_some_and(|app| app.last_arrival.is_some()) => {
            CHECK.ok(format!("this machine has {stated}, and the cluster calls that address"))
        }
        (Ok(true), None) => CHECK
            .unchecked(format!("this machine has {stated}, but the cluster has not been seen to call it"))
            .advise("`doorstep verify` tries every app's route."),
        (Ok(false), Some(last)) => CHECK
            .risk(
                format!("{missing}; a peer last arrived at {}", last.address),
                "If a port mapping leads from the one to the other, pass --skip cluster_address. Otherwise `doorstep \
                 manifests` points the cluster at the wrong address, so set this wherever the file has the old one, and apply the address of every app:",
            )
            .quote(&format!("cluster.address = \"{}\"", last.address))
            .quote(&apply_slice(case)),
        (Ok(false), None) => {
            let remedy = "Give the Pi that address again, with a fixed lease. Or correct cluster.address, and listen if \
                          it has that address too. Then reload, and apply the address of every app:";
            let line = CHECK.fault(missing, remedy).quote(&command::for_file("reload", case.settings.file.as_deref()));
            line.quote(&apply_slice(case)).advise(present_addresses(case))
        }
    }
}

/// With `cluster.port`, a port mapping may lead to any listener.
fn may_listen_on(case: &Case, stated: IpAddr) -> bool {
    let covers = |own: SocketAddr| Listen::Address(own).covers(SocketAddr::new(stated, own.port()));
    case.app.cluster.port.is_some()
        || case.app.listen.iter().any(|listen| matches!(listen, Listen::Systemd(_)))
        || listen_addresses(case).any(covers)
}

fn of_observed(case: &Case) -> Line {
    let state_it =
        "Set cluster.address to the address in the EndpointSlice. A change is then found after a reboot too.";
    let Some(app) = case.status() else {
        return CHECK.unchecked("needs cluster.address, or the running proxy").advise(state_it);
    };
    let Some(known) = app.cluster_address.as_ref().filter(|known| known.source != AddressSource::Settings) else {
        let why = "no peer has arrived since the proxy started, so the address that the cluster calls is not known";
        return CHECK.unchecked(why).advise(state_it);
    };
    let (update, command) = match &case.app.cluster.external_name {
        Some(name) => (format!("point {name} at the new one."), String::new()),
        None => ("apply the address of every app again:".into(), apply_slice(case)),
    };
    let remedy = format!("Give the Pi that address again, with a fixed lease, or {update}");
    let with_steps = |line: Line| {
        let end = "This finding ends when a peer arrives at the new address, as the request of `doorstep verify` does.";
        line.quote(&command).advise(end).advise(present_addresses(case))
    };
    match (known.is_missing, &app.last_arrival) {
        (false, Some(last)) => {
            let (address, ago) = (last.address, rough_duration(last.seconds_ago));
            CHECK.ok(format!("a peer last arrived at {address}, {ago} ago, and this machine still has that address"))
        }
        (false, None) => CHECK
            .unchecked(format!("this machine has {} again, but no peer has arrived", known.address))
            .advise(state_it),
        (true, Some(_)) => with_steps(CHECK.fault(known.describe_missing(), remedy)),
        (true, None) => with_steps(CHECK.risk(known.describe_missing(), remedy)),
    }
}

fn apply_slice(case: &Case) -> String {
    command::apply_addresses(case.settings.file.as_deref())
}

fn listen_addresses(case: &Case) -> impl Iterator<Item = SocketAddr> {
    case.facts.entries.iter().flat_map(|entry| &entry.addresses).map(|&(address, _)| address)
}

/// Empty unless `listen` names an interface that has an address.
fn present_addresses(case: &Case) -> String {
    let of_interfaces = case.facts.entries.iter().filter(|entry| matches!(entry.listen, Listen::Interface { .. }));
    let present = text::list(of_interfaces.flat_map(|entry| &entry.addresses).map(|(address, _)| address.ip()));
    if present.is_empty() { present } else { format!("The Pi now has {present}.") }
}
