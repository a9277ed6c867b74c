//! One HTTP connection to the app. It carries one request at a time, over HTTP/2 too, so that a slow client cannot
//! hold up another through a shared window.

use std::error::Error;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use http::header::{HOST, HeaderValue, TRANSFER_ENCODING};
use http::uri::{Authority, Scheme};
use http::{Request, Response, Uri, Version};
use hyper::body::{Body, Incoming};
use hyper::client::conn::{TrySendError, http1, http2};
use hyper::rt::Executor;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::app_io::{AppIo, Signs};
use super::spare::Spare;
use super::{Cause, Failure};
use crate::proxy::io::Stream;
use crate::sync::lock;

enum Sender<B> {
    Http1(http1::SendRequest<B>),
    Http2(http2::SendRequest<B>),
}

/// Dropping it lets a request under way finish, and then closes it.
pub struct Connection<B> {
    sender: Sender<B>,
    signs: Arc<Signs>,
    /// The one that holds the socket.
    task: JoinHandle<()>,
    spare: Box<Spare>,
}

/// Over HTTP/2, the socket is in the first task that hyper starts, and not in the future that it returns.
#[derive(Clone, Default)]
struct KeepFirst(Arc<Mutex<Option<JoinHandle<()>>>>);

impl<F: Future<Output = ()> + Send + 'static> Executor<F> for KeepFirst {
    fn execute(&self, future: F) {
        let task = tokio::spawn(future);
        lock(&self.0).get_or_insert(task);
    }
}

pub struct SendError<B> {
    pub failure: Failure,
    /// The request, if it is safe to send again.
    pub again: Option<Request<B>>,
}

impl<B> Connection<B>
where
    B: Body<Data = Bytes, Error: Into<Box<dyn Error + Send + Sync>>> + Default + Send + Unpin + 'static,
{
    pub async fn open(stream: Stream, is_http2: bool) -> Result<Self, Failure> {
        let signs = Arc::new(Signs::default());
        let io = TokioIo::new(AppIo::new(stream, signs.clone()));
        let failed = |error| Cause::Closed.with_error(&error);
        let (sender, task) = if is_http2 {
            let executor = KeepFirst::default();
            let mut builder = http2::Builder::new(executor.clone());
            builder.initial_stream_window_size(256 << 10).initial_connection_window_size(256 << 10);
            builder.max_send_buf_size(64 << 10).max_header_list_size(256 << 10);
            let (sender, connection) = builder.handshake(io).await.map_err(failed)?;
            executor.execute(async { drop(connection.await) });
            let task = lock(&executor.0).take();
            (Sender::Http2(sender), task.expect("a task has just been started"))
        } else {
            let (sender, connection) =
                http1::Builder::new().title_case_headers(true).handshake(io).await.map_err(failed)?;
            (Sender::Http1(sender), tokio::spawn(async { drop(connection.with_upgrades().await) }))
        };
        Ok(Self { sender, signs, task, spare: Box::default() })
    }

    /// A request comes back with the error if none of it was written or, with `can_repeat`, if the connection ended
    /// with no sign that the app took it.
    pub async fn send(
        &mut self,
        mut request: Request<B>,
        can_repeat: bool,
    ) -> Result<Response<Incoming>, Box<SendError<B>>> {
        if can_repeat {
            self.spare.keep(&request);
        }
        self.signs.has_answered.store(false, Relaxed);
        let answer = match &mut self.sender {
            Sender::Http1(sender) => {
                // Without this, hyper drops the body of a GET.
                if request.body().size_hint().exact().is_none() {
                    request.headers_mut().insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
                }
                sender.try_send_request(request).await
            }
            Sender::Http2(sender) => {
                move_host_to_uri(&mut request);
                Box::pin(sender.try_send_request(request)).await
            }
        };
        answer.map_err(|error| Box::new(self.explain(error, can_repeat)))
    }

    fn explain(&self, mut error: TrySendError<Request<B>>, can_repeat: bool) -> SendError<B> {
        let unsent = error.take_message();
        let error = error.into_error();
        let of_http2 = error.source().and_then(|source| source.downcast_ref::<h2::Error>());
        let is_unanswered = match of_http2 {
            // Settings and pings are bytes too, so only the kind of error tells.
            Some(error) => !error.is_reset() || error.reason() == Some(h2::Reason::REFUSED_STREAM),
            None => self.is_http2() || !self.signs.has_answered.load(Relaxed),
        };
        let is_garbled = error.is_parse() || of_http2.is_some_and(h2::Error::is_library);
        let failure = if is_garbled { Cause::Protocol } else { Cause::Closed }.with_error(&error);
        SendError { failure, again: unsent.or_else(|| (can_repeat && is_unanswered).then(|| self.spare.rebuild())?) }
    }
}

impl<B> Connection<B> {
    pub fn is_http2(&self) -> bool {
        matches!(self.sender, Sender::Http2(_))
    }

    pub(super) fn is_ready(&self) -> bool {
        let is_ready = match &self.sender {
            Sender::Http1(sender) => sender.is_ready(),
            Sender::Http2(sender) => sender.is_ready(),
        };
        is_ready && !self.signs.is_broken.load(Relaxed)
    }

    pub(super) fn has_grown(&self) -> bool {
        self.signs.has_grown.load(Relaxed)
    }

    /// Whether part of a request still waits for the app to take it.
    pub fn is_blocked(&self) -> bool {
        self.signs.is_blocked.load(Relaxed)
    }

    /// Lets an upload go on after its answer, until it ends or a whole `pause` passes in which the app gets none of it.
    pub fn finish(self, pause: Duration) {
        let Self { signs, mut task, .. } = self;
        tokio::spawn(async move {
            signs.has_taken.store(false, Relaxed);
            while timeout(pause, &mut task).await.is_err() && signs.has_taken.swap(false, Relaxed) {}
            task.abort();
        });
    }

    /// Closes it now, whatever is under way.
    pub fn abort(self) {
        self.task.abort();
    }
}

fn move_host_to_uri<B>(request: &mut Request<B>) {
    let Some(host) = request.headers_mut().remove(HOST) else { return };
    let mut parts = request.uri().clone().into_parts();
    parts.scheme = Some(Scheme::HTTP);
    parts.authority = Authority::from_maybe_shared(host).ok();
    if let Ok(uri) = Uri::from_parts(parts) {
        *request.uri_mut() = uri;
    }
    *request.version_mut() = Version::HTTP_2;
}

/// The app's socket, after its 101.
pub async fn take_over(upgrade: OnUpgrade) -> Option<Stream> {
    let parts = upgrade.await.ok()?.downcast::<TokioIo<AppIo>>().ok()?;
    let mut stream = parts.io.into_inner().stream;
    stream.put_back(&parts.read_buf);
    Some(stream)
}
