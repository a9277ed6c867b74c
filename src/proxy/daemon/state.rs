//! The daemon's state, and its report of it.

use std::sync::Arc;
use std::time::Instant;

use super::app_runtime::AppRuntime;
use super::followed::AllowFile;
use super::listeners::Listeners;
use super::report::DaemonReport;
use crate::control::status::{AllowFileStatus, AppStatus, Reloads, Status};
use crate::observe::log::Log;
use crate::proxy::budget::Budget;
use crate::proxy::listener::Registry;
use crate::proxy::snapshot::App;
use crate::settings::{Settings, Sources};

/// Only the main task touches it, so reloads and followed files need no locks.
pub struct Daemon {
    pub sources: Arc<Sources>,
    pub settings: Arc<Settings>,
    pub log: Log,
    /// In the order of `settings.apps`.
    pub apps: Vec<AppRuntime>,
    pub allow_file: AllowFile,
    pub listeners: Listeners,
    pub budget: Arc<Budget>,
    pub registry: Arc<Registry>,
    /// How many connections the descriptor limit has room for.
    pub capacity: usize,
    pub reloads: Reloads,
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

    pub fn report(&self) -> DaemonReport {
        let apps = self.apps.iter().map(|runtime| {
            let App { settings: app, stats, share, .. } = &*runtime.listener.app;
            AppStatus {
                name: app.name.clone(),
                mode: app.mode.as_str().into(),
                listeners: self.listeners.addresses(Some(&app.name)),
                waiting: self.listeners.waiting(&app.name),
                upstream: app.upstream.to_string(),
                upstream_up: false,
                upstream_error: None,
                tls: runtime.tls_status(),
                share: share.status(),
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
            budget: self.budget.status(),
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
        let apps = self.apps.iter().map(|runtime| runtime.listener.app.clone()).collect();
        DaemonReport { status, apps, sources: self.sources.clone(), settings: self.settings.clone() }
    }
}
