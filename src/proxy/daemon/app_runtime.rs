//! Makes an app's snapshot from its settings.

use std::sync::Arc;

use super::app_files::AppFiles;
use crate::observe::stats::AppStats;
use crate::proxy::budget::{Budget, Share};
use crate::proxy::listener::REFUSAL_REASONS;
use crate::proxy::snapshot::App;
use crate::proxy::upstream::{Cause, Upstream};
use crate::settings::{AppSettings, Settings};

/// Takes over the counts and the share of the app's previous snapshot, and its connections to the same upstream.
pub fn snapshot(
    settings: &Settings,
    app: &Arc<AppSettings>,
    files: &AppFiles,
    previous: Option<&App>,
    budget: &Arc<Budget>,
) -> App {
    let (stats, share) = accounts(&app.name, previous, budget);
    let tls = files.upstream_tls(app);
    let upstream = match previous.filter(|old| old.upstream.serves(&old.settings, app, tls.as_ref())) {
        Some(old) => old.upstream.clone(),
        None => Arc::new(Upstream::new(app, tls, share.clone())),
    };
    App {
        name: app.name.clone(),
        settings: app.clone(),
        trust: settings.trust.clone(),
        upstream,
        unavailable_page: files.page(app),
        share,
        stats,
        requests: previous.map(|old| old.requests.clone()).unwrap_or_default(),
        access_log: settings.access_log,
        // After a reload, `AuthState::attach` replaces these two.
        login: previous.and_then(|old| old.login.clone()),
        secrets: previous.and_then(|old| old.secrets.clone()),
    }
}

/// An `App` that only holds a shared listener's name, counts and share of the budget. Nothing is routed to it.
pub fn shared_listener_app(name: String, first: &App, previous: Option<&App>) -> App {
    let (stats, share) = accounts(&name, previous, &first.share.budget);
    App { name, stats, share, ..first.clone() }
}

fn accounts(name: &str, previous: Option<&App>, budget: &Arc<Budget>) -> (Arc<AppStats>, Arc<Share>) {
    let Some(previous) = previous else {
        let stats = AppStats::new(&REFUSAL_REASONS, &Cause::ALL.map(|cause| cause.explanation().reason));
        return (Arc::new(stats), Share::new(budget.clone(), name));
    };
    (previous.stats.clone(), previous.share.clone())
}
