//! Reloads. One reads at a time, on another thread, and those that are asked for meanwhile become one more after it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{Notify, mpsc, oneshot};
use tracing::{error, info, warn};

use super::blocking_pool::BlockingPool;
use super::command::DaemonCommand;
use super::followed::READ_TIMEOUT;
use super::guard_changes;
use super::loaded::Loaded;
use super::state::Daemon;
use crate::control::status::{ReloadReport, Reloads};
use crate::notice::{Notice, as_lines};
use crate::settings::{Fault, Files, Invalid, Settings, Sources, notices};
use crate::sys::systemd;
use crate::text;

/// A new caller does not wait behind a reload that has been reading this long.
const STUCK_AFTER: Duration = Duration::from_secs(3);
/// Every caller is answered by then, which is within the control socket's time limit.
const CALLER_TIMEOUT: Duration = Duration::from_secs(20);
/// Callers that wait must leave control connections for `health` and `status`.
const MAX_WAITING: usize = 8;

type Caller = oneshot::Sender<ReloadReport>;

/// A reload whose files are being read.
struct Reloading {
    started: Instant,
    callers: Vec<Caller>,
    /// The callers of the reload that follows this one, if one was asked for.
    next: Option<Vec<Caller>>,
}

pub struct Reloader {
    sources: Arc<Sources>,
    commands: mpsc::Sender<DaemonCommand>,
    /// Notified when the check of a followed file has found a change.
    files_changed: Arc<Notify>,
    pool: BlockingPool,
    reloading: Option<Reloading>,
    reloads: Reloads,
}

impl Reloader {
    pub fn new(sources: Arc<Sources>, commands: mpsc::Sender<DaemonCommand>, files_changed: Arc<Notify>) -> Self {
        let pool = BlockingPool::new("reload", 1);
        Self { sources, commands, files_changed, pool, reloading: None, reloads: Reloads::default() }
    }

    pub fn status(&self) -> Reloads {
        self.reloads.clone()
    }

    /// The first reading of the files, at start-up.
    pub async fn read_files(&self, settings: Arc<Settings>) -> Result<Loaded, String> {
        let changed = self.files_changed.clone();
        let read = move || text::with_pipe_timeout(READ_TIMEOUT, || Loaded::read(settings, None, &changed));
        self.pool.run(read).await.map_err(|error| format!("cannot read the files: {error}"))?
    }

    /// A signal has no caller.
    pub fn request(&mut self, daemon: &Daemon, caller: Option<Caller>) {
        let Some(reloading) = &mut self.reloading else { return self.start(daemon, Vec::from_iter(caller)) };
        let taken = reloading.started.elapsed();
        let next = reloading.next.get_or_insert_default();
        if taken < STUCK_AFTER && reloading.callers.len() + next.len() < MAX_WAITING {
            return next.extend(caller);
        }
        Self::report_stuck(daemon, taken, Vec::from_iter(caller));
    }

    pub fn answer_overdue_callers(&mut self, daemon: &Daemon) {
        let Some(reloading) = self.reloading.as_mut().filter(|it| it.started.elapsed() > CALLER_TIMEOUT) else {
            return;
        };
        let taken = reloading.started.elapsed();
        let mut callers = std::mem::take(&mut reloading.callers);
        callers.extend(reloading.next.iter_mut().flat_map(std::mem::take));
        if !callers.is_empty() {
            Self::report_stuck(daemon, taken, callers);
        }
    }

    fn report_stuck(daemon: &Daemon, taken: Duration, callers: Vec<Caller>) {
        let what =
            format!("a reload is still reading the settings or a file that they name, after {} s", taken.as_secs());
        let fault = Fault::new(what, "check those files and their disk; this reload goes ahead once that read ends");
        warn!("{fault}");
        let report =
            ReloadReport { config: daemon.config_path(), errors: vec![fault.into()], ..ReloadReport::default() };
        callers.into_iter().for_each(|caller| drop(caller.send(report.clone())));
    }

