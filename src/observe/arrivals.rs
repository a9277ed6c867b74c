//! What a listener's latest connections show: the address that the cluster connects to, and its client certificate.

use std::net::IpAddr;
use std::sync::Mutex;
use std::time::Instant;

use crate::policy::peers::Peer;
use crate::sync::lock;
use crate::tls::Validity;

#[derive(Debug, Default)]
pub struct Arrivals(Mutex<Seen>);

#[derive(Clone, Copy, Debug, Default)]
pub struct Seen {
    /// Our address at which a peer last arrived from another machine.
    pub arrival: Option<(Instant, IpAddr)>,
    /// The first address that the listener's interface had before it changed.
    pub former_address: Option<IpAddr>,
    pub client_certificate: Option<(Instant, Peer, Validity)>,
}

impl Arrivals {
    /// For a connection that has passed the allow-list and the handshake.
    pub fn note(&self, peer: Peer, local: IpAddr, certificate: Option<&[u8]>, at: Instant) {
        // A connection from this machine does not show which address the cluster uses.
        if !local.is_loopback() && peer.ip() != local {
            lock(&self.0).arrival = Some((at, local));
        }
        if let Some(validity) = certificate.and_then(Validity::of) {
            lock(&self.0).client_certificate = Some((at, peer, validity));
        }
    }

    pub fn note_former_address(&self, address: IpAddr) {
        lock(&self.0).former_address.get_or_insert(address);
    }

    pub fn seen(&self) -> Seen {
        *lock(&self.0)
    }
}

impl Seen {
    /// For an app that has several listeners.
    pub fn or_later(self, other: Self) -> Self {
        Self {
            arrival: self.arrival.max(other.arrival),
            former_address: self.former_address.or(other.former_address),
            client_certificate: self.client_certificate.into_iter().chain(other.client_certificate).max_by_key(|c| c.0),
        }
    }
}
