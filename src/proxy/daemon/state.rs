//! The daemon's state, and every change to it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::mpsc;
use tracing::{info, warn};

use super::allow_file::AllowFile;
use super::app_files::AppFiles;
use super::auth_state::AuthState;
use super::command::DaemonCommand;
use super::desired::{Desired, OnFailure};
use super::followed::{Check, Followed};
use super::listener_runtime::ListenerRuntime;
use super::listeners::Listeners;
use super::loaded::Loaded;
use super::polling::Pollers;
use super::report::{self, DaemonReport};
use super::{app_runtime, guard_changes};
use crate::control::status::{AllowFileStatus, Counts, Reloads, SharedListenerStatus, Status};
use crate::notice::Notice;
use crate::observe::log::Log;
use crate::policy::peers::AllowList;
use crate::proxy::budget::{Budget, Limits};
use crate::proxy::listener::{Registry, ReloadAction};
use crate::proxy::snapshot::{App, Listener};
use crate::settings::{AppSettings, MAX_SHOWN, Settings, Sources, notices};
use crate::sys::interfaces::Interfaces;
use crate::sys::systemd::{self, Inherited};
use crate::sys::{limits, raw};
use crate::text;

/// Only the main task touches it, and that task never touches the disk.
pub struct Daemon {
    settings: Arc<Settings>,
    log: Log,
    /// In the order of `settings.apps`.
    apps: Vec<Arc<App>>,
    /// In the order of `settings.listeners`.
    served: Vec<ListenerRuntime>,
    allow_file: AllowFile,
    app_files: AppFiles,
    auth: AuthState,
    listeners: Listeners,
    budget: Arc<Budget>,
    registry: Arc<Registry>,
    /// How many connections the descriptor limit has room for.
    capacity: usize,
    /// `None` if no listener depends on them.
    interfaces: Option<Interfaces>,
    started: Instant,
    /// A sum of the traffic counts at the last tick, to tell whether the proxy is idle.
    traffic: u64,
    /// For how many more ticks freed memory is given back to the kernel.
    trim_ticks: u8,
}

/// What holds for all connections that came through one socket under one snapshot.
struct ConnectionReview {
    /// Keeps the old snapshot's address from being used again while it is a key.
    _old: Arc<Listener>,
    /// Who may still use one of the old snapshot's apps.
    allow: AllowList,
    next: Option<Arc<Listener>>,
}

impl Daemon {
    /// It serves nothing until [`Self::apply`].
    pub fn new(
        settings: Settings,
        log: Log,
        inherited: Inherited,
        commands: mpsc::Sender<DaemonCommand>,
    ) -> Result<Self, String> {
        let registry = Arc::new(Registry::default());
        Ok(Self {
            settings: Arc::new(settings),
            log,
            apps: Vec::new(),
            served: Vec::new(),
            allow_file: AllowFile::default(),
            app_files: AppFiles::default(),
            auth: AuthState::new()?,
            listeners: Listeners::new(inherited, registry.clone(), commands),
            budget: Budget::new(),
            registry,
            capacity: limits::raise_for_connections(),
            interfaces: None,
            started: Instant::now(),
            traffic: 0,
            trim_ticks: 0,
        })
    }

    pub fn settings(&self) -> &Arc<Settings> {
        &self.settings
    }

    pub fn budget(&self) -> Arc<Budget> {
        self.budget.clone()
    }

    pub fn config_path(&self) -> Option<String> {
        let path = self.settings.file.as_ref()?;
        Some(std::path::absolute(path).as_ref().unwrap_or(path).display().to_string())
    }

    pub fn allow_file_checker(&self) -> Option<Arc<dyn Check>> {
        self.allow_file.followed.as_ref().map(Followed::checker)
    }

    pub fn login_file_checkers(&self) -> Vec<Arc<dyn Check>> {
        self.auth.checkers().collect()
    }

    /// What does not work yet, although the settings are in effect.
    pub fn warnings(&self) -> impl Iterator<Item = Notice> {
        let waiting = self.listeners.all_waiting().take(MAX_SHOWN).map(Notice::from);
        self.allow_file.problem().map(Notice::from).into_iter().chain(waiting)
    }

