//! hyper's servers would queue 400 KiB of a response for a peer that has stopped reading, and do not say when they have
//! written a chunk. They do drop the chunk then, so each chunk is counted until it is dropped.
//!
//! Needed by `two_hundred_stalled_readers_starve_nobody`.

use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

use bytes::{Buf, Bytes};

use crate::proxy::budget::{Direction, Lease};
use crate::proxy::mailbox::Work;
use crate::sync::lock;

/// No more of a body is read while hyper holds this much of it.
const LIMIT: usize = 16 * 1024;
/// A small chunk can keep a whole read buffer alive, so it counts as this much.
const LEAST_WEIGHT: usize = 4096;

/// The chunks of one body that hyper has taken and not yet written.
pub struct Backlog {
    state: Mutex<Queued>,
    /// The lease counts as blocked while anything waits. An HTTP/1 connection sees that for itself.
    lease: Option<Arc<Lease>>,
    /// Keeps the connection from counting as idle while a chunk waits for HTTP/2's window.
    _work: Option<Work>,
}

#[derive(Default)]
struct Queued {
    weight: usize,
    reader: Option<Waker>,
}

impl Backlog {
    pub fn new(lease: Option<Arc<Lease>>, work: Option<Work>) -> Arc<Self> {
        Arc::new(Self { state: Mutex::default(), lease, _work: work })
    }

    pub fn track(self: &Arc<Self>, bytes: Bytes) -> Chunk {
        let (weight, mut state) = (bytes.len().max(LEAST_WEIGHT), lock(&self.state));
        state.weight += weight;
        self.lease.iter().for_each(|lease| lease.set_blocked(Direction::ToPeer, true));
        Chunk { bytes, tracked: Some((self.clone(), weight)) }
    }

    /// Ready when the next chunk may be read.
    pub fn poll_room(&self, cx: &Context<'_>) -> Poll<()> {
        self.poll_below(cx, LIMIT)
    }

    pub fn poll_empty(&self, cx: &Context<'_>) -> Poll<()> {
        self.poll_below(cx, 1)
    }

    fn poll_below(&self, cx: &Context<'_>, limit: usize) -> Poll<()> {
        let mut state = lock(&self.state);
        if state.weight < limit {
            return Poll::Ready(());
        }
        state.reader = Some(cx.waker().clone());
        Poll::Pending
    }
}

pub struct Chunk {
    bytes: Bytes,
    tracked: Option<(Arc<Backlog>, usize)>,
}

impl Chunk {
    /// For a body's last chunk, where nothing waits for it to be written.
    pub fn untracked(bytes: Bytes) -> Self {
        Self { bytes, tracked: None }
    }
}

impl Buf for Chunk {
    fn remaining(&self) -> usize {
        self.bytes.len()
    }

    fn chunk(&self) -> &[u8] {
        &self.bytes
    }

    fn advance(&mut self, count: usize) {
        self.bytes.advance(count);
        if let Some(lease) = self.tracked.as_ref().and_then(|(backlog, _)| backlog.lease.as_ref()) {
            lease.note_progress(count as u64);
        }
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        let Some((backlog, weight)) = &self.tracked else { return };
        let mut state = lock(&backlog.state);
        state.weight -= weight;
        backlog.lease.iter().for_each(|lease| lease.set_blocked(Direction::ToPeer, state.weight > 0));
        state.reader.take().into_iter().for_each(Waker::wake);
    }
}
