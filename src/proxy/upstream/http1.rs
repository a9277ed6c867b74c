//! The client towards an HTTP/1 app. It holds no buffer between requests, or while it waits.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::net::Shutdown;
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker, ready};

use bytes::{Buf, Bytes};
use http::header::TRAILER;
use http::{HeaderMap, HeaderName, Method, request, response};
use hyper::body::Frame;
use socket2::SockRef;
use tokio::io::AsyncWrite;
use tokio::task::coop::unconstrained;

use super::failure::{Cause, Failure, Retry, SendError};
use crate::policy::fields::{may_be_trailer, tokens};
use crate::proxy::budget::{ReadSize, Share};
use crate::proxy::http1::Malformed;
use crate::proxy::http1::body::{CHUNK_END, Decoded, Decoder, chunk_start, last_chunk};
use crate::proxy::http1::head::{EndOfHead, parse_response, write_request};
use crate::proxy::stream::Stream;
use crate::sync::lock;

const MAX_RESPONSE_HEAD: usize = 512 * 1024;

/// Shared with the [`BodyWriter`], since an upload may go on while the response is read.
struct Socket {
    stream: Stream,
    /// The upload has failed, so the end of the stream is not the end of a response.
    is_broken: bool,
}

pub struct Client {
    socket: Arc<Mutex<Socket>>,
    read_size: ReadSize,
    /// The head of a request without a body, until it is written.
    unsent: Vec<u8>,
    retry: Retry,
    end_of_head: EndOfHead,
    is_head_request: bool,
    body: Decoder,
    is_keep_alive: bool,
}

impl Client {
    pub fn new(stream: Stream, share: Option<Arc<Share>>) -> Self {
        Self {
            socket: Arc::new(Mutex::new(Socket { stream, is_broken: false })),
            read_size: ReadSize::new(share),
            unsent: Vec::new(),
            retry: Retry::Always,
            end_of_head: EndOfHead::default(),
            is_head_request: false,
            body: Decoder::Length(0),
            is_keep_alive: true,
        }
    }

    /// If there is a body, its writer sends the head too, so that both can share a packet.
    pub fn start(&mut self, head: &request::Parts, length: Option<u64>) -> Option<BodyWriter> {
        let (bytes, is_keep_alive) = write_request(head, length);
        (self.is_keep_alive, self.is_head_request) = (is_keep_alive, head.method == Method::HEAD);
        self.body = Decoder::UntilClose;
        if length == Some(0) {
            (self.unsent, self.retry) = (bytes, Retry::Always);
            return None;
        }
        self.retry = Retry::Never;
        let announced = || tokens(&head.headers, &TRAILER).filter_map(|name| HeaderName::from_bytes(name).ok());
        let trailer_names = length.is_none().then(|| announced().filter(may_be_trailer).collect());
        Some(BodyWriter { socket: self.socket.clone(), queue: [bytes.into()].into(), trailer_names })
    }

    /// The next head, which may be a 1xx. When one arrives, `request_headers` is emptied and used for it.
    pub fn poll_head(
        &mut self,
        cx: &mut Context<'_>,
        request_headers: &mut HeaderMap,
    ) -> Poll<Result<response::Parts, SendError>> {
        let head = ready!(self.poll_head_bytes(cx)).map_err(|failure| SendError { failure, retry: self.retry })?;
        request_headers.clear();
        let head = parse_response(&head, self.is_head_request, std::mem::take(request_headers))
            .map_err(|Malformed(why)| SendError { failure: Cause::Protocol.because(why), retry: Retry::Never })?;
        if !head.parts.status.is_informational() {
            self.body = Decoder::new(head.framing);
            self.is_keep_alive &= head.is_keep_alive;
        }
        Poll::Ready(Ok(head.parts))
    }

    fn poll_head_bytes(&mut self, cx: &mut Context<'_>) -> Poll<Result<Bytes, Failure>> {
        let stream = &mut lock(&self.socket).stream;
        let closed = |error: io::Error| Cause::Closed.because(error);
        while !self.unsent.is_empty() {
            let written = ready!(Pin::new(&mut *stream).poll_write_vectored(cx, &[IoSlice::new(&self.unsent)]));
            self.unsent.drain(..written.map_err(closed)?);
            self.retry = Retry::IfIdempotent;
        }
        self.unsent = Vec::new();
        if self.retry == Retry::IfIdempotent && stream.is_tls() {
            ready!(Pin::new(&mut *stream).poll_flush(cx)).map_err(closed)?;
        }
        loop {
            let input = stream.unread_mut();
            if !input.is_empty() {
                self.retry = Retry::Never;
                // Some apps send an empty line after a body.
                input.advance(input.iter().take_while(|byte| matches!(byte, b'\r' | b'\n')).count());
                if !b"HTTP/".starts_with(&input[..input.len().min(5)]) {
                    return Poll::Ready(Err(Cause::Protocol.because("it does not start with HTTP/")));
                }
                if let Some(length) = self.end_of_head.find(input) {
                    return Poll::Ready(Ok(input.split_to(length)));
                }
                if input.len() > MAX_RESPONSE_HEAD {
                    return Poll::Ready(Err(Cause::Protocol.because("its head is over 512 KiB")));
                }
            }
            match ready!(stream.poll_read_start(cx, self.read_size.limit())).map_err(closed)? {
                0 => return Poll::Ready(Err(Cause::Closed.because("the response had no complete head"))),
                count => self.read_size.adapt(count),
            }
        }
    }

