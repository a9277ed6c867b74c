//! The peer's stream as hyper sees it. It counts the bytes, and tells the connection's state what hyper does not.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::deadlines::Deadlines;
use super::state::{Action, Event, Parser};
use crate::observe::stats::AppStats;
use crate::proxy::hyper_compat::head_buffer::blank_lines;
use crate::proxy::hyper_compat::http2_frames::Frames;
use crate::proxy::hyper_compat::read_budget::ReadBudget;
use crate::proxy::stream::Stream;

pub struct PeerIo<'a> {
    pub stream: &'a mut Stream,
    pub deadlines: &'a mut Deadlines,
    stats: &'a AppStats,
    read_budget: ReadBudget,
    /// Only for HTTP/2.
    frames: Option<Frames>,
    /// hyper is waiting for a read, and so would see a close itself.
    is_reading: bool,
    is_write_blocked: bool,
}

impl<'a> PeerIo<'a> {
    pub fn new(stream: &'a mut Stream, deadlines: &'a mut Deadlines, stats: &'a AppStats, parser: Parser) -> Self {
        Self {
            stream,
            deadlines,
            stats,
            read_budget: ReadBudget::default(),
            frames: (parser == Parser::Http2).then(Frames::default),
            is_reading: false,
            is_write_blocked: false,
        }
    }

    /// Call this after each poll of hyper.
    pub fn poll_action(&mut self, cx: &mut Context<'_>) -> Poll<Action> {
        if let Some(frames) = &self.frames {
            self.deadlines.record(Event::PartialHead(frames.is_mid_head()));
            return self.deadlines.poll_action(cx, Parser::Http2, false);
        }
        let is_close_hidden = !self.is_reading && self.stream.poll_readable(cx).is_ready();
        self.deadlines.poll_action(cx, Parser::Http1, is_close_hidden)
    }

    fn set_write_blocked(&mut self, is_blocked: bool) {
        if std::mem::replace(&mut self.is_write_blocked, is_blocked) != is_blocked {
            self.deadlines.record(Event::WriteBlocked(is_blocked));
        }
    }
}

impl AsyncRead for PeerIo<'_> {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        let is_counted = !this.stream.unread().is_empty();
        let polled = this.read_budget.poll_read(this.stream, cx, buf);
        this.is_reading = polled.is_pending();
        let count = ready!(polled)?;
        this.stats.bytes_received.add(if is_counted { 0 } else { count as u64 });
        let read = &buf.filled()[buf.filled().len() - count..];
        match &mut this.frames {
            Some(frames) => frames.feed(read),
            None if blank_lines(read) < count => this.deadlines.record(Event::BytesArrived),
            None => {}
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for PeerIo<'_> {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(buf)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        if self.frames.is_none() && self.deadlines.state().is_about_to_close() {
            self.stream.expect_close();
        }
        let written = Pin::new(&mut *self.stream).poll_write_vectored(cx, bufs);
        match written {
            Poll::Ready(Ok(count)) => self.stats.bytes_sent.add(count as u64),
            _ => self.set_write_blocked(written.is_pending()),
        }
        written
    }

    /// hyper flushes on every poll once its own queue is empty, so this is where being blocked ends.
    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let flushed = Pin::new(&mut *self.stream).poll_flush(cx);
        self.set_write_blocked(flushed.is_pending());
        flushed
    }

    /// How to close is decided once hyper is done.
    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_flush(cx)
    }
}
