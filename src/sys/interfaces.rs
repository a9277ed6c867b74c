//! This machine's addresses.

use std::io;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};

use socket2::{Domain, Socket, Type};

/// A snapshot of every interface's stable addresses.
#[derive(Default, PartialEq, Eq)]
pub struct Interfaces(Vec<(String, IpAddr)>);

impl Interfaces {
    /// Leaves out what a cluster could not rely on: link-local and temporary addresses, and those that the kernel
    /// is still testing for duplicates.
    pub fn read() -> io::Result<Self> {
        let all = if_addrs::get_if_addrs()?;
        // `getifaddrs` gives no flags. `/proc/net` would be hidden by systemd's `ProcSubset=pid`.
        let unstable = match std::fs::read_to_string("/proc/self/net/if_inet6") {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            table => unstable_ipv6(&table?),
        };
        let stable = all.into_iter().filter(|found| !found.is_link_local() && !unstable.contains(&found.ip()));
        Ok(Self(stable.map(|found| (found.name.clone(), found.ip())).collect()))
    }

    /// IPv4 first. An alias such as `eth0:1` counts as `eth0`.
    pub fn of(&self, interface: &str) -> Vec<IpAddr> {
        let own = self.0.iter().filter(|(name, _)| name.split(':').next() == Some(interface));
        let mut addresses: Vec<_> = own.map(|&(_, address)| address).collect();
        addresses.sort_by_key(IpAddr::is_ipv6);
        addresses
    }

    pub fn has(&self, address: IpAddr) -> bool {
        self.0.iter().any(|&(_, own)| own == address)
    }

    /// The names of the interfaces that have an address.
    pub fn names(&self) -> Vec<&str> {
        let mut names: Vec<_> = self.0.iter().map(|(name, _)| name.as_str()).collect();
        names.sort_unstable();
        names.dedup();
        names
    }
}

/// Empty if the interface has none, or does not exist.
pub fn addresses(interface: &str) -> io::Result<Vec<IpAddr>> {
    Ok(Interfaces::read()?.of(interface))
}

/// Whether this machine has the address now. Unlike listing the interfaces, it never blocks.
pub fn is_own(address: IpAddr) -> io::Result<bool> {
    let address = SocketAddr::new(address, 0);
    match Socket::new(Domain::for_address(address), Type::STREAM, None)?.bind(&address.into()) {
        Err(error) if error.kind() == io::ErrorKind::AddrNotAvailable => Ok(false),
        bound => bound.map(|()| true),
    }
}

fn unstable_ipv6(table: &str) -> Vec<IpAddr> {
    const TEMPORARY: u32 = 0x01;
    const DUPLICATE: u32 = 0x08;
    const TENTATIVE: u32 = 0x40;
    let unstable = |line: &str| {
        let mut columns = line.split_whitespace();
        let address = Ipv6Addr::from(u128::from_str_radix(columns.next()?, 16).ok()?);
        let flags = u32::from_str_radix(columns.nth(3)?, 16).ok()?;
        (flags & (TEMPORARY | DUPLICATE | TENTATIVE) != 0).then_some(IpAddr::V6(address))
    };
    table.lines().filter_map(unstable).collect()
}
