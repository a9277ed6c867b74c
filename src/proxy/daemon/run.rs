//! Start-up, and the main task's loop.

use std::sync::Arc;
use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{Notify, mpsc};

use super::command::DaemonCommand;
use super::control_server::ControlSocket;
use super::polling::Pollers;
use super::reload::Reloader;
use super::state::Daemon;
use crate::observe::log::Log;
use crate::settings::{Settings, Sources, keys};
use crate::sys::raw;
use crate::sys::systemd::{self, Inherited};
use crate::sys::ticker::Ticker;

/// Files and interfaces are looked at this often. An idle proxy wakes for nothing else.
const TICK: Duration = Duration::from_secs(2);

/// Serves until a signal says to stop. The error is why it could not start, or did not finish its drain.
pub fn run(sources: Sources, settings: Settings) -> Result<(), String> {
    let inherited = Inherited::take();
    raw::keep_buffers_warm();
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
    let daemon = Daemon::new(settings, log.clone(), inherited, commands.clone())?;
    let result = runtime.block_on(serve(daemon, Arc::new(sources), commands, inbox));
    runtime.shutdown_timeout(Duration::from_millis(200));
    log.flush();
    result
}

async fn serve(
    mut daemon: Daemon,
    sources: Arc<Sources>,
    commands: mpsc::Sender<DaemonCommand>,
    mut inbox: mpsc::Receiver<DaemonCommand>,
) -> Result<(), String> {
    let listen_for = |kind| signal(kind).map_err(|error| format!("cannot handle signals: {error}"));
    let mut hangup = listen_for(SignalKind::hangup())?;
    raw::block_sighup(false);
    let (mut terminate, mut interrupt) = (listen_for(SignalKind::terminate())?, listen_for(SignalKind::interrupt())?);
    let mut stop = async || {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
    };
    let watchdog = systemd::watchdog_period();
    let period = watchdog.map_or(TICK, |period| (period / 3).clamp(Duration::from_millis(10), TICK));
    let ticker = Ticker::new(period).map_err(|error| format!("cannot start a timer: {error}"))?;

    let files_changed = Arc::new(Notify::new());
    let mut reloader = Reloader::new(sources.clone(), commands.clone(), files_changed.clone());
    let pollers = Pollers::new(commands.clone());
    let control =
        daemon.settings().control_socket.as_ref().map(|path| ControlSocket::open(path, commands)).transpose()?;
    let loaded = tokio::select! {
        () = stop() => return Ok(()),
        loaded = reloader.read_files(daemon.settings().clone()) => loaded?,
    };
    Box::pin(daemon.apply(loaded)).await?;
    tokio::spawn(daemon.budget().shed_under_pressure());
    loop {
        tokio::select! {
            () = stop() => break,
            _ = hangup.recv() => reloader.request(&daemon, None),
            () = files_changed.notified() => Box::pin(daemon.follow_files()).await,
            Some(command) = inbox.recv() => match command {
                DaemonCommand::Report(reply) => drop(reply.send(daemon.report(sources.clone(), reloader.status()))),
                DaemonCommand::Ping(reply) => _ = reply.send(()),
                DaemonCommand::Reload(reply) => reloader.request(&daemon, Some(reply)),
                DaemonCommand::FinishReload(read) => Box::pin(reloader.finish(&mut daemon, read.0, read.1)).await,
                DaemonCommand::FollowInterfaces(interfaces) => Box::pin(daemon.follow_interfaces(interfaces)).await,
            },
            () = ticker.tick() => {
                // From a worker, so that a stuck runtime starves the watchdog.
                if watchdog.is_some() {
                    tokio::spawn(async { systemd::feed_watchdog() });
                }
                Box::pin(daemon.poll(&pollers)).await;
                reloader.answer_overdue_callers(&daemon);
                daemon.housekeep();
            }
        }
    }
    drop((control, inbox));
    tokio::select! {
        () = daemon.drain() => Ok(()),
        () = stop() => Err("stopped at once by a second signal".into()),
    }
}