    pub fn summary(&self) -> String {
        self.listeners.summary()
    }

    fn max_connections(&self) -> usize {
        self.settings.max_connections.min(self.capacity)
    }

    /// Everything that has counts: the apps, and then the shared listeners.
    fn apps_and_shared_listeners(&self) -> impl Iterator<Item = &Arc<App>> {
        let shared = self.served.iter().map(|runtime| &runtime.listener).filter(|listener| listener.is_shared());
        self.apps.iter().chain(shared.map(|listener| &listener.app))
    }

    /// Puts new settings into effect. Whatever can fail comes before anything changes.
    pub async fn apply(&mut self, loaded: Loaded) -> Result<(), String> {
        let Loaded { settings, allow_file, tls, app_files, logins, interfaces, max_memory } = loaded;
        // A file that stays is followed throughout a reload, so its list may be newer than any that the reload saw.
        let is_other_file = allow_file.is_some() || settings.allow_file.is_none();
        let allow_file = is_other_file.then(|| self.allow_file.successor(allow_file)).transpose()?;
        let file_entries = &allow_file.as_ref().unwrap_or(&self.allow_file).list;
        let mut previous: HashMap<_, _> = self.apps.iter().map(|app| (app.name(), app)).collect();
        let snapshot = |app: &Arc<AppSettings>| {
            let previous = previous.remove(app.name.as_str()).map(|old| &**old);
            app_runtime::snapshot(&settings, app, &app_files, previous, &self.budget)
        };
        let mut apps: Vec<_> = settings.apps.iter().map(snapshot).collect();
        self.auth.attach(&mut apps, &self.apps, &logins)?;
        let apps: Vec<_> = apps.into_iter().map(Arc::new).collect();
        let removed = previous.into_values().cloned().collect();
        let previous: HashMap<_, _> = self.served.iter().map(|runtime| (runtime.name(), runtime)).collect();
        let served = settings.listeners.iter().zip(tls).map(|(own, tls)| {
            ListenerRuntime::new(&settings, own, &apps, file_entries, tls, previous.get(own.name().as_str()).copied())
        });
        let served: Vec<_> = served.collect();
        let plan = self.listeners.plan(Desired::resolve(&settings, &served, interfaces.as_ref()), OnFailure::Abort)?;

        guard_changes::review_requests(&self.settings, &settings, &apps);
        self.auth.commit(logins, &settings, &apps);
        (self.settings, self.apps, self.served, self.interfaces) = (settings, apps, served, interfaces);
        self.app_files = app_files;
        if let Some(allow_file) = allow_file {
            self.allow_file = allow_file;
        }
        self.log.set_level(self.settings.log_level);
        if self.capacity < self.settings.max_connections {
            info!("max_connections is {}, to fit the limit on open files", self.capacity);
        }
        for warning in notices(&self.settings.warnings) {
            warn!("{warning}");
        }
        self.served.iter_mut().for_each(ListenerRuntime::warn_of_expiry);
        self.set_budget(max_memory, plan.socket_count());
        self.listeners.commit(plan, &self.settings, &self.served).await;
        self.review_connections(removed);
        // The old snapshots have been freed.
        self.trim_ticks = 2;
        systemd::ready(&self.listeners.summary());
        Ok(())
    }

    fn set_budget(&self, max_memory: u64, listening_sockets: usize) {
        self.budget.set_limits(Limits {
            max_memory,
            descriptors: (2 * self.capacity)
                .saturating_sub(listening_sockets.saturating_sub(limits::RESERVED_LISTENERS)),
            max_connections: self.max_connections(),
            apps: self.apps.len(),
        });
    }

    /// Starts the checks for changes to `allow_file`, the TLS files and the interfaces.
    pub async fn poll(&mut self, pollers: &Pollers) {
        pollers.allow_file.poll(self.allow_file_checker());
        pollers.tls.poll(self.served.iter().flat_map(ListenerRuntime::tls_checkers).chain(self.app_files.checkers()));
        pollers.logins.poll(self.auth.checkers());
        if self.interfaces.is_some() {
            pollers.poll_interfaces();
        }
        self.served.iter_mut().for_each(ListenerRuntime::warn_of_expiry);
        if self.listeners.has_failed_binds() {
            self.update_listeners().await;
        }
    }

