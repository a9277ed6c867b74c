//! Whether each listen address exists, and who has it.

use std::fmt::Display;
use std::net::SocketAddr;

use super::case::Case;
use crate::settings::Listen;
use crate::text;
use crate::tools::doctor::facts::{Binding, ListenEntry, Machine};
use crate::tools::doctor::line::{Check, Line};

const CHECK: Check = Check::ListenAddress;

/// `case` is `None` for `metrics_listen`.
pub fn lines(entry: &ListenEntry, machine: &Machine, case: Option<&Case>) -> Vec<Line> {
    let listen = &entry.listen;
    match listen {
        Listen::Systemd(_) => {
            let of_metrics = || machine.status().map(|status| &status.metrics_listeners);
            vec![match case.map_or_else(of_metrics, |case| case.status().map(|app| &app.listeners)) {
                None => CHECK.unchecked(format!("only the running proxy knows what {listen} is")),
                Some(bound) if bound.is_empty() || why_waiting(case, listen).is_some() => CHECK.fault(
                    format!("doorstep has no socket for {listen}"),
                    "Give the socket unit that FileDescriptorName, start it, and restart doorstep.",
                ),
                Some(bound) => CHECK.ok(format!("doorstep listens on {}", text::list(bound))),
            }]
        }
        Listen::Interface { name, .. } if entry.addresses.is_empty() => vec![match &machine.interfaces {
            Err(why) => CHECK.unchecked(why),
            Ok(names) if names.contains(name) => CHECK.fault(
                format!("{name} has no address of a family that the allow-list uses"),
                "Allow the nodes' addresses of the family that it has, or give it one of theirs.",
            ),
            Ok(names) => CHECK.fault(
                format!("{name} is down, has no address or does not exist"),
                format!("Bring it up, or name one that has an address: {}.", text::list(names)),
            ),
        }],
        _ => entry.addresses.iter().map(|(address, binding)| of_address(*address, binding, machine, case)).collect(),
    }
}

fn of_address(address: SocketAddr, binding: &Binding, machine: &Machine, case: Option<&Case>) -> Line {
    let is_expected = case.map_or(machine.status().is_some(), |case| case.status().is_some());
    match binding {
        Binding::Missing => {
            let names = machine.interfaces.iter().flatten().filter(|name| *name != "lo");
            let choices = text::list(names.map(|name| format!("{name}:{}", address.port())));
            let choices = if choices.is_empty() { "none has an address now".into() } else { choices };
            CHECK.fault(
                format!("this machine does not have the address {}", address.ip()),
                format!("Correct it, or name an interface, whose address doorstep follows: {choices}."),
            )
        }
        _ if machine.is_served(address) => CHECK.ok(format!("doorstep listens on {address}")),
        Binding::Free if is_expected => {
            let message = format!("the running proxy does not listen on {address}");
            match why_waiting(case, address) {
                Some(why) => CHECK.fault(message, format!("It says: {why}")),
                None => needs_reload(message),
            }
        }
        Binding::Free => CHECK.ok(format!("{address} is free; nothing listens there yet")),
        Binding::Taken => taken(address, machine, case),
        Binding::Unknown(why) => CHECK.unchecked(format!("cannot try {address}: {why}")),
    }
}

/// The running proxy's reason for not listening on this address or socket.
fn why_waiting<'a>(case: Option<&'a Case>, place: impl Display) -> Option<&'a String> {
    let place = format!("{place} ");
    case?.status()?.waiting.iter().find(|why| why.contains(&place))
}

fn needs_reload(message: String) -> Line {
    CHECK.fault(message, "Have it read these settings:").quote("doorstep reload")
}

fn taken(address: SocketAddr, machine: &Machine, case: Option<&Case>) -> Line {
    let elsewhere = "Stop that program, or listen on another port.";
    let Some(socket) = machine.sockets().find(|socket| socket.overlaps(address)) else {
        return match &machine.sockets {
            Err(why) if machine.status().is_none() => CHECK.unchecked(format!("{address} is in use, but {why}")),
            _ => CHECK.fault(format!("{address} is in use"), elsewhere),
        };
    };
    if machine.is_served(socket.address) {
        let message = format!("the running proxy listens on {}, not on {address}", socket.address);
        return needs_reload(message);
    }
    if let Some(case) = case.filter(|case| socket.serves(&case.app.upstream)) {
        let remedy =
            "Make it listen on loopback only, as the loopback_only check says. That frees the port on this address.";
        return CHECK.fault(format!("{address} is taken by {} itself", case.name()), remedy);
    }
    // The socket may belong to a doorstep whose control socket we could not reach.
    if machine.status().is_none() && socket.address == address {
        if let Some(process) = socket.doorstep() {
            return CHECK.ok(format!("doorstep (pid {}) listens on {address}", process.pid));
        }
        if socket.holders.is_empty() {
            return CHECK.unchecked(format!("{address} is held by {}; try sudo, to see which", socket.owner()));
        }
    }
    CHECK.fault(format!("{address} is taken by {}", socket.owner()), elsewhere)
}
