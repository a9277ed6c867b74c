//! What a request needs once its app is known.

use std::sync::Arc;

use bytes::Bytes;
use tracing::warn;

use crate::observe::stats::AppStats;
use crate::policy::client::Trust;
use crate::proxy::budget::Share;
use crate::proxy::in_flight::Requests;
use crate::proxy::login::{Login, Secrets};
use crate::proxy::upstream::{Cause, Failure, Upstream};
use crate::settings::AppSettings;

#[derive(Clone)]
pub struct App {
    pub name: String,
    pub settings: Arc<AppSettings>,
    pub trust: Arc<Trust>,
    pub upstream: Arc<Upstream>,
    pub unavailable_page: Option<Bytes>,
    pub share: Arc<Share>,
    pub stats: Arc<AppStats>,
    pub requests: Arc<Requests>,
    pub access_log: bool,
    pub login: Option<Arc<Login>>,
    /// `None` if no app under its host has a login.
    pub secrets: Option<Arc<Secrets>>,
}

impl App {
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Counts why the app was not reached, and logs it unless one of its kind was logged lately.
    pub fn note_failure(&self, failure: &Failure) {
        let tally =
            if failure.cause == Cause::Overloaded { &self.stats.requests_refused } else { &self.stats.upstream_errors };
        if let Some(skipped) = tally.count(failure.cause.explanation().reason) {
            warn!(app = self.name(), upstream = %self.settings.upstream, "{failure}{skipped}");
        }
    }
}
