//! A tunnel: bytes both ways between two streams.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::AsyncWrite;
use tokio::time::{Sleep, sleep};

use super::pipe::Pipes;
use super::pump::{Pump, PumpEnd};
use crate::proxy::stream::Stream;

/// After a write has failed, how long the bytes that the failed side sent before may take to reach the other side.
const DELIVERY_AFTER_FAILURE: Duration = Duration::from_secs(1);
/// Nobody reads from a side that has half-closed, or whose bytes the other side does not take. So we check this often
/// whether it has been reset.
const CHECK_UNREAD_EVERY: Duration = Duration::from_secs(2);

/// Dropping it before it is done resets both sides.
pub struct Relay {
    // Boxed, since small blocks fit the gaps that an upgrade's request leaves in the heap.
    peer: Box<Stream>,
    app: Box<Stream>,
    inbound: Half,
    outbound: Half,
    timer: Option<Pin<Box<Sleep>>>,
    has_peer_sent_last: bool,
}

impl Relay {
    pub fn new(mut peer: Stream, mut app: Stream) -> Self {
        peer.reset_on_drop(true);
        app.reset_on_drop(true);
        let (peer, app) = (Box::new(peer), Box::new(app));
        Self { peer, app, inbound: Half::new(), outbound: Half::new(), timer: None, has_peer_sent_last: false }
    }

    /// The bytes received from the peer and sent to it since the last call.
    pub fn take_counts(&mut self) -> (u64, u64) {
        let (received, sent) = (self.inbound.pump.take_written(), self.outbound.pump.take_written());
        self.has_peer_sent_last = sent == 0 && (received > 0 || self.has_peer_sent_last);
        (received, sent)
    }

    /// See [`Pump::bytes_taken`].
    pub fn bytes_taken(&mut self, cx: &mut Context<'_>) -> u64 {
        self.inbound.pump.bytes_taken(cx, &self.app) + self.outbound.pump.bytes_taken(cx, &self.peer)
    }

    pub fn is_blocked_on_app(&self) -> bool {
        self.inbound.is_blocked
    }

    pub fn is_blocked_on_peer(&self) -> bool {
        self.outbound.is_blocked
    }

    /// Whether the peer may be waiting for a reply, or is still being sent one.
    pub fn has_work_in_flight(&self) -> bool {
        self.has_peer_sent_last || self.inbound.is_blocked || self.outbound.is_blocked
    }

    /// Why it is done, for the log.
    pub fn ending(&self) -> Option<&'static str> {
        use HalfState::{Closed, ReadFailed, WriteFailed};
        match (self.inbound.state, self.outbound.state) {
            (Closed, Closed) => Some("both sides closed"),
            (_, WriteFailed) => Some("the peer reset"),
            (WriteFailed, _) | (_, ReadFailed) => Some("the app reset"),
            (ReadFailed, _) => Some("the peer reset"),
            _ => None,
        }
    }

    pub fn poll(&mut self, cx: &mut Context<'_>, pipes: &Pipes) -> Poll<()> {
        use HalfState::{Closed, Closing, Open, ReadFailed, WriteFailed};
        let was_failing = [self.inbound.state, self.outbound.state].contains(&WriteFailed);
        // A failed write uses up the socket's error, and the read that follows looks like a clean end.
        self.inbound.advance(cx, &mut self.peer, &mut self.app, pipes, self.outbound.state == WriteFailed);
        self.outbound.advance(cx, &mut self.app, &mut self.peer, pipes, self.inbound.state == WriteFailed);
        match (self.inbound.state, self.outbound.state) {
            (Closed, Closed) => {
                self.peer.reset_on_drop(false);
                self.app.reset_on_drop(false);
                Poll::Ready(())
            }
            (WriteFailed, Open | Closing) | (Open | Closing, WriteFailed) => {
                self.timer.take_if(|_| !was_failing);
                self.timer.get_or_insert_with(|| Box::pin(sleep(DELIVERY_AFTER_FAILURE))).as_mut().poll(cx)
            }
            (ReadFailed | WriteFailed, _) | (_, ReadFailed | WriteFailed) => Poll::Ready(()),
            (inbound, outbound) => {
                self.poll_unread_sides(cx, inbound == Closed || self.inbound.is_blocked, outbound == Closed)
            }
        }
    }

    /// Ready once a side that nobody reads from has failed.
    fn poll_unread_sides(&mut self, cx: &mut Context<'_>, is_peer_unread: bool, is_app_unread: bool) -> Poll<()> {
        if !is_peer_unread && !is_app_unread {
            return Poll::Pending;
        }
        loop {
            ready!(self.timer.get_or_insert_with(|| Box::pin(sleep(CHECK_UNREAD_EVERY))).as_mut().poll(cx));
            self.timer = None;
            if is_peer_unread && self.peer.has_failed() {
                self.inbound.state = HalfState::ReadFailed;
                return Poll::Ready(());
            }
            if is_app_unread && self.app.has_failed() {
                self.outbound.state = HalfState::ReadFailed;
                return Poll::Ready(());
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum HalfState {
    Open,
    /// The source has closed, and that is being passed on.
    Closing,
    Closed,
    ReadFailed,
    WriteFailed,
}

/// One direction.
struct Half {
    state: HalfState,
    pump: Pump,
    is_blocked: bool,
}

impl Half {
    fn new() -> Self {
        Self { state: HalfState::Open, pump: Pump::endless(), is_blocked: false }
    }

    fn advance(&mut self, cx: &mut Context<'_>, from: &mut Stream, to: &mut Stream, pipes: &Pipes, is_broken: bool) {
        if self.state == HalfState::Open {
            self.state = match self.pump.poll(cx, from, to, pipes) {
                Poll::Pending => HalfState::Open,
                Poll::Ready(PumpEnd::Done | PumpEnd::SourceClosed) => HalfState::Closing,
                Poll::Ready(PumpEnd::ReadFailed) => HalfState::ReadFailed,
                Poll::Ready(PumpEnd::WriteFailed) => HalfState::WriteFailed,
            };
        }
        if self.state == HalfState::Closing {
            // The end of a broken source must not reach the other side as a clean one.
            self.state = match if is_broken { Pin::new(to).poll_flush(cx) } else { Pin::new(to).poll_shutdown(cx) } {
                Poll::Pending => HalfState::Closing,
                Poll::Ready(Err(_)) => HalfState::WriteFailed,
                Poll::Ready(Ok(())) if is_broken => HalfState::ReadFailed,
                Poll::Ready(Ok(())) => HalfState::Closed,
            };
        }
        self.is_blocked = self.state == HalfState::Closing || self.state == HalfState::Open && self.pump.is_blocked();
    }
}
