//! What is kept of an app's upstream from one request to the next, and over reloads that leave it alone.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;

use super::connection::Connection;
use super::connector;
use super::failure::Failure;
use super::logins::Logins;
use super::outage::Outage;
use super::pool::Pool;
use crate::proxy::budget::Share;
use crate::proxy::relay::Pipes;
use crate::proxy::stream::Stream;
use crate::settings::AppSettings;

pub struct Upstream {
    pub pool: Arc<Pool>,
    pub logins: Arc<Logins>,
    pub pipes: Arc<Pipes>,
    share: Arc<Share>,
    outage: Outage,
    /// For `max_upstream_connections`. A new connection is opened only when the pool has none to give, so the pool's
    /// own never add to the count.
    slots: Option<Arc<Semaphore>>,
}

/// The right to one of `max_upstream_connections`.
pub type Slot = Option<OwnedSemaphorePermit>;

impl Upstream {
    pub fn new(app: &AppSettings, share: Arc<Share>) -> Self {
        Self {
            pool: Pool::new(&share),
            logins: Logins::new(&share),
            pipes: Arc::new(Pipes::new(share.clone())),
            share,
            outage: Outage::default(),
            slots: app.max_upstream_connections.map(|limit| Arc::new(Semaphore::new(limit))),
        }
    }

    /// Whether one that was made for `old` serves `new` too.
    pub fn is_same(old: &AppSettings, new: &AppSettings) -> bool {
        old.upstream == new.upstream && old.max_upstream_connections == new.max_upstream_connections
    }

    /// Closes the idle connections that are no longer worth keeping. Returns whether there were any.
    pub fn sweep(&self) -> bool {
        self.pipes.close_spares();
        self.pool.sweep() | self.logins.sweep()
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
        self.outage.outlast(app.timeouts.connect, arrived, || connector::once(app)).await
    }

    pub async fn connect_http(
        &self,
        app: &AppSettings,
        is_http2: bool,
        arrived: Instant,
    ) -> Result<Box<Connection>, Failure> {
        if let Some(slots) = &self.slots {
            self.logins.keep_at_most(slots.available_permits());
        }
        Connection::open(self.connect(app, arrived).await?, is_http2, Some(self.share.clone())).await
    }
}