    /// Puts into effect what the checks of the files have found.
    pub async fn follow_files(&mut self) {
        self.auth.follow(&self.apps);
        let has_new_list = self.allow_file.follow();
        let has_new_apps = self.app_files.follow();
        for app in self.apps.iter_mut().filter(|_| has_new_apps) {
            *app = Arc::new(app_runtime::snapshot(
                &self.settings,
                &app.settings,
                &self.app_files,
                Some(app),
                &self.budget,
            ));
        }
        let mut has_changed = has_new_list || has_new_apps;
        for (own, runtime) in self.settings.listeners.iter().zip(&mut self.served) {
            has_changed |= runtime.follow_tls();
            runtime.warn_of_expiry();
            if has_new_list || has_new_apps {
                runtime.renew(&self.settings, own, &self.apps, &self.allow_file.list);
            }
        }
        if has_changed {
            self.listeners.set_snapshots(&self.served);
            self.review_connections(Vec::new());
        }
        // The list's address families decide which of an interface's addresses are listened on.
        if has_new_list && self.interfaces.is_some() {
            self.update_listeners().await;
        }
    }

    pub async fn follow_interfaces(&mut self, now: Interfaces) {
        if self.interfaces.as_ref().is_some_and(|before| *before != now) {
            self.interfaces = Some(now);
            self.update_listeners().await;
        }
    }

    async fn update_listeners(&mut self) {
        let desired = Desired::resolve(&self.settings, &self.served, self.interfaces.as_ref());
        if let Ok(plan) = self.listeners.plan(desired, OnFailure::Wait)
            && self.listeners.commit(plan, &self.settings, &self.served).await
        {
            systemd::ready(&self.listeners.summary());
            self.review_connections(Vec::new());
        }
    }

    /// `removed` are the apps that a reload has just taken away.
    fn review_connections(&self, removed: Vec<Arc<App>>) {
        // Taken first, since an acceptor holds its own lock while it waits for the registry's.
        let by_acceptor = self.listeners.by_acceptor();
        let by_names: HashMap<_, _> = self.served.iter().map(|runtime| (&runtime.listener.names, runtime)).collect();
        let by_name: HashMap<_, _> = self.apps.iter().map(|app| (app.name(), app)).collect();
        let file_entries = &self.allow_file.list;
        let judge = |old: &Arc<Listener>, acceptor| {
            let apps = old.apps().map(|app| &*by_name.get(app.name()).copied().unwrap_or(app).settings);
            // A connection outlives its listening socket, unless other apps take that socket over.
            let next = by_acceptor.get(&acceptor).or(by_names.get(&old.names).map(|runtime| &runtime.listener));
            let next = next.filter(|next| old.can_become(next)).cloned();
            ConnectionReview { _old: old.clone(), allow: self.settings.joint_list(apps, file_entries), next }
        };
        let mut verdicts = HashMap::new();
        let cut = self.registry.review(self.settings.drain_timeout, |handle, acceptor| {
            let old = handle.listener();
            let verdict = verdicts.entry((Arc::as_ptr(&old), acceptor)).or_insert_with(|| judge(&old, acceptor));
            match &verdict.next {
                _ if verdict.allow.admit(handle.peer).is_none() => ReloadAction::Cut,
                Some(next) if next.allow.admit(handle.peer).is_some() => ReloadAction::Continue(next.clone()),
                _ => ReloadAction::Drain,
            }
        });
        if cut > 0 {
            info!("cut {} of peers that are no longer allowed", text::counted(cut, "connection"));
        }
        self.revoke_work(removed);
    }

