//! The peer's stream as hyper sees it. It counts the bytes, and tells the connection's state what hyper does not.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};

use super::deadlines::Deadlines;
use super::state::{Action, Event, Parser};
use crate::proxy::budget::{Charge, Direction, ReadSize, cost};
use crate::proxy::hyper_compat::head_buffer::blank_lines;
use crate::proxy::hyper_compat::http2_frames::Frames;
use crate::proxy::hyper_compat::insertions::Insertions;
use crate::proxy::hyper_compat::last_read::LastRead;
use crate::proxy::hyper_compat::raw_query;
use crate::proxy::hyper_compat::small_frames::MAX_UNREPORTED;
use crate::proxy::request::{PeerSocket, UploadTask};
use crate::proxy::stream::Stream;

/// A large upload's one read through hyper is this small, so that most pages of hyper's buffer stay untouched and take no
/// memory while the upload lasts.
const READ_BEFORE_RELAY: usize = 512;

pub struct PeerIo<'a> {
    pub stream: &'a mut Stream,
    pub deadlines: &'a mut Deadlines,
    insertions: &'a Insertions,
    read_size: ReadSize,
    last_read: LastRead,
    /// For hyper's own buffers.
    charge: Charge,
    upload: Option<UploadTask>,
    /// Bytes have been kept from hyper, such as a relayed body, so this parser must never read again.
    pub is_parser_behind: bool,
    /// Only for HTTP/2.
    frames: Option<Frames>,
    /// hyper is waiting for a read, and so would see a close itself.
    is_reading: bool,
    is_write_blocked: bool,
    /// hyper has nothing left to write.
    is_flushed: bool,
    rejected_heads: u32,
}

impl<'a> PeerIo<'a> {
    pub fn new(
        stream: &'a mut Stream,
        deadlines: &'a mut Deadlines,
        insertions: &'a Insertions,
        parser: Parser,
    ) -> Self {
        let mut charge = deadlines.handle.lease.charge();
        charge.resize(cost::HTTP1_PARSER);
        Self {
            last_read: LastRead::default(),
            read_size: ReadSize::new(Some(deadlines.handle.lease.share.clone())),
            charge,
            upload: None,
            is_parser_behind: false,
            frames: (parser == Parser::Http2).then(Frames::default),
            is_reading: false,
            is_write_blocked: false,
            stream,
            deadlines,
            insertions,
            is_flushed: true,
            rejected_heads: 0,
        }
    }

    /// Call this after each poll of hyper.
    pub fn poll_action(&mut self, cx: &mut Context<'_>) -> Poll<Action> {
        if let Some(frames) = &self.frames {
            let is_mid_head = frames.is_mid_head();
            self.deadlines.record(Event::PartialHead(is_mid_head));
            self.charge.resize(cost::http2_parser(frames.longest(), is_mid_head));
            return self.deadlines.poll_action(cx, Parser::Http2, false);
        }
        // Any other response was admitted with the room for this.
        let is_unreserved = self.is_write_blocked && self.deadlines.state().has_only_endless_work();
        self.charge.resize(cost::HTTP1_PARSER + cost::DOWNLOAD.times(is_unreserved.into()));
        let is_reading = self.is_reading || self.upload.as_ref().is_some_and(UploadTask::is_relay_reading);
        let is_close_hidden = !is_reading && self.stream.poll_readable(cx).is_ready();
        self.deadlines.poll_action(cx, Parser::Http1, is_close_hidden)
    }

    /// An earlier upload that still has bytes to write goes on by itself.
    pub fn set_upload(&mut self, upload: Option<UploadTask>) {
        std::mem::replace(&mut self.upload, upload).into_iter().for_each(UploadTask::spawn);
    }

    /// Moves what it can of an upload. Ready when that ends, with whether the peer has disconnected.
    pub fn poll_upload(&mut self, cx: &mut Context<'_>) -> Poll<bool> {
        let Some(upload) = &self.upload else { return Poll::Pending };
        let peer = PeerSocket {
            stream: self.stream,
            last_read: self.last_read,
            bytes_received: &self.deadlines.listener.stats().bytes_received,
            is_parser_behind: &mut self.is_parser_behind,
        };
        let has_peer_left = ready!(upload.poll(cx, Some(peer)));
        self.upload = None;
        Poll::Ready(has_peer_left)
    }

