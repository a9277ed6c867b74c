//! hyper doubles a connection's buffer whenever a read fills it, up to 400 KiB, and a stalled transfer pins several such
//! buffers. Large reads halve the cost of a byte, so a connection makes them only while the budget has room for them.
//!
//! Needed by `two_hundred_stalled_readers_starve_nobody`.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncReadExt, ReadBuf};

use crate::proxy::budget::{Cost, Extra, Share};
use crate::proxy::stream::Stream;

/// Each size is one byte short of a buffer, so that the buffer does not grow.
const SMALL: usize = 8 * 1024 - 1;
const MEDIUM: usize = 32 * 1024 - 1;
const LARGE: usize = 256 * 1024 - 1;
/// The buffer that is being filled, and the chunks that are on their way out.
const BUFFERS: u64 = 3;
/// By then hyper has replaced its large buffers.
const SHORT_READS_TO_LET_GO: u8 = 8;

pub struct ReadBudget {
    /// Without one, every read is small.
    share: Option<Arc<Share>>,
    medium: Option<Extra>,
    large: Option<Extra>,
    short_reads: u8,
}

impl ReadBudget {
    pub fn new(share: Option<Arc<Share>>) -> Self {
        Self { share, medium: None, large: None, short_reads: 0 }
    }

    /// Whether hyper's buffer may have outgrown its first size.
    pub fn has_grown(&self) -> bool {
        self.medium.is_some()
    }

    /// For a buffer that does not grow. Returns how much was read.
    pub fn poll_read_freely(
        &self,
        stream: &mut Stream,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<usize>> {
        self.poll_read_at_most(usize::MAX, stream, cx, buf)
    }

    fn poll_read_at_most(
        &self,
        most: usize,
        stream: &mut Stream,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<usize>> {
        let before = buf.filled().len();
        ready!(Pin::new(&mut stream.take(most as u64)).poll_read(cx, buf))?;
        let count = buf.filled().len() - before;
        self.share.iter().for_each(|share| share.note_read(count));
        Poll::Ready(Ok(count))
    }

    /// Returns how much was read.
    pub fn poll_read(
        &mut self,
        stream: &mut Stream,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<usize>> {
        let most = match (&self.medium, &self.large) {
            (_, Some(_)) => LARGE,
            (Some(_), None) => MEDIUM,
            (None, None) => SMALL,
        };
        let count = ready!(self.poll_read_at_most(most, stream, cx, buf))?;
        let Some(share) = &self.share else { return Poll::Ready(Ok(count)) };
        let cost = |size: usize| Cost::bytes(BUFFERS * size as u64);
        self.short_reads = if count >= MEDIUM { 0 } else { self.short_reads.saturating_add(1) };
        match most {
            SMALL if count == most => self.medium = share.medium_buffer(cost(MEDIUM)),
            MEDIUM if count == most => self.large = share.large_buffer(cost(LARGE)),
            LARGE if self.short_reads >= SHORT_READS_TO_LET_GO => self.large = None,
            _ => {}
        }
        Poll::Ready(Ok(count))
    }
}
