//! An HTTP connection's deadlines, on one timer that a busy connection sets about once a second, not once a request.

use std::pin::Pin;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::time::{Instant, Sleep};

use crate::proxy::forward::{GRACE, Load, Order, Session};

/// After this long, an idle HTTP/1 connection gives hyper's buffers back. With part of a head, it does so at once.
const REST: Duration = Duration::from_secs(1);
/// While an app takes no more of an upload, nobody reads from the peer, so its leaving has to be looked for.
const PROBE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Carrier {
    /// Nothing but the socket is held.
    Bare,
    Http1,
    Http2,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Expiry {
    HeadTooSlow,
    Idle,
    Drained,
    Rest,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Head,
    Busy,
    Endless,
    Idle,
}

pub struct Watch<'a> {
    session: &'a Session,
    timer: Pin<&'a mut Sleep>,
    armed_for: Option<Instant>,
    /// With the count of requests, which tells one head or pause from the next.
    phase: (Phase, u32),
    since: Instant,
    /// The time-out of the current phase, if it has one.
    limit: Duration,
    draining_since: Option<Instant>,
    next_probe: Option<Instant>,
}

impl<'a> Watch<'a> {
    pub fn new(session: &'a Session, timer: Pin<&'a mut Sleep>, accepted: Instant) -> Self {
        let limit = session.link.route().app.timeouts.header;
        Self {
            session,
            timer,
            armed_for: None,
            phase: (Phase::Head, 0),
            since: accepted,
            limit,
            draining_since: None,
            next_probe: None,
        }
    }

    /// Call this after each poll of the connection.
    pub fn poll(&mut self, cx: &mut Context<'_>, carrier: Carrier) -> Poll<Expiry> {
        let order = self.session.link.follow_order(cx);
        if order != Order::Serve {
            self.draining_since.get_or_insert_with(Instant::now);
        }
        self.observe();
        if let Some((deadline, expiry)) = self.deadline(order, carrier) {
            if expiry == Expiry::Rest && self.phase.0 == Phase::Head {
                return Poll::Ready(expiry);
            }
            return self.poll_timer(cx, deadline).map(|()| expiry);
        }
        if self.session.is_deaf.load(Relaxed) {
            let deadline = *self.next_probe.get_or_insert_with(|| Instant::now() + PROBE);
            ready!(self.poll_timer(cx, deadline));
            self.next_probe = None;
            self.session.needs_probe.store(true, Relaxed);
            cx.waker().wake_by_ref();
        }
        Poll::Pending
    }

    fn poll_timer(&mut self, cx: &mut Context<'_>, deadline: Instant) -> Poll<()> {
        loop {
            // A timer that is set too early is left alone, and set again when it fires.
            let armed_for = match self.armed_for {
                Some(armed_for) if armed_for <= deadline => armed_for,
                _ => {
                    self.timer.as_mut().reset(deadline);
                    *self.armed_for.insert(deadline)
                }
            };
            ready!(self.timer.as_mut().poll(cx));
            self.armed_for = None;
            if armed_for == deadline {
                return Poll::Ready(());
            }
        }
    }

    fn observe(&mut self) {
        let session = self.session;
        let begun = session.begun();
        let is_blocked = session.is_write_blocked.load(Relaxed);
        let phase = match session.load() {
            _ if session.has_partial_head.load(Relaxed) && !is_blocked => Phase::Head,
            Load::Ordinary => Phase::Busy,
            Load::Endless => Phase::Endless,
            Load::Nothing if self.phase == (Phase::Head, 0) && begun == 0 => Phase::Head,
            Load::Nothing if is_blocked => Phase::Busy,
            Load::Nothing => Phase::Idle,
        };
        if self.phase == (phase, begun) {
            return;
        }
        if matches!(phase, Phase::Head | Phase::Idle) {
            let timeouts = session.link.route().app.timeouts;
            self.since = Instant::now();
            self.limit = if phase == Phase::Head { timeouts.header } else { timeouts.idle };
        }
        if phase == Phase::Idle || self.phase.0 == Phase::Idle {
            session.link.set_idle_since((phase == Phase::Idle).then_some(self.since));
        }
        self.phase = (phase, begun);
    }

    fn deadline(&self, order: Order, carrier: Carrier) -> Option<(Instant, Expiry)> {
        let timeout = || self.since + self.limit;
        let drained = |grace| self.draining_since.map(|start| (start.max(self.since) + grace, Expiry::Drained));
        let has_loose_ends =
            || self.session.has_unread_body.load(SeqCst) || self.session.is_write_blocked.load(Relaxed);
        match self.phase.0 {
            Phase::Busy => None,
            Phase::Endless => drained(GRACE),
            Phase::Head if carrier == Carrier::Http1 && !has_loose_ends() => Some((self.since, Expiry::Rest)),
            Phase::Head if self.session.has_partial_head.load(Relaxed) => Some((timeout(), Expiry::HeadTooSlow)),
            Phase::Head => drained(GRACE).or(Some((timeout(), Expiry::Idle))),
            // HTTP/2 closes by itself as soon as the peer confirms our GOAWAY.
            Phase::Idle if order == Order::Evict && carrier != Carrier::Http2 => drained(Duration::ZERO),
            Phase::Idle if order != Order::Serve => drained(GRACE),
            Phase::Idle if carrier == Carrier::Http1 && self.limit > REST => Some((self.since + REST, Expiry::Rest)),
            Phase::Idle => Some((timeout(), Expiry::Idle)),
        }
    }
}
