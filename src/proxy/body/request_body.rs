//! A request's body on its way to the app: measured against the limit, with its trailers cleaned.

use std::error::Error;
use std::pin::Pin;
use std::sync::{Arc, Mutex, Weak};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use hyper::body::{Body, Frame, SizeHint};
use tokio::time::{Sleep, sleep};

use super::backlog::Chunk;
use super::upload::Upload;
use crate::policy::refusal::Refusal;
use crate::proxy::budget::Lease;
use crate::proxy::hyper_compat::small_frames::PeerBody;
use crate::proxy::mailbox::{RequestEvent, Work};
use crate::settings::AppSettings;
use crate::sync::lock;

/// Many apps never send 100 Continue, and just wait for the body.
const CONTINUE_TIMEOUT: Duration = Duration::from_secs(1);

/// The default is no body.
#[derive(Default)]
pub struct RequestBody(Option<Box<IncomingUpload>>);

struct IncomingUpload {
    incoming: PeerBody,
    app: Arc<AppSettings>,
    upload: Arc<Upload>,
    work: Work,
    waits_for_continue: bool,
    /// Starts when the head is on its way to the app.
    continue_timer: Option<Pin<Box<Sleep>>>,
    reclaimed: Weak<Mutex<RequestBody>>,
}

impl RequestBody {
    pub(in crate::proxy) fn new(
        incoming: PeerBody,
        app: Arc<AppSettings>,
        lease: Arc<Lease>,
        work: Work,
    ) -> (Self, Arc<Upload>) {
        let upload = Arc::new(Upload::new(lease));
        (
            Self(Some(Box::new(IncomingUpload {
                incoming,
                app,
                upload: upload.clone(),
                work,
                waits_for_continue: false,
                continue_timer: None,
                reclaimed: Weak::new(),
            }))),
            upload,
        )
    }

    pub fn upload(&self) -> Option<&Arc<Upload>> {
        self.0.as_ref().map(|source| &source.upload)
    }

    /// hyper never gives a body back. So for as long as the result is kept, dropping this body moves it there instead.
    pub fn reclaim_on_drop(&mut self) -> Arc<Mutex<Self>> {
        let place = Arc::default();
        self.0.iter_mut().for_each(|source| source.reclaimed = Arc::downgrade(&place));
        place
    }

    /// For `Expect: 100-continue`. hyper says 100 as soon as the body is read, so it is left unread until the app says so.
    pub fn wait_for_continue(&mut self) {
        self.0.iter_mut().for_each(|source| source.waits_for_continue = true);
    }
}

impl IncomingUpload {
    fn check(&mut self, frame: hyper::Result<Frame<Bytes>>) -> Result<Frame<Chunk>, Refusal> {
        let mut frame = frame.map_err(|_| Refusal::BadBody)?;
        let rules = &self.app.http;
        let length = self.upload.add_length(frame.data_ref().map_or(0, Bytes::len));
        if rules.max_body_size.is_some_and(|limit| length > limit) {
            return Err(Refusal::BodyTooLarge);
        }
        if let Some(trailers) = frame.trailers_mut() {
            rules.header_filter().clean_trailers(trailers);
        }
        let frame = frame.map_data(|bytes| self.upload.backlog.track(bytes));
        // hyper asks for nothing after trailers, or after the length that was announced.
        if frame.is_trailers() || self.incoming.size_hint().exact() == Some(0) || self.incoming.is_end_stream() {
            self.upload.mark_whole();
        }
        Ok(frame)
    }
}

impl Drop for RequestBody {
    fn drop(&mut self) {
        let Some(mut source) = self.0.take() else { return };
        if let Some(place) = std::mem::take(&mut source.reclaimed).upgrade() {
            lock(&place).0 = Some(source);
            return;
        }
        source.upload.mark_abandoned();
        if !source.upload.is_whole() {
            source.work.report(RequestEvent::BodyAbandoned);
        }
        if source.upload.is_relayed() {
            source.upload.keep_until_done(source.incoming);
        }
    }
}

impl Body for RequestBody {
    type Data = Chunk;
    type Error = Box<dyn Error + Send + Sync>;

    /// An error makes hyper abort the request, so the app never takes a part for the whole.
    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Chunk>, Self::Error>>> {
        let Some(source) = &mut self.0 else { return Poll::Ready(None) };
        if source.upload.is_relayed() {
            return Poll::Pending;
        }
        if source.waits_for_continue && !source.upload.has_continue() {
            ready!(source.continue_timer.get_or_insert_with(|| Box::pin(sleep(CONTINUE_TIMEOUT))).as_mut().poll(cx));
        }
        ready!(source.upload.backlog.poll_room(cx));
        let Some(frame) = ready!(Pin::new(&mut source.incoming).poll_frame(cx)) else {
            source.upload.mark_whole();
            return Poll::Ready(None);
        };
        Poll::Ready(Some(source.check(frame).map_err(|refusal| {
            source.upload.mark_refused(refusal);
            refusal.explanation().text.into()
        })))
    }

    fn is_end_stream(&self) -> bool {
        self.0.as_ref().is_none_or(|source| source.upload.is_whole() && source.incoming.is_end_stream())
    }

    fn size_hint(&self) -> SizeHint {
        self.0.as_ref().map_or(SizeHint::with_exact(0), |source| source.incoming.size_hint())
    }
}
