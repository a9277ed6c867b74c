//! One listener while it is served: its current snapshot, and the TLS files that can replace it.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use tokio::sync::Notify;
use tracing::{info, warn};

use super::app_runtime::shared_listener_app;
use super::followed::{Check, Followed};
use crate::control::status::TlsStatus;
use crate::policy::peers::NetSet;
use crate::proxy::snapshot::{App, Listener, ServerTls};
use crate::settings::{Fault, ListenerSettings, Settings};
use crate::tls::{ClientAuth, Identity, Protocols, TlsFiles};

const REMINDER_INTERVAL: Duration = Duration::from_secs(24 * 3600);

pub struct ListenerRuntime {
    pub listener: Arc<Listener>,
    tls_files: Option<FollowedTls>,
    warned: Option<Instant>,
}

/// The pair and the CA are followed apart, so that a broken pair cannot delay the removal of a CA.
struct FollowedTls {
    pair: Followed<Identity>,
    client_ca: Followed<Option<ClientAuth>>,
}

/// A listener's TLS files, and what they held.
pub struct LoadedTls {
    files: FollowedTls,
    server: Arc<ServerTls>,
}

impl LoadedTls {
    /// This call blocks.
    pub fn load(files: &TlsFiles, protocols: Protocols, changed: &Arc<Notify>) -> Result<Self, Fault> {
        let (for_pair, for_ca) = (files.clone(), files.clone());
        let load_pair = move || Identity::load(&for_pair).map_err(|(_, fault)| fault);
        let pair = Followed::new(vec![files.cert.clone(), files.key.clone()], changed, load_pair);
        let client_ca =
            Followed::new(Vec::from_iter(files.client_ca.clone()), changed, move || ClientAuth::load(&for_ca));
        let server = ServerTls::new(pair.load()?, client_ca.load()?, protocols);
        Ok(Self { files: FollowedTls { pair, client_ca }, server })
    }
}

fn snapshot(
    settings: &Settings,
    own: &ListenerSettings,
    apps: &[Arc<App>],
    file_entries: &Arc<NetSet>,
    tls: Option<Arc<ServerTls>>,
    previous: Option<&ListenerRuntime>,
) -> Arc<Listener> {
    let apps: Vec<_> = own.apps.iter().map(|&index| apps[index].clone()).collect();
    let app = match own.is_shared() {
        true => Arc::new(shared_listener_app(own.name(), &apps[0], previous.map(|runtime| &*runtime.listener.app))),
        false => apps[0].clone(),
    };
    Arc::new(Listener::new(app, apps, tls, settings, file_entries))
}

impl ListenerRuntime {
    /// `apps` are all apps, in the order of the settings. `previous` is the listener of the same name.
    pub fn new(
        settings: &Settings,
        own: &ListenerSettings,
        apps: &[Arc<App>],
        file_entries: &Arc<NetSet>,
        tls: Option<LoadedTls>,
        previous: Option<&Self>,
    ) -> Self {
        let (tls_files, tls) = tls.map(|tls| (tls.files, tls.server)).unzip();
        Self { listener: snapshot(settings, own, apps, file_entries, tls, previous), tls_files, warned: None }
    }

    /// For when a followed file has changed an app or an allow-list.
    pub fn renew(
        &mut self,
        settings: &Settings,
        own: &ListenerSettings,
        apps: &[Arc<App>],
        file_entries: &Arc<NetSet>,
    ) {
        self.listener = snapshot(settings, own, apps, file_entries, self.listener.tls.clone(), Some(self));
    }

    pub fn name(&self) -> &str {
        self.listener.name()
    }

    pub fn tls_checkers(&self) -> impl Iterator<Item = Arc<dyn Check>> {
        self.tls_files.iter().flat_map(|files| [files.client_ca.checker(), files.pair.checker()])
    }

    /// Applies what the latest checks found, and returns whether the snapshot changed.
    pub fn follow_tls(&mut self) -> bool {
        let (Some(files), Some(tls)) = (&mut self.tls_files, &self.listener.tls) else { return false };
        let identity = files.pair.take_change("the old certificate stays in use");
        let client_auth = files.client_ca.take_change("the old CA stays in use");
        let identity = identity.filter(|identity| *identity != tls.identity);
        let client_auth = client_auth.filter(|client_auth| *client_auth != tls.client_auth);
        let app = &self.listener.app;
        if let Some(identity) = &identity {
            info!(app = app.name, "loaded a new certificate, valid until {}", identity.validity.expiry());
        }
        if let Some(new) = &client_auth {
            let overlaps = tls.client_auth.as_ref().zip(new.as_ref()).is_some_and(|(old, new)| old.overlaps(new));
            let effect = if overlaps { "work in flight goes on" } else { "open connections are drained" };
            info!(app = app.name, "loaded a new client CA; {effect}");
        } else if identity.is_none() {
            return false;
        }
        let identity = identity.unwrap_or_else(|| tls.identity.clone());
        let tls = ServerTls::new(identity, client_auth.unwrap_or_else(|| tls.client_auth.clone()), tls.protocols);
        Arc::make_mut(&mut self.listener).tls = Some(tls);
        self.warned = None;
        true
    }

    /// Once a day at most.
    pub fn warn_of_expiry(&mut self) {
        let (Some(files), Some(tls)) = (&self.listener.app.settings.tls, &self.listener.tls) else { return };
        if self.warned.is_some_and(|warned| warned.elapsed() < REMINDER_INTERVAL) {
            return;
        }
        let of_ca = files.client_ca.as_ref().zip(tls.client_auth.as_ref().map(ClientAuth::validity));
        let mut certificates = std::iter::once((&files.cert, tls.identity.validity)).chain(of_ca);
        let of_peer = || {
            let (_, peer, shown) =
                tls.client_auth.as_ref().and(self.listener.stats().arrivals.seen().client_certificate)?;
            shown.needs_renewal(tls.identity.validity.not_after, SystemTime::now()).then(|| {
                let what =
                    format!("the client certificate that {peer} last showed is valid only until {}", shown.expiry());
                Fault::new(what, "renew Traefik's Secret")
            })
        };
        if let Some(warning) =
            certificates.find_map(|(path, validity)| validity.warning(path, SystemTime::now())).or_else(of_peer)
        {
            warn!(app = self.name(), "{warning}");
            self.warned = Some(Instant::now());
        }
    }

    pub fn tls_status(&self) -> Option<TlsStatus> {
        let files = self.tls_files.as_ref()?;
        self.listener.tls.as_ref().map(|tls| TlsStatus {
            certificate_expires: tls.identity.validity.not_after,
            client_ca_expires: tls.client_auth.as_ref().map(|client_auth| client_auth.validity().not_after),
            client_certificate: None,
            problem: files.pair.problem().or_else(|| files.client_ca.problem()).map(|fault| fault.to_string()),
        })
    }
}
