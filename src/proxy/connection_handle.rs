//! The daemon's hold on one open connection.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use super::budget::Lease;
use super::mailbox::Mailbox;
use super::snapshot::Listener;
use crate::policy::peers::Peer;
use crate::sync::lock;

/// How long a draining connection waits for a request that may already be on the wire.
pub const GRACE: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shutdown {
    /// Take no new request, and close when the work in flight has ended by itself.
    Retire,
    /// Finish what is in flight, and close. Work that is not meant to end gets only the grace.
    Drain,
    /// The same, without the grace, since another connection needs the room.
    Evict,
}

pub struct ConnectionHandle {
    pub peer: Peer,
    pub lease: Arc<Lease>,
    pub mailbox: Arc<Mailbox>,
    /// Kept to be checked again when a client CA is dropped.
    pub client_certificate: OnceLock<Box<[u8]>>,
    listener: Mutex<Arc<Listener>>,
    /// `listener` has been replaced since the task last took it.
    has_new_listener: AtomicBool,
    is_retired: AtomicBool,
    is_draining: AtomicBool,
    /// The task has run, or data was waiting for the peer, since the peer was last checked.
    may_have_unacked_data: AtomicBool,
    is_liveness_check_due: AtomicBool,
}

impl ConnectionHandle {
    pub fn new(peer: Peer, listener: Arc<Listener>, lease: Arc<Lease>) -> Self {
        Self {
            peer,
            lease,
            mailbox: Arc::default(),
            listener: listener.into(),
            has_new_listener: false.into(),
            client_certificate: OnceLock::new(),
            is_retired: false.into(),
            is_draining: false.into(),
            may_have_unacked_data: false.into(),
            is_liveness_check_due: false.into(),
        }
    }

    /// The snapshot for the next request.
    pub fn listener(&self) -> Arc<Listener> {
        lock(&self.listener).clone()
    }

    pub fn has_listener(&self, listener: &Arc<Listener>) -> bool {
        Arc::ptr_eq(&lock(&self.listener), listener)
    }

    pub fn set_listener(&self, listener: Arc<Listener>) {
        self.is_retired.store(listener.retired_since.is_some(), Release);
        *lock(&self.listener) = listener;
        self.has_new_listener.store(true, Release);
        self.mailbox.wake();
    }

    /// For the connection's task, which keeps a copy so that it takes no lock for each poll.
    pub fn take_new_listener(&self) -> Option<Arc<Listener>> {
        (self.has_new_listener.load(Relaxed) && self.has_new_listener.swap(false, Acquire)).then(|| self.listener())
    }

    /// The connection's task is woken when this changes.
    pub fn shutdown(&self) -> Option<Shutdown> {
        if self.lease.interrupt().reason().is_some() {
            Some(Shutdown::Evict)
        } else if self.is_draining.load(Acquire) {
            Some(Shutdown::Drain)
        } else {
            self.is_retired.load(Acquire).then_some(Shutdown::Retire)
        }
    }

    /// Returns `false` if it was draining already.
    pub fn drain(&self) -> bool {
        let is_news = !self.is_draining.swap(true, AcqRel);
        self.mailbox.wake();
        is_news
    }

    pub fn note_activity(&self) {
        self.may_have_unacked_data.store(true, Relaxed);
    }

    /// Has the task check that its peer is still there. A quiet connection is left asleep.
    pub fn request_liveness_check(&self) {
        if self.may_have_unacked_data.swap(false, Relaxed) {
            self.is_liveness_check_due.store(true, Relaxed);
            self.mailbox.wake();
        }
    }

    pub fn take_liveness_check(&self) -> bool {
        self.is_liveness_check_due.load(Relaxed) && self.is_liveness_check_due.swap(false, Relaxed)
    }
}
