//! An answer's body on its way to the peer.

use std::pin::Pin;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use http::Version;
use hyper::body::{Body, Frame, Incoming, SizeHint};

use super::exchange::Exchange;
use super::session::Busy;
use crate::proxy::upstream::Cause;

pub struct ResponseBody {
    source: Source,
    /// The app refused an upload with a body that ends at the close. The unread upload makes that close a reset.
    ends_with_reset: bool,
    exchange: Exchange,
}

/// HTTP/2 queues a chunk until the peer's window opens. The connection is busy until then, though the body has ended.
pub struct Chunk {
    bytes: Bytes,
    _busy: Option<Busy>,
}

impl Buf for Chunk {
    fn remaining(&self) -> usize {
        self.bytes.len()
    }

    fn chunk(&self) -> &[u8] {
        &self.bytes
    }

    fn advance(&mut self, count: usize) {
        self.bytes.advance(count);
    }
}

enum Source {
    App(Incoming),
    Own(Bytes),
    Failed(Option<hyper::Error>),
}

impl ResponseBody {
    pub(super) fn from_app(incoming: Incoming, mut exchange: Exchange, ends_with_reset: bool) -> Self {
        exchange.is_complete = incoming.is_end_stream();
        Self { source: Source::App(incoming), ends_with_reset, exchange }
    }

    pub(super) fn own(text: String, exchange: Exchange) -> Self {
        Self { source: Source::Own(text.into()), ends_with_reset: false, exchange }
    }

    fn note_cut(&mut self, error: &hyper::Error) {
        let exchange = &mut self.exchange;
        // A refused upload aborts the app's connection, which is no fault of the app's.
        match exchange.upload.as_ref().and_then(|upload| upload.refusal()) {
            Some(refusal) => exchange.reason = Some(refusal.explanation().reason),
            None => {
                exchange.reason = Some(Cause::BodyCut.explanation().reason);
                exchange.route.note_failure(&Cause::BodyCut.with_error(error));
            }
        }
        exchange.session().must_reset.store(exchange.version == Version::HTTP_10, SeqCst);
    }
}

impl Body for ResponseBody {
    type Data = Chunk;
    type Error = hyper::Error;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<hyper::Result<Frame<Chunk>>>> {
        let this = self.get_mut();
        // hyper would queue 400 KiB more for a peer that has stopped reading. The socket wakes us when it moves.
        if this.exchange.version != Version::HTTP_2 && this.exchange.session().is_write_blocked.load(Relaxed) {
            return Poll::Pending;
        }
        let frame = match &mut this.source {
            Source::Own(text) => (!text.is_empty()).then(|| Ok(Frame::data(std::mem::take(text)))),
            Source::Failed(error) => return Poll::Ready(error.take().map(Err)),
            Source::App(incoming) => {
                let frame = ready!(Pin::new(&mut *incoming).poll_frame(cx));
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
            Some(Ok(frame)) => {
                this.exchange.body_bytes += frame.data_ref().map_or(0, |data| data.len() as u64);
                let is_queued = this.exchange.version == Version::HTTP_2;
                let busy = || is_queued.then(|| this.exchange.busy.for_queued_chunk()).flatten();
                Poll::Ready(Some(Ok(frame.map_data(|bytes| Chunk { bytes, _busy: busy() }))))
            }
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
