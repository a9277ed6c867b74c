//! The client towards an h2c app. A connection carries one request at a time, so that a slow visitor cannot hold up
//! another through a shared window.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};

use bytes::Bytes;
use h2::client::{ResponseFuture, SendRequest};
use h2::{Reason, RecvStream, SendStream};
use http::header::{CONNECTION, CONTENT_LENGTH, HOST};
use http::uri::{Authority, Scheme};
use http::{HeaderMap, Method, Request, Uri, Version, request, response};
use hyper::body::Frame;
use tokio::task::AbortHandle;

use super::failure::{Cause, Failure, Retry, SendError};
use crate::proxy::http1::head::parse_length;
use crate::proxy::stream::Stream;

/// Dropping it closes the socket, whatever is under way.
pub struct Client {
    sender: SendRequest<Bytes>,
    task: AbortHandle,
    response: Option<ResponseFuture>,
    is_head_request: bool,
    body: Option<RecvStream>,
    remaining: Option<u64>,
}

impl Drop for Client {
    fn drop(&mut self) {
        self.task.abort();
    }
}

fn explain(error: &h2::Error, retry: Retry) -> SendError {
    SendError { failure: if error.is_library() { Cause::Protocol } else { Cause::Closed }.with_error(error), retry }
}

impl Client {
    pub async fn open(stream: Stream, window: u32) -> Result<Self, Failure> {
        let mut builder = h2::client::Builder::new();
        builder.initial_window_size(window).initial_connection_window_size(window).enable_push(false);
        builder.max_send_buffer_size(64 << 10).max_header_list_size(256 << 10);
        let (sender, connection) = builder.handshake(stream).await.map_err(|error| Cause::Closed.with_error(&error))?;
        let task = tokio::spawn(connection).abort_handle();
        Ok(Self { sender, task, response: None, is_head_request: false, body: None, remaining: None })
    }

    pub fn start(&mut self, head: &request::Parts, length: Option<u64>) -> Result<Option<BodyWriter>, SendError> {
        let (mut request, mut target) = (Request::new(()), head.uri.clone().into_parts());
        let mut headers = head.headers.clone();
        headers.remove(CONNECTION);
        target.scheme = Some(Scheme::HTTP);
        target.authority = headers.remove(HOST).and_then(|host| Authority::from_maybe_shared(host).ok());
        *request.uri_mut() = Uri::from_parts(target).unwrap_or_else(|_| head.uri.clone());
        (*request.method_mut(), *request.headers_mut()) = (head.method.clone(), headers);
        *request.version_mut() = Version::HTTP_2;
        let has_body = length != Some(0);
        let sent = self.sender.send_request(request, !has_body);
        let (response, stream) = sent.map_err(|error| explain(&error, Retry::Always))?;
        (self.response, self.is_head_request) = (Some(response), head.method == Method::HEAD);
        self.remaining = None;
        Ok(has_body.then_some(BodyWriter { stream, data: Bytes::new(), end: None }))
    }

    /// The next head, which may be a 1xx.
    pub fn poll_head(&mut self, cx: &mut Context<'_>) -> Poll<Result<response::Parts, SendError>> {
        let response = self.response.as_mut().expect("a request was started");
        if let Some(Ok(interim)) = ready!(response.poll_informational(cx)) {
            return Poll::Ready(Ok(interim.into_parts().0));
        }
        let (head, body) = (ready!(Pin::new(response).poll(cx)).map(http::Response::into_parts)).map_err(|error| {
            // Settings and pings are bytes too, so only the kind of error tells whether the app took the request.
            let is_unanswered = !error.is_reset() || error.reason() == Some(Reason::REFUSED_STREAM);
            explain(&error, if is_unanswered { Retry::IfIdempotent } else { Retry::Never })
        })?;
        self.remaining = match self.is_head_request || body.is_end_stream() {
            true => Some(0),
            false => head.headers.get(CONTENT_LENGTH).and_then(|length| parse_length(length.as_bytes())),
        };
        self.body = Some(body).filter(|body| !self.is_head_request && !body.is_end_stream());
        self.response = None;
        Poll::Ready(Ok(head))
    }

    pub fn poll_frame(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, h2::Error>>> {
        let Some(body) = &mut self.body else { return Poll::Ready(None) };
        let Some(data) = ready!(body.poll_data(cx)).transpose()? else {
            let trailers = ready!(body.poll_trailers(cx))?;
            self.body = None;
            return Poll::Ready(trailers.map(Frame::trailers).map(Ok));
        };
        let _ = body.flow_control().release_capacity(data.len());
        self.remaining = self.remaining.map(|left| left.saturating_sub(data.len() as u64));
        self.body.take_if(|body| body.is_end_stream());
        Poll::Ready(Some(Ok(Frame::data(data))))
    }

    pub fn remaining(&self) -> Option<u64> {
        self.remaining
    }

    /// Trailers may still follow a body of known length.
    pub fn has_body_ended(&self) -> bool {
        self.body.is_none()
    }

    pub fn is_idle(&mut self) -> bool {
        !self.task.is_finished()
            && matches!(self.sender.poll_ready(&mut Context::from_waker(Waker::noop())), Poll::Ready(Ok(())))
    }
}

pub struct BodyWriter {
    stream: SendStream<Bytes>,
    data: Bytes,
    /// The trailers, or an empty map, from the body's end until that is sent.
    end: Option<HeaderMap>,
}

impl BodyWriter {
    /// Only after a flush.
    pub fn push(&mut self, data: Bytes) {
        self.data = data;
    }

    pub fn end(&mut self, trailers: HeaderMap) {
        self.end = Some(trailers);
    }

    /// Ready once the app's window has taken all that was pushed. Adds what it takes to `written`.
    pub fn poll_flush(&mut self, cx: &mut Context<'_>, written: &mut u64) -> Poll<io::Result<()>> {
        while !self.data.is_empty() {
            self.stream.reserve_capacity(self.data.len());
            while self.stream.capacity() == 0 {
                ready!(self.stream.poll_capacity(cx)).and_then(Result::ok).ok_or(io::ErrorKind::BrokenPipe)?;
            }
            let piece = self.data.split_to(self.stream.capacity().min(self.data.len()));
            *written += piece.len() as u64;
            let is_last = self.end.take_if(|trailers| trailers.is_empty() && self.data.is_empty()).is_some();
            self.stream.send_data(piece, is_last).map_err(io::Error::other)?;
        }
        let ended = match self.end.take() {
            Some(trailers) if trailers.is_empty() => self.stream.send_data(Bytes::new(), true),
            Some(trailers) => self.stream.send_trailers(trailers),
            None => Ok(()),
        };
        Poll::Ready(ended.map_err(io::Error::other))
    }

    pub fn abort(&mut self) {
        self.stream.send_reset(Reason::CANCEL);
    }
}