    pub fn poll_frame(&mut self, cx: &mut Context<'_>) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let Socket { stream, is_broken } = &mut *lock(&self.socket);
        loop {
            match self.body.decode(stream.unread_mut()).map_err(|Malformed(why)| io::Error::other(why))? {
                Decoded::Data(data) => return Poll::Ready(Some(Ok(Frame::data(data)))),
                Decoded::Trailers(trailers) => return Poll::Ready(Some(Ok(Frame::trailers(*trailers)))),
                Decoded::End => return Poll::Ready(None),
                Decoded::NeedMore => {}
            }
            match ready!(stream.poll_read_ahead(cx, self.read_size.limit()))? {
                0 if matches!(self.body, Decoder::UntilClose) && !*is_broken => self.body = Decoder::Length(0),
                0 => return Poll::Ready(Some(Err(io::Error::other("it closed the connection")))),
                count => self.read_size.adapt(count),
            }
        }
    }

    /// How much of the response's body is left, if that is known.
    pub fn remaining(&self) -> Option<u64> {
        if let Decoder::Length(length) = self.body { Some(length) } else { None }
    }

    /// Lends the stream to the relay, which returns how many bytes of a body of known length it has taken.
    pub fn relay_body(&mut self, relay: impl FnOnce(&mut Stream) -> u64) {
        if let Decoder::Length(length) = &mut self.body {
            *length -= relay(&mut lock(&self.socket).stream);
        }
    }

    /// For the end of a response. Returns whether both sides have agreed on another request.
    pub fn finish(&mut self) -> bool {
        self.read_size.reset();
        self.is_keep_alive && self.remaining() == Some(0)
    }

    /// Whether the app has neither closed the connection nor sent anything since its response.
    pub fn is_idle(&mut self) -> bool {
        let Socket { stream, is_broken } = &mut *lock(&self.socket);
        if *is_broken || !stream.unread().is_empty() {
            return false;
        }
        // A task that has used up its turn would be told `Pending` without a look at the socket.
        let read = pin!(unconstrained(poll_fn(|cx| {
            // A plain socket's readiness is enough, and costs less than a read. TLS may hold bytes of its own.
            if !stream.is_tls() && stream.poll_readable(cx).is_pending() {
                return Poll::Pending;
            }
            stream.poll_read_ahead(cx, 1)
        })));
        read.poll(&mut Context::from_waker(Waker::noop())).is_pending()
    }

    /// For a tunnel. `None` while an upload is still being written.
    pub fn into_stream(self) -> Option<Stream> {
        let mut stream = Arc::into_inner(self.socket)?.into_inner().ok()?.stream;
        let early = std::mem::take(stream.unread_mut());
        stream.put_back(&early);
        Some(stream)
    }
}

pub struct BodyWriter {
    socket: Arc<Mutex<Socket>>,
    queue: VecDeque<Bytes>,
    /// `Some` for a chunked body, with the trailers that its head has announced.
    trailer_names: Option<Vec<HeaderName>>,
}

impl BodyWriter {
    pub fn push(&mut self, data: Bytes) {
        match self.trailer_names {
            _ if data.is_empty() => {}
            Some(_) => self.queue.extend([chunk_start(data.len()).into(), data, CHUNK_END.into()]),
            None => self.queue.push_back(data),
        }
    }

    pub fn end(&mut self, trailers: &HeaderMap) {
        if let Some(names) = &self.trailer_names {
            let announced = trailers.iter().filter(|(name, _)| names.contains(name));
            let announced = announced.map(|(name, value)| (name.clone(), value.clone())).collect();
            self.queue.push_back(last_chunk(&announced).into());
        }
    }

    /// Ready once all that was pushed is in the socket. Adds what the app takes to `written`.
    pub fn poll_flush(&mut self, cx: &mut Context<'_>, written: &mut u64) -> Poll<io::Result<()>> {
        let stream = &mut lock(&self.socket).stream;
        while !self.queue.is_empty() {
            let mut slices = [IoSlice::new(&[]); 5];
            let used = slices.iter_mut().zip(&self.queue).map(|(slice, bytes)| *slice = IoSlice::new(bytes)).count();
            let mut count = ready!(Pin::new(&mut *stream).poll_write_vectored(cx, &slices[..used]))?;
            *written += count as u64;
            while let Some(whole) = self.queue.pop_front_if(|front| front.len() <= count) {
                count -= whole.len();
            }
            self.queue.iter_mut().take(1).for_each(|front| front.advance(count));
        }
        Pin::new(stream).poll_flush(cx)
    }

    /// Lends the stream to the relay, for the rest of a body of known length.
    pub fn relay_body<T>(&mut self, relay: impl FnOnce(&mut Stream) -> T) -> T {
        relay(&mut lock(&self.socket).stream)
    }

    /// Gives up on the body. After a failed write, the app's response can still be read.
    pub fn abort(&mut self, has_write_failed: bool) {
        let socket = &mut *lock(&self.socket);
        socket.is_broken = true;
        if !has_write_failed {
            let _ = SockRef::from(&socket.stream).shutdown(Shutdown::Both);
        }
    }
}
