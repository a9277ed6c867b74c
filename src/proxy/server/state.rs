//! The state of one HTTP connection. Its task owns it, and [`ConnectionState::step`] is the only way to change it. There
//! is no I/O and no clock here.

use std::time::Duration;

use tokio::time::Instant;

use crate::proxy::budget::ShedKind;
use crate::proxy::connection_handle::{GRACE, Shutdown};
use crate::proxy::mailbox::RequestEvent;
use crate::settings::Timeouts;

/// After this long, an idle HTTP/1 connection gives hyper's buffers back. With part of a head, it does so at once.
const PARK_AFTER: Duration = Duration::from_secs(1);
/// While an upload is stalled nobody reads from the peer, so we check this often whether it has disconnected.
const CHECK_PEER_EVERY: Duration = Duration::from_secs(2);

/// What is reading the socket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parser {
    /// No hyper connection, and so none of its buffers.
    Parked,
    Http1,
    Http2,
}

#[derive(Clone, Copy, Debug)]
pub enum Event {
    Request(RequestEvent),
    /// HTTP/1 bytes other than blank lines arrived. Between requests, they begin a head.
    BytesArrived,
    /// Whether part of a head has arrived, where the reader knows exactly.
    PartialHead(bool),
    /// Whether the peer has stopped taking what we write.
    WriteBlocked(bool),
    /// The task has done all that it can for now. Only this event leads to an action.
    Settled(Circumstances),
}

#[derive(Clone, Copy, Debug)]
pub struct Circumstances {
    pub parser: Parser,
    pub shutdown: Option<Shutdown>,
    pub timeouts: Timeouts,
    /// Bytes wait in the socket that nobody reads yet, so the peer's close would wake nobody.
    pub is_close_hidden: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Sleep until something happens, or until this time.
    Wait(Option<Instant>),
    /// Ask the socket whether the peer has disconnected.
    CheckPeer,
    /// Drop hyper's HTTP/1 connection, and keep the socket.
    Park,
    /// Send HTTP/2's GOAWAY.
    GoAway,
    Close(Expiry),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expiry {
    HeadTooSlow,
    Idle,
    Drained,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    /// Waiting for the first request, or for the rest of a head.
    Head,
    Busy,
    /// Only streams that are not meant to end are in flight.
    Endless,
    Idle,
}

#[derive(Debug)]
pub struct ConnectionState {
    /// How many requests have begun. It wraps.
    requests: u32,
    work: u32,
    endless_work: u32,
    has_partial_head: bool,
    is_write_blocked: bool,
    has_unread_body: bool,
    is_last_response: bool,
    is_response_cut: bool,
    has_sent_goaway: bool,
    /// With the count of requests, which tells one head or pause from the next.
    phase: (Phase, u32),
    /// When the latest `Head` or `Idle` phase began, and its timeout.
    since: Instant,
    timeout: Duration,
    shutdown: Option<(Shutdown, Instant)>,
    next_peer_check: Option<Instant>,
}

impl ConnectionState {
    pub fn new(accepted: Instant, header_timeout: Duration) -> Self {
        Self {
            requests: 0,
            work: 0,
            endless_work: 0,
            has_partial_head: false,
            is_write_blocked: false,
            has_unread_body: false,
            is_last_response: false,
            is_response_cut: false,
            has_sent_goaway: false,
            phase: (Phase::Head, 0),
            since: accepted,
            timeout: header_timeout,
            shutdown: None,
            next_peer_check: None,
        }
    }

    pub fn step(&mut self, event: Event, now: Instant) -> Action {
        match event {
            Event::Request(report) => self.on_report(report),
            Event::BytesArrived => self.has_partial_head |= self.work == 0,
            Event::PartialHead(is_partial) => self.has_partial_head = is_partial,
            Event::WriteBlocked(is_blocked) => self.is_write_blocked = is_blocked,
            Event::Settled(circumstances) => {
                self.update_phase(circumstances, now);
                return self.next_action(circumstances, now);
            }
        }
        Action::Wait(None)
    }

    fn on_report(&mut self, report: RequestEvent) {
        match report {
            RequestEvent::RequestBegan => {
                self.requests = self.requests.wrapping_add(1);
                (self.has_partial_head, self.has_unread_body) = (false, false);
            }
            RequestEvent::WorkBegan => self.work += 1,
            RequestEvent::WorkBecameEndless => self.endless_work += 1,
            RequestEvent::WorkEnded { was_endless } => {
                self.work -= 1;
                self.endless_work -= u32::from(was_endless);
            }
            RequestEvent::LastResponse => self.is_last_response = true,
            RequestEvent::BodyAbandoned => self.has_unread_body = true,
            RequestEvent::ResponseCut => self.is_response_cut = true,
        }
    }

