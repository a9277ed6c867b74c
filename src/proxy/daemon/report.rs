//! What the daemon says of itself, for `status` and the metrics.

use std::sync::Arc;

use crate::control::status::Status;
use crate::notice::as_lines;
use crate::observe::metrics;
use crate::proxy::snapshot::App;
use crate::proxy::upstream::connector;
use crate::settings::{Files, Invalid, Settings, Sources, notices, print};

/// The status, less what takes time to find out.
pub struct DaemonReport {
    pub status: Status,
    /// In the order of the status's own.
    pub apps: Vec<Arc<App>>,
    pub sources: Arc<Sources>,
    pub settings: Arc<Settings>,
}

impl DaemonReport {
    /// Tries each app, all at once, and reads the settings again.
    pub async fn into_status(mut self) -> Status {
        let probe = |app: Arc<App>| tokio::spawn(async move { connector::probe(&app.settings).await });
        let probes: Vec<_> = self.apps.into_iter().map(probe).collect();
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
        metrics::render(self.status, self.apps.iter().map(|app| app.stats.latency.clone()).collect())
    }
}

/// A pipe, as from `--config <(...)`, cannot be read twice.
fn changed_keys(sources: &Sources, running: &Settings) -> Result<Vec<String>, Invalid> {
    if running.file.as_ref().is_none_or(|file| file.metadata().is_ok_and(|found| !found.is_file())) {
        return Ok(Vec::new());
    }
    Ok(print::differing_keys(running, &Settings::load(sources, Files::Skip)?))
}
