//! A request's body on its way to the app: measured against the limit, with its trailers cleaned.

use std::error::Error;
use std::pin::Pin;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use tokio::sync::Notify;

use super::session::Busy;
use super::{Route, Session};
use crate::policy::refusal::Refusal;

#[derive(Clone, Copy, PartialEq, Eq)]
enum End {
    Whole,
    Refused(Refusal),
    /// The app stopped taking it.
    Abandoned,
}

/// How a body fares, for the request that it belongs to.
#[derive(Default)]
pub struct Upload {
    end: OnceLock<End>,
    ended: Notify,
}

impl Upload {
    fn finish(&self, end: End) {
        if self.end.set(end).is_ok() {
            self.ended.notify_one();
        }
    }

    pub fn is_whole(&self) -> bool {
        self.end.get() == Some(&End::Whole)
    }

    pub fn refusal(&self) -> Option<Refusal> {
        if let Some(&End::Refused(refusal)) = self.end.get() { Some(refusal) } else { None }
    }

    pub async fn ended(&self) {
        while self.end.get().is_none() {
            self.ended.notified().await;
        }
    }
}

/// The default is no body.
#[derive(Default)]
pub struct RequestBody(Option<Box<Flow>>);

struct Flow {
    incoming: Incoming,
    length: u64,
    route: Arc<Route>,
    upload: Arc<Upload>,
    busy: Busy,
}

impl RequestBody {
    pub fn new(incoming: Incoming, route: Arc<Route>, session: Arc<Session>) -> (Self, Arc<Upload>) {
        let upload = Arc::new(Upload::default());
        let flow = Flow { incoming, length: 0, route, upload: upload.clone(), busy: Busy::new(session, true) };
        (Self(Some(Box::new(flow))), upload)
    }
}

impl Flow {
    fn check(&mut self, frame: hyper::Result<Frame<Bytes>>) -> Result<Frame<Bytes>, Refusal> {
        let mut frame = frame.map_err(|_| Refusal::BadBody)?;
        let rules = &self.route.app.http;
        self.length += frame.data_ref().map_or(0, |data| data.len() as u64);
        if rules.max_body_size.is_some_and(|limit| self.length > limit) {
            return Err(Refusal::BodyTooLarge);
        }
        if let Some(trailers) = frame.trailers_mut() {
            rules.clean_trailers(trailers);
        }
        // hyper asks for nothing after trailers, or after the length that was announced.
        if frame.is_trailers() || self.incoming.size_hint().exact() == Some(0) || self.incoming.is_end_stream() {
            self.upload.finish(End::Whole);
        }
        Ok(frame)
    }
}

impl Drop for Flow {
    fn drop(&mut self) {
        self.upload.finish(End::Abandoned);
        if !self.upload.is_whole() {
            self.busy.session.has_unread_body.store(true, SeqCst);
        }
    }
}

impl Body for RequestBody {
    type Data = Bytes;
    type Error = Box<dyn Error + Send + Sync>;

    /// An error makes hyper abort the request, so the app never takes a part for the whole.
    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        let Some(flow) = &mut self.0 else { return Poll::Ready(None) };
        let Some(frame) = ready!(Pin::new(&mut flow.incoming).poll_frame(cx)) else {
            flow.upload.finish(End::Whole);
            return Poll::Ready(None);
        };
        Poll::Ready(Some(flow.check(frame).map_err(|refusal| {
            flow.upload.finish(End::Refused(refusal));
            refusal.explanation().text.into()
        })))
    }

    fn is_end_stream(&self) -> bool {
        self.0.as_ref().is_none_or(|flow| flow.upload.is_whole() && flow.incoming.is_end_stream())
    }

    fn size_hint(&self) -> SizeHint {
        self.0.as_ref().map_or(SizeHint::with_exact(0), |flow| flow.incoming.size_hint())
    }
}
