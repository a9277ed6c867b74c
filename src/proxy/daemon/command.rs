//! What the control socket and the metrics listener ask of the daemon's main task.

use tokio::sync::{mpsc, oneshot};

use super::report::Report;
use crate::control::status::ReloadReport;

pub enum Command {
    Report(oneshot::Sender<Report>),
    Reload(oneshot::Sender<ReloadReport>),
}

/// `None` once the daemon is stopping.
pub async fn ask_for_report(commands: &mpsc::Sender<Command>) -> Option<Report> {
    let (reply, report) = oneshot::channel();
    commands.send(Command::Report(reply)).await.ok()?;
    report.await.ok()
}
