//! The daemon's hold on one open connection.

use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::Instant;

use super::mailbox::Mailbox;
use super::snapshot::Listener;
use crate::policy::peers::Peer;
use crate::settings::Timeouts;
use crate::sync::lock;

/// How long a draining connection waits for a request that may already be on the wire.
pub const GRACE: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shutdown {
    /// Finish what is in flight, and close.
    Drain = 1,
    /// The same, without the grace, since another connection needs the room.
    Evict = 2,
}

pub struct ConnectionHandle {
    pub peer: Peer,
    pub mailbox: Arc<Mailbox>,
    listener: Mutex<Arc<Listener>>,
    /// Set only between the requests of a keep-alive connection.
    idle_since: Mutex<Option<Instant>>,
    shutdown: AtomicU8,
}

impl ConnectionHandle {
    pub fn new(peer: Peer, listener: Arc<Listener>) -> Self {
        Self { peer, mailbox: Arc::default(), listener: listener.into(), idle_since: None.into(), shutdown: 0.into() }
    }

    /// The snapshot for the next request.
    pub fn listener(&self) -> Arc<Listener> {
        lock(&self.listener).clone()
    }

    pub fn timeouts(&self) -> Timeouts {
        lock(&self.listener).timeouts
    }

    pub fn set_listener(&self, listener: Arc<Listener>) {
        *lock(&self.listener) = listener;
    }

    pub fn idle_since(&self) -> Option<Instant> {
        *lock(&self.idle_since)
    }

    pub fn set_idle_since(&self, since: Option<Instant>) {
        *lock(&self.idle_since) = since;
    }

    /// The connection's task is woken when this changes.
    pub fn shutdown(&self) -> Option<Shutdown> {
        [None, Some(Shutdown::Drain), Some(Shutdown::Evict)][usize::from(self.shutdown.load(Ordering::Acquire))]
    }

    pub fn shut_down(&self, how: Shutdown) {
        self.shutdown.fetch_max(how as u8, Ordering::AcqRel);
        self.mailbox.wake();
    }
}
