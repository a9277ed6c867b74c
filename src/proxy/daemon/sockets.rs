//! Where a listening socket comes from: systemd, or a bind of our own.

use std::io;
use std::net::{SocketAddr, TcpListener};

use socket2::{Domain, Socket, Type};

use super::desired::{BindTarget, DesiredListener};
use crate::settings::Listen;
use crate::sys::systemd::Inherited;

/// The kernel lowers it to `somaxconn`. Connections wait here during a restart.
pub const BACKLOG: i32 = 4096;

pub struct Sockets {
    pub activated: Vec<(String, Socket)>,
    /// From before a restart. The first commit settles which of them stay.
    pub stored: Vec<(String, Socket)>,
}

impl Sockets {
    pub fn new(inherited: Inherited) -> Self {
        let sockets = |list: Vec<(String, TcpListener)>| list.into_iter().map(|(name, s)| (name, s.into())).collect();
        Self { activated: sockets(inherited.activated), stored: sockets(inherited.stored) }
    }

    /// `bound` are those that we bound earlier and still hold.
    pub fn open(
        &self,
        target: &BindTarget,
        listeners: &[DesiredListener],
        bound: Vec<&Socket>,
    ) -> io::Result<Vec<Socket>> {
        let stored = self.stored.iter().map(|(_, socket)| socket);
        match target {
            BindTarget::Activated(name) if self.activated.iter().all(|(passed, _)| passed != name) => {
                Err(io::Error::other("systemd passed no TCP socket with that FileDescriptorName"))
            }
            BindTarget::Activated(name) => self
                .activated
                .iter()
                .filter(|(passed, _)| passed == name)
                .map(|(_, socket)| socket.try_clone())
                .collect(),
            BindTarget::Address(address) => {
                Ok(vec![match stored.clone().find(|socket| fits(socket, target, listeners)) {
                    Some(socket) => socket.try_clone()?,
                    None => {
                        let replaced: Vec<_> = stored.chain(bound).filter(|old| overlaps(old, *address)).collect();
                        bind(*address, is_ipv4_taken(address.port(), listeners), &replaced)?
                    }
                }])
            }
        }
    }
}

/// Whether a socket that we hold serves this target as a new one would.
pub fn fits(socket: &Socket, target: &BindTarget, listeners: &[DesiredListener]) -> bool {
    let BindTarget::Address(address) = target else { return true };
    let is_dual_capable = address.is_ipv6() && address.ip().is_unspecified();
    address_of(socket) == Some(*address)
        && (!is_dual_capable || socket.only_v6().ok() == Some(is_ipv4_taken(address.port(), listeners)))
}

/// `[::]` takes IPv4 too, unless another listener wants it.
fn is_ipv4_taken(port: u16, listeners: &[DesiredListener]) -> bool {
    listeners.iter().any(
        |desired| matches!(desired.target, BindTarget::Address(address) if address.is_ipv4() && address.port() == port),
    )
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
