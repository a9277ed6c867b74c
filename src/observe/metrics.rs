//! `/metrics`, made from the same report as `doorstep status`. The names must stay.

use std::collections::BTreeMap;
use std::fmt;
use std::iter::repeat;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric, prometheus_text};
use prometheus_client::metrics::MetricType::{self, Counter, Gauge};
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use crate::control::status::{AppStatus, Counts, ShareStatus, Status};

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

type Labels<'a> = Vec<(&'static str, &'a str)>;
type Breakdown = for<'a> fn(&'a Counts, &'a ShareStatus) -> &'a BTreeMap<String, u64>;
type Samples<'a> = Vec<(Labels<'a>, u64)>;

/// `latencies` has one histogram for each of the report's apps.
pub fn render(status: Status, latencies: Vec<Histogram>) -> String {
    let mut registry = Registry::with_prefix("doorstep");
    registry.register_collector(Box::new(Scrape { status, latencies }));
    let mut text = String::new();
    let _ = prometheus_text::encode(&mut text, &registry);
    text
}

#[derive(Debug)]
struct Scrape {
    status: Status,
    latencies: Vec<Histogram>,
}

impl Scrape {
    fn by_app(&self, value: impl Fn(&AppStatus) -> Option<u64>) -> Samples<'_> {
        self.status.apps.iter().filter_map(|app| Some((vec![("app", app.name.as_str())], value(app)?))).collect()
    }

    /// Each app's counts and share, and then each shared listener's, with the label that names it.
    fn accounts(&self) -> impl Iterator<Item = ((&'static str, &str), &Counts, &ShareStatus)> {
        let apps = self.status.apps.iter().map(|app| (("app", &*app.name), &app.counts, &app.share));
        apps.chain(self.status.shared_listeners.iter().map(|one| (("listener", &*one.name), &one.counts, &one.share)))
    }

    fn by_account(&self, value: fn(&Counts, &ShareStatus) -> u64) -> Samples<'_> {
        self.accounts().map(|(owner, counts, share)| (vec![owner], value(counts, share))).collect()
    }

    fn by_account_and(&self, label: &'static str, values: Breakdown) -> Samples<'_> {
        let pairs = self.accounts().flat_map(|(owner, counts, share)| values(counts, share).iter().zip(repeat(owner)));
        pairs.map(|((key, &value), owner)| (vec![owner, (label, key.as_str())], value)).collect()
    }

    fn admitted(&self) -> Samples<'_> {
        let logins = self.status.apps.iter().filter_map(|app| Some((&*app.name, app.auth.as_ref()?)));
        let pairs = logins.flat_map(|(app, auth)| auth.admitted.iter().zip(repeat(app)));
        pairs.map(|((proof, &count), app)| (vec![("app", app), ("by", proof.as_str())], count)).collect()
    }

    #[rustfmt::skip]
    fn families(&self) -> Vec<(&'static str, MetricType, &'static str, Samples<'_>)> {
        let status = &self.status;
        let one = |value: u64| vec![(Vec::new(), value)];
        let if_any = |value: Option<u64>| value.map(one).unwrap_or_default();
        let file = status.allow_file.as_ref();
        let reloads = [("success", status.reloads.succeeded), ("failure", status.reloads.failed)];
        vec![
            ("build_info", Gauge, "The running version.", vec![(vec![("version", status.version.as_str())], 1)]),
            ("uptime_seconds", Gauge, "Time since the proxy started.", one(status.uptime_seconds)),
            ("max_connections", Gauge, "The limit in effect on open connections.", one(status.max_connections as u64)),
            ("max_memory_bytes", Gauge, "The limit in effect on resident memory.", one(status.budget.max_memory)),
            ("resident_memory_bytes", Gauge, "The process's resident memory.", one(status.budget.resident_memory)),
            ("budget_memory_bytes", Gauge, "What max_memory leaves for traffic.", one(status.budget.memory_limit)),
            ("budget_descriptors", Gauge, "What the limit on open files leaves for traffic.",
                one(status.budget.descriptor_limit)),
            ("share_memory_bytes", Gauge, "The app's part of the memory budget.", self.by_account(|_, share| share.memory)),
            ("share_descriptors", Gauge, "The app's part of the descriptors.", self.by_account(|_, share| share.descriptors)),
            ("shed", Counter, "Connections and requests cut to make room, by kind.",
                self.by_account_and("kind", |_, share| &share.shed)),
            ("reloads", Counter, "Reloads, by result.", reloads.map(|(name, n)| (vec![("result", name)], n)).to_vec()),
            ("last_reload_successful", Gauge, "0 if the latest reload failed.",
                one(status.reloads.last_error.is_none().into())),
            ("allow_file_entries", Gauge, "Entries loaded from allow_file.", if_any(file.map(|f| f.entries as u64))),
            ("allow_file_valid", Gauge, "0 if allow_file is missing or broken.",
                if_any(file.map(|file| file.problem.is_none().into()))),
            ("agent_healthy", Gauge, "0 if the agent does not answer, or one of its tasks fails.",
                if_any(status.agent.as_ref().map(|agent| agent.is_healthy.into()))),
            ("agent_token_expiry_timestamp_seconds", Gauge, "When the agent's token expires.",
                if_any(status.agent.as_ref().and_then(|agent| agent.token_expires))),
            ("log_lines_dropped", Counter, "Lines lost while the log was blocked.", one(status.log_lines_dropped)),
            ("listeners_waiting", Gauge, "Entries of listen that are not being served.",
                self.by_app(|app| Some(app.waiting.len() as u64))),
            ("connections_accepted", Counter, "Connections from allowed peers.",
                self.by_account(|counts, _| counts.connections_accepted)),
            ("connections_open", Gauge, "Open connections from peers, tunnels included.",
                self.by_account(|counts, _| counts.connections_open)),
            ("connections_refused", Counter, "Connections closed before any request, by reason.",
                self.by_account_and("reason", |counts, _| &counts.connections_refused)),
            ("tunnels_open", Gauge, "Open WebSockets and TCP tunnels.", self.by_app(|app| Some(app.counts.tunnels_open))),
            ("requests", Counter, "Requests, by the class of their status.",
                self.by_account_and("class", |counts, _| &counts.requests)),
            ("requests_refused", Counter, "Requests that the proxy refused, by reason.",
                self.by_account_and("reason", |counts, _| &counts.requests_refused)),
            ("upstream_errors", Counter, "Failures of the app, by reason.",
                self.by_account_and("reason", |counts, _| &counts.upstream_errors)),
            ("auth_admitted", Counter, "Requests that the login admitted, by what admitted them.", self.admitted()),
            ("auth_users", Gauge, "Users loaded from auth.users_file.",
                self.by_app(|app| Some(app.auth.as_ref()?.users_file.as_ref()?.entries as u64))),
            ("auth_tokens", Gauge, "Tokens loaded from auth.tokens_file.",
                self.by_app(|app| Some(app.auth.as_ref()?.tokens_file.as_ref()?.entries as u64))),
            ("auth_files_valid", Gauge, "0 if the users or the tokens file is missing, or has a bad line.", self.by_app(|app| {
                let auth = app.auth.as_ref()?;
                auth.users_file.iter().chain(&auth.tokens_file).map(|file| file.problem.is_none().into()).min()
            })),
            ("received_bytes", Counter, "Bytes from peers, after TLS.", self.by_app(|app| Some(app.counts.bytes_received))),
            ("sent_bytes", Counter, "Bytes to peers, before TLS.", self.by_app(|app| Some(app.counts.bytes_sent))),
            ("certificate_expiry_timestamp_seconds", Gauge, "When the certificate in use expires.",
                self.by_app(|app| Some(app.tls.as_ref()?.certificate_expires))),
            ("client_ca_expiry_timestamp_seconds", Gauge, "When the client CA in use expires.",
                self.by_app(|app| app.tls.as_ref()?.client_ca_expires)),
            ("client_certificate_expiry_timestamp_seconds", Gauge, "When the client certificate that was last shown expires.",
                self.by_app(|app| Some(app.tls.as_ref()?.client_certificate.as_ref()?.expires))),
            ("cluster_address_missing", Gauge, "1 if this machine does not have the address that the cluster calls.",
                self.by_app(|app| Some(app.cluster_address.as_ref()?.is_missing.into()))),
        ]
    }
}

impl Collector for Scrape {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        for (name, kind, help, samples) in self.families().into_iter().filter(|family| !family.3.is_empty()) {
            let mut family = encoder.encode_descriptor(name, help, None, kind)?;
            for (labels, value) in &samples {
                let sample = family.encode_family(labels)?;
                match kind {
                    Counter => ConstCounter::new(*value).encode(sample)?,
                    _ => ConstGauge::new(*value).encode(sample)?,
                }
            }
        }
        let help = "Time from the request headers to the response headers.";
        let mut family = encoder.encode_descriptor("request_duration_seconds", help, None, MetricType::Histogram)?;
        for (app, latency) in self.status.apps.iter().zip(&self.latencies) {
            latency.encode(family.encode_family(&[("app", app.name.as_str())])?)?;
        }
        Ok(())
    }
}
