//! Idle connections that the app may have logged in, as NTLM and Negotiate do. Each serves only the visitor whose
//! credentials it has carried, and never goes back to the pool.

use std::net::IpAddr;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use super::connection::{Connection, ConnectionKind};
use super::idle_lease::IdleLease;
use crate::policy::client::Client;
use crate::proxy::budget::Share;
use crate::proxy::mailbox::Mailbox;
use crate::sync::lock;

/// Above the 90 s for which Traefik keeps its own end. The visitor then logs in again.
const IDLE: Duration = Duration::from_secs(120);
/// The longest idle goes first. The bound keeps a search short.
const MAX_PINNED: usize = 1024;

/// One client on one peer connection. Traefik mixes clients on a connection, and many clients may share an address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Visitor {
    /// The address of the connection's mailbox, which cannot be reused while an entry points to it.
    connection: usize,
    client: Option<IpAddr>,
}

impl Visitor {
    pub fn new(connection: &Arc<Mailbox>, client: Option<Client>) -> Self {
        Self { connection: Arc::as_ptr(connection).addr(), client: client.map(Client::ip) }
    }
}

struct Pinned {
    visitor: Visitor,
    peer_connection: Weak<Mailbox>,
    connection: Box<Connection>,
    idle_since: Instant,
}

pub struct PinnedConnections {
    /// The most recently used is last.
    idle: Mutex<Vec<Pinned>>,
    lease: IdleLease,
}

impl PinnedConnections {
    pub fn new(share: &Arc<Share>) -> Arc<Self> {
        Arc::new_cyclic(|pinned| Self {
            idle: Mutex::default(),
            lease: IdleLease::new(share, pinned.clone(), |pinned: &Self| pinned.keep_at_most(0)),
        })
    }

    /// However long it was idle, since a new connection would lose the login.
    pub fn take(&self, visitor: Visitor, kind: &ConnectionKind) -> Option<Box<Connection>> {
        let mut idle = lock(&self.idle);
        let is_own = |one: &Pinned| one.visitor == visitor && one.connection.kind == *kind;
        let index = idle.iter().rposition(is_own)?;
        let mut connection = idle.remove(index).connection;
        connection.is_idle().then_some(connection)
    }

    pub fn put(&self, visitor: Visitor, peer_connection: &Arc<Mailbox>, mut connection: Box<Connection>) {
        if connection.finish() {
            let peer_connection = Arc::downgrade(peer_connection);
            lock(&self.idle).push(Pinned { visitor, peer_connection, connection, idle_since: Instant::now() });
            self.keep_at_most(MAX_PINNED);
        }
    }

    pub fn keep_at_most(&self, count: usize) {
        let mut idle = lock(&self.idle);
        let surplus = idle.len().saturating_sub(count);
        idle.drain(..surplus);
        let cost = idle.iter().map(|one| one.connection.cost).reduce(|sum, cost| sum + cost);
        drop(idle);
        self.lease.set_cost(cost.unwrap_or_default());
    }

    /// Closes those whose peer or app has closed, and those that were idle too long. Returns whether there were any.
    pub fn sweep(&self) -> bool {
        let mut idle = lock(&self.idle);
        let before = idle.len();
        idle.retain_mut(|Pinned { peer_connection, connection, idle_since, .. }| {
            connection.is_idle() && peer_connection.strong_count() > 0 && idle_since.elapsed() < IDLE
        });
        let has_closed_any = idle.len() < before;
        drop(idle);
        self.keep_at_most(MAX_PINNED);
        has_closed_any
    }
}
