//! Feeds a connection's state with reports and the time, and sleeps until its next deadline. It uses one timer, which a
//! busy connection sets about once a second, and not once a request.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use tokio::time::{Instant, Sleep, sleep_until};

use super::state::{Action, Circumstances, ConnectionState, Event, Parser};
use crate::proxy::connection_handle::ConnectionHandle;
use crate::proxy::snapshot::Listener;

pub struct Deadlines {
    pub handle: Arc<ConnectionHandle>,
    /// The snapshot as of the latest poll.
    pub listener: Arc<Listener>,
    state: ConnectionState,
    /// The time of the latest poll.
    now: Instant,
    timer: Pin<Box<Sleep>>,
    armed_for: Option<Instant>,
}

impl Deadlines {
    pub fn new(handle: Arc<ConnectionHandle>, accepted: Instant) -> Self {
        let listener = handle.listener();
        let state = ConnectionState::new(accepted, listener.timeouts.header);
        Self { handle, listener, state, now: accepted, timer: Box::pin(sleep_until(accepted)), armed_for: None }
    }

    /// The state, with every report so far in it.
    pub fn state(&mut self) -> &ConnectionState {
        self.handle.mailbox.receive(|report| _ = self.state.step(Event::Request(report), self.now));
        &self.state
    }

    /// For what the socket has seen. Earlier reports come first.
    pub fn record(&mut self, event: Event) {
        self.state();
        self.state.step(event, self.now);
    }

    /// Call this after each poll of the connection. It is never ready with [`Action::Wait`].
    pub fn poll_action(&mut self, cx: &mut Context<'_>, parser: Parser, is_close_hidden: bool) -> Poll<Action> {
        self.handle.mailbox.receive_before_sleep(|report| _ = self.state.step(Event::Request(report), self.now));
        if let Some(listener) = self.handle.take_new_listener() {
            self.listener = listener;
        }
        let (shutdown, timeouts) = (self.handle.shutdown(), self.listener.timeouts);
        loop {
            self.now = Instant::now();
            let settled = Event::Settled(Circumstances { parser, shutdown, timeouts, is_close_hidden });
            let action = self.state.step(settled, self.now);
            self.handle.lease.set_resting(self.state.resting(), self.now.into_std());
            match action {
                Action::Wait(None) => return Poll::Pending,
                Action::Wait(Some(deadline)) => ready!(self.poll_timer(cx, deadline)),
                action => return Poll::Ready(action),
            }
        }
    }

    /// A timer that is set too early is left alone, so this may be ready before the deadline.
    fn poll_timer(&mut self, cx: &mut Context<'_>, deadline: Instant) -> Poll<()> {
        if self.armed_for.is_none_or(|armed_for| deadline < armed_for) {
            self.timer.as_mut().reset(deadline);
            self.armed_for = Some(deadline);
        }
        ready!(self.timer.as_mut().poll(cx));
        self.armed_for = None;
        Poll::Ready(())
    }
}
