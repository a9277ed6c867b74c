//! How a request's body fares, for the request that it belongs to.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, OnceLock};

use tokio::sync::Notify;
use tokio::time::Instant;

use super::backlog::Backlog;
use crate::policy::refusal::Refusal;
use crate::proxy::budget::{Direction, Lease};
use crate::proxy::hyper_compat::small_frames::PeerBody;
use crate::sync::lock;

#[derive(Clone, Copy, PartialEq, Eq)]
enum UploadEnd {
    /// The peer sent all of it.
    Whole,
    Refused(Refusal),
    /// The app stopped taking it.
    Abandoned,
}

pub struct Upload {
    pub backlog: Arc<Backlog>,
    /// The bytes that have passed through hyper.
    length: AtomicU64,
    has_response: AtomicBool,
    is_relayed: AtomicBool,
    has_continue: AtomicBool,
    end: OnceLock<(UploadEnd, Instant)>,
    ended: Notify,
    /// hyper's own handle on a relayed body. Dropping it before the response is written would make hyper's server add
    /// `Connection: close`, and dropping it afterwards is what makes that server finish.
    unread_in_hyper: Mutex<Option<PeerBody>>,
}

impl Upload {
    pub(super) fn new(lease: Arc<Lease>) -> Self {
        Self {
            backlog: Backlog::new(lease, Some(Direction::ToApp), None),
            length: 0.into(),
            has_response: false.into(),
            is_relayed: false.into(),
            has_continue: false.into(),
            end: OnceLock::new(),
            ended: Notify::new(),
            unread_in_hyper: None.into(),
        }
    }

    /// Returns the length so far.
    pub fn add_length(&self, count: usize) -> u64 {
        self.length.fetch_add(count as u64, Relaxed) + count as u64
    }

    pub fn length_so_far(&self) -> u64 {
        self.length.load(Relaxed)
    }

    pub fn mark_response(&self) {
        self.has_response.store(true, Release);
    }

    pub fn has_response(&self) -> bool {
        self.has_response.load(Acquire)
    }

    /// The app has sent 100 Continue. This comes within a poll of hyper's client, which polls the body next.
    pub fn mark_continue(&self) {
        self.has_continue.store(true, Release);
    }

    pub(super) fn has_continue(&self) -> bool {
        self.has_continue.load(Acquire)
    }

    pub fn mark_relayed(&self) {
        self.is_relayed.store(true, Release);
    }

    pub fn is_relayed(&self) -> bool {
        self.is_relayed.load(Acquire)
    }

    pub(super) fn keep_until_done(&self, incoming: PeerBody) {
        *lock(&self.unread_in_hyper) = Some(incoming);
    }

    pub fn mark_whole(&self) {
        self.finish(UploadEnd::Whole);
    }

    pub fn mark_abandoned(&self) {
        self.finish(UploadEnd::Abandoned);
    }

    pub(super) fn mark_refused(&self, refusal: Refusal) {
        self.finish(UploadEnd::Refused(refusal));
    }

    /// The first end counts.
    fn finish(&self, end: UploadEnd) {
        if !self.has_ended() && self.end.set((end, Instant::now())).is_ok() {
            self.ended.notify_one();
        }
    }

    fn end(&self) -> Option<UploadEnd> {
        self.end.get().map(|&(end, _)| end)
    }

    pub fn has_ended(&self) -> bool {
        self.end().is_some()
    }

    pub fn is_whole(&self) -> bool {
        self.end() == Some(UploadEnd::Whole)
    }

    /// Whether all of it has been written to the app.
    pub fn is_sent(&self) -> bool {
        self.is_whole() && self.backlog.is_empty()
    }

    /// Whether it ended before the peer had sent all of it.
    pub fn is_cut_short(&self) -> bool {
        self.has_ended() && !self.is_whole()
    }

    pub fn refusal(&self) -> Option<Refusal> {
        if let Some(UploadEnd::Refused(refusal)) = self.end() { Some(refusal) } else { None }
    }

    /// Since when it is the app's turn, to take more or to respond. `None` while we wait for the peer.
    pub fn waiting_for_app_since(&self) -> Option<Instant> {
        let last_progress = self.backlog.last_progress();
        match self.end.get() {
            Some(&(_, ended)) => Some(ended.max(last_progress)),
            None => self.backlog.is_blocked().then_some(last_progress),
        }
    }

    pub async fn ended(&self) {
        while !self.has_ended() {
            self.ended.notified().await;
        }
    }
}
