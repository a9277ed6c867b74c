//! Where a listening socket comes from: systemd, or a bind of our own.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};

use socket2::{Domain, Socket, Type};

use super::desired::{BindTarget, DesiredListener};
use crate::settings::Listen;
use crate::sys::systemd::Inherited;

/// The kernel lowers it to `somaxconn`. Connections wait here during a restart.
pub const BACKLOG: i32 = 4096;

pub struct Sockets {
    pub activated: Vec<(String, Socket)>,
    /// From before a restart. The first commit decides which of them stay.
    pub stored: Vec<(String, Socket)>,
}

impl Sockets {
    pub fn new(inherited: Inherited) -> Self {
        let sockets = |list: Vec<(String, TcpListener)>| list.into_iter().map(|(name, s)| (name, s.into())).collect();
        Self { activated: sockets(inherited.activated), stored: sockets(inherited.stored) }
    }

    /// `bound` are those that we bound earlier and still hold.
    pub fn opener<'a>(
        &'a self,
        listeners: &[DesiredListener],
        bound: impl Iterator<Item = (SocketAddr, &'a Socket)>,
    ) -> Opener<'a> {
        let ipv4_port = |desired: &DesiredListener| match desired.target {
            BindTarget::Address(SocketAddr::V4(address)) => Some(address.port()),
            _ => None,
        };
        let stored = self.stored.iter().filter_map(|(_, socket)| Some((address_of(socket)?, socket)));
        Opener {
            activated: grouped(self.activated.iter().map(|(name, socket)| (name.as_str(), socket))),
            stored: grouped(stored.clone()),
            held: grouped(stored.chain(bound).map(|(at, socket)| (at.port(), (at.ip(), socket))))
                .into_iter()
                .map(|(port, sockets)| (port, grouped(sockets)))
                .collect(),
            ipv4_ports: listeners.iter().filter_map(ipv4_port).collect(),
        }
    }
}

/// Opens the sockets of one plan. Its indexes keep that linear in the number of listeners.
pub struct Opener<'a> {
    activated: HashMap<&'a str, Vec<&'a Socket>>,
    stored: HashMap<SocketAddr, Vec<&'a Socket>>,
    /// The stored and the bound sockets, by port and address.
    held: HashMap<u16, HashMap<IpAddr, Vec<&'a Socket>>>,
    /// `[::]` takes IPv4 too, except on these ports, where another listener wants it.
    ipv4_ports: HashSet<u16>,
}

impl Opener<'_> {
    pub fn open(&self, target: &BindTarget) -> io::Result<Vec<Socket>> {
        match target {
            BindTarget::Activated(name) => match self.activated.get(name.as_str()) {
                Some(passed) => passed.iter().map(|socket| socket.try_clone()).collect(),
                None => Err(io::Error::other("systemd passed no TCP socket with that FileDescriptorName")),
            },
            BindTarget::Address(address) => {
                Ok(vec![
                    match self.stored.get(address).into_iter().flatten().find(|socket| self.fits(socket, target)) {
                        Some(socket) => socket.try_clone()?,
                        None => bind(*address, self.ipv4_ports.contains(&address.port()), &self.overlapping(*address))?,
                    },
                ])
            }
        }
    }

    /// Whether a socket that we hold serves this target as a new one would.
    pub fn fits(&self, socket: &Socket, target: &BindTarget) -> bool {
        let BindTarget::Address(address) = target else { return true };
        let is_dual_capable = address.is_ipv6() && address.ip().is_unspecified();
        address_of(socket) == Some(*address)
            && (!is_dual_capable || socket.only_v6().ok() == Some(self.ipv4_ports.contains(&address.port())))
    }

    fn overlapping(&self, address: SocketAddr) -> Vec<&Socket> {
        let Some(on_port) = self.held.get(&address.port()) else { return Vec::new() };
        let candidates = match address.ip().is_unspecified() {
            true => on_port.keys().copied().collect(),
            false => vec![address.ip(), Ipv4Addr::UNSPECIFIED.into(), Ipv6Addr::UNSPECIFIED.into()],
        };
        let sockets = candidates.iter().filter_map(|ip| on_port.get(ip)).flatten().copied();
        sockets.filter(|socket| overlaps(socket, address)).collect()
    }
}

pub fn grouped<K: Eq + Hash, V>(pairs: impl IntoIterator<Item = (K, V)>) -> HashMap<K, Vec<V>> {
    let mut groups = HashMap::<K, Vec<V>>::new();
    for (key, value) in pairs {
        groups.entry(key).or_default().push(value);
    }
    groups
}

fn address_of(socket: &Socket) -> Option<SocketAddr> {
    socket.local_addr().ok()?.as_socket()
}

fn overlaps(socket: &Socket, address: SocketAddr) -> bool {
    address_of(socket).is_some_and(|own| Listen::Address(own).covers(address) || Listen::Address(address).covers(own))
}

/// `replaced` are our own sockets that overlap this address and are about to close.
fn bind(address: SocketAddr, only_v6: bool, replaced: &[&Socket]) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    if address.is_ipv6() {
        socket.set_only_v6(only_v6)?;
    }
    // Sharing the port for this moment lets the new socket open before the old one closes.
    let share = |on| replaced.iter().try_for_each(|old| old.set_reuse_port(on).and(socket.set_reuse_port(on)));
    let bound = share(true).and_then(|()| socket.bind(&address.into())).and_then(|()| socket.listen(BACKLOG));
    share(false)?;
    bound.map(|()| socket)
}
