//! Pipes for `splice`, lent to tunnels only while bytes flow.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Mutex;
use std::task::{Context, Poll, ready};

use rustix::pipe::{PipeFlags, SpliceFlags, fcntl_setpipe_size, pipe_with, splice};
use tokio::io::Interest;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::proxy::stream::Stream;
use crate::sync::lock;

const CAPACITY: usize = 1 << 20;
const FLAGS: SpliceFlags = SpliceFlags::MOVE.union(SpliceFlags::NONBLOCK);

/// Bounds both the descriptors and the kernel memory that stalled tunnels can hold.
static PIPES: Semaphore = Semaphore::const_new(16);
static SPARE: Mutex<Vec<Pipe>> = Mutex::new(Vec::new());

pub struct Pipe {
    read_end: OwnedFd,
    write_end: OwnedFd,
    held: usize,
    _permit: SemaphorePermit<'static>,
}

impl Pipe {
    /// `None` when all are in use. The tunnel then copies.
    pub fn borrow() -> Option<Self> {
        lock(&SPARE).pop().or_else(|| {
            let _permit = PIPES.try_acquire().ok()?;
            let (read_end, write_end) = pipe_with(PipeFlags::NONBLOCK | PipeFlags::CLOEXEC).ok()?;
            // The default size works too, only slower.
            let _ = fcntl_setpipe_size(&write_end, CAPACITY);
            Some(Self { read_end, write_end, held: 0, _permit })
        })
    }

    /// A pipe with bytes in it is closed instead, so that they can reach nobody else.
    pub fn give_back(self) {
        if self.held == 0 {
            lock(&SPARE).push(self);
        }
    }

    pub fn close_spares() {
        lock(&SPARE).clear();
    }

    /// Only for an empty pipe, so that "would block" can only mean the socket.
    pub fn poll_fill(&mut self, cx: &mut Context<'_>, from: &Stream) -> Poll<io::Result<usize>> {
        let fill =
            |socket: std::os::fd::BorrowedFd<'_>| Ok(splice(socket, None, &self.write_end, None, CAPACITY, FLAGS)?);
        self.held = ready!(from.poll_call(cx, Interest::READABLE, fill))?;
        Poll::Ready(Ok(self.held))
    }

    pub fn poll_empty(&mut self, cx: &mut Context<'_>, to: &Stream) -> Poll<io::Result<()>> {
        while self.held > 0 {
            let empty =
                |socket: std::os::fd::BorrowedFd<'_>| Ok(splice(&self.read_end, None, socket, None, self.held, FLAGS)?);
            match ready!(to.poll_call(cx, Interest::WRITABLE, empty))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                count => self.held -= count,
            }
        }
        Poll::Ready(Ok(()))
    }
}
