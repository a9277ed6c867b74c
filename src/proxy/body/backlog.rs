//! Back-pressure for a body. hyper would queue 400 KiB for a receiver that has stopped reading, and does not say when
//! it has written a chunk. It does drop the chunk then, so each chunk is counted until it is dropped.

use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

use bytes::{Buf, Bytes};
use tokio::time::Instant;

use crate::proxy::mailbox::Work;
use crate::sync::lock;

/// No more of a body is read while hyper holds this much of it.
const LIMIT: usize = 16 * 1024;
/// A small chunk can keep a whole read buffer alive, so it counts as this much.
const LEAST_WEIGHT: usize = 4096;

/// The chunks of one body that hyper has taken and not yet written.
pub struct Backlog {
    state: Mutex<State>,
    /// Keeps the connection from counting as idle while a chunk waits for HTTP/2's window.
    _work: Option<Work>,
}

struct State {
    weight: usize,
    last_progress: Instant,
    reader: Option<Waker>,
}

impl Backlog {
    pub fn new(work: Option<Work>) -> Arc<Self> {
        Arc::new(Self { state: State { weight: 0, last_progress: Instant::now(), reader: None }.into(), _work: work })
    }

    pub fn track(self: &Arc<Self>, bytes: Bytes) -> Chunk {
        let weight = bytes.len().max(LEAST_WEIGHT);
        let mut state = lock(&self.state);
        if state.weight == 0 {
            state.last_progress = Instant::now();
        }
        state.weight += weight;
        Chunk { bytes, tracked: Some((self.clone(), weight)) }
    }

    /// Ready when the next chunk may be read.
    pub fn poll_room(&self, cx: &Context<'_>) -> Poll<()> {
        let mut state = lock(&self.state);
        if state.weight < LIMIT {
            return Poll::Ready(());
        }
        state.reader = Some(cx.waker().clone());
        Poll::Pending
    }

    pub fn is_empty(&self) -> bool {
        lock(&self.state).weight == 0
    }

    /// When the receiver last took a byte, or was offered one after it had taken all.
    pub fn last_progress(&self) -> Instant {
        lock(&self.state).last_progress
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
        if let Some((backlog, _)) = self.tracked.as_ref().filter(|_| count > 0) {
            lock(&backlog.state).last_progress = Instant::now();
        }
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        let Some((backlog, weight)) = &self.tracked else { return };
        let mut state = lock(&backlog.state);
        state.weight -= weight;
        let reader = state.reader.take();
        drop(state);
        reader.into_iter().for_each(Waker::wake);
    }
}
