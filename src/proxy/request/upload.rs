//! A request's body on its way to the app. It moves apart from the response, which may begin or end before it does.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use http::HeaderMap;
use hyper::body::Body;
use tokio::sync::Notify;
use tokio::time::{Instant, Sleep, sleep, timeout};

use crate::observe::stats::Counter;
use crate::policy::refusal::Refusal;
use crate::proxy::budget::{Direction, Lease};
use crate::proxy::hyper_compat::last_read::LastRead;
use crate::proxy::hyper_compat::small_frames::PeerBody;
use crate::proxy::mailbox::{RequestEvent, Work};
use crate::proxy::relay::{Pump, PumpEnd};
use crate::proxy::snapshot::App;
use crate::proxy::stream::Stream;
use crate::proxy::upstream::BodyWriter;
use crate::sync::lock;

/// Many apps never send 100 Continue, and just wait for the body.
const CONTINUE_TIMEOUT: Duration = Duration::from_secs(1);

/// The request's hold on its upload. Dropping it aborts an upload that has not ended.
pub struct Upload(Arc<Shared>);

/// Moves the upload. An HTTP/1 connection's task polls it, since the relay needs the peer's stream.
pub struct UploadTask(Arc<Shared>);

/// The stream of an HTTP/1 peer, from which the relay can take the rest of a large body.
pub struct PeerSocket<'a> {
    pub stream: &'a mut Stream,
    pub last_read: LastRead,
    pub bytes_received: &'a Counter,
    /// Set once the relay has taken over. hyper must then never read from the stream again.
    pub is_parser_behind: &'a mut bool,
}

pub struct UploadPlan {
    pub body: PeerBody,
    pub length: Option<u64>,
    /// The request says `Expect: 100-continue`.
    pub expects_continue: bool,
    pub may_relay: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum UploadEnd {
    Sent,
    Refused(Refusal),
    PeerLeft,
    /// The app stopped taking it.
    WriteFailed,
    /// Its request has ended.
    Abandoned,
}

struct Shared {
    state: Mutex<State>,
    ended: Notify,
}

struct State {
    /// It is kept after the relay has taken over. Dropping it before the response is written would make hyper's server
    /// add `Connection: close`, and dropping it afterwards is what makes that server finish.
    body: PeerBody,
    length: Option<u64>,
    may_relay: bool,
    /// `None` once the upload has ended.
    writer: Option<(BodyWriter, Work)>,
    /// With the bytes that were read ahead of hyper, and so have been counted.
    relay: Option<Box<(Pump, u64)>>,
    /// hyper says 100 as soon as the body is read, so it is left unread until the app says so, or this timer ends.
    continue_timer: Option<Pin<Box<Sleep>>>,
    app: Arc<App>,
    lease: Arc<Lease>,
    received: u64,
    has_unsent_data: bool,
    /// The peer has sent all of it.
    is_whole: bool,
    end: Option<UploadEnd>,
    /// Since when it is the app's turn, to take more or to respond.
    waiting_for_app_since: Option<Instant>,
    task: Option<Waker>,
}

impl Upload {
    /// Sends what has arrived already. Returns a task if there is more to do.
    pub(super) fn start(
        UploadPlan { body, length, expects_continue, may_relay }: UploadPlan,
        writer: BodyWriter,
        app: Arc<App>,
        lease: Arc<Lease>,
        work: Work,
    ) -> (Self, Option<UploadTask>) {
        let state = State {
            body,
            length,
            may_relay,
            writer: Some((writer, work)),
            relay: None,
            continue_timer: expects_continue.then(|| Box::pin(sleep(CONTINUE_TIMEOUT))),
            app,
            lease,
            received: 0,
            has_unsent_data: false,
            is_whole: false,
            end: None,
            waiting_for_app_since: None,
            task: None,
        };
        let shared = Arc::new(Shared { state: state.into(), ended: Notify::new() });
        let task = UploadTask(shared.clone());
        let is_pending = task.poll(&mut Context::from_waker(Waker::noop()), None).is_pending();
        (Self(shared), is_pending.then_some(task))
    }

    /// The app has sent 100 Continue.
    pub fn proceed(&self) {
        let mut state = lock(&self.0.state);
        state.continue_timer = None;
        state.task.take().into_iter().for_each(Waker::wake);
    }

    pub fn abort(&self) {
        self.0.finish(&mut lock(&self.0.state), UploadEnd::Abandoned);
    }

