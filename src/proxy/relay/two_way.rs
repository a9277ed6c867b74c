//! Bytes both ways between two streams. A quiet relay holds no buffer and no pipe.

use std::mem::MaybeUninit;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Sleep, sleep};

use super::pipe::Pipe;
use crate::proxy::stream::Stream;

const COPY_SIZE: usize = 32 * 1024;
/// Below this, copying is cheaper than going through a pipe.
const BULK: usize = 16 * 1024;
/// After a failed write, how long the failed side's last words get to reach the other.
const LAST_WORDS: Duration = Duration::from_secs(1);
/// Nobody reads from a side that has half-closed, so its death has to be looked for.
const HALF_CLOSED_CHECK: Duration = Duration::from_secs(2);

/// Dropping it before it is done resets both sides.
pub struct Relay {
    peer: Stream,
    app: Stream,
    inbound: Direction,
    outbound: Direction,
    timer: Option<Pin<Box<Sleep>>>,
    has_peer_spoken_last: bool,
}

impl Relay {
    pub fn new(mut peer: Stream, mut app: Stream) -> Self {
        // The bound that spares memory for HTTP would cut each splice short.
        let _ = SockRef::from(&peer).set_tcp_notsent_lowat(0);
        peer.reset_on_drop(true);
        app.reset_on_drop(true);
        Self {
            peer,
            app,
            inbound: Direction::default(),
            outbound: Direction::default(),
            timer: None,
            has_peer_spoken_last: false,
        }
    }

    /// The bytes received from the peer and sent to it since the last call.
    pub fn take_counts(&mut self) -> (u64, u64) {
        let (received, sent) = (std::mem::take(&mut self.inbound.moved), std::mem::take(&mut self.outbound.moved));
        self.has_peer_spoken_last = sent == 0 && (received > 0 || self.has_peer_spoken_last);
        (received, sent)
    }

    /// Whether the peer may be waiting for an answer, or is still being sent one.
    pub fn has_work_in_flight(&self) -> bool {
        self.has_peer_spoken_last || !self.outbound.held.is_empty() || self.outbound.pipe.is_some()
    }

    pub fn poll(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        use State::{Closed, Open, ReadFailed, WriteFailed};
        let was_failing = [self.inbound.state, self.outbound.state].contains(&WriteFailed);
        // A failed write uses up the socket's error, and the read that follows looks like a clean end.
        self.inbound.advance(cx, &mut self.peer, &mut self.app, self.outbound.state == WriteFailed);
        self.outbound.advance(cx, &mut self.app, &mut self.peer, self.inbound.state == WriteFailed);
        match (self.inbound.state, self.outbound.state) {
            (Open, Open) => Poll::Pending,
            (Closed, Closed) => {
                self.peer.reset_on_drop(false);
                self.app.reset_on_drop(false);
                Poll::Ready(())
            }
            (Closed, Open) | (Open, Closed) => loop {
                ready!(self.timer.get_or_insert_with(|| Box::pin(sleep(HALF_CLOSED_CHECK))).as_mut().poll(cx));
                self.timer = None;
                if if self.inbound.state == Closed { &self.peer } else { &self.app }.has_failed() {
                    return Poll::Ready(());
                }
            },
            (WriteFailed, Open) | (Open, WriteFailed) => {
                self.timer.take_if(|_| !was_failing);
                self.timer.get_or_insert_with(|| Box::pin(sleep(LAST_WORDS))).as_mut().poll(cx)
            }
            (ReadFailed | WriteFailed, _) | (_, ReadFailed | WriteFailed) => Poll::Ready(()),
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum State {
    #[default]
    Open,
    Closed,
    ReadFailed,
    WriteFailed,
}

/// One direction.
#[derive(Default)]
struct Direction {
    state: State,
    /// Read, but not yet accepted by the other side.
    held: Bytes,
    pipe: Option<Pipe>,
    is_bulk: bool,
    is_at_end: bool,
    moved: u64,
}

impl Direction {
    fn advance(&mut self, cx: &mut Context<'_>, from: &mut Stream, to: &mut Stream, has_source_failed: bool) {
        if self.state == State::Open
            && let Poll::Ready(end) = self.poll_to_end(cx, from, to, has_source_failed)
        {
            self.state = end.err().unwrap_or(State::Closed);
        }
    }

    fn poll_to_end(
        &mut self,
        cx: &mut Context<'_>,
        from: &mut Stream,
        to: &mut Stream,
        has_source_failed: bool,
    ) -> Poll<Result<(), State>> {
        loop {
            while !self.held.is_empty() {
                let count = ready!(poll_write(cx, to, &self.held))?;
                self.held = self.held.slice(count..);
            }
            if let Some(pipe) = &mut self.pipe {
                ready!(pipe.poll_empty(cx, to)).map_err(|_| State::WriteFailed)?;
                self.pipe.take().into_iter().for_each(Pipe::give_back);
            }
            if self.is_at_end && has_source_failed {
                ready!(Pin::new(to).poll_flush(cx)).map_err(|_| State::WriteFailed)?;
                return Poll::Ready(Err(State::ReadFailed));
            }
            if self.is_at_end {
                return Pin::new(to).poll_shutdown(cx).map_err(|_| State::WriteFailed);
            }
            let pipe = if self.is_bulk && from.is_bare() && !to.is_tls() { Pipe::borrow() } else { None };
            let Poll::Ready(count) = (match pipe {
                Some(pipe) => self.poll_splice(cx, from, pipe)?,
                None => self.poll_copy(cx, from, to)?,
            }) else {
                ready!(Pin::new(to).poll_flush(cx)).map_err(|_| State::WriteFailed)?;
                return Poll::Pending;
            };
            // A splice of nothing is confirmed by a read, which alone can tell the end from urgent data.
            self.is_bulk = count >= BULK;
            self.moved += count as u64;
        }
    }

    fn poll_splice(&mut self, cx: &mut Context<'_>, from: &Stream, mut pipe: Pipe) -> Poll<Result<usize, State>> {
        let filled = pipe.poll_fill(cx, from);
        match filled {
            Poll::Ready(Ok(1..)) => self.pipe = Some(pipe),
            _ => pipe.give_back(),
        }
        filled.map_err(|_| State::ReadFailed)
    }

    /// Passes through the stack. Only what the other side cannot take yet goes to the heap.
    #[inline(never)]
    fn poll_copy(&mut self, cx: &mut Context<'_>, from: &mut Stream, to: &mut Stream) -> Poll<Result<usize, State>> {
        let mut space = [MaybeUninit::uninit(); COPY_SIZE];
        let mut read = ReadBuf::uninit(&mut space);
        ready!(Pin::new(from).poll_read(cx, &mut read)).map_err(|_| State::ReadFailed)?;
        let bytes = read.filled();
        self.is_at_end = bytes.is_empty();
        if !self.is_at_end {
            let written = if let Poll::Ready(count) = poll_write(cx, to, bytes)? { count } else { 0 };
            self.held = Bytes::copy_from_slice(&bytes[written..]);
        }
        Poll::Ready(Ok(bytes.len()))
    }
}

fn poll_write(cx: &mut Context<'_>, to: &mut Stream, bytes: &[u8]) -> Poll<Result<usize, State>> {
    Pin::new(to).poll_write(cx, bytes).map(|written| written.ok().filter(|&count| count > 0).ok_or(State::WriteFailed))
}
