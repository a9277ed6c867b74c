//! The peer's stream as hyper sees it. It counts the bytes, and tells the connection's state what hyper does not.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::deadlines::Deadlines;
use super::state::{Action, Event, Parser};
use crate::observe::stats::AppStats;
use crate::proxy::budget::{Charge, Direction, cost};
use crate::proxy::hyper_compat::head_buffer::blank_lines;
use crate::proxy::hyper_compat::http2_frames::Frames;
use crate::proxy::hyper_compat::read_budget::ReadBudget;
use crate::proxy::relay::{PumpEnd, UploadRelay};
use crate::proxy::stream::Stream;

pub struct PeerIo<'a> {
    pub stream: &'a mut Stream,
    pub deadlines: &'a mut Deadlines,
    stats: &'a AppStats,
    read_budget: ReadBudget,
    /// For hyper's own buffers.
    charge: Charge,
    pub upload: Option<Box<UploadRelay>>,
    /// The relay has taken a body past hyper, so this parser must never read again.
    pub is_parser_behind: bool,
    /// Only for HTTP/2.
    frames: Option<Frames>,
    /// hyper is waiting for a read, and so would see a close itself.
    is_reading: bool,
    is_write_blocked: bool,
}

impl<'a> PeerIo<'a> {
    pub fn new(stream: &'a mut Stream, deadlines: &'a mut Deadlines, stats: &'a AppStats, parser: Parser) -> Self {
        Self {
            read_budget: ReadBudget::new(Some(deadlines.handle.lease.share.clone())),
            charge: deadlines.handle.lease.charge(),
            upload: None,
            is_parser_behind: false,
            frames: (parser == Parser::Http2).then(Frames::default),
            is_reading: false,
            is_write_blocked: false,
            stream,
            deadlines,
            stats,
        }
    }

    /// Call this after each poll of hyper.
    pub fn poll_action(&mut self, cx: &mut Context<'_>) -> Poll<Action> {
        if let Some(frames) = &self.frames {
            let is_mid_head = frames.is_mid_head();
            self.deadlines.record(Event::PartialHead(is_mid_head));
            self.charge.resize(cost::HTTP2_PARSER + cost::HTTP2_PARTIAL_HEAD.times(is_mid_head.into()));
            return self.deadlines.poll_action(cx, Parser::Http2, false);
        }
        self.charge.resize(cost::HTTP1_PARSER);
        let is_reading = self.is_reading || self.upload.as_ref().is_some_and(|relay| relay.is_reading());
        let is_close_hidden = !is_reading && self.stream.poll_readable(cx).is_ready();
        self.deadlines.poll_action(cx, Parser::Http1, is_close_hidden)
    }

    /// Moves what it can of a relayed upload. Ready when that ends.
    pub fn poll_upload(&mut self, cx: &mut Context<'_>) -> Poll<PumpEnd> {
        let Some(relay) = &mut self.upload else { return Poll::Pending };
        let end = ready!(relay.poll(cx, self.stream, &self.stats.bytes_received));
        self.upload = None;
        Poll::Ready(end)
    }

    pub fn is_write_blocked(&self) -> bool {
        self.is_write_blocked
    }

    /// An HTTP/2 connection is never shed for being blocked. Its streams are.
    fn set_write_blocked(&mut self, is_blocked: bool) {
        if std::mem::replace(&mut self.is_write_blocked, is_blocked) != is_blocked {
            self.deadlines.record(Event::WriteBlocked(is_blocked));
            self.deadlines.handle.lease.set_blocked(Direction::ToPeer, is_blocked && self.frames.is_none());
        }
    }
}

impl AsyncRead for PeerIo<'_> {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        this.upload.take_if(|relay| relay.is_too_late());
        this.is_parser_behind |= this.upload.as_mut().is_some_and(|relay| relay.take_over(this.stream));
        if this.is_parser_behind {
            this.is_reading = false;
            return Poll::Pending;
        }
        let is_counted = !this.stream.unread().is_empty();
        let polled = match this.frames {
            // The buffer for frames has a fixed size.
            Some(_) => this.read_budget.poll_read_freely(this.stream, cx, buf),
            None => this.read_budget.poll_read(this.stream, cx, buf),
        };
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
            Poll::Ready(Ok(count)) => {
                self.stats.bytes_sent.add(count as u64);
                self.deadlines.handle.lease.note_progress();
            }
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
