//! Pipes for `splice`, lent to a transfer only while bytes flow. The kernel cannot move TLS, so there a pipe holds a batch
//! of bytes in memory.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};

use rustix::pipe::{PipeFlags, SpliceFlags, fcntl_setpipe_size, pipe_with, splice};
use tokio::io::{AsyncWrite, Interest};

use super::pace::Pace;
use super::unsent::UnsentSampler;
use crate::proxy::budget::{Cost, Extra, Share};
use crate::proxy::stream::{Stream, TLS_BATCH};
use crate::sync::lock;

pub const CAPACITY: usize = 1 << 20;
/// For the socket that a pipe empties into. With less, a splice would often block, and cost a wake-up.
pub const MAX_UNSENT_SPLICED: u32 = 2 << 20;
const COST: Cost = Cost { memory: CAPACITY as u64 + MAX_UNSENT_SPLICED as u64, descriptors: 2, connections: 0 };
const FLAGS: SpliceFlags = SpliceFlags::MOVE.union(SpliceFlags::NONBLOCK);

/// One app's pipes.
pub struct Pipes {
    share: Arc<Share>,
    #[expect(clippy::vec_box, reason = "a pipe is lent in its box, so that a quiet tunnel holds only a pointer")]
    spare: Mutex<Vec<Box<Pipe>>>,
}

impl Pipes {
    pub fn new(share: Arc<Share>) -> Self {
        Self { share, spare: Mutex::default() }
    }

    /// `None` when the budget has no room for one. The transfer then copies.
    pub fn borrow(&self) -> Option<Box<Pipe>> {
        let spare = lock(&self.spare).pop();
        spare.or_else(|| {
            let _extra = self.share.pipe(COST)?;
            let (read_end, write_end) = pipe_with(PipeFlags::NONBLOCK | PipeFlags::CLOEXEC).ok()?;
            // The default size works too, only slower.
            let _ = fcntl_setpipe_size(&write_end, CAPACITY);
            Some(Box::new(Pipe {
                read_end,
                write_end,
                batch: Vec::new(),
                held: 0,
                has_source_failed: false,
                pace: Pace::default(),
                sampler: UnsentSampler::default(),
                _extra,
            }))
        })
    }

    /// A pipe with bytes in it is closed instead, so that they can reach nobody else.
    pub fn give_back(&self, mut pipe: Box<Pipe>) {
        (pipe.pace, pipe.sampler) = Default::default();
        if pipe.is_empty() && !pipe.has_source_failed {
            lock(&self.spare).push(pipe);
        }
    }

    pub fn close_spares(&self) {
        lock(&self.spare).clear();
    }
}

pub struct Pipe {
    read_end: OwnedFd,
    write_end: OwnedFd,
    /// Empty while the bytes are in the kernel.
    batch: Vec<u8>,
    held: usize,
    /// A read failed after the bytes in the batch. A socket reports that only once.
    pub has_source_failed: bool,
    pub pace: Pace,
    pub sampler: UnsentSampler,
    _extra: Extra,
}

impl Pipe {
    pub fn is_empty(&self) -> bool {
        self.held == 0
    }

    /// Only for an empty pipe, so that "would block" can only mean the socket.
    pub fn poll_splice_from(&mut self, cx: &mut Context<'_>, from: &Stream, most: usize) -> Poll<io::Result<usize>> {
        self.batch.clear();
        let fill = |socket: BorrowedFd<'_>| Ok(splice(socket, None, &self.write_end, None, most, FLAGS)?);
        self.held = ready!(from.poll_call(cx, Interest::READABLE, fill))?;
        self.pace.note_bytes(self.held);
        Poll::Ready(Ok(self.held))
    }

    /// Only for an empty pipe.
    pub fn poll_read_from(&mut self, cx: &mut Context<'_>, from: &mut Stream, most: usize) -> Poll<io::Result<usize>> {
        self.batch.clear();
        self.batch.reserve_exact(TLS_BATCH);
        let read = from.poll_read_batch(cx, &mut self.batch, most.min(TLS_BATCH));
        (self.held, self.has_source_failed) = (self.batch.len(), matches!(read, Poll::Ready(Err(_))));
        self.pace.note_bytes(self.held);
        if self.is_empty() { read.map_ok(|()| 0) } else { Poll::Ready(Ok(self.held)) }
    }

    /// Returns how many bytes the stream took.
    pub fn poll_drain(&mut self, cx: &mut Context<'_>, to: &mut Stream) -> Poll<io::Result<usize>> {
        let drain = |socket: BorrowedFd<'_>| Ok(splice(&self.read_end, None, socket, None, self.held, FLAGS)?);
        let count = ready!(match self.batch.len() {
            0 => to.poll_call(cx, Interest::WRITABLE, drain),
            length => Pin::new(to).poll_write(cx, &self.batch[length - self.held..]),
        })?;
        self.held -= count;
        Poll::Ready(Ok(count))
    }
}