    /// The bytes that the peer has sent so far.
    pub fn received(&self) -> u64 {
        lock(&self.0.state).received
    }

    /// Whether the peer has sent all of it.
    pub fn is_whole(&self) -> bool {
        lock(&self.0.state).is_whole
    }

    fn end(&self) -> Option<UploadEnd> {
        lock(&self.0.state).end
    }

    /// Whether all of it has been written to the app.
    pub fn is_sent(&self) -> bool {
        self.end() == Some(UploadEnd::Sent)
    }

    /// Whether it ended before the peer had sent all of it.
    pub fn is_cut_short(&self) -> bool {
        self.end().is_some() && !self.is_whole()
    }

    pub fn refusal(&self) -> Option<Refusal> {
        if let Some(UploadEnd::Refused(refusal)) = self.end() { Some(refusal) } else { None }
    }

    /// Since when it is the app's turn, to take more or to respond. `None` while we wait for the peer.
    pub fn waiting_for_app_since(&self) -> Option<Instant> {
        lock(&self.0.state).waiting_for_app_since
    }

    pub async fn ended(&self) {
        while self.end().is_none() {
            self.0.ended.notified().await;
        }
    }

    /// Waits until it ends, or until a whole `pause` passes in which none of it moves.
    pub async fn ended_or_idle(&self, pause: Duration) {
        let progress = || (self.received(), self.waiting_for_app_since());
        let mut before = progress();
        while timeout(pause, self.ended()).await.is_err() && std::mem::replace(&mut before, progress()) != before {}
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        self.abort();
    }
}

impl UploadTask {
    /// Ready at the upload's end, with whether the relay found that the peer has disconnected.
    pub fn poll(&self, cx: &mut Context<'_>, peer: Option<PeerSocket<'_>>) -> Poll<bool> {
        let state = &mut *lock(&self.0.state);
        let mut written = 0;
        match state.poll(cx, peer, &mut written) {
            Poll::Ready(end) => self.0.finish(state, end),
            Poll::Pending => {
                state.note_turn(state.is_blocked(), written);
                state.task = Some(cx.waker().clone());
            }
        }
        state.end.map_or(Poll::Pending, |end| Poll::Ready(end == UploadEnd::PeerLeft))
    }

    /// Whether the relay waits for the peer, and so would see the peer's close.
    pub fn is_relay_reading(&self) -> bool {
        let state = lock(&self.0.state);
        state.relay.is_some() && !state.is_blocked()
    }

    /// Whether the relay takes over after the next chunk that hyper reads.
    pub fn is_due_for_relay(&self) -> bool {
        let state = lock(&self.0.state);
        state.may_relay && state.end.is_none()
    }

    /// Lets the upload go on without the peer's stream. One that the relay has taken over cannot, and ends.
    pub fn spawn(self) {
        tokio::spawn(poll_fn(move |cx| self.poll(cx, None)));
    }
}

impl Drop for UploadTask {
    fn drop(&mut self) {
        self.0.finish(&mut lock(&self.0.state), UploadEnd::Abandoned);
    }
}

impl Shared {
    /// The first end counts.
    fn finish(&self, state: &mut State, end: UploadEnd) {
        let Some((mut writer, work)) = state.writer.take() else { return };
        if end != UploadEnd::Sent {
            writer.abort(end == UploadEnd::WriteFailed);
        }
        if !state.is_whole {
            work.report(RequestEvent::BodyAbandoned);
        }
        state.lease.set_blocked(Direction::ToApp, false);
        (state.end, state.relay, state.waiting_for_app_since) = (Some(end), None, Some(Instant::now()));
        state.task.take().into_iter().for_each(Waker::wake);
        self.ended.notify_one();
    }
}

impl State {
    fn is_blocked(&self) -> bool {
        self.has_unsent_data || self.relay.as_ref().is_some_and(|relay| relay.0.is_blocked())
    }

    fn note_turn(&mut self, is_blocked: bool, written: u64) {
        if written > 0 {
            self.waiting_for_app_since = None;
        }
        self.lease.note_progress(written);
        self.waiting_for_app_since = is_blocked.then(|| self.waiting_for_app_since.unwrap_or_else(Instant::now));
        self.lease.set_blocked(Direction::ToApp, is_blocked);
    }

