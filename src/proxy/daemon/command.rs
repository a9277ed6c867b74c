//! What the control socket and the metrics listener ask of the daemon's main task.

use tokio::sync::{mpsc, oneshot};

use super::report::DaemonReport;
use crate::control::status::ReloadReport;

pub enum DaemonCommand {
    Report(oneshot::Sender<DaemonReport>),
    Reload(oneshot::Sender<ReloadReport>),
}

/// `None` once the daemon is stopping.
pub async fn ask_for_report(commands: &mpsc::Sender<DaemonCommand>) -> Option<DaemonReport> {
    let (reply, report) = oneshot::channel();
    commands.send(DaemonCommand::Report(reply)).await.ok()?;
    report.await.ok()
}
