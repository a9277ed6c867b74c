//! What a connection needs from accept until its requests are routed.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::app::App;
use crate::observe::stats::AppStats;
use crate::policy::peers::{AllowList, NetSet, Peer};
use crate::policy::refusal::Refusal;
use crate::policy::request::Inspected;
use crate::policy::router::Router;
use crate::proxy::budget::Share;
use crate::settings::{Mode, Settings, Timeouts};
use crate::tls::{ClientAuth, Identity, Protocols, ServerConfigs};

/// How long a retired connection may still bring a request that was on its way. HTTP/2's GOAWAY only asks a peer to stop.
const RETIREMENT_GRACE: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Listener {
    /// Who may connect: the peers that any of its apps allows.
    pub allow: AllowList,
    pub proxy_protocol: bool,
    pub tls: Option<Arc<ServerTls>>,
    pub mode: Mode,
    pub timeouts: Timeouts,
    /// Whose counts, share and log lines cover what happens before a request is routed: the only app, or a placeholder.
    pub app: Arc<App>,
    /// The names of its apps, sorted.
    pub names: Arc<[String]>,
    /// In the order of `names`, each with its own allow-list.
    apps: Vec<(Arc<App>, AllowList)>,
    /// `None` for a lone app, which gets every request.
    router: Option<Arc<Router>>,
    /// Set in the copy for a connection whose CA was dropped.
    pub retired_since: Option<Instant>,
}

pub struct ServerTls {
    pub identity: Identity,
    pub client_auth: Option<ClientAuth>,
    pub protocols: Protocols,
    pub configs: ServerConfigs,
}

impl ServerTls {
    pub fn new(identity: Identity, client_auth: Option<ClientAuth>, protocols: Protocols) -> Arc<Self> {
        let configs = ServerConfigs::new(&identity, client_auth.as_ref(), protocols);
        Arc::new(Self { identity, client_auth, protocols, configs })
    }
}

impl Listener {
    /// `apps` are sorted by name, and `app` is the only one or the placeholder for several.
    pub fn new(
        app: Arc<App>,
        apps: Vec<Arc<App>>,
        tls: Option<Arc<ServerTls>>,
        settings: &Settings,
        filed: &Arc<NetSet>,
    ) -> Self {
        let own = apps.iter().map(|app| &*app.settings);
        // No app is known yet while these two run, so the most patient one counts.
        let timeouts = own.clone().fold(app.settings.timeouts, |most, app| Timeouts {
            header: most.header.max(app.timeouts.header),
            idle: most.idle.max(app.timeouts.idle),
            ..most
        });
        Self {
            allow: settings.joint_list(own.clone(), filed),
            proxy_protocol: app.settings.proxy_protocol,
            tls,
            mode: app.settings.mode,
            timeouts,
            app,
            names: apps.iter().map(|app| app.name.clone()).collect(),
            router: (apps.len() > 1).then(|| Arc::new(Router::new(own.clone().map(|app| &app.http)))),
            apps: apps.iter().map(|app| (app.clone(), settings.allow_list(&app.settings, filed))).collect(),
            retired_since: None,
        }
    }

    pub fn retired(&self, since: Instant) -> Arc<Self> {
        Arc::new(Self { retired_since: Some(since), ..self.clone() })
    }

    pub fn client_auth(&self) -> Option<&ClientAuth> {
        self.tls.as_ref()?.client_auth.as_ref()
    }

    pub fn is_shared(&self) -> bool {
        self.router.is_some()
    }

    pub fn apps(&self) -> impl Iterator<Item = &Arc<App>> + Clone {
        self.apps.iter().map(|(app, _)| app)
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

    /// Chooses the app for a request, and says whether that app allows the peer.
    pub fn route(&self, request: &Inspected<'_>, peer: Peer) -> Result<(&Arc<App>, bool), Refusal> {
        let is_open = self.retired_since.is_none_or(|since| since.elapsed() < RETIREMENT_GRACE);
        let Some(router) = &self.router else { return Ok((&self.app, is_open)) };
        let (app, allow) = &self.apps[router.choose(request.host_name(), request.path())?];
        Ok((app, is_open && allow.admit(peer).is_some()))
    }

    /// Whether it has an app of this name that allows the peer.
    pub fn admits_to(&self, name: &String, peer: Peer) -> bool {
        self.names.binary_search(name).is_ok_and(|index| self.apps[index].1.admit(peer).is_some())
    }

    /// Whether a connection that was set up under this snapshot would have been set up alike under the next, and still
    /// finds one of its apps there. The client CAs may change, as long as one of them stays.
    pub fn can_become(&self, next: &Self) -> bool {
        let terms = |it: &Self| (it.mode, it.proxy_protocol, it.tls.is_some(), it.client_auth().is_some());
        terms(self) == terms(next)
            && self.client_auth().zip(next.client_auth()).is_none_or(|(old, new)| old.overlaps(new))
            && self.names.iter().any(|name| next.names.binary_search(name).is_ok())
    }
}
