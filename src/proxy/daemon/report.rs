//! What the daemon says of itself.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use tokio::sync::{mpsc, oneshot};
use tracing::info;

use super::wanted::Owner;
use super::{Daemon, Request};
use crate::control::status::{AllowFileStatus, AppStatus, Status};
use crate::notice::as_lines;
use crate::observe::metrics;
use crate::proxy::forward::Route;
use crate::proxy::upstream::dial;
use crate::settings::{Files, Invalid, Mode, Settings, Sources, Target, notices, print};

/// The status, less what takes time to find out, with a route for each of its apps.
pub struct Report {
    status: Status,
    routes: Vec<Arc<Route>>,
    sources: Arc<Sources>,
    settings: Arc<Settings>,
}

impl Report {
    /// `None` once the daemon is stopping.
    pub(super) async fn ask(requests: &mpsc::Sender<Request>) -> Option<Self> {
        let (reply, report) = oneshot::channel();
        requests.send(Request::Report(reply)).await.ok()?;
        report.await.ok()
    }

    /// Tries each app, all at once, and reads the settings again.
    pub async fn into_status(mut self) -> Status {
        let probe = |route: Arc<Route>| tokio::spawn(async move { dial::probe(&route.app).await });
        let probes: Vec<_> = self.routes.into_iter().map(probe).collect();
        for (app, probe) in self.status.apps.iter_mut().zip(probes) {
            let probed = probe.await.map_err(|error| error.to_string());
            app.upstream_error = probed.and_then(|probed| probed.map_err(|failure| failure.detail)).err();
            app.upstream_up = app.upstream_error.is_none();
        }
        match tokio::task::spawn_blocking(move || changed_keys(&self.sources, &self.settings)).await {
            Ok(Ok(keys)) => self.status.changed_keys = keys,
            Ok(Err(Invalid(errors))) => self.status.config_problem = Some(as_lines(&notices(&errors))),
            Err(_) => {}
        }
        self.status
    }

    pub fn into_metrics(self) -> String {
        metrics::render(self.status, self.routes.iter().map(|route| route.stats.latency.clone()).collect())
    }
}

/// A pipe, as from `--config <(...)`, cannot be read twice.
fn changed_keys(sources: &Sources, running: &Settings) -> Result<Vec<String>, Invalid> {
    if running.file.as_ref().is_none_or(|file| file.metadata().is_ok_and(|found| !found.is_file())) {
        return Ok(Vec::new());
    }
    Ok(print::differing_keys(running, &Settings::load(sources, Files::Skip)?))
}

impl Daemon {
    pub(super) fn config_path(&self) -> Option<String> {
        let path = self.settings.file.as_ref()?;
        Some(std::path::absolute(path).as_ref().unwrap_or(path).display().to_string())
    }

    pub(super) fn report(&self) -> Report {
        let apps = self.apps.iter().map(|served| {
            let Route { app, stats, .. } = &*served.route;
            AppStatus {
                name: app.name.clone(),
                mode: app.mode.as_str().into(),
                listeners: self.listeners.addresses(Some(&app.name)),
                waiting: self.listeners.waiting(&app.name),
                upstream: app.upstream.to_string(),
                upstream_up: false,
                upstream_error: None,
                tls: served.tls_status(),
                counts: stats.counts(),
                refused_peers: stats.refused_peers(),
                recent_clients: stats.recent_clients(),
            }
        });
        let status = Status {
            version: env!("CARGO_PKG_VERSION").into(),
            pid: std::process::id(),
            uptime_seconds: self.started.elapsed().as_secs(),
            config: self.config_path(),
            changed_keys: Vec::new(),
            config_problem: None,
            max_connections: self.max_connections(),
            reloads: self.reloads.clone(),
            allow_file: self.settings.allow_file.as_ref().map(|path| AllowFileStatus {
                path: path.display().to_string(),
                entries: self.allow_file.list.nets().len(),
                problem: self.allow_file.problem().map(|fault| fault.to_string()),
            }),
            metrics_listeners: self.listeners.addresses(None),
            log_lines_dropped: self.log.dropped_lines(),
            apps: apps.collect(),
        };
        let routes = self.apps.iter().map(|served| served.route.clone()).collect();
        Report { status, routes, sources: self.sources.clone(), settings: self.settings.clone() }
    }
}

/// Says what listens where, for whom, and where it goes.
pub fn announce(settings: &Settings, owner: &Owner, address: SocketAddr) {
    let Some(app) = settings.apps.iter().find(|app| Some(&app.name) == owner.as_ref()) else {
        return info!("serving /metrics and /healthz on {address}, for loopback and allowed peers");
    };
    let kind = match &app.tls {
        Some(tls) if tls.client_ca.is_some() => " over mutual TLS",
        Some(_) => " over TLS",
        None => "",
    };
    let after = if app.proxy_protocol { " after a PROXY header" } else { "" };
    let (mode, peers, upstream) = (app.mode.as_str(), settings.describe_peers(app), &app.upstream);
    info!(app = app.name, "listening on {address} for {peers}, forwarding {mode}{kind}{after} to {upstream}");

    if upstream.target == Target::Echo && app.tls.is_none() && !app.proxy_protocol {
        let ip = if address.ip().is_unspecified() { Ipv4Addr::LOCALHOST.into() } else { address.ip() };
        let site = app.http.public_urls.first().filter(|_| app.mode == Mode::Http);
        let host = site.map(|site| format!(" -H 'Host: {}'", site.host())).unwrap_or_default();
        let url = format!("http://{}/", SocketAddr::new(ip, address.port()));
        info!("try, from an allowed address: curl{host} -H 'X-Forwarded-For: 203.0.113.7' '{url}'");
    }
}
