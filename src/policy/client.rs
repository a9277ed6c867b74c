//! Who the visitor is, and whose word we take for it.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use super::peers::{NetSet, Peer, Permit};

const MAX_HOPS: usize = 64;

/// The visitor's address as we believe it. It is told to the app, and never grants entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Client(IpAddr);

impl Client {
    /// The visitor in a probe. The address is from a range for documentation, and appears only in headers.
    pub const EXAMPLE: Self = Self(IpAddr::V4(Ipv4Addr::new(203, 0, 113, 7)));

    /// Apps take loopback for their owner, so nobody may claim it.
    fn claimed(address: IpAddr) -> Option<Self> {
        let address = address.to_canonical();
        (!address.is_loopback() && !address.is_unspecified()).then_some(Self(address))
    }

    pub fn ip(self) -> IpAddr {
        self.0
    }
}

impl fmt::Display for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// `trust_peers` and `trust_hops`.
#[derive(Clone, Debug, Default)]
pub struct Trust {
    /// `None` trusts every allowed peer.
    pub peers: Option<NetSet>,
    pub hops: NetSet,
}

/// What is known of a connection before any request.
#[derive(Clone, Copy, Debug)]
pub struct Caller {
    pub permit: Permit,
    /// The source that its PROXY header named.
    pub proxy_source: Option<SocketAddr>,
    /// Our address, which stands in for the Host that HTTP/1.0 may omit.
    pub local: SocketAddr,
    pub is_tls: bool,
}

impl Trust {
    pub fn trusts_peer(&self, peer: Peer) -> bool {
        self.peers.as_ref().is_none_or(|peers| peers.contains(peer.ip()))
    }

    /// A TCP router cleans no headers, so behind one they are the word of the PROXY source, not of the peer.
    pub fn trusts_headers(&self, caller: &Caller) -> bool {
        self.trusts_peer(caller.permit.peer()) && caller.proxy_source.is_none_or(|from| self.hops.contains(from.ip()))
    }

    /// The PROXY source, if it can be believed.
    pub fn proxied_client(&self, caller: &Caller) -> Option<Client> {
        caller.proxy_source.filter(|_| self.trusts_peer(caller.permit.peer())).and_then(|s| Client::claimed(s.ip()))
    }

    /// Finds the visitor, given the `X-Forwarded-For` lines in the order received.
    pub fn client<'a>(&self, caller: &Caller, lines: impl DoubleEndedIterator<Item = &'a [u8]>) -> Client {
        let mut client = self.proxied_client(caller).unwrap_or(Client(caller.permit.peer().ip()));
        if !self.trusts_headers(caller) {
            return client;
        }
        for entry in lines.rev().flat_map(|line| line.rsplit(|&byte| byte == b',')).take(MAX_HOPS) {
            let Some(hop) = parse_entry(entry).and_then(Client::claimed) else { break };
            client = hop;
            if !self.hops.contains(hop.0) {
                break;
            }
        }
        client
    }
}

fn parse_entry(entry: &[u8]) -> Option<IpAddr> {
    let entry = str::from_utf8(entry.trim_ascii()).ok()?;
    // Go writes a link-local client with its zone, which names an interface of another machine.
    let without_zone = || entry.trim_start_matches('[').split_once('%')?.0.parse::<Ipv6Addr>().ok().map(IpAddr::V6);
    let with_port = || entry.parse::<SocketAddr>().ok().map(|address| address.ip());
    let in_brackets = || entry.strip_prefix('[')?.strip_suffix(']')?.parse::<Ipv6Addr>().ok().map(IpAddr::V6);
    entry.parse().ok().or_else(with_port).or_else(in_brackets).or_else(without_zone)
}
