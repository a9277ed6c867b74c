//! What a request needs once its app is known.

use std::sync::Arc;

use tracing::warn;

use crate::observe::stats::AppStats;
use crate::policy::client::Trust;
use crate::proxy::upstream::{Failure, Upstream};
use crate::settings::AppSettings;

pub struct App {
    pub settings: Arc<AppSettings>,
    pub trust: Arc<Trust>,
    pub upstream: Arc<Upstream>,
    pub stats: Arc<AppStats>,
    pub access_log: bool,
}

impl App {
    pub fn name(&self) -> &str {
        &self.settings.name
    }

    /// Counts a failure of the upstream, and logs it unless one of its kind was logged lately.
    pub fn note_failure(&self, failure: &Failure) {
        if let Some(skipped) = self.stats.upstream_errors.count(failure.cause.explanation().reason) {
            warn!(app = self.name(), upstream = %self.settings.upstream, "{failure}{skipped}");
        }
    }
}
