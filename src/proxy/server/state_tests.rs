//! Deadlines, draining and eviction, on injected time.

use super::Action::{CheckPeer, Close, GoAway, Park};
use super::*;

const ENDED: RequestEvent = RequestEvent::WorkEnded { was_endless: false };

/// A connection with a header timeout of 10 s and an idle timeout of 120 s. Times are milliseconds from accept.
struct Bench {
    state: ConnectionState,
    accepted: Instant,
    circumstances: Circumstances,
}

impl Bench {
    fn new(parser: Parser) -> Self {
        let (accepted, seconds) = (Instant::now(), Duration::from_secs);
        let timeouts = Timeouts { connect: seconds(5), header: seconds(10), idle: seconds(120), response: None };
        let circumstances = Circumstances { parser, shutdown: None, timeouts, is_close_hidden: false };
        Self { state: ConnectionState::new(accepted, timeouts.header), accepted, circumstances }
    }

    fn busy(parser: Parser) -> Self {
        let mut bench = Self::new(parser);
        bench.report(&[RequestEvent::RequestBegan, RequestEvent::WorkBegan]);
        assert_eq!(bench.at(0), Action::Wait(None));
        bench
    }

    /// Idle from 100 ms on.
    fn idle(parser: Parser) -> Self {
        let mut bench = Self::busy(parser);
        bench.report(&[ENDED]);
        bench.at(100);
        bench
    }

    fn event(&mut self, event: Event) {
        self.state.step(event, self.accepted);
    }

    fn report(&mut self, reports: &[RequestEvent]) {
        reports.iter().for_each(|&report| self.event(Event::Request(report)));
    }

    fn at(&mut self, millis: u64) -> Action {
        self.state.step(Event::Settled(self.circumstances), self.accepted + Duration::from_millis(millis))
    }

    /// Checks that the connection waits from `now` to exactly `due`, and returns what it does then.
    #[track_caller]
    fn waits(&mut self, now: u64, due: u64) -> Action {
        let wait = Action::Wait(Some(self.accepted + Duration::from_millis(due)));
        assert_eq!([self.at(now), self.at(due - 1)], [wait; 2]);
        self.at(due)
    }
}

#[test]
fn a_silent_connection_is_closed_at_the_header_timeout() {
    for parser in [Parser::Parked, Parser::Http2] {
        assert_eq!(Bench::new(parser).waits(0, 10_000), Close(Expiry::Idle));
    }
}

#[test]
fn the_first_head_is_timed_from_accept_and_dripping_buys_no_time() {
    let mut bench = Bench::new(Parser::Parked);
    for now in [3000, 6000, 9000] {
        bench.event(Event::PartialHead(true));
        bench.at(now);
    }
    assert_eq!(bench.waits(9500, 10_000), Close(Expiry::HeadTooSlow));
}

#[test]
fn a_later_head_is_parked_at_once_and_timed_from_its_first_byte() {
    let mut bench = Bench::idle(Parser::Http1);
    bench.event(Event::BytesArrived);
    assert_eq!(bench.at(500), Park);
    bench.circumstances.parser = Parser::Parked;
    assert_eq!(bench.waits(500, 10_500), Close(Expiry::HeadTooSlow));
}

#[test]
fn a_bodys_bytes_are_not_a_head() {
    let mut bench = Bench::busy(Parser::Http1);
    bench.event(Event::BytesArrived);
    assert_eq!(bench.at(3_600_000), Action::Wait(None));
}

#[test]
fn an_idle_connection_is_parked_and_then_closed() {
    let mut bench = Bench::idle(Parser::Http1);
    assert_eq!(bench.waits(100, 1100), Park);
    bench.circumstances.parser = Parser::Parked;
    assert_eq!(bench.waits(1100, 120_100), Close(Expiry::Idle));
}

#[test]
fn each_request_restarts_the_idle_timeout_with_the_settings_then_in_force() {
    let mut bench = Bench::idle(Parser::Parked);
    bench.circumstances.timeouts.idle = Duration::from_secs(7);
    assert_eq!(bench.at(50_000), Action::Wait(Some(bench.accepted + Duration::from_millis(120_100))));
    bench.report(&[RequestEvent::RequestBegan, RequestEvent::WorkBegan, ENDED]);
    assert_eq!(bench.waits(60_000, 67_000), Close(Expiry::Idle));
}

