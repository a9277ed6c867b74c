//! Which sockets the settings call for, given the addresses that this machine has now.

use std::net::{IpAddr, SocketAddr};

use super::app_runtime::AppRuntime;
use crate::settings::{Listen, Settings};
use crate::sys::interfaces::Interfaces;
use crate::text;

/// An app's name, or `None` for the metrics listener.
pub type Owner = Option<String>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OnFailure {
    Abort,
    /// Try again at the next tick.
    Wait,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BindTarget {
    Address(SocketAddr),
    /// By `FileDescriptorName`. It may stand for several sockets.
    Activated(String),
}

#[derive(Clone, PartialEq, Eq)]
pub struct DesiredListener {
    pub owner: Owner,
    pub listen: Listen,
    pub target: BindTarget,
}

/// An entry of `listen` that is not being served, and why.
#[derive(Clone, PartialEq, Eq)]
pub struct Waiting {
    pub owner: Owner,
    pub text: String,
}

#[derive(Default)]
pub struct Desired {
    pub listeners: Vec<DesiredListener>,
    pub waiting: Vec<Waiting>,
}

impl Desired {
    pub fn resolve(settings: &Settings, apps: &[AppRuntime]) -> Result<Self, String> {
        let of_apps = settings.apps.iter().flat_map(|app| app.listen.iter().map(|listen| (Some(&app.name), listen)));
        let entries: Vec<_> = of_apps.chain(settings.metrics_listen.iter().map(|listen| (None, listen))).collect();
        let needs_interfaces = entries.iter().any(|(_, listen)| match listen {
            Listen::Address(address) => can_vanish(address.ip()),
            other => matches!(other, Listen::Interface { .. }),
        });
        let interfaces = if needs_interfaces { Interfaces::read() } else { Ok(Interfaces::default()) };
        let interfaces = interfaces.map_err(|error| format!("cannot list the network interfaces: {error}"))?;

        let mut desired = Self::default();
        for (owner, listen) in entries {
            let mut wait = |text| desired.waiting.push(Waiting { owner: owner.cloned(), text });
            let targets = match listen {
                Listen::Systemd(name) => vec![BindTarget::Activated(name.clone())],
                Listen::Address(address) => {
                    if can_vanish(address.ip()) && !interfaces.has(address.ip()) {
                        wait(missing(*address));
                    }
                    vec![BindTarget::Address(*address)]
                }
                Listen::Interface { name, port } => {
                    let owners = apps.iter().filter(|runtime| owner.is_none_or(|name| name == runtime.name()));
                    let is_useful =
                        |ip: &IpAddr| owners.clone().any(|runtime| runtime.listener.allow.has_family_of(*ip));
                    let addresses: Vec<_> = interfaces.of(name).into_iter().filter(is_useful).collect();
                    if addresses.is_empty() {
                        let others = format!("interfaces with an address: {}", text::list(interfaces.names()));
                        wait(format!("waiting for {name} to have an address in the allow-list's families ({others})"));
                    }
                    addresses.into_iter().map(|ip| BindTarget::Address(SocketAddr::new(ip, *port))).collect()
                }
            };
            desired.listeners.extend(targets.into_iter().map(|target| DesiredListener {
                owner: owner.cloned(),
                listen: listen.clone(),
                target,
            }));
        }
        Ok(desired)
    }
}

pub fn missing(address: SocketAddr) -> String {
    format!("waiting for this machine to have the address {}, to listen on {address}", address.ip())
}

/// Link-local addresses are not listed among an interface's, so only a failed bind tells of them.
fn can_vanish(address: IpAddr) -> bool {
    let is_link_local = match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    };
    !address.is_loopback() && !address.is_unspecified() && !is_link_local
}
