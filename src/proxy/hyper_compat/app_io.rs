//! An app that refuses an upload may respond and close at once. hyper's client gives up on the write that then fails,
//! and never reads the response. So the error is hidden from it until it has read all that the app sent.
//!
//! Needed by `an_early_answer_survives_the_apps_reset`.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::read_budget::ReadBudget;
use crate::proxy::stream::Stream;

/// The app's socket as hyper sees it.
pub struct AppIo {
    pub stream: Stream,
    pub events: SocketEvents,
    pub read_budget: ReadBudget,
    hidden_error: Option<io::Error>,
}

/// What the socket has seen, for the pool and the retry rule.
#[derive(Clone, Copy, Default)]
pub struct SocketEvents {
    /// A byte has arrived since the latest request was sent.
    pub has_responded: bool,
    pub has_write_failed: bool,
}

impl AppIo {
    pub fn new(stream: Stream, read_budget: ReadBudget) -> Self {
        Self { stream, events: SocketEvents::default(), read_budget, hidden_error: None }
    }

    pub fn note_write_error(&mut self, error: io::Error) {
        self.events.has_write_failed = true;
        self.hidden_error.get_or_insert(error);
    }
}

impl AsyncRead for AppIo {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        let count = ready!(this.read_budget.poll_read(&mut this.stream, cx, buf))?;
        if count == 0 {
            return Poll::Ready(this.hidden_error.take().map_or(Ok(()), Err));
        }
        this.events.has_responded = true;
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for AppIo {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(buf)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = ready!(Pin::new(&mut self.stream).poll_write_vectored(cx, bufs));
        Poll::Ready(written.or_else(|error| {
            self.note_write_error(error);
            Ok(bufs.iter().map(|buf| buf.len()).sum())
        }))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    /// The socket stays open for a tunnel, and otherwise its close tells the app the same.
    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