    fn poll(&mut self, cx: &mut Context<'_>, mut peer: Option<PeerSocket<'_>>, written: &mut u64) -> Poll<UploadEnd> {
        loop {
            // One frame at a time, so that a stalled upload holds no more than that.
            let wants_frame = !self.has_unsent_data && !self.is_whole && self.relay.is_none() && self.end.is_none();
            let frame = if wants_frame { self.poll_frame(cx, peer.as_mut()) } else { Poll::Ready(Ok(())) };
            if let Poll::Ready(Err(refusal)) = frame {
                return Poll::Ready(UploadEnd::Refused(refusal));
            }
            let Some((writer, _)) = &mut self.writer else { return Poll::Ready(UploadEnd::Abandoned) };
            let flushed = writer.poll_flush(cx, written);
            self.has_unsent_data = flushed.is_pending();
            match ready!(flushed) {
                Err(_) => return Poll::Ready(UploadEnd::WriteFailed),
                Ok(()) if self.is_whole => return Poll::Ready(UploadEnd::Sent),
                Ok(()) if self.relay.is_some() => return self.poll_relay(cx, peer, written),
                Ok(()) if frame.is_pending() => return Poll::Pending,
                Ok(()) => {}
            }
        }
    }

    /// Gives the writer the next frame that hyper has read.
    fn poll_frame(&mut self, cx: &mut Context<'_>, peer: Option<&mut PeerSocket<'_>>) -> Poll<Result<(), Refusal>> {
        if let Some(timer) = &mut self.continue_timer {
            ready!(timer.as_mut().poll(cx));
            self.continue_timer = None;
        }
        let frame = ready!(Pin::new(&mut self.body).poll_frame(cx)).transpose().map_err(|_| Refusal::BadBody)?;
        let (rules, Some((writer, _))) = (&self.app.settings.http, &mut self.writer) else { return Poll::Pending };
        let mut trailers = HeaderMap::new();
        match frame.map(|frame| frame.into_data().map_err(|frame| frame.into_trailers().unwrap_or_default())) {
            Some(Ok(data)) => {
                self.received += data.len() as u64;
                if rules.max_body_size.is_some_and(|limit| self.received > limit) {
                    return Poll::Ready(Err(Refusal::BodyTooLarge));
                }
                let left = self.length.map(|length| length.checked_sub(self.received).ok_or(Refusal::BadBody));
                let left = left.transpose()?;
                if let Some((peer, left @ 1..)) = peer.zip(left).filter(|_| self.may_relay)
                    && peer.last_read.ends_with(&data)
                {
                    let pump = Pump::exactly(left);
                    let pump = if self.app.settings.timeouts.response.is_some() { pump.in_small_steps() } else { pump };
                    self.relay = Some(Box::new((pump, peer.stream.unread().len() as u64)));
                    *peer.is_parser_behind = true;
                }
                writer.push(data);
                // Over HTTP/2, trailers may follow a body of known length.
                self.is_whole = self.body.is_end_stream() || left == Some(0) && matches!(writer, BodyWriter::Http1(_));
            }
            Some(Err(fields)) => (trailers, self.is_whole) = (fields, true),
            None => self.is_whole = true,
        }
        if self.is_whole && self.length.is_some_and(|length| length != self.received) {
            self.is_whole = false;
            return Poll::Ready(Err(Refusal::BadBody));
        } else if self.is_whole {
            rules.header_filter().clean_trailers(&mut trailers);
            writer.end(trailers);
        }
        Poll::Ready(Ok(()))
    }

    fn poll_relay(&mut self, cx: &mut Context<'_>, peer: Option<PeerSocket<'_>>, written: &mut u64) -> Poll<UploadEnd> {
        let (Some(peer), Some((pump, counted)), Some((BodyWriter::Http1(writer), _))) =
            (peer, self.relay.as_deref_mut(), &mut self.writer)
        else {
            return Poll::Ready(UploadEnd::Abandoned);
        };
        let (end, taken) = writer
            .relay_body(|app| (pump.poll(cx, peer.stream, app, &self.app.upstream.pipes), pump.bytes_taken(cx, app)));
        self.lease.note_progress(taken);
        let moved = pump.take_written();
        peer.bytes_received.add(moved.saturating_sub(*counted));
        (*counted, *written, self.received) = (counted.saturating_sub(moved), *written + moved, self.received + moved);
        self.is_whole = end == Poll::Ready(PumpEnd::Done);
        end.map(|end| match end {
            PumpEnd::Done => UploadEnd::Sent,
            PumpEnd::SourceClosed | PumpEnd::ReadFailed => UploadEnd::PeerLeft,
            PumpEnd::WriteFailed => UploadEnd::WriteFailed,
        })
    }
}
