//! Start-up, the main task's loop, and the drain.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tracing::{info, warn};

use super::allow_file::AllowFile;
use super::app_files::AppFiles;
use super::command::DaemonCommand;
use super::control_server::ControlSocket;
use super::followed::READ_LIMIT;
use super::lane::Lane;
use super::listeners::Listeners;
use super::loaded::Loaded;
use super::logins::Logins;
use super::polling::Pollers;
use super::state::Daemon;
use crate::control::status::Reloads;
use crate::observe::log::Log;
use crate::proxy::budget::Budget;
use crate::proxy::listener::{Registry, ReloadAction};
use crate::settings::{Settings, Sources, keys};
use crate::sys::systemd::{self, Inherited};
use crate::sys::ticker::Ticker;
use crate::sys::{limits, raw};
use crate::text;

/// Files and interfaces are looked at this often. An idle proxy wakes for nothing else.
const TICK: Duration = Duration::from_secs(2);

/// Serves until a signal says to stop. The error is why it could not start, or did not finish its drain.
pub fn run(sources: Sources, settings: Settings) -> Result<(), String> {
    let inherited = Inherited::take();
    raw::keep_buffers_warm();
    let capacity = limits::raise_for_connections();
    let rust_log = sources.environment.get("RUST_LOG").filter(|_| !sources.is_given(&keys::LOG_LEVEL));
    let log = Log::start(settings.log_format, settings.log_level, rust_log.map(String::as_str))
        .map_err(|error| format!("cannot start the log: {error}"))?;

    let mut builder = match settings.threads {
        Some(1) => tokio::runtime::Builder::new_current_thread(),
        _ => tokio::runtime::Builder::new_multi_thread(),
    };
    if let Some(threads) = settings.threads {
        builder.worker_threads(threads);
    }
    builder.enable_all().thread_name("worker");
    // Tasks run in the order that they woke, so in a large batch a request leaves the cache between its steps.
    builder.max_io_events_per_tick(16);
    let runtime = builder.build().map_err(|error| format!("cannot start the runtime: {error}"))?;

    let (commands, inbox) = mpsc::channel(16);
    let registry = Arc::new(Registry::default());
    let daemon = Daemon {
        sources: Arc::new(sources),
        settings: Arc::new(settings),
        log: log.clone(),
        apps: Vec::new(),
        served: Vec::new(),
        allow_file: AllowFile::default(),
        app_files: AppFiles::default(),
        logins: Logins::new()?,
        listeners: Listeners::new(inherited, registry.clone(), commands.clone()),
        budget: Budget::new(),
        registry,
        capacity,
        reloads: Reloads::default(),
        reloading: None,
        reload_lane: Lane::new("reload", 1),
        pollers: Pollers::new(),
        files_changed: Arc::default(),
        interfaces: None,
        commands,
        started: Instant::now(),
        activity: (0, 2),
    };
    let result = runtime.block_on(daemon.serve(inbox));
    runtime.shutdown_timeout(Duration::from_millis(200));
    log.flush();
    result
}