    pub fn take_small_frames(&mut self) -> usize {
        self.frames.as_mut().map_or(0, |frames| std::mem::take(&mut frames.small_frames))
    }

    /// How many more HTTP/2 streams have been opened that never became a request.
    pub fn take_rejected_heads(&mut self) -> u32 {
        let is_all_parsed = |frames: &&Frames| self.is_reading && !self.is_write_blocked && !frames.is_mid_head();
        let Some(streams) = self.frames.as_ref().filter(is_all_parsed).map(Frames::streams) else { return 0 };
        let state = self.deadlines.state();
        let rejected = streams.wrapping_sub(state.requests());
        let fresh = rejected.wrapping_sub(std::mem::replace(&mut self.rejected_heads, rejected));
        // Streams after a GOAWAY are ignored on purpose. A count that has fallen is a head that was parsed late.
        if state.is_shutting_down() || fresh > u32::MAX / 2 { 0 } else { fresh }
    }

    /// Returns how much of `next` they replace.
    fn poll_insertions(&mut self, cx: &mut Context<'_>, next: &[IoSlice<'_>]) -> Poll<io::Result<usize>> {
        if !self.insertions.is_pending() {
            return Poll::Ready(Ok(0));
        }
        let inserted = self.insertions.poll_write(cx, self.stream, next, self.is_flushed);
        if inserted.is_pending() {
            self.set_write_blocked(true);
        }
        inserted
    }

    /// Puts what hyper has just been given back into the stream, if it begins a request whose query hyper might refuse.
    fn encode_raw_query(&mut self, buf: &mut ReadBuf<'_>, count: usize) -> bool {
        let start = buf.filled().len() - count;
        let read = &buf.filled()[start..];
        if let Some(encoded) = raw_query::encode(read) {
            self.stream.put_back(&encoded);
        } else if raw_query::is_unfinished(read) {
            // The connection is parked, and the rest of the line is gathered without hyper.
            self.stream.put_back(read);
            self.deadlines.record(Event::BytesArrived);
            self.is_parser_behind = true;
        } else {
            return false;
        }
        buf.set_filled(start);
        true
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
        let must_report = this.frames.as_ref().is_some_and(|frames| frames.small_frames >= MAX_UNREPORTED);
        if must_report {
            cx.waker().wake_by_ref();
        }
        if this.is_parser_behind || must_report {
            this.is_reading = false;
            return Poll::Pending;
        }
        let is_counted = !this.stream.unread().is_empty();
        let limit = match &this.upload {
            // HTTP/2's buffer for frames has a fixed size.
            _ if this.frames.is_some() => usize::MAX,
            Some(upload) if upload.is_due_for_relay() => READ_BEFORE_RELAY,
            _ => this.read_size.limit(),
        };
        let before = buf.filled().len();
        let polled = Pin::new(&mut (&mut *this.stream).take(limit as u64)).poll_read(cx, buf);
        this.is_reading = polled.is_pending();
        ready!(polled)?;
        let count = buf.filled().len() - before;
        if this.frames.is_some() {
            this.read_size.count(count)
        } else {
            this.read_size.adapt(count)
        }
        this.deadlines.listener.stats().bytes_received.add(if is_counted { 0 } else { count as u64 });
        if this.frames.is_none() && this.deadlines.state().is_between_requests() && this.encode_raw_query(buf, count) {
            return Pin::new(this).poll_read(cx, buf);
        }
        let read = &buf.filled()[before..];
        this.last_read = LastRead::new(read);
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
        if let replaced @ 1.. = ready!(self.poll_insertions(cx, bufs))? {
            return Poll::Ready(Ok(replaced));
        }
        self.is_flushed = false;
        let written = Pin::new(&mut *self.stream).poll_write_vectored(cx, bufs);
        match written {
            Poll::Ready(Ok(count)) => {
                self.deadlines.listener.stats().bytes_sent.add(count as u64);
                self.deadlines.handle.lease.note_progress(count as u64);
            }
            _ => self.set_write_blocked(written.is_pending()),
        }
        written
    }

    /// hyper flushes on every poll once its own queue is empty, so this is where being blocked ends.
    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.is_flushed = true;
        ready!(self.poll_insertions(cx, &[]))?;
        let flushed = Pin::new(&mut *self.stream).poll_flush(cx);
        self.set_write_blocked(flushed.is_pending());
        flushed
    }

    /// How to close is decided once hyper is done.
    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_flush(cx)
    }
}
