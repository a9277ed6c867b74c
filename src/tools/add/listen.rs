//! Where a new app may be, and where doorstep should listen for it.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};

use super::draft::Draft;
use super::table::Table;
use crate::settings::{AppSettings, Fault, Files, Invalid, Listen, Problem, Settings, allow_file, keys};
use crate::sys::interfaces::Interfaces;
use crate::text;
use crate::tools::doctor::{self, Listening};

/// For an app that has no port of its own, such as one on a unix socket.
const USUAL_PORT: u16 = 8080;

/// What can be reached on loopback and is not yet published, each with the upstream that reaches it.
pub fn loopback_listeners(draft: &Draft) -> Vec<(SocketAddr, Listening)> {
    let is_published = |socket: &Listening| {
        let mut upstreams = draft.others.iter().flat_map(|app| app.upstream.addresses());
        upstreams.any(|upstream| Listen::Address(socket.address).covers(upstream))
    };
    let reachable = |socket: Listening| {
        let ip = match socket.address.ip() {
            ip if ip.is_loopback() => ip,
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
            _ => return None,
        };
        Some((SocketAddr::new(ip, socket.address.port()), socket))
    };
    let sockets = doctor::listening().unwrap_or_default().into_iter();
    let mut found: Vec<_> = sockets.filter(|s| !s.is_doorstep && !is_published(s)).filter_map(reachable).collect();
    // An app that listens on both families is listed once.
    found.sort_by_key(|(upstream, socket)| (upstream.port(), socket.owner.clone(), upstream.is_ipv6()));
    found.dedup_by(|(next, a), (first, b)| next.port() == first.port() && a.owner == b.owner && next.is_ipv6());
    found.sort_by_key(|(_, socket)| (socket.known.is_none(), !socket.address.ip().is_loopback()));
    found
}

/// Completes the table with `listen`: that of `[defaults]` or of another app if it can be shared, or else its own.
pub fn with_listen(draft: &Draft, table: &Table) -> Result<Table, Invalid> {
    if table.has(&keys::LISTEN) {
        return draft.load(table, Files::Skip).map(|_| table.clone());
    }
    // A listener that collides with nothing brings out the errors in the other keys first.
    let alone = draft.load_alone(&table.clone().with(&keys::LISTEN, Listen::Systemd("doorstep-add".into())))?;
    let mut tried: Vec<&[Listen]> = Vec::new();
    let of_others = draft.others.iter().map(|app| &app.listen[..]).filter(|listen| {
        let is_new = !tried.contains(listen);
        tried.push(listen);
        // A copy of the Pi's address would be one more edit when that changes.
        is_new && listen.iter().all(|entry| by_interface(entry) == *entry)
    });
    let inherited = draft.outline.provides(&keys::LISTEN).then(|| table.clone());
    let shared = of_others.take(16).map(|listen| table.clone().with(&keys::LISTEN, text::list(listen)));
    let fits = |table: &Table| draft.load(table, Files::Skip).is_ok_and(|all| !has_rival_route(&all, &draft.name));
    if let Some(table) = inherited.into_iter().chain(shared).find(fits) {
        return Ok(table);
    }
    let own = own_listener(draft, &alone).ok_or_else(|| {
        let fault =
            Fault::new("cannot tell which interface leads to the nodes", "pass one, such as --listen eth0:9119");
        Invalid(vec![Problem::unplaced(keys::LISTEN.name, fault)])
    })?;
    let table = table.clone().with(&keys::LISTEN, own);
    draft.load(&table, Files::Skip).map(|_| table)
}

