//! Everything that serving one app needs.

use std::sync::Arc;

use tokio_rustls::rustls::ServerConfig;
use tracing::warn;

use super::request_body::RequestBody;
use crate::observe::stats::AppStats;
use crate::policy::client::Trust;
use crate::policy::peers::AllowList;
use crate::proxy::upstream::{Failure, Pool};
use crate::settings::{AppSettings, Mode};
use crate::tls::{self, ClientAuth, Identity};

/// It never changes. A reload makes a new one, and a request keeps the one that it began with.
#[derive(Clone)]
pub struct Route {
    pub app: Arc<AppSettings>,
    pub allow: AllowList,
    pub trust: Arc<Trust>,
    pub tls: Option<Arc<Tls>>,
    pub pool: Arc<Pool<RequestBody>>,
    pub stats: Arc<AppStats>,
    pub access_log: bool,
}

pub struct Tls {
    pub identity: Identity,
    pub client_auth: Option<ClientAuth>,
    pub config: Arc<ServerConfig>,
}

impl Tls {
    pub fn new(identity: Identity, client_auth: Option<ClientAuth>, mode: Mode) -> Arc<Self> {
        let config = tls::server_config(&identity, client_auth.as_ref(), mode == Mode::Http);
        Arc::new(Self { identity, client_auth, config })
    }
}

impl Route {
    /// Whether a connection that was set up under this route would have been set up alike under the next.
    pub fn can_become(&self, next: &Self) -> bool {
        fn terms(route: &Route) -> (&str, Mode, bool, Option<Option<&ClientAuth>>) {
            let client_auth = route.tls.as_ref().map(|tls| tls.client_auth.as_ref());
            (&route.app.name, route.app.mode, route.app.proxy_protocol, client_auth)
        }
        terms(self) == terms(next)
    }

    pub fn note_failure(&self, failure: &Failure) {
        if let Some(skipped) = self.stats.upstream_errors.count(failure.cause.explanation().reason) {
            warn!(app = self.app.name, upstream = %self.app.upstream, "{failure}{skipped}");
        }
    }
}
