//! The daemon's report, for `status` and the metrics.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::net::IpAddr;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime};

use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout, timeout_at};

use super::app_files::AppFiles;
use super::blocking_pool::BlockingPool;
use super::followed::READ_TIMEOUT;
use super::listener_runtime::ListenerRuntime;
use crate::control::agent::{self, AgentStatus};
use crate::control::status::{AddressSource, AppStatus, ClientCertificate, ClusterAddress, LastArrival, Status};
use crate::notice::as_lines;
use crate::observe::arrivals::Seen;
use crate::observe::metrics;
use crate::proxy::snapshot::App;
use crate::proxy::upstream::{Cause, Failure};
use crate::settings::{Files, Invalid, Settings, Sources, notices, print};
use crate::sys::interfaces;
use crate::text;

/// Each probe takes one of the daemon's reserved descriptors.
const MAX_PROBES: usize = 16;
/// No probe begins later than this, so that the answer comes before the client gives up.
const PROBING_TIMEOUT: Duration = Duration::from_secs(5);
const SETTINGS_TIMEOUT: Duration = Duration::from_secs(2);

/// The limits that all `status` requests share.
#[derive(Clone)]
pub struct StatusLimits {
    probes: Arc<Semaphore>,
    settings: BlockingPool,
}

impl StatusLimits {
    pub fn new() -> Self {
        Self { probes: Arc::new(Semaphore::new(MAX_PROBES)), settings: BlockingPool::new("status", 1) }
    }

    async fn probe_all(&self, apps: Vec<Arc<App>>) -> Vec<Result<(), Failure>> {
        let deadline = Instant::now() + PROBING_TIMEOUT;
        let mut probes = Vec::new();
        for app in apps {
            let turn = timeout_at(deadline, self.probes.clone().acquire_owned()).await;
            probes.push(turn.ok().filter(|_| Instant::now() < deadline).map(|turn| {
                tokio::spawn(async move {
                    let _turn = turn;
                    app.upstream.probe(&app.settings).await
                })
            }));
        }
        let mut results = Vec::new();
        for probe in probes {
            results.push(match probe {
                Some(probe) => probe.await.unwrap_or_else(|error| Err(Cause::Overloaded.because(error))),
                None => Err(Cause::Overloaded.because("the apps before it took too long to answer")),
            });
        }
        results
    }
}

/// The status, without the parts that need I/O.
pub struct DaemonReport {
    pub status: Status,
    /// In the order of the status's own.
    pub apps: Vec<Arc<App>>,
    pub sources: Arc<Sources>,
    pub settings: Arc<Settings>,
}

impl DaemonReport {
    /// Tries each app, and reads the settings again.
    pub async fn into_status(mut self, limits: &StatusLimits) -> Status {
        let agent = ask_agent(self.settings.clone());
        let compare = move || text::with_pipe_timeout(READ_TIMEOUT, || changed_keys(&self.sources, &self.settings));
        let (probed, compared, agent) =
            tokio::join!(limits.probe_all(self.apps), timeout(SETTINGS_TIMEOUT, limits.settings.run(compare)), agent);
        self.status.agent = agent;
        for (app, probed) in self.status.apps.iter_mut().zip(probed) {
            app.upstream_up = probed.is_ok();
            app.upstream_untried = probed.as_ref().is_err_and(|failure| failure.cause == Cause::Overloaded);
            app.upstream_error = probed.err().map(|failure| failure.detail);
        }
        match compared {
            Ok(Ok(Ok(keys))) => self.status.changed_keys = keys,
            Ok(Ok(Err(Invalid(errors)))) => self.status.config_problem = Some(as_lines(&notices(&errors))),
            Ok(Err(error)) => self.status.config_problem = Some(format!("cannot read the settings: {error}")),
            Err(_) => {
                self.status.config_problem =
                    Some("the settings were not read within 2 s, so they may be valid; check their disk".into())
            }
        }
        self.status
    }

