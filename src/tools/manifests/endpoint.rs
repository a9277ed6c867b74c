//! The one address and port at which the cluster reaches an app.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use super::findings::Findings;
use crate::policy::peers::AllowList;
use crate::settings::{AppSettings, ClusterSettings, Listen};
use crate::sys::interfaces;
use crate::text::{self, Fault};

#[derive(Clone)]
pub enum Host {
    Address(IpAddr),
    Name(String),
    /// The agent fills in this interface's address.
    Followed {
        interface: String,
        is_ipv4: bool,
    },
}

pub struct Endpoint {
    pub host: Host,
    pub port: u16,
}

pub struct Peers {
    pub list: AllowList,
    /// False when `allow_file` could not be read here.
    pub is_complete: bool,
}

impl Peers {
    fn refuse_family_of(&self, address: IpAddr) -> Option<Fault> {
        let family = if address.is_ipv4() { "IPv4" } else { "IPv6" };
        (self.is_complete && !self.list.has_family_of(address)).then(|| {
            let what = format!("no {family} peer is allowed, so every request to {address} would be refused");
            Fault::new(what, format!("add the nodes' {family} addresses to allow, or use the Pi's other address"))
        })
    }
}

pub fn choose(
    app: &AppSettings,
    peers: &Peers,
    cluster: &ClusterSettings,
    findings: &mut Findings,
) -> Result<Endpoint, Fault> {
    if let Some(name) = &cluster.external_name {
        return Ok(Endpoint { host: Host::Name(name.clone()), port: port_at(None, app, cluster)? });
    }
    if let Some((interface, port)) = cluster.followed_interface(&app.listen) {
        let is_ipv4 = peers.refuse_family_of(Ipv4Addr::UNSPECIFIED.into()).is_none();
        let host = Host::Followed { interface: interface.to_owned(), is_ipv4 };
        return Ok(Endpoint { host, port: cluster.port.unwrap_or(port) });
    }
    let address = match cluster.address {
        Some(address) => {
            if let Some(fault) = refusal(address).or_else(|| peers.refuse_family_of(address)) {
                return Err(fault);
            }
            SocketAddr::new(address, port_at(Some(address), app, cluster)?)
        }
        None => discover(app, peers, findings)?,
    };
    Ok(Endpoint { host: Host::Address(address.ip()), port: cluster.port.unwrap_or(address.port()) })
}

/// Why an EndpointSlice cannot hold this address.
pub fn refusal(address: IpAddr) -> Option<Fault> {
    let kind = match address {
        _ if address.is_loopback() => "a loopback",
        _ if address.is_unspecified() => "a wildcard",
        _ if address.is_multicast() => "a multicast",
        IpAddr::V4(v4) if v4.is_broadcast() => "a broadcast",
        IpAddr::V4(v4) if v4.is_link_local() => "a link-local",
        IpAddr::V6(v6) if v6.is_unicast_link_local() => "a link-local",
        _ if address != address.to_canonical() => {
            let remedy = format!("write {}", address.to_canonical());
            return Some(Fault::new(format!("{address} is an IPv4-mapped address, which Kubernetes refuses"), remedy));
        }
        _ => return None,
    };
    let what = format!("{address} is {kind} address, where the cluster cannot reach the Pi");
    Some(Fault::new(what, "use the Pi's address on the LAN"))
}

/// The port of the first listener that takes connections to `address`, or to any outside address.
fn port_at(address: Option<IpAddr>, app: &AppSettings, cluster: &ClusterSettings) -> Result<u16, Fault> {
    let is_exact = |listen: &&Listen| matches!(listen, Listen::Address(own) if Some(own.ip()) == address);
    let may_cover = |listen: &&Listen| match (listen, address) {
        (Listen::Address(own), Some(address)) => listen.covers(SocketAddr::new(address, own.port())),
        (Listen::Address(own), None) => !own.ip().is_loopback(),
        (Listen::Interface { name, .. }, _) => name != "lo",
        (Listen::Systemd(_), _) => false,
    };
    let listener = app.listen.iter().find(is_exact).or_else(|| app.listen.iter().find(may_cover));
    cluster.port.or_else(|| listener?.port()).ok_or_else(|| {
        let place = address.map_or("the LAN".into(), |address| address.to_string());
        let what = format!("listen ({}) names no port on {place}", text::list(&app.listen));
        Fault::new(what, "correct it, or set cluster.port (--port) if systemd or a port mapping leads there")
    })
}

/// IPv4 first, then a unique local address, since a provider's IPv6 prefix can change.
fn discover(app: &AppSettings, peers: &Peers, findings: &mut Findings) -> Result<SocketAddr, Fault> {
    const GIVE_IT: &str = "give the Pi's address on the LAN in cluster.address or with --address";
    let (mut usable, mut faults) = (Vec::new(), Vec::new());
    for listen in &app.listen {
        match listen {
            Listen::Address(address) if address.ip().is_unspecified() => {
                faults.push(Fault::new(format!("listen ({listen}) does not tell the Pi's address"), GIVE_IT));
            }
            Listen::Address(address) => match refusal(address.ip()).or_else(|| peers.refuse_family_of(address.ip())) {
                Some(fault) => faults.push(fault),
                None => usable.push((*address, None)),
            },
            Listen::Interface { name, port } => {
                let mut found = interfaces::addresses(name).unwrap_or_default();
                found.retain(|&address| refusal(address).is_none() && peers.list.has_family_of(address));
                usable.extend(found.into_iter().map(|address| (SocketAddr::new(address, *port), Some(name))));
                let what = format!("this machine has no {name} with a LAN address in the allow-list's family");
                faults.push(Fault::new(what, format!("run this on the Pi, or {GIVE_IT}")));
            }
            Listen::Systemd(_) => {
                let what = format!("listen ({listen}) does not tell the Pi's address or port");
                faults.push(Fault::new(
                    what,
                    "give those of the socket unit in cluster.address and cluster.port, or with --address and --port",
                ));
            }
        }
    }
    let rank = |address: IpAddr| match address {
        IpAddr::V4(_) => 0,
        IpAddr::V6(v6) => 1 + u8::from(!v6.is_unique_local()),
    };
    let Some((address, interface)) = usable.into_iter().min_by_key(|(address, _)| rank(address.ip())) else {
        return Err(faults.swap_remove(0));
    };
    if let Some(name) = interface {
        let what = format!("took {} for the Pi's address, from this machine's {name}", address.ip());
        findings.warn(
            what,
            "set cluster.address (--address) if this is not the Pi; give the Pi a fixed address either way",
        );
    }
    Ok(address)
}