    fn start(&mut self, daemon: &Daemon, callers: Vec<Caller>) {
        self.reloading = Some(Reloading { started: Instant::now(), callers, next: None });
        let (sources, running, changed) = (self.sources.clone(), daemon.settings().clone(), self.files_changed.clone());
        let (allow_file, login_files) = (daemon.allow_file_checker(), daemon.login_file_checkers());
        let read = move || {
            let mut next = Settings::load(&sources, Files::Check).map_err(|Invalid(errors)| notices(&errors))?;
            let needs_restart = keep_fixed_keys(&running, &mut next);
            if let Some(file) = allow_file.filter(|_| next.allow_file == running.allow_file) {
                file.check();
            }
            // A file that hangs must not hold up the reload that would replace it.
            login_files
                .iter()
                .filter(|file| file.busy_for().is_none_or(|taken| taken < READ_TIMEOUT))
                .for_each(|file| file.check());
            let warnings = notices(&next.warnings);
            let report = ReloadReport { needs_restart, warnings, ..ReloadReport::default() };
            Ok(match Loaded::read(next.into(), Some(&running), &changed) {
                Ok(loaded) => (report, Some(loaded)),
                Err(why) => (ReloadReport { errors: vec![why.into()], ..report }, None),
            })
        };
        let (pool, commands) = (self.pool.clone(), self.commands.clone());
        tokio::spawn(async move {
            let read = pool.run(|| text::with_pipe_timeout(READ_TIMEOUT, read)).await;
            let read = read.unwrap_or_else(|error| Err(vec![format!("cannot read the settings: {error}").into()]));
            let outcome = read.unwrap_or_else(|errors| (ReloadReport { errors, ..ReloadReport::default() }, None));
            let _ = commands.send(DaemonCommand::FinishReload(Box::new(outcome))).await;
        });
    }

    pub async fn finish(&mut self, daemon: &mut Daemon, mut report: ReloadReport, loaded: Option<Loaded>) {
        daemon.follow_files().await;
        if let Some(loaded) = loaded {
            let losses = guard_changes::lost_logins(daemon.settings(), &loaded.settings);
            match daemon.apply(loaded).await {
                Ok(()) => report.warnings.extend(losses.into_iter().inspect(|loss| warn!("{loss}")).map(Notice::from)),
                Err(why) => report.errors.push(why.into()),
            }
        }
        self.record(daemon, &mut report);
        let Some(Reloading { callers, next, .. }) = self.reloading.take() else { return };
        callers.into_iter().for_each(|caller| drop(caller.send(report.clone())));
        if let Some(callers) = next {
            self.start(daemon, callers);
        }
    }

    fn record(&mut self, daemon: &Daemon, report: &mut ReloadReport) {
        report.config = daemon.config_path();
        report.ok = report.errors.is_empty();
        self.reloads.last_error = (!report.ok).then(|| as_lines(&report.errors));
        if report.ok {
            self.reloads.succeeded += 1;
            report.warnings.extend(daemon.warnings());
            for key in &report.needs_restart {
                warn!("{key} keeps its old value until a restart");
            }
            info!("reloaded");
        } else {
            self.reloads.failed += 1;
            for why in &report.errors {
                error!("the reload failed, and the old settings stay: {why}");
            }
            systemd::ready(&format!("{} (the last reload failed)", daemon.summary()));
        }
    }
}

/// Gives `next` the running values of the keys that cannot change, and names those that differed.
fn keep_fixed_keys(running: &Settings, next: &mut Settings) -> Vec<String> {
    fn keep<T: Clone + PartialEq>(name: &str, running: &T, next: &mut T) -> Option<String> {
        (std::mem::replace(next, running.clone()) != *running).then(|| name.to_owned())
    }
    let kept = [
        keep("threads", &running.threads, &mut next.threads),
        keep("control_socket", &running.control_socket, &mut next.control_socket),
        keep("state_dir", &running.state_dir, &mut next.state_dir),
        keep("log_format", &running.log_format, &mut next.log_format),
    ];
    kept.into_iter().flatten().collect()
}
