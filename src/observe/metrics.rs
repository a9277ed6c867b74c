//! `/metrics`, made from the same report as `doorstep status`. The names must stay.

use std::collections::BTreeMap;
use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric, prometheus_text};
use prometheus_client::metrics::MetricType::{self, Counter, Gauge};
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use crate::control::status::{AppStatus, Status};

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

type Labels<'a> = Vec<(&'static str, &'a str)>;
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

    fn by_app_and(&self, label: &'static str, values: fn(&AppStatus) -> &BTreeMap<String, u64>) -> Samples<'_> {
        let pairs = self.status.apps.iter().flat_map(|app| values(app).iter().map(move |pair| (app, pair)));
        pairs.map(|(app, (key, &value))| (vec![("app", app.name.as_str()), (label, key.as_str())], value)).collect()
    }

    #[rustfmt::skip]
    fn families(&self) -> Vec<(&'static str, MetricType, &'static str, Samples<'_>)> {
        let status = &self.status;
        let one = |value: u64| vec![(Vec::new(), value)];
        let of_file = |value: Option<u64>| value.map(one).unwrap_or_default();
        let file = status.allow_file.as_ref();
        let reloads = [("success", status.reloads.succeeded), ("failure", status.reloads.failed)];
        vec![
            ("build_info", Gauge, "The running version.", vec![(vec![("version", status.version.as_str())], 1)]),
            ("uptime_seconds", Gauge, "Time since the proxy started.", one(status.uptime_seconds)),
            ("max_connections", Gauge, "The limit in force on open connections.", one(status.max_connections as u64)),
            ("max_memory_bytes", Gauge, "The limit in force on resident memory.", one(status.budget.max_memory)),
            ("resident_memory_bytes", Gauge, "The process's resident memory.", one(status.budget.resident_memory)),
            ("budget_memory_bytes", Gauge, "What max_memory leaves for traffic.", one(status.budget.memory_limit)),
            ("budget_descriptors", Gauge, "What the limit on open files leaves for traffic.",
                one(status.budget.descriptor_limit)),
            ("share_memory_bytes", Gauge, "The app's part of the memory budget.", self.by_app(|app| Some(app.share.memory))),
            ("share_descriptors", Gauge, "The app's part of the descriptors.", self.by_app(|app| Some(app.share.descriptors))),
            ("shed", Counter, "Connections and requests cut to make room, by kind.",
                self.by_app_and("kind", |app| &app.share.shed)),
            ("reloads", Counter, "Reloads, by result.", reloads.map(|(name, n)| (vec![("result", name)], n)).to_vec()),
            ("last_reload_successful", Gauge, "0 if the latest reload failed.",
                one(status.reloads.last_error.is_none().into())),
            ("allow_file_entries", Gauge, "Entries in force from allow_file.", of_file(file.map(|f| f.entries as u64))),
            ("allow_file_valid", Gauge, "0 if allow_file is missing or broken.",
                of_file(file.map(|file| file.problem.is_none().into()))),
            ("log_lines_dropped", Counter, "Lines lost while the log was blocked.", one(status.log_lines_dropped)),
            ("listeners_waiting", Gauge, "Entries of listen that are not being served.",
                self.by_app(|app| Some(app.waiting.len() as u64))),
            ("connections_accepted", Counter, "Connections from allowed peers.",
                self.by_app(|app| Some(app.counts.connections_accepted))),
            ("connections_open", Gauge, "Open connections from peers, tunnels included.",
                self.by_app(|app| Some(app.counts.connections_open))),
            ("connections_refused", Counter, "Connections closed before any request, by reason.",
                self.by_app_and("reason", |app| &app.counts.connections_refused)),
            ("tunnels_open", Gauge, "Open WebSockets and TCP tunnels.", self.by_app(|app| Some(app.counts.tunnels_open))),
            ("requests", Counter, "Requests, by the class of their status.",
                self.by_app_and("class", |app| &app.counts.requests)),
            ("requests_refused", Counter, "Requests that the proxy refused, by reason.",
                self.by_app_and("reason", |app| &app.counts.requests_refused)),
            ("upstream_errors", Counter, "Failures of the app, by reason.",
                self.by_app_and("reason", |app| &app.counts.upstream_errors)),
            ("received_bytes", Counter, "Bytes from peers, after TLS.", self.by_app(|app| Some(app.counts.bytes_received))),
            ("sent_bytes", Counter, "Bytes to peers, before TLS.", self.by_app(|app| Some(app.counts.bytes_sent))),
            ("certificate_expiry_timestamp_seconds", Gauge, "When the certificate in use expires.",
                self.by_app(|app| Some(app.tls.as_ref()?.certificate_expires))),
            ("client_ca_expiry_timestamp_seconds", Gauge, "When the client CA in use expires.",
                self.by_app(|app| app.tls.as_ref()?.client_ca_expires)),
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