    /// A connection that stays may carry work for an app that is gone, or that no longer allows its peer.
    fn revoke_work(&self, removed: Vec<Arc<App>>) {
        for app in self.apps.iter().chain(&removed) {
            let list = self.settings.allow_list(&app.settings, &self.allow_file.list);
            app.requests.retain_peers(|peer| list.admit(peer).is_some());
        }
        let drain_timeout = self.settings.drain_timeout;
        for requests in removed.iter().map(|app| app.requests.clone()) {
            tokio::spawn(async move {
                tokio::time::sleep(drain_timeout).await;
                requests.retain(|_| false);
            });
        }
    }

    /// Runs once a tick. Freed memory goes back to the kernel for two ticks after any activity.
    pub fn housekeep(&mut self) {
        self.registry.request_liveness_checks();
        self.auth.sessions.tidy();
        let mut sum = 0;
        let mut has_freed = false;
        self.apps.iter().for_each(|app| has_freed |= app.upstream.sweep());
        let services = self.apps.iter().filter_map(|app| app.login.as_ref()?.service.as_ref());
        services.for_each(|service| has_freed |= service.pool.sweep());
        for app in self.apps_and_shared_listeners() {
            sum += app.stats.bytes_received.get() + app.stats.bytes_sent.get() + app.stats.connections_open.get();
        }
        self.summarise_refused_peers(false);
        if std::mem::replace(&mut self.traffic, sum) != sum || has_freed {
            self.trim_ticks = 2;
        }
        if self.trim_ticks > 0 {
            self.trim_ticks -= 1;
            raw::release_unused();
            self.budget.review(true);
        }
    }

    fn summarise_refused_peers(&self, is_final: bool) {
        for app in self.apps_and_shared_listeners() {
            if let Some((count, latest)) = app.stats.summarise_refused_peers(is_final) {
                let more = text::counted(count, "more connection");
                warn!(app = app.name(), %latest, "refused {more} from peers that are not allowed; `doorstep status` lists them");
            }
        }
    }

    pub async fn drain(&mut self) {
        systemd::stopping();
        self.listeners.stop_accepting().await;
        let drain_timeout = self.settings.drain_timeout;
        self.registry.review(drain_timeout + Duration::from_secs(1), |_, _| ReloadAction::Drain);
        info!("stopping; work in flight has {} to finish", humantime::format_duration(drain_timeout));
        if tokio::time::timeout(drain_timeout, self.registry.emptied()).await.is_err() {
            let cut = self.registry.review(drain_timeout, |_, _| ReloadAction::Cut);
            warn!("drain_timeout has passed; cut {}", text::counted(cut, "connection"));
        }
        self.auth.sessions.store_all().await;
        self.summarise_refused_peers(true);
        info!("stopped");
    }

    pub fn report(&self, sources: Arc<Sources>, reloads: Reloads) -> DaemonReport {
        let (mut addresses, mut waiting) = (self.listeners.addresses(), self.listeners.waiting());
        let metrics_listeners = addresses.remove(&None).unwrap_or_default();
        let (mut apps, mut shared_listeners): (Vec<_>, _) =
            (self.apps.iter().map(|app| report::app_status(app, &self.app_files)).collect(), Vec::new());
        for (status, app) in apps.iter_mut().zip(&self.apps) {
            status.auth = self.auth.status(app);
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
        report::add_cluster_side(&mut apps, &self.settings, &self.served);
        let status = Status {
            version: env!("CARGO_PKG_VERSION").into(),
            pid: std::process::id(),
            uptime_seconds: self.started.elapsed().as_secs(),
            config: self.config_path(),
            changed_keys: Vec::new(),
            config_problem: None,
            max_connections: self.max_connections(),
            budget: self.budget.status(),
            reloads,
            allow_file: self.settings.allow_file.as_ref().map(|path| AllowFileStatus {
                path: path.display().to_string(),
                entries: self.allow_file.list.nets().len(),
                problem: self.allow_file.problem().map(|fault| fault.to_string()),
            }),
            logins: self.auth.accounts_status(),
            agent: None,
            metrics_listeners,
            log_lines_dropped: self.log.dropped_lines(),
            apps,
            shared_listeners,
        };
        DaemonReport { status, apps: self.apps.clone(), sources, settings: self.settings.clone() }
    }
}
