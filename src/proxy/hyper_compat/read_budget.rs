//! hyper grows a connection's buffers to the size of its reads, and a stalled transfer pins several of them. Large
//! reads halve the cost of a byte, so a few connections at a time may make them, and the rest read in small steps.
//!
//! Needed by `two_hundred_stalled_readers_starve_nobody`.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncReadExt, ReadBuf};
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::proxy::stream::Stream;

/// One byte short of a buffer, since hyper doubles a buffer that a read fills.
const NARROW: usize = 32 * 1024 - 1;
/// By then the large buffers have been replaced.
const SHORT_READS_TO_LET_GO: u8 = 8;

static WIDE_READERS: Semaphore = Semaphore::const_new(16);

#[derive(Default)]
pub struct ReadBudget {
    wide: Option<SemaphorePermit<'static>>,
    short_reads: u8,
}

impl ReadBudget {
    /// Returns how much was read.
    pub fn poll_read(
        &mut self,
        stream: &mut Stream,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<usize>> {
        let before = buf.filled().len();
        if self.wide.is_some() || buf.remaining() <= NARROW {
            ready!(Pin::new(stream).poll_read(cx, buf))?;
        } else {
            ready!(Pin::new(&mut stream.take(NARROW as u64)).poll_read(cx, buf))?;
        }
        let count = buf.filled().len() - before;
        if count >= NARROW {
            self.short_reads = 0;
            self.wide = self.wide.take().or_else(|| WIDE_READERS.try_acquire().ok());
        } else if self.wide.is_some() {
            self.short_reads += 1;
            self.wide.take_if(|_| self.short_reads == SHORT_READS_TO_LET_GO);
        }
        Poll::Ready(Ok(count))
    }
}
