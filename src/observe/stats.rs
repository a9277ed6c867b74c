//! One app's counts. They outlive reloads, and feed both `status` and `/metrics`.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use http::StatusCode;
use prometheus_client::metrics::histogram::Histogram;

use super::arrivals::Arrivals;
use super::refused_peers::RefusedPeers;
use super::throttle::{Skipped, Throttle};
use crate::control::status::{Counts, RecentClient, RefusedPeer};
use crate::policy::client::Client;
use crate::policy::fields::LoginFields;
use crate::policy::peers::Peer;
use crate::policy::refusal::Refusal;
use crate::sync::lock;

/// Status classes. `canceled` counts requests whose client disconnected before the response.
const CLASSES: [&str; 6] = ["1xx", "2xx", "3xx", "4xx", "5xx", "canceled"];
const LATENCY_BUCKETS: [f64; 12] = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 5.0, 30.0];
const RECENT_CLIENTS: usize = 8;

#[derive(Debug, Default)]
pub struct Counter(AtomicU64);

impl Counter {
    pub fn add(&self, count: u64) {
        self.0.fetch_add(count, Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// The number of open connections or tunnels.
#[derive(Debug, Default)]
pub struct Gauge(Arc<AtomicU64>);

/// Adds one to a [`Gauge`] until it is dropped.
pub struct Open(Arc<AtomicU64>);

impl Gauge {
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    pub fn open(&self) -> Open {
        self.0.fetch_add(1, Relaxed);
        Open(self.0.clone())
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

/// Error counts by reason. Each reason starts at zero, so that an alert sees its first rise.
#[derive(Debug)]
pub struct Tally(Mutex<BTreeMap<&'static str, (u64, Throttle)>>);

impl Tally {
    fn new(reasons: impl IntoIterator<Item = &'static str>) -> Self {
        Self(Mutex::new(reasons.into_iter().map(|reason| (reason, Default::default())).collect()))
    }

    /// Counts one error. Returns `Some` if it should be logged, and `None` if the log is throttled.
    pub fn count(&self, reason: &'static str) -> Option<Skipped> {
        let mut reasons = lock(&self.0);
        let (count, throttle) = reasons.entry(reason).or_default();
        *count += 1;
        throttle.admit()
    }

    fn read(&self) -> BTreeMap<String, u64> {
        lock(&self.0).iter().map(|(reason, (count, _))| (reason.to_string(), *count)).collect()
    }
}

#[derive(Debug)]
pub struct AppStats {
    pub connections_accepted: Counter,
    pub connections_open: Gauge,
    pub connections_refused: Tally,
    pub tunnels_open: Gauge,
    pub requests_refused: Tally,
    pub upstream_errors: Tally,
    /// The time from the end of the request headers to the response headers.
    pub latency: Histogram,
    pub bytes_received: Counter,
    pub bytes_sent: Counter,
    pub arrivals: Arrivals,
    requests: [Counter; CLASSES.len()],
    refused_peers: Mutex<RefusedPeers>,
    clients: Mutex<Vec<RecentClient>>,
    logged_logins: AtomicU64,
    has_logged_interim: AtomicBool,
    has_connection_logins: AtomicBool,
}

impl AppStats {
    pub fn new(connection_reasons: &[&'static str], upstream_reasons: &[&'static str]) -> Self {
        Self {
            connections_accepted: Counter::default(),
            connections_open: Gauge::default(),
            connections_refused: Tally::new(connection_reasons.iter().copied()),
            tunnels_open: Gauge::default(),
            requests_refused: Tally::new(Refusal::ALL.map(|refusal| refusal.explanation().reason)),
            upstream_errors: Tally::new(upstream_reasons.iter().copied()),
            latency: Histogram::new(LATENCY_BUCKETS),
            bytes_received: Counter::default(),
            bytes_sent: Counter::default(),
            arrivals: Arrivals::default(),
            requests: Default::default(),
            refused_peers: Mutex::default(),
            clients: Mutex::default(),
            logged_logins: AtomicU64::default(),
            has_logged_interim: AtomicBool::default(),
            has_connection_logins: AtomicBool::default(),
        }
    }

    /// `status` is `None` if the client disconnected before the response. A status above 599 counts as a server's
    /// error.
    pub fn count_request(&self, status: Option<StatusCode>) {
        self.requests[status.map_or(5, |status| usize::from(status.as_u16() / 100).clamp(1, 5) - 1)].add(1);
    }

    /// Records a peer that the allow-list refused. Returns whether to log it.
    pub fn record_refused_peer(&self, peer: Peer) -> bool {
        lock(&self.refused_peers).record(peer, Instant::now())
    }

    pub fn summarise_refused_peers(&self, is_final: bool) -> Option<(u64, Peer)> {
        lock(&self.refused_peers).summary(Instant::now(), is_final)
    }

    pub fn refused_peers(&self) -> Vec<RefusedPeer> {
        lock(&self.refused_peers).report().collect()
    }

    pub fn note_client(&self, client: Client) {
        let mut clients = lock(&self.clients);
        let index = clients.iter().position(|known| known.address == client.ip()).unwrap_or_else(|| {
            clients.truncate(RECENT_CLIENTS - 1);
            clients.push(RecentClient { address: client.ip(), count: 0 });
            clients.len() - 1
        });
        clients[index].count += 1;
        clients[..=index].rotate_right(1);
    }

    pub fn recent_clients(&self) -> Vec<RecentClient> {
        lock(&self.clients).clone()
    }

    /// Returns those of the login headers that are stripped for the first time, so that each is logged once.
    pub fn first_stripped(&self, logins: LoginFields) -> LoginFields {
        LoginFields(logins.0 & !self.logged_logins.fetch_or(logins.0, Relaxed))
    }

    pub fn is_first_dropped_interim(&self) -> bool {
        !self.has_logged_interim.swap(true, Relaxed)
    }

    pub fn note_connection_login(&self) {
        self.has_connection_logins.store(true, Relaxed);
    }

    /// Whether the app has ever asked for NTLM or Negotiate.
    pub fn has_connection_logins(&self) -> bool {
        self.has_connection_logins.load(Relaxed)
    }

    pub fn counts(&self) -> Counts {
        Counts {
            connections_accepted: self.connections_accepted.get(),
            connections_open: self.connections_open.get(),
            connections_refused: self.connections_refused.read(),
            tunnels_open: self.tunnels_open.get(),
            requests: CLASSES
                .iter()
                .zip(&self.requests)
                .map(|(class, count)| (class.to_string(), count.get()))
                .collect(),
            requests_refused: self.requests_refused.read(),
            upstream_errors: self.upstream_errors.read(),
            bytes_received: self.bytes_received.get(),
            bytes_sent: self.bytes_sent.get(),
        }
    }
}
