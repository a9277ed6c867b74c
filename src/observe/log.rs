//! The tracing subscriber. Events go through a bounded queue to a thread of their own, so a blocked stderr or
//! journal loses lines instead of stalling the proxy. The stock subscribers write on the caller's thread.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, RwLock};
use std::time::{Duration, SystemTime};

use serde_json::Value;
use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Metadata, Subscriber, span};
use tracing_subscriber::filter::Targets;

use super::sink::{Record, Sink};
use crate::settings::LogFormat;

/// The target of the access log, which has its own switch and ignores the level.
pub const ACCESS: &str = "doorstep::access";
const MAX_QUEUED: u64 = 2048;
/// A peer chooses the length of a path, and must not choose the size of our queue.
const MAX_FIELD_BYTES: usize = 2048;

enum Message {
    Record(Record),
    Flush(Sender<()>),
}

struct Shared {
    filter: RwLock<Targets>,
    queued: AtomicU64,
    dropped: AtomicU64,
}

#[derive(Clone)]
pub struct Log {
    shared: Arc<Shared>,
    queue: Sender<Message>,
    /// From `RUST_LOG`, which replaces the level.
    directives: Option<Targets>,
}

impl Log {
    pub fn start(format: LogFormat, level: LevelFilter, rust_log: Option<&str>) -> std::io::Result<Self> {
        let (queue, messages) = mpsc::channel();
        let shared = Arc::new(Shared { filter: RwLock::default(), queued: 0.into(), dropped: 0.into() });
        let (sink, complaint) = Sink::open(format);
        let for_writer = shared.clone();
        std::thread::Builder::new().name("log".into()).spawn(move || write_all(&sink, &messages, &for_writer))?;

        let parsed = rust_log.filter(|text| !text.trim().is_empty()).map(|text| text.trim().parse::<Targets>());
        let log = Self { shared, queue, directives: parsed.as_ref().and_then(|parsed| parsed.as_ref().ok().cloned()) };
        log.set_level(level);
        tracing::subscriber::set_global_default(log.clone()).map_err(std::io::Error::other)?;
        if let Some(Err(error)) = parsed {
            tracing::warn!("RUST_LOG is ignored: {error}");
        }
        if let Some(complaint) = complaint {
            tracing::warn!("{complaint}");
        }
        Ok(log)
    }

    pub fn set_level(&self, level: LevelFilter) {
        let filter = self.directives.clone().unwrap_or_else(|| Targets::new().with_target("doorstep", level));
        if let Ok(mut current) = self.shared.filter.write() {
            *current = filter.with_target(ACCESS, Level::INFO);
        }
        tracing::callsite::rebuild_interest_cache();
    }

    /// Waits briefly for queued lines to be written.
    pub fn flush(&self) {
        let (done, flushed) = mpsc::channel();
        if self.queue.send(Message::Flush(done)).is_ok() {
            let _ = flushed.recv_timeout(Duration::from_secs(2));
        }
    }

    pub fn dropped_lines(&self) -> u64 {
        self.shared.dropped.load(Relaxed)
    }
}

fn write_all(sink: &Sink, messages: &Receiver<Message>, shared: &Shared) {
    let mut reported = 0;
    for message in messages {
        match message {
            Message::Flush(done) => drop(done),
            Message::Record(record) => {
                sink.write(&record);
                let is_caught_up = shared.queued.fetch_sub(1, Relaxed) == 1;
                let dropped = shared.dropped.load(Relaxed);
                if is_caught_up && dropped > reported {
                    let message = format!("{} log lines were dropped while the log was blocked", dropped - reported);
                    sink.write(&Record { level: Level::WARN, message, fields: Vec::new(), ..record });
                    reported = dropped;
                }
            }
        }
    }
}

impl Subscriber for Log {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        let wanted = |filter: &Targets| filter.would_enable(metadata.target(), metadata.level());
        metadata.is_event() && self.shared.filter.read().is_ok_and(|filter| wanted(&filter))
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        let filter = self.shared.filter.read().ok()?;
        filter.iter().map(|(_, level)| level).chain(filter.default_level()).max()
    }

    fn event(&self, event: &Event<'_>) {
        if self.shared.queued.load(Relaxed) >= MAX_QUEUED {
            self.shared.dropped.fetch_add(1, Relaxed);
            return;
        }
        let level = *event.metadata().level();
        let mut record = Record { time: SystemTime::now(), level, message: String::new(), fields: Vec::new() };
        event.record(&mut record);
        self.shared.queued.fetch_add(1, Relaxed);
        let _ = self.queue.send(Message::Record(record));
    }

    // Spans are never enabled.
    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }
    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}

impl Visit for Record {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        let value = value[..value.floor_char_boundary(MAX_FIELD_BYTES)].to_owned();
        match field.name() {
            "message" => self.message = value,
            name => self.fields.push((name, Value::String(value))),
        }
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.fields.push((field.name(), value.into()));
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.fields.push((field.name(), value.into()));
    }
}
