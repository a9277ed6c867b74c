//! Who may connect.

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use ipnet::{IpNet, Ipv4Net};

/// The address at the other end of a socket. Unlike a `Client`, it cannot be claimed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Peer(IpAddr);

impl Peer {
    pub fn new(address: IpAddr) -> Self {
        Self(address.to_canonical())
    }

    pub fn ip(self) -> IpAddr {
        self.0
    }
}

impl fmt::Display for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Networks, sorted and disjoint, so that a look-up is a binary search.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NetSet(Vec<IpNet>);

impl NetSet {
    /// The widest entry that holds the address.
    pub fn find(&self, address: IpAddr) -> Option<IpNet> {
        let address = address.to_canonical();
        let after = self.0.partition_point(|net| net.addr() <= address);
        self.0[..after].last().copied().filter(|net| net.contains(&address))
    }

    pub fn contains(&self, address: IpAddr) -> bool {
        self.find(address).is_some()
    }

    pub fn nets(&self) -> &[IpNet] {
        &self.0
    }
}

impl FromIterator<IpNet> for NetSet {
    fn from_iter<I: IntoIterator<Item = IpNet>>(nets: I) -> Self {
        let mut nets: Vec<IpNet> = nets.into_iter().map(|net| unmapped(net).trunc()).collect();
        nets.sort_unstable_by_key(|net| (net.addr(), net.prefix_len()));
        // Two networks either nest or do not touch, and the wider one sorts first.
        nets.dedup_by(|inner, outer| outer.contains(&*inner));
        nets.shrink_to_fit();
        Self(nets)
    }
}

/// Turns `::ffff:10.0.0.0/120` into `10.0.0.0/24`.
pub fn unmapped(net: IpNet) -> IpNet {
    match (net.addr().to_canonical(), net) {
        (IpAddr::V4(address), IpNet::V6(mapped)) if mapped.prefix_len() >= 96 => {
            Ipv4Net::new(address, mapped.prefix_len() - 96).map_or(net, IpNet::V4)
        }
        _ => net,
    }
}

/// One app's allow-list.
#[derive(Clone, Debug, Default)]
pub struct AllowList {
    /// From `allow`.
    pub listed: Arc<NetSet>,
    /// From `allow_file`.
    pub filed: Arc<NetSet>,
}

impl AllowList {
    pub fn admit(&self, peer: Peer) -> Option<Permit> {
        let permit = |key| move |rule| Permit { peer, rule, key };
        self.listed.find(peer.0).map(permit("allow")).or_else(|| self.filed.find(peer.0).map(permit("allow_file")))
    }

    pub fn nets(&self) -> impl Iterator<Item = IpNet> {
        self.listed.0.iter().chain(&self.filed.0).copied()
    }

    /// Whether an interface's address is worth listening on: some entry is of its family, or, while the list is
    /// empty, it is IPv4.
    pub fn has_family_of(&self, address: IpAddr) -> bool {
        let mut ends =
            [&self.listed.0, &self.filed.0].into_iter().flat_map(|nets| [nets.first(), nets.last()]).flatten();
        match ends.clone().next() {
            Some(_) => ends.any(|net| net.addr().is_ipv4() == address.is_ipv4()),
            None => address.is_ipv4(),
        }
    }
}

/// Proof that a peer is on the list. Only [`AllowList::admit`] makes one, and nothing is forwarded without one.
#[derive(Clone, Copy, Debug)]
pub struct Permit {
    peer: Peer,
    rule: IpNet,
    key: &'static str,
}

impl Permit {
    pub fn peer(&self) -> Peer {
        self.peer
    }

    /// The entry that admitted the peer.
    pub fn rule(&self) -> IpNet {
        self.rule
    }

    /// The setting that holds that entry.
    pub fn key(&self) -> &'static str {
        self.key
    }
}
