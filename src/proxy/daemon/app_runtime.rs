//! One app while it is served: its current snapshot, and the TLS files that can replace it.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use tracing::{info, warn};

use super::followed::Followed;
use crate::control::status::TlsStatus;
use crate::observe::stats::AppStats;
use crate::policy::peers::NetSet;
use crate::proxy::budget::{Budget, Share};
use crate::proxy::listener::REFUSAL_REASONS;
use crate::proxy::snapshot::{App, Listener, ServerTls};
use crate::proxy::upstream::{Cause, Upstream};
use crate::settings::{AppSettings, Fault, Settings};
use crate::tls::{ClientAuth, Identity, TlsFiles};

const REMIND: Duration = Duration::from_secs(24 * 3600);

pub struct AppRuntime {
    pub listener: Arc<Listener>,
    /// Followed apart, so that a broken pair cannot delay the removal of a CA.
    pair: Followed,
    client_ca: Followed,
    warned: Option<Instant>,
}

fn load_identity(files: &TlsFiles) -> Result<Identity, Fault> {
    Identity::load(files).map_err(|(_, fault)| fault)
}

impl AppRuntime {
    /// Takes over the counts and the share of the app's previous self, and its connections to the same upstream.
    pub fn new(
        settings: &Settings,
        app: &Arc<AppSettings>,
        filed: &Arc<NetSet>,
        previous: Option<&Self>,
        budget: &Arc<Budget>,
    ) -> Result<Self, String> {
        let previous = previous.map(|runtime| &runtime.listener.app);
        let files = app.tls.as_ref();
        let pair = Followed::known(files.iter().flat_map(|files| [files.cert.clone(), files.key.clone()]).collect());
        let client_ca = Followed::known(files.iter().filter_map(|files| files.client_ca.clone()).collect());
        let load = |files| Ok(ServerTls::new(load_identity(files)?, ClientAuth::load(files)?, app.mode));
        let new_stats =
            || Arc::new(AppStats::new(&REFUSAL_REASONS, &Cause::ALL.map(|cause| cause.explanation().reason)));
        let has_same_upstream = |old: &&Arc<App>| Upstream::is_same(&old.settings, app);
        let share = previous.map_or_else(|| Share::new(budget.clone(), &app.name), |old| old.share.clone());
        let new_upstream = || Arc::new(Upstream::new(app, share.clone()));
        let snapshot = App {
            settings: app.clone(),
            trust: settings.trust.clone(),
            upstream: previous.filter(has_same_upstream).map_or_else(new_upstream, |old| old.upstream.clone()),
            share,
            stats: previous.map_or_else(new_stats, |old| old.stats.clone()),
            access_log: settings.access_log,
        };
        let tls = files.map(load).transpose().map_err(|fault: Fault| fault.to_string())?;
        let listener = Listener::new(Arc::new(snapshot), settings.allow_list(app, filed), tls);
        Ok(Self { listener: Arc::new(listener), pair, client_ca, warned: None })
    }

    pub fn name(&self) -> &str {
        self.listener.name()
    }

    /// Returns whether the snapshot changed.
    pub async fn follow_tls(&mut self) -> bool {
        let (Some(files), Some(tls)) = (&self.listener.app.settings.tls, &self.listener.tls) else { return false };
        let (for_pair, for_ca) = (files.clone(), files.clone());
        let identity = self.pair.changed(move || load_identity(&for_pair), "the old certificate stays in use").await;
        let client_auth = self.client_ca.changed(move || ClientAuth::load(&for_ca), "the old CA stays in use").await;
        let identity = identity.filter(|identity| *identity != tls.identity);
        let client_auth = client_auth.filter(|client_auth| *client_auth != tls.client_auth);
        let app = &self.listener.app.settings;
        if let Some(identity) = &identity {
            info!(app = app.name, "loaded a new certificate, valid until {}", identity.validity.expiry());
        }
        if client_auth.is_some() {
            info!(app = app.name, "loaded a new client CA; open connections are drained");
        } else if identity.is_none() {
            return false;
        }
        let identity = identity.unwrap_or_else(|| tls.identity.clone());
        let tls = ServerTls::new(identity, client_auth.unwrap_or_else(|| tls.client_auth.clone()), app.mode);
        self.listener = Arc::new(Listener { tls: Some(tls), ..Listener::clone(&self.listener) });
        self.warned = None;
        true
    }

    /// Once a day at most.
    pub fn warn_of_expiry(&mut self) {
        let (Some(files), Some(tls)) = (&self.listener.app.settings.tls, &self.listener.tls) else { return };
        if self.warned.is_some_and(|warned| warned.elapsed() < REMIND) {
            return;
        }
        let of_ca = files.client_ca.as_ref().zip(tls.client_auth.as_ref().map(ClientAuth::validity));
        let mut certificates = std::iter::once((&files.cert, tls.identity.validity)).chain(of_ca);
        if let Some(concern) = certificates.find_map(|(path, validity)| validity.concern(path, SystemTime::now())) {
            warn!(app = self.name(), "{concern}");
            self.warned = Some(Instant::now());
        }
    }

    pub fn tls_status(&self) -> Option<TlsStatus> {
        self.listener.tls.as_ref().map(|tls| TlsStatus {
            certificate_expires: tls.identity.validity.not_after,
            client_ca_expires: tls.client_auth.as_ref().map(|client_auth| client_auth.validity().not_after),
            problem: self.pair.problem.as_ref().or(self.client_ca.problem.as_ref()).map(ToString::to_string),
        })
    }
}