    pub async fn into_metrics(mut self) -> String {
        self.status.agent = ask_agent(self.settings).await;
        metrics::render(self.status, self.apps.iter().map(|app| app.stats.latency.clone()).collect())
    }
}

async fn ask_agent(settings: Arc<Settings>) -> Option<AgentStatus> {
    static POOL: LazyLock<BlockingPool> = LazyLock::new(|| BlockingPool::new("agent_status", 1));
    let socket = settings.agent_socket.as_ref()?;
    let own = socket.clone();
    let asked = timeout(agent::STATUS_TIMEOUT, POOL.run(move || agent::status(&own))).await;
    let status = asked.unwrap_or_else(|_| Err(ErrorKind::TimedOut.into())).flatten();
    Some(status.unwrap_or_else(|error| AgentStatus::unreachable(socket, &error)))
}

/// A pipe, as from `--config <(...)`, cannot be read twice.
fn changed_keys(sources: &Sources, running: &Settings) -> Result<Vec<String>, Invalid> {
    if running.file.as_ref().is_none_or(|file| file.metadata().is_ok_and(|found| !found.is_file())) {
        return Ok(Vec::new());
    }
    Ok(print::differing_keys(running, &Settings::load(sources, Files::Skip)?))
}

/// Without what its listeners and a probe of the app add.
pub fn app_status(App { settings: app, stats, share, .. }: &App, files: &AppFiles) -> AppStatus {
    AppStatus {
        name: app.name.clone(),
        mode: app.mode.as_str().into(),
        public_urls: app.http.public_urls.iter().map(ToString::to_string).collect(),
        upstream: app.upstream.to_string(),
        upstream_tls: files.upstream_tls_status(app),
        unavailable_page_problem: files.page_problem(app),
        share: share.status(),
        counts: stats.counts(),
        refused_peers: stats.refused_peers(),
        recent_clients: stats.recent_clients(),
        ..AppStatus::default()
    }
}

/// Adds what is known of the cluster's side without asking it. `apps` are in the order of the settings, and have
/// their `tls` already.
pub fn add_cluster_side(apps: &mut [AppStatus], settings: &Settings, served: &[ListenerRuntime]) {
    let mut seen = vec![Seen::default(); apps.len()];
    for (own, runtime) in settings.listeners.iter().zip(served) {
        let of_listener = runtime.listener.stats().arrivals.seen();
        own.apps.iter().for_each(|&index| seen[index] = seen[index].or_later(of_listener));
    }
    let mut tried = HashMap::new();
    let mut is_own = |address: IpAddr| *tried.entry(address).or_insert_with(|| interfaces::is_own(address).ok());
    for ((status, app), seen) in apps.iter_mut().zip(&settings.apps).zip(seen) {
        status.last_arrival =
            seen.arrival.map(|(at, address)| LastArrival { address, seconds_ago: at.elapsed().as_secs() });
        status.cluster_address = best_known(app.cluster.address_of_this_pi(), seen)
            .filter(|_| !app.is_address_followed())
            .and_then(|(address, source)| Some(ClusterAddress { address, source, is_missing: !is_own(address)? }));
        if let Some(tls) = status.tls.as_mut().filter(|tls| tls.client_ca_expires.is_some()) {
            tls.client_certificate = seen.client_certificate.map(|(at, peer, validity)| ClientCertificate {
                expires: validity.not_after,
                needs_renewal: validity.needs_renewal(tls.certificate_expires, SystemTime::now()),
                peer: peer.ip(),
                seconds_ago: at.elapsed().as_secs(),
            });
        }
    }
}

fn best_known(stated: Option<IpAddr>, seen: Seen) -> Option<(IpAddr, AddressSource)> {
    [
        (stated, AddressSource::Settings),
        (seen.arrival.map(|(_, address)| address), AddressSource::LastArrival),
        (seen.former_address, AddressSource::FormerAddress),
    ]
    .into_iter()
    .find_map(|(address, source)| Some((address?, source)))
}
