//! What a connection needs from accept until its requests are routed.

use std::sync::Arc;

use tokio_rustls::rustls::ServerConfig;

use super::app::App;
use crate::observe::stats::AppStats;
use crate::policy::peers::AllowList;
use crate::policy::request::Inspected;
use crate::proxy::budget::Share;
use crate::settings::{Mode, Timeouts};
use crate::tls::{self, ClientAuth, Identity};

#[derive(Clone)]
pub struct Listener {
    /// Who may connect.
    pub allow: AllowList,
    pub proxy_protocol: bool,
    pub tls: Option<Arc<ServerTls>>,
    pub mode: Mode,
    pub timeouts: Timeouts,
    /// The listener's one app. Its counts and log lines also cover what happens before a request is routed.
    pub app: Arc<App>,
}

pub struct ServerTls {
    pub identity: Identity,
    pub client_auth: Option<ClientAuth>,
    pub config: Arc<ServerConfig>,
}

impl ServerTls {
    pub fn new(identity: Identity, client_auth: Option<ClientAuth>, mode: Mode) -> Arc<Self> {
        let config = tls::server_config(&identity, client_auth.as_ref(), mode == Mode::Http);
        Arc::new(Self { identity, client_auth, config })
    }
}

impl Listener {
    pub fn new(app: Arc<App>, allow: AllowList, tls: Option<Arc<ServerTls>>) -> Self {
        let settings = &app.settings;
        Self {
            allow,
            proxy_protocol: settings.proxy_protocol,
            tls,
            mode: settings.mode,
            timeouts: settings.timeouts,
            app,
        }
    }

    pub fn name(&self) -> &str {
        self.app.name()
    }

    pub fn stats(&self) -> &Arc<AppStats> {
        &self.app.stats
    }

    /// What a connection counts against until it has a request.
    pub fn share(&self) -> &Arc<Share> {
        &self.app.share
    }

    /// Chooses the app for a request.
    pub fn route(&self, _request: &Inspected<'_>) -> &Arc<App> {
        &self.app
    }

    /// Whether a connection that was set up under this snapshot would have been set up alike under the next.
    pub fn can_become(&self, next: &Self) -> bool {
        fn terms(listener: &Listener) -> (&str, Mode, bool, Option<Option<&ClientAuth>>) {
            let client_auth = listener.tls.as_ref().map(|tls| tls.client_auth.as_ref());
            (listener.name(), listener.mode, listener.proxy_protocol, client_auth)
        }
        terms(self) == terms(next)
    }
}
