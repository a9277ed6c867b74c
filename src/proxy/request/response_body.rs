//! A response's body on its way to the peer.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::Version;
use hyper::body::{Body, Frame, Incoming, SizeHint};

use super::exchange::Exchange;
use crate::proxy::body::{Backlog, Chunk};
use crate::proxy::mailbox::Report;
use crate::proxy::upstream::Cause;

pub struct ResponseBody {
    source: Source,
    /// Made for the first chunk that needs it.
    backlog: Option<Arc<Backlog>>,
    /// The app refused an upload with a body that ends at the close. The unread upload makes that close a reset.
    ends_with_reset: bool,
    exchange: Exchange,
}

enum Source {
    App(Incoming),
    Own(Bytes),
    Failed(Option<hyper::Error>),
}

impl ResponseBody {
    pub(super) fn from_app(incoming: Incoming, mut exchange: Exchange, ends_with_reset: bool) -> Self {
        exchange.is_complete = incoming.is_end_stream();
        Self { source: Source::App(incoming), backlog: None, ends_with_reset, exchange }
    }

    pub(super) fn own(text: String, exchange: Exchange) -> Self {
        Self { source: Source::Own(text.into()), backlog: None, ends_with_reset: false, exchange }
    }

    fn chunk(&mut self, bytes: Bytes) -> Chunk {
        self.exchange.body_bytes += bytes.len() as u64;
        let (work, is_http2) = (&self.exchange.work, self.exchange.version == Version::HTTP_2);
        if self.is_end_stream() && !is_http2 {
            return Chunk::untracked(bytes);
        }
        // Over HTTP/1, the connection sees for itself that a write is blocked.
        let new_backlog = || Backlog::new((is_http2 && !work.is_endless()).then(|| work.another()));
        self.backlog.get_or_insert_with(new_backlog).track(bytes)
    }

    fn note_cut(&mut self, error: &hyper::Error) {
        let exchange = &mut self.exchange;
        // A refused upload aborts the app's connection, which is no fault of the app's.
        match exchange.upload_refusal() {
            Some(refusal) => exchange.reason = Some(refusal.explanation().reason),
            None => {
                exchange.reason = Some(Cause::BodyCut.explanation().reason);
                exchange.app.note_failure(&Cause::BodyCut.with_error(error));
            }
        }
        if exchange.version == Version::HTTP_10 {
            exchange.work.report(Report::ResponseCut);
        }
    }
}

impl Body for ResponseBody {
    type Data = Chunk;
    type Error = hyper::Error;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<hyper::Result<Frame<Chunk>>>> {
        let this = self.get_mut();
        if let Some(backlog) = &this.backlog {
            ready!(backlog.poll_room(cx));
        }
        let frame = match (&mut this.source, &mut this.exchange.connection) {
            (Source::Own(text), _) => (!text.is_empty()).then(|| Ok(Frame::data(std::mem::take(text)))),
            (Source::Failed(error), _) => return Poll::Ready(error.take().map(Err)),
            (Source::App(_), None) => None,
            (Source::App(incoming), Some(connection)) => {
                let frame = ready!(connection.poll_frame(cx, incoming));
                let is_last = |frame: &Frame<Bytes>| frame.is_trailers() || incoming.is_end_stream();
                this.exchange.is_complete = frame.as_ref().is_none_or(|frame| frame.as_ref().is_ok_and(is_last));
                frame
            }
        };
        match frame {
            Some(Err(_)) if this.ends_with_reset => Poll::Ready(None),
            Some(Err(error)) => {
                this.note_cut(&error);
                this.source = Source::Failed(Some(error));
                // On an error hyper drops what it has queued, so let it write that first.
                cx.waker().wake_by_ref();
                Poll::Pending
            }
            Some(Ok(frame)) => Poll::Ready(Some(Ok(frame.map_data(|bytes| this.chunk(bytes))))),
            None => Poll::Ready(None),
        }
    }

    fn is_end_stream(&self) -> bool {
        match &self.source {
            Source::App(incoming) => incoming.is_end_stream(),
            Source::Own(text) => text.is_empty(),
            Source::Failed(_) => false,
        }
    }

    fn size_hint(&self) -> SizeHint {
        match &self.source {
            Source::App(incoming) => incoming.size_hint(),
            Source::Own(text) => SizeHint::with_exact(text.len() as u64),
            Source::Failed(_) => SizeHint::default(),
        }
    }
}