/// Traefik and doorstep each choose the app for themselves, so on one host and port a login could be bypassed.
fn has_rival_route(settings: &Settings, name: &str) -> bool {
    let Some(app) = settings.apps.iter().find(|app| app.name == name) else { return true };
    let shares_host = |other: &AppSettings| {
        other.http.public_urls.iter().any(|site| app.http.public_urls.iter().any(|own| own.name == site.name))
    };
    let route = |app: &'_ AppSettings| {
        let cluster = app.cluster.clone();
        // A middleware's name means another object in another namespace.
        let namespace = cluster.namespace.filter(|_| !cluster.middleware.is_empty());
        (cluster.middleware, cluster.entrypoint, namespace)
    };
    settings.siblings(app).any(|other| shares_host(other) && route(other) != route(app))
}

/// The app's own port if that is free, on the other apps' interface or else the one that leads to the nodes.
fn own_listener(draft: &Draft, alone: &Settings) -> Option<Listen> {
    let app = alone.apps.first()?;
    let in_use: Vec<_> = draft.others.iter().flat_map(|app| &app.listen).chain(&alone.metrics_listen).collect();
    let of_others = draft.others.iter().flat_map(|app| &app.listen).find(|listen| listen.port().is_some());
    let place = of_others.map(by_interface).or_else(|| towards_nodes(alone, app))?;
    let sockets = doctor::listening().unwrap_or_default();
    let upstreams: Vec<_> = draft.others.iter().chain([app]).flat_map(|app| app.upstream.addresses()).collect();
    let is_free = |listen: &Listen| {
        let is_in_the_way = |address: SocketAddr| {
            listen.covers(address) || Some(address.port()) == listen.port() && !address.ip().is_loopback()
        };
        in_use.iter().all(|other| other.port() != listen.port())
            && !sockets.iter().map(|socket| socket.address).chain(upstreams.iter().copied()).any(is_in_the_way)
    };
    let first = app.upstream.addresses().first().map_or(USUAL_PORT, SocketAddr::port);
    (first..=u16::MAX).chain(USUAL_PORT..first).map(|port| on_port(&place, port)).find(is_free)
}

/// The same listener by the name of its interface, if it has an address on the LAN that this machine has.
fn by_interface(listen: &Listen) -> Listen {
    let Listen::Address(address) = listen else { return listen.clone() };
    let interfaces = Interfaces::read().unwrap_or_default();
    let name = interfaces.names().into_iter().find(|name| *name != "lo" && interfaces.of(name).contains(&address.ip()));
    name.map_or(listen.clone(), |name| Listen::Interface { name: name.to_owned(), port: address.port() })
}

fn on_port(place: &Listen, port: u16) -> Listen {
    match place {
        Listen::Address(address) => Listen::Address(SocketAddr::new(address.ip(), port)),
        Listen::Interface { name, .. } => Listen::Interface { name: name.clone(), port },
        Listen::Systemd(_) => place.clone(),
    }
}

/// A listener, still without its port, on the interface through which the first node is reached.
fn towards_nodes(settings: &Settings, app: &AppSettings) -> Option<Listen> {
    let filed = settings.allow_file.as_deref().and_then(|path| allow_file::read(path).ok()).unwrap_or_default();
    let interfaces = Interfaces::read().ok()?;
    let names = interfaces.names();
    let own = settings.allow_list(app, &filed.into()).nets().find_map(|net| source_for(net.hosts().next()?));
    let name = match own {
        Some(own) if own.is_loopback() => return Some(Listen::Address(SocketAddr::new(own, 0))),
        Some(own) => names.into_iter().find(|name| interfaces.of(name).contains(&own))?,
        None => match names.into_iter().filter(|name| *name != "lo").collect::<Vec<_>>()[..] {
            [only] => only,
            _ => return None,
        },
    };
    Some(Listen::Interface { name: name.split(':').next()?.to_owned(), port: 0 })
}

/// Connecting a UDP socket asks the routing table, and sends nothing.
fn source_for(node: IpAddr) -> Option<IpAddr> {
    let any: IpAddr = if node.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0)).ok()?;
    socket.connect((node, 9)).ok()?;
    Some(socket.local_addr().ok()?.ip())
}