impl Daemon {
    async fn serve(mut self, mut inbox: mpsc::Receiver<DaemonCommand>) -> Result<(), String> {
        let listen_for = |kind| signal(kind).map_err(|error| format!("cannot handle signals: {error}"));
        let mut hangup = listen_for(SignalKind::hangup())?;
        raw::hold_hangups(false);
        let (mut terminate, mut interrupt) =
            (listen_for(SignalKind::terminate())?, listen_for(SignalKind::interrupt())?);
        let mut stop = async || {
            tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        };
        let watchdog = systemd::watchdog_period();
        let period = watchdog.map_or(TICK, |period| (period / 3).clamp(Duration::from_millis(10), TICK));
        let ticker = Ticker::new(period).map_err(|error| format!("cannot start a timer: {error}"))?;

        let control = self
            .settings
            .control_socket
            .as_ref()
            .map(|path| ControlSocket::open(path, self.commands.clone()))
            .transpose()?;
        let (settings, changed) = (self.settings.clone(), self.files_changed.clone());
        let read = move || text::with_pipe_limit(READ_LIMIT, || Loaded::read(settings, None, &changed));
        let loaded = tokio::select! {
            () = stop() => return Ok(()),
            loaded = self.reload_lane.run(read) => loaded.map_err(|error| format!("cannot read the files: {error}"))??,
        };
        Box::pin(self.apply(loaded)).await?;
        tokio::spawn(self.budget.clone().shed_under_pressure());
        let files_changed = self.files_changed.clone();
        loop {
            tokio::select! {
                () = stop() => break,
                _ = hangup.recv() => self.request_reload(None),
                () = files_changed.notified() => Box::pin(self.follow_files()).await,
                Some(command) = inbox.recv() => Box::pin(self.obey(command)).await,
                () = ticker.tick() => {
                    // From a worker, so that a stuck runtime starves the watchdog.
                    if watchdog.is_some() {
                        tokio::spawn(async { systemd::feed_watchdog() });
                    }
                    Box::pin(self.poll()).await;
                    self.answer_overdue_callers();
                    self.tidy();
                }
            }
        }
        drop((control, inbox));
        tokio::select! {
            () = self.drain() => Ok(()),
            () = stop() => Err("stopped at once by a second signal".into()),
        }
    }

    async fn obey(&mut self, command: DaemonCommand) {
        match command {
            DaemonCommand::Report(reply) => drop(reply.send(self.report())),
            DaemonCommand::Ping(reply) => _ = reply.send(()),
            DaemonCommand::Reload(reply) => self.request_reload(Some(reply)),
            DaemonCommand::FinishReload(outcome) => self.finish_reload(outcome.0, outcome.1).await,
            DaemonCommand::FollowInterfaces(interfaces) => self.follow_interfaces(interfaces).await,
        }
    }

    fn tidy(&mut self) {
        self.registry.request_liveness_checks();
        self.logins.sessions.tidy();
        let mut sum = self.reloads.succeeded;
        let mut has_freed = false;
        self.apps.iter().for_each(|app| has_freed |= app.upstream.sweep());
        let services = self.apps.iter().filter_map(|app| app.login.as_ref()?.service.as_ref());
        services.for_each(|service| has_freed |= service.pool.sweep());
        for app in self.apps_and_stand_ins() {
            sum += app.stats.bytes_received.get() + app.stats.bytes_sent.get() + app.stats.connections_open.get();
        }
        self.summarise_strangers(false);
        let (before, ticks_left) = self.activity;
        let ticks_left = if has_freed || sum != before { 2 } else { ticks_left };
        if ticks_left > 0 {
            raw::release_unused();
            self.budget.review(true);
        }
        self.activity = (sum, ticks_left.saturating_sub(1));
    }

    fn summarise_strangers(&self, is_final: bool) {
        for app in self.apps_and_stand_ins() {
            if let Some((count, latest)) = app.stats.summarise_strangers(is_final) {
                let message = "more connections from peers that are not allowed; `doorstep status` lists them";
                warn!(app = app.name(), %latest, "refused {count} {message}");
            }
        }
    }

    async fn drain(&mut self) {
        systemd::stopping();
        self.listeners.stop_accepting().await;
        let drain_timeout = self.settings.drain_timeout;
        self.registry.review(drain_timeout + Duration::from_secs(1), |_, _| ReloadAction::Drain);
        info!("stopping; work in flight has {} to finish", humantime::format_duration(drain_timeout));
        if tokio::time::timeout(drain_timeout, self.registry.emptied()).await.is_err() {
            let cut = self.registry.review(drain_timeout, |_, _| ReloadAction::Cut);
            warn!("drain_timeout has passed; cut {}", text::counted(cut, "connection"));
        }
        self.logins.sessions.store_all().await;
        self.summarise_strangers(true);
        info!("stopped");
    }
}
