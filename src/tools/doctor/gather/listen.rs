//! Whether the proxy could listen where the settings say.

use std::io::ErrorKind;
use std::net::{IpAddr, SocketAddr};

use socket2::{Domain, Socket, Type};

use crate::policy::peers::AllowList;
use crate::settings::Listen;
use crate::sys::interfaces::Interfaces;
use crate::tools::doctor::facts::{Binding, ListenEntry, Machine};

/// `lists` decide which of an interface's address families count.
pub fn entries(
    listens: &[Listen],
    lists: &[AllowList],
    interfaces: &Interfaces,
    machine: &Machine,
) -> Vec<ListenEntry> {
    let is_useful = |ip: &IpAddr| lists.iter().any(|list| list.has_family_of(*ip));
    let entry = |listen: &Listen| {
        let addresses = match listen {
            Listen::Address(address) => vec![*address],
            Listen::Interface { name, port } => {
                interfaces.of(name).into_iter().filter(is_useful).map(|ip| SocketAddr::new(ip, *port)).collect()
            }
            Listen::Systemd(_) => Vec::new(),
        };
        let addresses = addresses.into_iter().map(|address| (address, binding(address, machine))).collect();
        ListenEntry { listen: listen.clone(), addresses }
    };
    listens.iter().map(entry).collect()
}

/// A socket that binds with `SO_REUSEADDR` and never listens takes no connection, and is in nobody's way.
fn binding(address: SocketAddr, machine: &Machine) -> Binding {
    let bound = Socket::new(Domain::for_address(address), Type::STREAM, None).and_then(|socket| {
        socket.set_reuse_address(true)?;
        socket.bind(&address.into())
    });
    let Err(error) = bound else { return Binding::Free };
    match error.kind() {
        ErrorKind::AddrInUse => Binding::Taken,
        ErrorKind::AddrNotAvailable => Binding::Missing,
        // Only root may bind a port below 1024, so fall back on the kernel's socket table.
        ErrorKind::PermissionDenied if machine.sockets().any(|socket| socket.overlaps(address)) => Binding::Taken,
        ErrorKind::PermissionDenied if machine.sockets.is_ok() => Binding::Free,
        _ => Binding::Unknown(error.to_string()),
    }
}
