//! Which sockets the settings call for, given the addresses that this machine has now.

use std::collections::{HashMap, HashSet};
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use tracing::warn;

use super::listener_runtime::ListenerRuntime;
use crate::settings::{Listen, Settings};
use crate::sys::interfaces::Interfaces;
use crate::text;

/// The names of a listener's apps, or `None` for the metrics listener.
pub type Owner = Option<Arc<[String]>>;

/// The apps' names for a message.
pub fn describe(owner: &Owner) -> Option<String> {
    owner.as_ref().map(|names| text::shorten(&text::list(names.iter()), 200).into_owned())
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OnFailure {
    Abort,
    /// Try again at the next tick.
    Wait,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum BindTarget {
    Address(SocketAddr),
    /// By `FileDescriptorName`. It may stand for several sockets.
    Activated(String),
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct DesiredListener {
    pub owner: Owner,
    pub listen: Listen,
    pub target: BindTarget,
}

/// An entry of `listen` that is not being served, and why.
#[derive(Clone, PartialEq, Eq, Hash)]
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
    /// `interfaces` may be `None` unless [`needs_interfaces`].
    pub fn resolve(settings: &Settings, all: &[ListenerRuntime], interfaces: Option<&Interfaces>) -> Self {
        let none = Interfaces::default();
        let interfaces = interfaces.unwrap_or(&none);
        // Each entry comes with the listeners whose peers it serves.
        let of_apps = settings.listeners.iter().zip(all.chunks(1)).flat_map(|(own, served)| {
            own.listen.iter().map(move |listen| (Some(&served[0].listener.names), served, listen))
        });
        let mut desired = Self::default();
        for (owner, served, listen) in of_apps.chain(settings.metrics_listen.iter().map(|listen| (None, all, listen))) {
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
                    let is_useful =
                        |ip: &IpAddr| served.iter().any(|runtime| runtime.listener.allow.has_family_of(*ip));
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
        desired
    }
}

pub fn needs_interfaces(settings: &Settings) -> bool {
    settings.apps.iter().flat_map(|app| &app.listen).chain(&settings.metrics_listen).any(|listen| match listen {
        Listen::Address(address) => can_vanish(address.ip()),
        other => matches!(other, Listen::Interface { .. }),
    })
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

/// The latest addresses of each interface entry. They are kept while it has none, to tell a change of address from an
/// outage.
#[derive(Default)]
pub struct AddressChanges(Vec<DesiredListener>);

impl AddressChanges {
    /// Returns the addresses that were given up, each with the apps that listened there.
    pub fn observe<'a>(&mut self, served: impl Iterator<Item = &'a DesiredListener>) -> Vec<(Owner, IpAddr)> {
        let mut former = Vec::new();
        let is_interface =
            |desired: &&DesiredListener| matches!(desired.listen, Listen::Interface { .. }) && desired.owner.is_some();
        let now: Vec<_> = served.filter(is_interface).cloned().collect();
        // An interface may get its IPv6 address back long before its IPv4 one.
        fn kind(desired: &DesiredListener) -> (&Listen, bool) {
            let is_ipv4 = matches!(desired.target, BindTarget::Address(address) if address.is_ipv4());
            (&desired.listen, is_ipv4)
        }
        let first_of_kind: HashMap<_, _> = now.iter().rev().map(|new| (kind(new), &new.target)).collect();
        let current: HashSet<_> = now.iter().map(|new| &new.target).collect();
        self.0.retain(|old| {
            let Some(&new) = first_of_kind.get(&kind(old)) else { return true };
            if let (BindTarget::Address(was), BindTarget::Address(is), false) =
                (&old.target, new, current.contains(&old.target))
            {
                let advice =
                    "the cluster's EndpointSlice is stale; without the agent, apply only the slice from `doorstep manifests` again";
                warn!(app = describe(&old.owner), "{} moved from {was} to {is}, so {advice}", old.listen);
                former.push((old.owner.clone(), was.ip()));
            }
            false
        });
        self.0.extend(now);
        former
    }
}
