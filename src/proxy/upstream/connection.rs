//! One HTTP connection to the app, in either version. It carries one request at a time.

use std::error::Error;
use std::future::poll_fn;
use std::io;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::{HeaderMap, StatusCode, request, response};
use hyper::body::Frame;
use tokio_rustls::rustls::pki_types::ServerName;

use super::failure::{Failure, SendError};
use super::{http1, http2};
use crate::proxy::budget::{Cost, Share, cost};
use crate::proxy::stream::Stream;

pub type BodyError = Box<dyn Error + Send + Sync>;

/// What a request needs of a connection.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ConnectionKind {
    pub is_http2: bool,
    /// The name to ask for in TLS, if it depends on the request.
    pub server_name: Option<ServerName<'static>>,
}

/// Dropping it closes the socket, unless an HTTP/1 [`BodyWriter`] is still there.
pub struct Connection {
    client: Client,
    pub(super) kind: ConnectionKind,
    pub(super) cost: Cost,
}

enum Client {
    Http1(http1::Client),
    Http2(Box<http2::Client>),
}

impl Connection {
    /// Without a share of the budget, it makes only small reads.
    pub async fn open(stream: Stream, is_http2: bool, share: Option<Arc<Share>>) -> Result<Box<Self>, Failure> {
        let window = is_http2.then(|| share.as_ref().map_or(64 << 10, |share| share.budget.stream_window()));
        let cost = cost::app_connection(window, stream.is_tls());
        let client = match window {
            Some(window) => Client::Http2(Box::new(Box::pin(http2::Client::open(stream, window)).await?)),
            None => Client::Http1(http1::Client::new(stream, share)),
        };
        Ok(Box::new(Self { client, kind: ConnectionKind { is_http2, server_name: None }, cost }))
    }

    /// Begins a request whose body has this `length`, if that is known. Returns a writer unless it is 0.
    pub fn start(&mut self, head: &request::Parts, length: Option<u64>) -> Result<Option<BodyWriter>, SendError> {
        Ok(match &mut self.client {
            Client::Http1(client) => client.start(head, length).map(BodyWriter::Http1),
            Client::Http2(client) => client.start(head, length)?.map(|writer| BodyWriter::Http2(Box::new(writer))),
        })
    }

    /// The response's next head, which may be a 1xx. Once the app has sent one, `request_headers` may be gone.
    pub fn poll_head(
        &mut self,
        cx: &mut Context<'_>,
        request_headers: &mut HeaderMap,
    ) -> Poll<Result<response::Parts, SendError>> {
        match &mut self.client {
            Client::Http1(client) => client.poll_head(cx, request_headers),
            Client::Http2(client) => client.poll_head(cx),
        }
    }

    /// Sends a request without a body, and returns the head of the final response.
    pub async fn send(&mut self, head: &request::Parts) -> Result<response::Parts, SendError> {
        self.start(head, Some(0))?;
        loop {
            let response = poll_fn(|cx| self.poll_head(cx, &mut HeaderMap::new())).await?;
            if !is_interim(response.status) {
                return Ok(response);
            }
        }
    }

    /// The next part of the response's body.
    pub fn poll_frame(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        match &mut self.client {
            Client::Http1(client) => client.poll_frame(cx).map_err(Into::into),
            Client::Http2(client) => client.poll_frame(cx).map_err(Into::into),
        }
    }

    /// How much of the response's body is left, if that is known.
    pub fn remaining(&self) -> Option<u64> {
        match &self.client {
            Client::Http1(client) => client.remaining(),
            Client::Http2(client) => client.remaining(),
        }
    }

    pub fn has_body_ended(&self) -> bool {
        match &self.client {
            Client::Http1(client) => client.remaining() == Some(0),
            Client::Http2(client) => client.has_body_ended(),
        }
    }

    /// Lends an HTTP/1 stream to the relay, which returns how many bytes of the response's body it has taken.
    pub fn relay_body(&mut self, relay: impl FnOnce(&mut Stream) -> u64) {
        if let Client::Http1(client) = &mut self.client {
            client.relay_body(relay);
        }
    }

    pub fn is_http2(&self) -> bool {
        self.kind.is_http2
    }

    /// For the end of a response. Returns whether the connection may carry another request.
    pub(super) fn finish(&mut self) -> bool {
        match &mut self.client {
            Client::Http1(client) => client.finish(),
            Client::Http2(client) => client.has_body_ended(),
        }
    }

    /// Whether a kept connection can still take a request. A quiet socket costs no system call.
    pub(super) fn is_idle(&mut self) -> bool {
        match &mut self.client {
            Client::Http1(client) => client.is_idle(),
            Client::Http2(client) => client.is_idle(),
        }
    }

    /// For a tunnel. Its next bytes are those after the 101.
    pub fn into_stream(self) -> Option<Stream> {
        if let Client::Http1(client) = self.client { client.into_stream() } else { None }
    }
}

/// Whether another head follows one with this status.
pub fn is_interim(status: StatusCode) -> bool {
    status.is_informational() && status != StatusCode::SWITCHING_PROTOCOLS
}

/// Writes a request's body. After each [`Self::push`] it must be flushed.
pub enum BodyWriter {
    Http1(http1::BodyWriter),
    Http2(Box<http2::BodyWriter>),
}

impl BodyWriter {
    pub fn push(&mut self, data: Bytes) {
        match self {
            Self::Http1(writer) => writer.push(data),
            Self::Http2(writer) => writer.push(data),
        }
    }

    pub fn end(&mut self, trailers: HeaderMap) {
        match self {
            Self::Http1(writer) => writer.end(&trailers),
            Self::Http2(writer) => writer.end(trailers),
        }
    }

    /// Adds what the app takes to `written`.
    pub fn poll_flush(&mut self, cx: &mut Context<'_>, written: &mut u64) -> Poll<io::Result<()>> {
        match self {
            Self::Http1(writer) => writer.poll_flush(cx, written),
            Self::Http2(writer) => writer.poll_flush(cx, written),
        }
    }

    /// Ends the request with an error, so that the app never takes a part of the body for the whole.
    pub fn abort(&mut self, has_write_failed: bool) {
        match self {
            Self::Http1(writer) => writer.abort(has_write_failed),
            Self::Http2(writer) => writer.abort(),
        }
    }
}
