//! What is kept of an app's upstream from one request to the next, and over reloads that leave it alone.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout_at};

use super::connection::{Connection, ConnectionKind};
use super::connector;
use super::failure::{Cause, Failure};
use super::outage::Outage;
use super::pinned::PinnedConnections;
use super::pool::Pool;
use super::tls::{AppTls, NO_HANDSHAKE};
use crate::proxy::budget::Share;
use crate::proxy::relay::Pipes;
use crate::proxy::stream::Stream;
use crate::settings::AppSettings;

pub struct Upstream {
    pub pool: Arc<Pool>,
    pub pinned: Arc<PinnedConnections>,
    pub pipes: Arc<Pipes>,
    share: Arc<Share>,
    tls: Option<Box<AppTls>>,
    outage: Arc<Outage>,
    /// For `max_upstream_connections`. Idle connections hold none, so they give way when a new one is opened.
    slots: Option<Arc<Semaphore>>,
}

/// The right to one of `max_upstream_connections`.
pub type Slot = Option<OwnedSemaphorePermit>;

impl Upstream {
    pub fn new(app: &AppSettings, tls: Option<AppTls>, share: Arc<Share>) -> Self {
        Self {
            pool: Pool::new(&share),
            pinned: PinnedConnections::new(&share),
            pipes: Arc::new(Pipes::new(share.clone())),
            share,
            tls: tls.map(Box::new),
            outage: Arc::default(),
            slots: app.max_upstream_connections.map(|limit| Arc::new(Semaphore::new(limit))),
        }
    }

    /// Whether this one, which was made for `old`, serves `new` too. If not, its connections and sessions end with it.
    pub fn serves(&self, old: &AppSettings, new: &AppSettings, tls: Option<&AppTls>) -> bool {
        old.upstream == new.upstream
            && old.max_upstream_connections == new.max_upstream_connections
            && self.tls.as_deref() == tls
    }

    /// Closes the idle connections that are no longer worth keeping. Returns whether there were any.
    pub fn sweep(&self) -> bool {
        self.pipes.close_spares();
        self.pool.sweep() | self.pinned.sweep()
    }

    pub fn has_queue(&self) -> bool {
        self.slots.is_some()
    }

    /// First come, first served.
    pub async fn queue(&self) -> Slot {
        self.slots.clone()?.acquire_owned().await.ok()
    }

    /// `arrived` is when the request or the peer came, which is before any wait in the queue.
    pub async fn connect(&self, app: &AppSettings, arrived: Instant) -> Result<Stream, Failure> {
        self.outage.retry_until_deadline(app.timeouts.connect, arrived, || connector::once(app)).await
    }

    async fn connect_tls(&self, app: &AppSettings, tls: &AppTls, arrived: Instant) -> Result<Stream, Failure> {
        let was_accepted = AtomicBool::new(false);
        let connect = || async {
            let stream = connector::once(app).await?;
            was_accepted.store(true, Relaxed);
            tls.secure(stream).await
        };
        self.outage.retry_until_deadline(app.timeouts.connect, arrived, connect).await.map_err(|failure| match failure
            .cause
        {
            Cause::ConnectTimeout if was_accepted.load(Relaxed) => failure.cause.because(NO_HANDSHAKE),
            _ => failure,
        })
    }

    /// Whether the app has been down for all of `connect_timeout`, as far as is known.
    pub fn is_long_down(&self, app: &AppSettings) -> bool {
        self.outage.lasting(app.timeouts.connect).is_some()
    }

    /// For a request that would rather not wait for an app that [is long down](Self::is_long_down). `Ok` if it is back.
    pub async fn recheck(self: &Arc<Self>, app: &Arc<AppSettings>) -> Result<(), Failure> {
        let (upstream, settings, limit) = (self.clone(), app.clone(), app.timeouts.connect);
        self.outage.recheck(async move { upstream.probe_within(&settings, limit).await.err() }).await;
        self.outage.lasting(limit).map_or(Ok(()), Err)
    }

    /// Whether the app accepts a connection now, and passes the TLS handshake if there is one.
    pub async fn probe(&self, app: &AppSettings) -> Result<(), Failure> {
        self.probe_within(app, app.timeouts.connect.min(Duration::from_secs(2))).await
    }

    async fn probe_within(&self, app: &AppSettings, limit: Duration) -> Result<(), Failure> {
        let deadline = Instant::now() + limit;
        let stream = timeout_at(deadline, connector::once(app)).await;
        let stream = stream.map_err(|_| Cause::ConnectTimeout.because("no answer"))??;
        let Some(tls) = &self.tls else { return Ok(()) };
        let secured = timeout_at(deadline, tls.secure_afresh(stream)).await;
        secured.map_err(|_| Cause::ConnectTimeout.because(NO_HANDSHAKE))?.map(drop)
    }

    pub async fn connect_http(
        &self,
        app: &AppSettings,
        kind: &ConnectionKind,
        arrived: Instant,
    ) -> Result<Box<Connection>, Failure> {
        if let Some(free) = self.slots.as_ref().map(|slots| slots.available_permits()) {
            self.pinned.keep_at_most(free - self.pool.keep_at_most(free));
        }
        let stream = match &self.tls {
            None => self.connect(app, arrived).await?,
            Some(tls) => Box::pin(self.connect_tls(app, &tls.asking_for(kind.server_name.clone()), arrived)).await?,
        };
        let mut connection = Connection::open(stream, kind.is_http2, Some(self.share.clone())).await?;
        connection.kind = kind.clone();
        Ok(connection)
    }
}