#[test]
fn a_connection_with_an_abandoned_body_is_never_parked() {
    let mut bench = Bench::busy(Parser::Http1);
    bench.report(&[RequestEvent::BodyAbandoned, ENDED]);
    assert_eq!(bench.waits(100, 1100), Close(Expiry::Idle));
}

#[test]
fn an_idle_http2_connection_gets_goaway_before_its_close() {
    let mut bench = Bench::idle(Parser::Http2);
    assert_eq!(bench.waits(100, 120_100), GoAway);
    assert_eq!(bench.waits(120_100, 120_600), Close(Expiry::Drained));
}

#[test]
fn a_response_that_the_peer_does_not_take_is_not_idleness() {
    let mut bench = Bench::busy(Parser::Http1);
    bench.report(&[ENDED]);
    bench.event(Event::WriteBlocked(true));
    assert_eq!((bench.at(3_600_000), bench.state.resting()), (Action::Wait(None), None));
    bench.event(Event::WriteBlocked(false));
    assert_eq!(bench.waits(3_600_000, 3_601_000), Park);
}

#[test]
fn a_drain_waits_for_work_and_then_for_the_grace() {
    let mut bench = Bench::busy(Parser::Http1);
    bench.circumstances.shutdown = Some(Shutdown::Drain);
    assert_eq!([bench.at(1000), bench.at(60_000)], [Action::Wait(None); 2]);
    bench.report(&[ENDED]);
    assert_eq!(bench.waits(61_000, 61_500), Close(Expiry::Drained));
}

#[test]
fn a_drain_gives_an_endless_stream_only_the_grace_once_other_work_is_done() {
    let mut bench = Bench::busy(Parser::Http2);
    bench.report(&[RequestEvent::WorkBecameEndless, RequestEvent::RequestBegan, RequestEvent::WorkBegan]);
    bench.circumstances.shutdown = Some(Shutdown::Drain);
    assert_eq!([bench.at(1000), bench.at(1100)], [GoAway, Action::Wait(None)]);
    bench.report(&[ENDED]);
    assert_eq!(bench.waits(1200, 1500), Close(Expiry::Drained));
}

#[test]
fn a_drain_lets_a_head_that_has_begun_finish() {
    let mut bench = Bench::new(Parser::Parked);
    bench.circumstances.shutdown = Some(Shutdown::Drain);
    bench.event(Event::PartialHead(true));
    assert_eq!(bench.waits(1000, 10_000), Close(Expiry::HeadTooSlow));
}

#[test]
fn eviction_closes_http1_at_once_and_http2_after_goaway() {
    let [mut http1, mut http2] = [Parser::Http1, Parser::Http2].map(Bench::idle);
    assert_eq!(http1.state.resting(), Some(ShedKind::Idle));
    http1.circumstances.shutdown = Some(Shutdown::Evict);
    http2.circumstances.shutdown = Some(Shutdown::Evict);
    assert_eq!([http1.at(200), http2.at(200)], [Close(Expiry::Drained), GoAway]);
    assert_eq!(http2.waits(200, 700), Close(Expiry::Drained));
}

#[test]
fn eviction_spares_a_request_that_came_first() {
    let mut bench = Bench::busy(Parser::Http1);
    bench.circumstances.shutdown = Some(Shutdown::Evict);
    assert_eq!(bench.at(200), Action::Wait(None));
}

#[test]
fn a_peer_whose_close_is_hidden_is_checked_every_two_seconds() {
    let mut bench = Bench::busy(Parser::Http1);
    bench.circumstances.is_close_hidden = true;
    assert_eq!(bench.at(100), CheckPeer);
    assert_eq!(bench.waits(100, 2100), CheckPeer);
    bench.circumstances.is_close_hidden = false;
    assert_eq!(bench.at(2200), Action::Wait(None));
}
