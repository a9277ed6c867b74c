//! Listeners that collide, and upstreams that lead back to the proxy.

use std::collections::{HashMap, HashSet};
use std::net::SocketAddr;

use super::address::{Listen, UpstreamAddress};
use super::keys;
use super::table::KeyFault;
use super::top_level::Settings;
use crate::text::Fault;

pub fn find(settings: &Settings) -> Vec<KeyFault> {
    let apps = &settings.apps;
    let of_apps = apps.iter().enumerate().flat_map(|(index, app)| app.listen.iter().map(move |at| (Some(index), at)));
    let (owners, listeners): (Vec<_>, Vec<_>) =
        of_apps.chain(settings.metrics_listen.iter().map(|listen| (None, listen))).unzip();
    let all = ListenerIndex::new(listeners);
    let metrics = ListenerIndex::new(settings.metrics_listen.iter().collect());

    let is_shared = |one: usize, other: usize| {
        all.listeners[one] == all.listeners[other] && owners[other].is_some() && owners[one] != owners[other]
    };

    let mut conflicts = Vec::new();
    for (position, (&app, listen)) in owners.iter().zip(&all.listeners).enumerate() {
        if let Some(first) =
            all.first_colliding(listen).filter(|&first| first < position && !is_shared(first, position))
        {
            let owner = owners[first].map_or(keys::METRICS_LISTEN.name, |index| &apps[index].name);
            let what = format!("{listen} is taken by {} of app `{owner}`", all.listeners[first]);
            let key = if app.is_some() { &keys::LISTEN } else { &keys::METRICS_LISTEN };
            let fault = Fault::new(
                what,
                "give each listener a port of its own, or write the same `listen` for apps that share one",
            );
            conflicts.push(KeyFault { app, key, fault });
        }
    }
    let next_apps: Vec<_> = apps.iter().map(|app| owners[all.first_reached_by(&app.upstream)?]).collect();
    for (index, (app, is_in_cycle)) in apps.iter().zip(in_cycles(&next_apps)).enumerate() {
        if is_in_cycle || app.listen.iter().any(|listen| reaches(&app.upstream, listen)) {
            let what = format!("the upstream {} leads back to this listener", app.upstream);
            let remedy = "listen on the LAN address or its interface, such as eth0, and leave loopback to the app";
            conflicts.push(KeyFault { app: Some(index), key: &keys::LISTEN, fault: Fault::new(what, remedy) });
        }
        if let Some(position) = metrics.first_reached_by(&app.upstream) {
            let what = format!("this address is metrics_listen ({})", metrics.listeners[position]);
            let fault = Fault::new(what, "give metrics_listen another port");
            conflicts.push(KeyFault { app: Some(index), key: &keys::UPSTREAM, fault });
        }
    }
    conflicts
}

/// Whether a connection to the upstream would arrive at this listener.
fn reaches(upstream: &UpstreamAddress, listen: &Listen) -> bool {
    // A wildcard covers only this machine, and a remote upstream may use the same port on another.
    let is_local = |address: SocketAddr| address.ip().is_loopback() || *listen == Listen::Address(address);
    upstream.addresses().into_iter().any(|address| listen.covers(address) && is_local(address))
}

fn collide(a: &Listen, b: &Listen) -> bool {
    let wildcard = |listen: &Listen| matches!(listen, Listen::Address(address) if address.ip().is_unspecified());
    match (a, b) {
        // `[::]` leaves IPv4 alone when another listener has it.
        (Listen::Address(x), Listen::Address(y)) => x.is_ipv4() == y.is_ipv4() && (a.covers(*y) || b.covers(*x)),
        (Listen::Address(address), named) | (named, Listen::Address(address)) => {
            named.covers(*address) || (wildcard(a) || wildcard(b)) && a.port() == b.port()
        }
        _ => a == b,
    }
}

/// For each node of a graph in which `next` gives each node's one successor, whether the node lies on a cycle.
fn in_cycles(next: &[Option<usize>]) -> Vec<bool> {
    let mut incoming = vec![0_usize; next.len()];
    next.iter().flatten().for_each(|&node| incoming[node] += 1);
    // Removing every node that nothing leads to, over and over, leaves only the cycles.
    let mut removable: Vec<_> = (0..next.len()).filter(|&node| incoming[node] == 0).collect();
    while let Some(node) = removable.pop() {
        let Some(successor) = next[node] else { continue };
        incoming[successor] -= 1;
        if incoming[successor] == 0 {
            removable.push(successor);
        }
    }
    incoming.into_iter().map(|count| count > 0).collect()
}

/// Finds the listener that an address overlaps, by comparing it only with those on its port.
struct ListenerIndex<'a> {
    listeners: Vec<&'a Listen>,
    by_port: HashMap<Option<u16>, Vec<usize>>,
}

impl<'a> ListenerIndex<'a> {
    fn new(listeners: Vec<&'a Listen>) -> Self {
        let (mut by_port, mut seen) = (HashMap::<_, Vec<_>>::new(), HashSet::new());
        for (position, listen) in listeners.iter().enumerate().filter(|(_, listen)| seen.insert(**listen)) {
            by_port.entry(listen.port()).or_default().push(position);
        }
        Self { listeners, by_port }
    }

    fn first_colliding(&self, listen: &Listen) -> Option<usize> {
        self.first_on(listen.port(), |other| collide(listen, other))
    }

    fn first_reached_by(&self, upstream: &UpstreamAddress) -> Option<usize> {
        self.first_on(Some(upstream.addresses().first()?.port()), |listen| reaches(upstream, listen))
    }

    fn first_on(&self, port: Option<u16>, overlaps: impl Fn(&Listen) -> bool) -> Option<usize> {
        self.by_port.get(&port)?.iter().copied().find(|&position| overlaps(self.listeners[position]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_index_finds_what_a_search_of_every_listener_finds() {
        let hosts = ["0.0.0.0", "[::]", "127.0.0.1", "127.0.0.2", "[::1]", "192.0.2.1", "[2001:db8::1]", "lo", "eth0"];
        let on_two_ports = |host: &str| [format!("{host}:1"), format!("{host}:2")];
        let texts: Vec<_> = hosts.iter().chain(&["systemd", "localhost"]).flat_map(|host| on_two_ports(host)).collect();
        let listeners: Vec<_> = texts.iter().filter_map(|text| Listen::parse(text).ok()).collect();
        let upstreams: Vec<_> = texts.iter().filter_map(|text| UpstreamAddress::parse(text).ok()).collect();
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let chosen: Vec<_> = (0..random.usize(1..12)).filter_map(|_| random.choice(&listeners)).collect();
            let index = ListenerIndex::new(chosen.clone());
            for listen in &listeners {
                assert_eq!(index.first_colliding(listen), chosen.iter().position(|other| collide(listen, other)));
            }
            for upstream in &upstreams {
                assert_eq!(index.first_reached_by(upstream), chosen.iter().position(|at| reaches(upstream, at)));
            }
        }
    }

    #[test]
    fn a_path_into_a_cycle_is_not_part_of_it() {
        let next = [Some(1), Some(2), Some(3), Some(2), None, Some(4), Some(6)];
        assert_eq!(in_cycles(&next), [false, false, true, true, false, false, true]);
    }
}