    fn update_phase(&mut self, Circumstances { shutdown, timeouts, .. }: Circumstances, now: Instant) {
        if let Some(how) = shutdown {
            self.begin_shutdown(how, now);
        }
        let phase = match self.work {
            _ if self.has_partial_head && !self.is_write_blocked => Phase::Head,
            0 if self.phase == (Phase::Head, 0) && self.requests == 0 => Phase::Head,
            0 if self.is_write_blocked => Phase::Busy,
            0 => Phase::Idle,
            work if work == self.endless_work => Phase::Endless,
            _ => Phase::Busy,
        };
        if self.phase != (phase, self.requests) && matches!(phase, Phase::Head | Phase::Idle) {
            self.since = now;
            self.timeout = if phase == Phase::Head { timeouts.header } else { timeouts.idle };
        }
        self.phase = (phase, self.requests);
    }

    fn begin_shutdown(&mut self, how: Shutdown, now: Instant) {
        let (known, _) = self.shutdown.get_or_insert((how, now));
        *known = how.max(*known);
    }

    fn next_action(&mut self, Circumstances { parser, is_close_hidden, .. }: Circumstances, now: Instant) -> Action {
        let deadline = self.deadline(parser);
        match deadline.filter(|&(time, _)| time <= now).map(|(_, action)| action) {
            // An HTTP/2 peer may have a request on the wire, and learns from GOAWAY that it can send it again.
            Some(Action::Close(Expiry::Idle)) if parser == Parser::Http2 && self.requests > 0 => {
                self.begin_shutdown(Shutdown::Evict, now);
            }
            // Only hyper knows where an abandoned body ends, so no new parser may take over.
            Some(Action::Park) if self.has_unread_body => return Action::Close(Expiry::Idle),
            Some(action) => return action,
            None => {}
        }
        if parser == Parser::Http2 && self.shutdown.is_some() && !std::mem::replace(&mut self.has_sent_goaway, true) {
            return Action::GoAway;
        }
        if !is_close_hidden || self.work == 0 {
            self.next_peer_check = None;
        } else if self.next_peer_check.is_none_or(|due| due <= now) {
            self.next_peer_check = Some(now + CHECK_PEER_EVERY);
            return Action::CheckPeer;
        }
        Action::Wait(deadline.map(|(time, _)| time).into_iter().chain(self.next_peer_check).min())
    }

    /// What happens when, unless an event comes first.
    fn deadline(&self, parser: Parser) -> Option<(Instant, Action)> {
        let timeout = |expiry| Some((self.since + self.timeout, Action::Close(expiry)));
        let drained =
            |grace| self.shutdown.map(|(_, start)| (start.max(self.since) + grace, Action::Close(Expiry::Drained)));
        let is_evicted = matches!(self.shutdown, Some((Shutdown::Evict, _)));
        let is_http1 = parser == Parser::Http1;
        match self.phase.0 {
            Phase::Busy => None,
            Phase::Endless if matches!(self.shutdown, Some((Shutdown::Retire, _))) => None,
            Phase::Endless => drained(GRACE),
            Phase::Head if is_http1 && !self.has_unread_body && !self.is_write_blocked => {
                Some((self.since, Action::Park))
            }
            Phase::Head if self.has_partial_head => timeout(Expiry::HeadTooSlow),
            Phase::Head => drained(GRACE).or(timeout(Expiry::Idle)),
            // HTTP/2 closes by itself as soon as the peer confirms our GOAWAY.
            Phase::Idle if is_evicted && parser != Parser::Http2 => drained(Duration::ZERO),
            Phase::Idle if self.shutdown.is_some() => drained(GRACE),
            Phase::Idle if is_http1 && self.timeout > PARK_AFTER => Some((self.since + PARK_AFTER, Action::Park)),
            Phase::Idle => timeout(Expiry::Idle),
        }
    }

    /// It wraps.
    pub fn requests(&self) -> u32 {
        self.requests
    }

    pub fn is_shutting_down(&self) -> bool {
        self.shutdown.is_some()
    }

    /// Whether the next bytes begin a request, as far as can be told without hyper.
    pub fn is_between_requests(&self) -> bool {
        self.work == 0 && !self.has_partial_head && !self.has_unread_body
    }

    pub fn has_had_request(&self) -> bool {
        self.requests > 0
    }

    pub fn has_partial_head(&self) -> bool {
        self.has_partial_head
    }

    /// Whether all that is in flight, if anything, is a stream that is not meant to end.
    pub fn has_only_endless_work(&self) -> bool {
        self.work == self.endless_work
    }

    pub fn has_work(&self) -> bool {
        self.work > 0
    }

    /// Why the connection may be shed, if it has no request in flight.
    pub fn resting(&self) -> Option<ShedKind> {
        match self.phase.0 {
            Phase::Idle => Some(ShedKind::Idle),
            Phase::Head if self.work == 0 => Some(ShedKind::Head),
            _ => None,
        }
    }

    /// Whether a new parser may start where the relay has stopped.
    pub fn can_take_request(&self) -> bool {
        !self.is_last_response && !self.has_unread_body && !self.is_response_cut
    }

    /// Whether the bytes that hyper still holds are the last on this connection.
    pub fn is_about_to_close(&self) -> bool {
        self.is_last_response && self.work == 0
    }

    pub fn has_unread_body(&self) -> bool {
        self.has_unread_body
    }

    pub fn is_response_cut(&self) -> bool {
        self.is_response_cut
    }
}

#[cfg(test)]
#[path = "state_tests.rs"]
mod tests;
