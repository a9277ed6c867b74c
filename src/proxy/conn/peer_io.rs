//! The peer's stream as hyper sees it. It tells the session what hyper does not.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::frames::Frames;
use crate::proxy::forward::{Load, Session};
use crate::proxy::io::Stream;
use crate::proxy::io::pace::Pace;

/// The length of the empty lines that some clients send between requests.
pub fn blank_lines(bytes: &[u8]) -> usize {
    bytes.iter().take_while(|byte| b"\r\n".contains(byte)).count()
}

pub struct PeerIo<'a> {
    stream: &'a mut Stream,
    session: &'a Session,
    pace: Pace,
    /// Only for HTTP/2.
    frames: Option<Frames>,
    /// hyper is waiting for a read, and so would see a close itself.
    is_reading: bool,
}

impl<'a> PeerIo<'a> {
    pub fn new(stream: &'a mut Stream, session: &'a Session, frames: Option<Frames>) -> Self {
        Self { stream, session, pace: Pace::default(), frames, is_reading: false }
    }

    fn note_blocked<T>(&self, cx: &Context<'_>, polled: &Poll<T>) {
        let blocked = &self.session.is_write_blocked;
        if blocked.load(Relaxed) != polled.is_pending() {
            blocked.store(polled.is_pending(), Relaxed);
            // A body that was held back while we were blocked has no other way to learn of this.
            if polled.is_ready() {
                cx.waker().wake_by_ref();
            }
        }
    }

    /// For HTTP/1, while hyper works on a request and is not reading. If unread bytes keep the socket ready, its close
    /// will not wake us, so it is asked again when the session's timer says.
    fn has_peer_left(&mut self, cx: &mut Context<'_>) -> bool {
        let session = self.session;
        if self.is_reading || session.load() == Load::Nothing || self.stream.poll_readable(cx).is_pending() {
            session.is_deaf.store(false, Relaxed);
            return false;
        }
        let is_due = !session.is_deaf.swap(true, Relaxed) | session.needs_probe.swap(false, Relaxed);
        is_due && self.stream.has_hung_up()
    }

    fn note_write(&self, cx: &Context<'_>, written: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        match written {
            Poll::Ready(Ok(count)) => self.session.stats.bytes_sent.add(count as u64),
            _ => self.note_blocked(cx, &written),
        }
        written
    }
}

impl AsyncRead for PeerIo<'_> {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let Self { stream, session, pace, frames, is_reading } = self.get_mut();
        let is_counted = !stream.unread().is_empty();
        let polled = pace.poll_read(stream, cx, buf);
        *is_reading = polled.is_pending();
        let count = ready!(polled)?;
        session.stats.bytes_received.add(if is_counted { 0 } else { count as u64 });
        let read = &buf.filled()[buf.filled().len() - count..];
        if let Some(frames) = frames {
            frames.feed(read);
            session.has_partial_head.store(frames.is_mid_head(), Relaxed);
        } else if session.load() == Load::Nothing && blank_lines(read) < count {
            session.has_partial_head.store(true, Relaxed);
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for PeerIo<'_> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut *self.stream).poll_write(cx, buf);
        self.note_write(cx, written)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        if self.session.is_closing.load(Relaxed) && self.session.load() == Load::Nothing {
            self.stream.expect_close();
        }
        let written = Pin::new(&mut *self.stream).poll_write_vectored(cx, bufs);
        self.note_write(cx, written)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    /// hyper flushes on every poll once its own queue is empty, so this is where being blocked ends.
    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.frames.is_none() && self.has_peer_left(cx) {
            return Poll::Ready(Err(io::ErrorKind::ConnectionAborted.into()));
        }
        let flushed = Pin::new(&mut *self.stream).poll_flush(cx);
        self.note_blocked(cx, &flushed);
        flushed
    }

    /// How to close is decided once hyper is done.
    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_flush(cx)
    }
}
