//! What an HTTP connection shares with its requests.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Mutex};

use hyper::upgrade::OnUpgrade;

use super::Link;
use crate::observe::stats::AppStats;
use crate::policy::client::Caller;

pub struct Session {
    pub link: Arc<Link>,
    pub caller: Caller,
    pub stats: Arc<AppStats>,
    /// Part of a request's head has arrived. Only the connection's own task touches this and the next four.
    pub has_partial_head: AtomicBool,
    /// The peer is not taking what we write.
    pub is_write_blocked: AtomicBool,
    /// Bytes that nobody reads yet would hide the peer's close.
    pub is_deaf: AtomicBool,
    /// That has lasted a while, so the socket is to be asked.
    pub needs_probe: AtomicBool,
    /// The peer asked for a close after this answer.
    pub is_closing: AtomicBool,
    /// A request's body was not read to its end, so the peer may still be sending.
    pub has_unread_body: AtomicBool,
    /// A body that only a close can end was cut short, so the close must be a reset.
    pub must_reset: AtomicBool,
    /// The app's side of a tunnel, after a 101.
    pub switch: Mutex<Option<OnUpgrade>>,
    begun: AtomicU32,
    busy: AtomicU32,
    endless: AtomicU32,
}

/// What a connection has in flight.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Load {
    Nothing,
    /// Only streams that are not meant to end.
    Endless,
    Ordinary,
}

impl Session {
    pub fn new(link: Arc<Link>, caller: Caller) -> Arc<Self> {
        Arc::new(Self {
            stats: link.route().stats.clone(),
            link,
            caller,
            has_partial_head: false.into(),
            is_write_blocked: false.into(),
            is_deaf: false.into(),
            needs_probe: false.into(),
            is_closing: false.into(),
            has_unread_body: false.into(),
            must_reset: false.into(),
            switch: None.into(),
            begun: 0.into(),
            busy: 0.into(),
            endless: 0.into(),
        })
    }

    /// How many requests have begun. It wraps.
    pub fn begun(&self) -> u32 {
        self.begun.load(SeqCst)
    }

    pub fn load(&self) -> Load {
        match self.busy.load(SeqCst) {
            0 => Load::Nothing,
            busy if busy <= self.endless.load(SeqCst) => Load::Endless,
            _ => Load::Ordinary,
        }
    }

    /// HTTP/1 answers in the connection's own task, which so needs no waking.
    pub(super) fn begin(self: Arc<Self>, is_http2: bool) -> Busy {
        self.begun.fetch_add(1, SeqCst);
        if !is_http2 {
            self.has_partial_head.store(false, Relaxed);
        }
        Busy::new(self, is_http2)
    }
}

/// Keeps the connection from counting as idle.
pub(super) struct Busy {
    pub session: Arc<Session>,
    is_in_other_task: bool,
    is_endless: bool,
}

impl Busy {
    pub fn new(session: Arc<Session>, is_in_other_task: bool) -> Self {
        session.busy.fetch_add(1, SeqCst);
        Self { session, is_in_other_task, is_endless: false }
    }

    /// The connection's own task sends a queued chunk, and drops it.
    pub fn for_queued_chunk(&self) -> Option<Self> {
        (!self.is_endless).then(|| Self::new(self.session.clone(), false))
    }

    pub fn mark_endless(&mut self) {
        self.is_endless = true;
        self.session.endless.fetch_add(1, SeqCst);
        self.session.link.wake();
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        if self.is_endless {
            self.session.endless.fetch_sub(1, SeqCst);
        }
        let left = self.session.busy.fetch_sub(1, SeqCst) - 1;
        if self.is_in_other_task && left <= self.session.endless.load(SeqCst) {
            self.session.link.wake();
        }
    }
}
