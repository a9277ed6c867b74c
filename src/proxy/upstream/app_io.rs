//! The app's socket as hyper sees it.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::proxy::io::Stream;
use crate::proxy::io::pace::Pace;

/// What the socket has seen, for the pool and the retry rule.
#[derive(Default)]
pub struct Signs {
    /// A byte has arrived since the latest request was sent.
    pub has_answered: AtomicBool,
    pub is_broken: AtomicBool,
    /// hyper's buffer has outgrown its first size, and will not shrink.
    pub has_grown: AtomicBool,
    /// The app did not take the latest write.
    pub is_blocked: AtomicBool,
    /// The app has taken bytes since this was last cleared.
    pub has_taken: AtomicBool,
}

pub struct AppIo {
    pub stream: Stream,
    pace: Pace,
    signs: Arc<Signs>,
    write_error: Option<io::Error>,
}

impl AppIo {
    pub fn new(stream: Stream, signs: Arc<Signs>) -> Self {
        Self { stream, pace: Pace::default(), signs, write_error: None }
    }

    /// An app that refuses an upload may answer and close at once. hyper would give up on the failed write, so we
    /// hide the error from it until it has read all that the app said.
    fn note_write(&mut self, written: Poll<io::Result<usize>>, length: usize) -> Poll<io::Result<usize>> {
        self.signs.is_blocked.store(written.is_pending(), Relaxed);
        let written = ready!(written);
        self.signs.has_taken.store(true, Relaxed);
        Poll::Ready(written.or_else(|error| {
            self.signs.is_broken.store(true, Relaxed);
            self.write_error.get_or_insert(error);
            Ok(length)
        }))
    }
}

impl AsyncRead for AppIo {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        let count = ready!(this.pace.poll_read(&mut this.stream, cx, buf))?;
        if count == 0 {
            return Poll::Ready(this.write_error.take().map_or(Ok(()), Err));
        }
        this.signs.has_answered.store(true, Relaxed);
        if count >= 8192 {
            this.signs.has_grown.store(true, Relaxed);
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for AppIo {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write(cx, buf);
        self.note_write(written, buf.len())
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write_vectored(cx, bufs);
        self.note_write(written, bufs.iter().map(|buf| buf.len()).sum())
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    /// The close that follows says the same.
    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
