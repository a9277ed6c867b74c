//! What the control socket, the metrics listener and the reading threads ask of the daemon's main task.

use tokio::sync::{mpsc, oneshot};

use super::loaded::Loaded;
use super::report::DaemonReport;
use crate::control::status::ReloadReport;
use crate::sys::interfaces::Interfaces;

pub enum DaemonCommand {
    Report(oneshot::Sender<DaemonReport>),
    Ping(oneshot::Sender<()>),
    Reload(oneshot::Sender<ReloadReport>),
    /// A reload's files have been read. Without them, the report says why.
    FinishReload(Box<(ReloadReport, Option<Loaded>)>),
    FollowInterfaces(Interfaces),
}

/// Whether the main task answers.
pub async fn is_serving(commands: &mpsc::Sender<DaemonCommand>) -> bool {
    let (reply, answer) = oneshot::channel();
    commands.send(DaemonCommand::Ping(reply)).await.is_ok() && answer.await.is_ok()
}

/// `None` once the daemon is stopping.
pub async fn ask_for_report(commands: &mpsc::Sender<DaemonCommand>) -> Option<DaemonReport> {
    let (reply, report) = oneshot::channel();
    commands.send(DaemonCommand::Report(reply)).await.ok()?;
    report.await.ok()
}
