//! A response's body on its way to the peer.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::{HeaderMap, Version};
use hyper::body::{Body, Frame, SizeHint};

use super::exchange::Exchange;
use crate::policy::response;
use crate::proxy::hyper_compat::backlog::{Backlog, Chunk};
use crate::proxy::upstream::{BodyError, Cause};

/// A stream's task is what can reset it, so for a longer body the task stays until the peer has taken the last byte.
const LONG_HTTP2_BODY: u64 = 128 * 1024;

#[expect(clippy::large_enum_variant, reason = "a box would cost every request an allocation")]
pub enum ResponseBody {
    Streamed(Streamed),
    /// Of this length. hyper writes only the head, and the relay the body.
    Relayed(u64),
}

pub struct Streamed {
    source: BodySource,
    /// Made for the first chunk that needs it.
    backlog: Option<Arc<Backlog>>,
    /// The app refused an upload with a body that ends at the close. The unread upload makes that close a reset.
    ends_with_reset: bool,
    exchange: Exchange,
}

enum BodySource {
    /// The exchange's connection.
    App,
    Own(Bytes),
    /// For an HTTP/1 peer. They wait until hyper has written all that comes before them.
    Trailers(Box<HeaderMap>),
    Failed(Option<BodyError>),
}

impl ResponseBody {
    pub(super) fn from_app(mut exchange: Exchange, ends_with_reset: bool) -> Self {
        exchange.is_complete = exchange.connection.as_ref().is_none_or(|connection| connection.has_body_ended());
        Self::Streamed(Streamed { source: BodySource::App, backlog: None, ends_with_reset, exchange })
    }

    pub(super) fn own(text: Bytes, exchange: Exchange) -> Self {
        Self::Streamed(Streamed { source: BodySource::Own(text), backlog: None, ends_with_reset: false, exchange })
    }

    pub(super) fn relayed(length: u64) -> Self {
        Self::Relayed(length)
    }
}

impl Streamed {
    fn is_source_empty(&self) -> bool {
        match &self.source {
            BodySource::App => self.exchange.is_complete,
            BodySource::Own(text) => text.is_empty(),
            BodySource::Trailers(_) | BodySource::Failed(_) => false,
        }
    }

    /// The backlog, if the body's end must wait until that is empty.
    fn holds_back_end(&self) -> Option<&Arc<Backlog>> {
        let is_long_stream = self.exchange.version == Version::HTTP_2 && self.exchange.body_bytes >= LONG_HTTP2_BODY;
        self.backlog.as_ref().filter(|_| is_long_stream)
    }

    fn chunk(&mut self, bytes: Bytes) -> Chunk {
        self.exchange.count_body(bytes.len() as u64);
        let (is_last, Exchange { work, lease, version, .. }) = (self.is_source_empty(), &self.exchange);
        let is_http2 = *version == Version::HTTP_2;
        if is_last && !is_http2 {
            return Chunk::untracked(bytes);
        }
        // An HTTP/1 connection sees for itself that a write is blocked, and a stream that has ended cannot be shed.
        let new_backlog = || {
            let work = (is_http2 && !work.is_endless()).then(|| work.another());
            Backlog::new((is_http2 && !is_last).then(|| lease.clone()), work)
        };
        self.backlog.get_or_insert_with(new_backlog).track(bytes)
    }

    fn poll_frame(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Chunk>, BodyError>>> {
        if let Some(backlog) = &self.backlog {
            ready!(backlog.poll_room(cx));
        }
        self.exchange.set_held_up(false);
        let frame = match (&mut self.source, &mut self.exchange.connection) {
            (BodySource::Own(text), _) => (!text.is_empty()).then(|| Ok(Frame::data(std::mem::take(text)))),
            (BodySource::Trailers(trailers), _) => {
                ready!(self.backlog.as_ref().map_or(Poll::Ready(()), |backlog| backlog.poll_empty(cx)));
                self.exchange.downstream.insertions.add_trailers(trailers);
                None
            }
            (BodySource::Failed(error), _) => return Poll::Ready(error.take().map(Err)),
            (BodySource::App, Some(connection)) if !self.exchange.is_complete => {
                let frame = ready!(connection.poll_frame(cx));
                match connection.has_body_ended() {
                    true => self.exchange.complete(),
                    false => self.exchange.set_held_up(true),
                }
                frame
            }
            (BodySource::App, _) => None,
        };
        match frame {
            Some(Err(_)) if self.ends_with_reset => Poll::Ready(None),
            Some(Err(error)) => {
                self.exchange.note_cut(&Cause::BodyCut.with_error(&*error));
                self.source = BodySource::Failed(Some(error));
                // On an error hyper drops what it has queued, so let it write that first.
                cx.waker().wake_by_ref();
                Poll::Pending
            }
            Some(Ok(frame)) => match frame.into_trailers() {
                Ok(mut trailers) => {
                    response::clean_extra_fields(&mut trailers);
                    if self.exchange.version != Version::HTTP_11 {
                        return Poll::Ready(Some(Ok(Frame::trailers(trailers))));
                    }
                    self.source = BodySource::Trailers(Box::new(trailers));
                    cx.waker().wake_by_ref();
                    Poll::Pending
                }
                Err(data) => Poll::Ready(Some(Ok(data.map_data(|bytes| self.chunk(bytes))))),
            },
            None => self.holds_back_end().map_or(Poll::Ready(()), |backlog| backlog.poll_empty(cx)).map(|()| None),
        }
    }
}

impl Body for ResponseBody {
    type Data = Chunk;
    type Error = BodyError;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Chunk>, BodyError>>> {
        match self.get_mut() {
            Self::Streamed(body) => body.poll_frame(cx),
            Self::Relayed(_) => Poll::Pending,
        }
    }

    fn is_end_stream(&self) -> bool {
        matches!(self, Self::Streamed(body) if body.is_source_empty() && body.holds_back_end().is_none())
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Relayed(length) => SizeHint::with_exact(*length),
            Self::Streamed(body) => match &body.source {
                BodySource::App => (body.exchange.connection.as_ref().and_then(|connection| connection.remaining()))
                    .map_or_else(SizeHint::default, SizeHint::with_exact),
                BodySource::Own(text) => SizeHint::with_exact(text.len() as u64),
                BodySource::Trailers(_) | BodySource::Failed(_) => SizeHint::default(),
            },
        }
    }
}
