//! The daemon's state, and its report of it.

use std::sync::Arc;
use std::time::Instant;

use tokio::sync::{Notify, mpsc, oneshot};

use super::allow_file::AllowFile;
use super::app_files::AppFiles;
use super::cluster_side;
use super::command::DaemonCommand;
use super::lane::Lane;
use super::listener_runtime::ListenerRuntime;
use super::listeners::Listeners;
use super::logins::Logins;
use super::polling::Pollers;
use super::report::DaemonReport;
use crate::control::status::{AllowFileStatus, AppStatus, Counts, ReloadReport, Reloads, SharedListenerStatus, Status};
use crate::observe::log::Log;
use crate::proxy::budget::Budget;
use crate::proxy::listener::Registry;
use crate::proxy::snapshot::App;
use crate::settings::{Settings, Sources};
use crate::sys::interfaces::Interfaces;

/// A reload whose files are being read.
pub struct Reloading {
    pub started: Instant,
    pub callers: Vec<oneshot::Sender<ReloadReport>>,
    /// The callers of the reload that follows this one, if one was asked for.
    pub next: Option<Vec<oneshot::Sender<ReloadReport>>>,
}

/// Only the main task touches it, and that task never touches the disk.
pub struct Daemon {
    pub sources: Arc<Sources>,
    pub settings: Arc<Settings>,
    pub log: Log,
    /// In the order of `settings.apps`.
    pub apps: Vec<Arc<App>>,
    /// In the order of `settings.listeners`.
    pub served: Vec<ListenerRuntime>,
    pub allow_file: AllowFile,
    pub app_files: AppFiles,
    pub logins: Logins,
    pub listeners: Listeners,
    pub budget: Arc<Budget>,
    pub registry: Arc<Registry>,
    /// How many connections the descriptor limit has room for.
    pub capacity: usize,
    pub reloads: Reloads,
    pub reloading: Option<Reloading>,
    pub reload_lane: Lane,
    pub pollers: Pollers,
    /// Notified when the check of a followed file has found a change.
    pub files_changed: Arc<Notify>,
    /// `None` if no listener depends on them.
    pub interfaces: Option<Interfaces>,
    pub commands: mpsc::Sender<DaemonCommand>,
    pub started: Instant,
    /// A sum of the traffic counts at the last tick, and for how many more ticks freed memory is given back.
    pub activity: (u64, u8),
}

impl Daemon {
    pub fn max_connections(&self) -> usize {
        self.settings.max_connections.min(self.capacity)
    }

    pub fn config_path(&self) -> Option<String> {
        let path = self.settings.file.as_ref()?;
        Some(std::path::absolute(path).as_ref().unwrap_or(path).display().to_string())
    }

    /// Everything that has counts: the apps, and then the shared listeners.
    pub fn apps_and_stand_ins(&self) -> impl Iterator<Item = &Arc<App>> {
        let shared = self.served.iter().map(|runtime| &runtime.listener).filter(|listener| listener.is_shared());
        self.apps.iter().chain(shared.map(|listener| &listener.app))
    }

    pub fn report(&self) -> DaemonReport {
        let (mut addresses, mut waiting) = (self.listeners.addresses(), self.listeners.waiting());
        let metrics_listeners = addresses.remove(&None).unwrap_or_default();
        let (mut apps, mut shared_listeners): (Vec<_>, _) =
            (self.apps.iter().map(|app| app_status(app, &self.app_files)).collect(), Vec::new());
        for (status, app) in apps.iter_mut().zip(&self.apps) {
            status.auth = self.logins.status(app);
        }
        for (own, runtime) in self.settings.listeners.iter().zip(&self.served) {
            let (listener, tls) = (&runtime.listener, runtime.tls_status());
            let owner = Some(listener.names.clone());
            let addresses = addresses.remove(&owner).unwrap_or_default();
            let waiting = waiting.remove(&owner).unwrap_or_default();
            for &index in &own.apps {
                apps[index].listeners.extend(&addresses);
                apps[index].waiting.extend_from_slice(&waiting);
                apps[index].tls = tls.clone();
            }
            if listener.is_shared() {
                let tunnels_open = own.apps.iter().map(|&index| apps[index].counts.tunnels_open).sum();
                shared_listeners.push(SharedListenerStatus {
                    name: listener.name().to_owned(),
                    apps: listener.names.to_vec(),
                    listeners: addresses,
                    counts: Counts { tunnels_open, ..listener.stats().counts() },
                    share: listener.share().status(),
                    refused_peers: listener.stats().refused_peers(),
                });
            }
        }
        cluster_side::add_to(&mut apps, &self.settings, &self.served);
        let status = Status {
            version: env!("CARGO_PKG_VERSION").into(),
            pid: std::process::id(),
            uptime_seconds: self.started.elapsed().as_secs(),
            config: self.config_path(),
            changed_keys: Vec::new(),
            config_problem: None,
            max_connections: self.max_connections(),
            budget: self.budget.status(),
            reloads: self.reloads.clone(),
            allow_file: self.settings.allow_file.as_ref().map(|path| AllowFileStatus {
                path: path.display().to_string(),
                entries: self.allow_file.list.nets().len(),
                problem: self.allow_file.problem().map(|fault| fault.to_string()),
            }),
            logins: self.logins.accounts_status(),
            agent: None,
            metrics_listeners,
            log_lines_dropped: self.log.dropped_lines(),
            apps,
            shared_listeners,
        };
        DaemonReport { status, apps: self.apps.clone(), sources: self.sources.clone(), settings: self.settings.clone() }
    }
}

/// Without what its listeners and a probe of the app add.
fn app_status(App { settings: app, stats, share, .. }: &App, files: &AppFiles) -> AppStatus {
    AppStatus {
        name: app.name.clone(),
        mode: app.mode.as_str().into(),
        public_urls: app.http.public_urls.iter().map(ToString::to_string).collect(),
        upstream: app.upstream.to_string(),
        upstream_tls: files.upstream_tls_status(app),
        unavailable_page_problem: files.page_problem(app),
        share: share.status(),
        counts: stats.counts(),
        refused_peers: stats.refused_peers(),
        recent_clients: stats.recent_clients(),
        ..AppStatus::default()
    }
}
