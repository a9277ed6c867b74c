//! `/metrics` and `/healthz`, for loopback and for allowed peers.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http::header::{CONTENT_TYPE, HeaderValue};
use http::{Method, Response, StatusCode};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::sync::{Semaphore, mpsc};
use tracing::warn;

use super::command::{self, DaemonCommand};
use super::listener_runtime::ListenerRuntime;
use crate::observe::metrics;
use crate::observe::throttle::Throttle;
use crate::policy::peers::{AllowList, Peer};
use crate::proxy::listener::Accepted;
use crate::proxy::request::plain_text;
use crate::sync::lock;

/// Scrapes are outside `max_connections`, so that an overload can be seen, and have small limits of their own.
const MAX_SCRAPES: usize = 16;
const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct MetricsServer {
    commands: mpsc::Sender<DaemonCommand>,
    scrapes: Arc<Semaphore>,
    lists: Arc<[AllowList]>,
    refusals: Arc<Mutex<Throttle>>,
}

impl MetricsServer {
    pub(super) fn new(commands: mpsc::Sender<DaemonCommand>) -> Self {
        Self {
            commands,
            scrapes: Arc::new(Semaphore::new(MAX_SCRAPES)),
            lists: Arc::default(),
            refusals: Arc::default(),
        }
    }

    pub fn with_allow_lists(&self, served: &[ListenerRuntime]) -> Self {
        Self { lists: served.iter().map(|runtime| runtime.listener.allow.clone()).collect(), ..self.clone() }
    }

    /// One request per connection, so each is checked against the allow-list.
    pub fn dispatch(&self, accepted: Accepted) {
        let peer = Peer::new(accepted.from.ip());
        if !peer.ip().is_loopback() && self.lists.iter().all(|list| list.admit(peer).is_none()) {
            if let Some(skipped) = lock(&self.refusals).admit() {
                warn!(%peer, "refused {peer} on metrics_listen, which serves only loopback and allowed peers{skipped}");
            }
            return;
        }
        let Ok(scrape) = self.scrapes.clone().try_acquire_owned() else { return };
        let Ok(socket) = TcpStream::from_std(accepted.socket) else { return };
        let commands = self.commands.clone();
        tokio::spawn(async move {
            let service = service_fn(|request| answer(request.into_parts().0, &commands));
            let mut builder = http1::Builder::new();
            builder.keep_alive(false).max_buf_size(16 << 10).auto_date_header(false);
            let _ = tokio::time::timeout(TIMEOUT, builder.serve_connection(TokioIo::new(socket), service)).await;
            drop(scrape);
        });
    }
}

async fn answer(
    head: http::request::Parts,
    commands: &mpsc::Sender<DaemonCommand>,
) -> Result<Response<String>, Infallible> {
    let path = head.uri.path();
    if !matches!(head.method, Method::GET | Method::HEAD) || !matches!(path, "/metrics" | "/healthz") {
        return Ok(plain_text(StatusCode::NOT_FOUND, "try GET /metrics or GET /healthz\n".into()));
    }
    if path == "/healthz" && command::is_serving(commands).await {
        return Ok(plain_text(StatusCode::OK, "ok\n".into()));
    }
    Ok(match command::ask_for_report(commands).await {
        None => plain_text(StatusCode::SERVICE_UNAVAILABLE, "stopping\n".into()),
        Some(report) => {
            let mut response = plain_text(StatusCode::OK, report.into_metrics().await);
            response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(metrics::CONTENT_TYPE));
            response
        }
    })
}
