//! Pipes for `splice`, lent to a transfer only while bytes flow.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};

use rustix::pipe::{PipeFlags, SpliceFlags, fcntl_setpipe_size, pipe_with, splice};
use tokio::io::Interest;

use super::pace::Pace;
use crate::proxy::budget::{Cost, Extra, Share};
use crate::proxy::stream::Stream;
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
            Some(Box::new(Pipe { read_end, write_end, held: 0, pace: Pace::default(), _extra }))
        })
    }

    /// A pipe with bytes in it is closed instead, so that they can reach nobody else.
    pub fn give_back(&self, mut pipe: Box<Pipe>) {
        pipe.pace = Pace::default();
        if pipe.is_empty() {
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
    held: usize,
    pub pace: Pace,
    _extra: Extra,
}

impl Pipe {
    pub fn is_empty(&self) -> bool {
        self.held == 0
    }

    /// Only for an empty pipe, so that "would block" can only mean the socket.
    pub fn poll_fill(&mut self, cx: &mut Context<'_>, from: &Stream, most: usize) -> Poll<io::Result<usize>> {
        let fill = |socket: BorrowedFd<'_>| Ok(splice(socket, None, &self.write_end, None, most, FLAGS)?);
        self.held = ready!(from.poll_call(cx, Interest::READABLE, fill))?;
        self.pace.note_bytes(self.held);
        Poll::Ready(Ok(self.held))
    }

    /// Returns how many bytes the socket took.
    pub fn poll_drain(&mut self, cx: &mut Context<'_>, to: &Stream) -> Poll<io::Result<usize>> {
        let drain = |socket: BorrowedFd<'_>| Ok(splice(&self.read_end, None, socket, None, self.held, FLAGS)?);
        let count = ready!(to.poll_call(cx, Interest::WRITABLE, drain))?;
        self.held -= count;
        Poll::Ready(Ok(count))
    }
}
