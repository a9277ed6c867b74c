//! The tracing subscriber: a reloadable filter, the fields of spans, and a `fmt` layer that writes to a queue.

use std::time::Duration;

use tracing::level_filters::LevelFilter;
use tracing::{Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::{self, MakeWriter};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::{Registry, reload};

use super::log_fields::SpanFields;
use super::log_line::LineFormat;
use super::log_queue::{LogQueue, Sink, is_stderr_the_journal};
use crate::settings::LogFormat;

/// The target of the access log, which has its own switch and ignores the level.
pub const ACCESS: &str = "doorstep::access";
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

type FilterHandle = reload::Handle<Targets, Registry>;

#[derive(Clone)]
pub struct Log {
    filter: FilterHandle,
    queue: LogQueue,
    /// From `RUST_LOG`, which replaces the level.
    directives: Option<Targets>,
}

impl Log {
    pub fn start(format: LogFormat, level: LevelFilter, rust_log: Option<&str>) -> std::io::Result<Self> {
        let (sink, journal_error) = match open_sink(format) {
            Ok(sink) => (sink, None),
            Err(error) => (Sink::Text, Some(error)),
        };
        let parsed = rust_log.map(str::trim).filter(|text| !text.is_empty()).map(str::parse::<Targets>).transpose();
        let directives = parsed.as_ref().ok().cloned().flatten();

        let line_format = sink.line_format();
        let queue = LogQueue::start(sink)?;
        let (subscriber, filter) = subscriber(targets(directives.as_ref(), level), line_format, queue.clone());
        tracing::subscriber::set_global_default(subscriber).map_err(std::io::Error::other)?;
        if let Err(error) = parsed {
            tracing::warn!("RUST_LOG is ignored: {error}");
        }
        if let Some(error) = journal_error {
            tracing::warn!("cannot reach journald ({error}); logging to stderr");
        }
        Ok(Self { filter, queue, directives })
    }

    pub fn set_level(&self, level: LevelFilter) {
        // This fails only once the subscriber is dropped, and a global one never is.
        let _ = self.filter.reload(targets(self.directives.as_ref(), level));
    }

    /// Waits briefly for queued lines to be written.
    pub fn flush(&self) {
        self.queue.flush(FLUSH_TIMEOUT);
    }

    pub fn dropped_lines(&self) -> u64 {
        self.queue.dropped_lines()
    }
}

fn open_sink(format: LogFormat) -> std::io::Result<Sink> {
    match format {
        LogFormat::Json => Ok(Sink::Json),
        LogFormat::Journald => Sink::journal(),
        LogFormat::Auto if is_stderr_the_journal() => Sink::journal(),
        LogFormat::Auto | LogFormat::Text => Ok(Sink::Text),
    }
}

/// Other crates stay silent unless `RUST_LOG` names them.
fn targets(directives: Option<&Targets>, level: LevelFilter) -> Targets {
    let chosen = directives.cloned().unwrap_or_else(|| Targets::new().with_target("doorstep", level));
    chosen.with_target(ACCESS, Level::INFO)
}

/// The filter is global, not per layer, so that a span or event below the level is disabled at its callsite.
fn subscriber<W>(filter: Targets, format: LineFormat, writer: W) -> (impl Subscriber + Send + Sync, FilterHandle)
where
    W: for<'a> MakeWriter<'a> + Send + Sync + 'static,
{
    let (filter, handle) = reload::Layer::new(filter);
    // `fmt` would keep a span's fields as one string. `SpanFields` keeps them apart, for JSON and the journal.
    let no_span_text = fmt::format::debug_fn(|_, _, _| Ok(()));
    let lines = fmt::layer().fmt_fields(no_span_text).event_format(format).with_writer(writer);
    (Registry::default().with(filter).with(SpanFields).with(lines), handle)
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Seek};
    use std::sync::Arc;

    use serde_json::{Value, json};
    use tracing::{debug, debug_span, field, info};

    use super::*;

    fn capture(format: LineFormat, level: LevelFilter, work: impl FnOnce(FilterHandle)) -> String {
        let mut file = Arc::new(tempfile::tempfile().unwrap());
        let (subscriber, filter) = subscriber(targets(None, level), format, file.clone());
        tracing::subscriber::with_default(subscriber, || work(filter));
        let mut text = String::new();
        file.rewind().and_then(|()| file.read_to_string(&mut text)).unwrap();
        text
    }

    fn log_in_spans(_: FilterHandle) {
        let _connection = debug_span!("connection", id = 7u64, peer = "192.0.2.1", app = "web").entered();
        let request = debug_span!("request", id = 2u64, path = field::Empty).entered();
        request.record("path", "/a\nb");
        info!(app = "own", "sent");
        debug!(target: "h2::codec", "frame");
    }

    #[test]
    fn a_line_carries_the_fields_of_its_spans_once_in_every_format() {
        let logged = |format| capture(format, LevelFilter::DEBUG, log_in_spans);
        let line = r#"sent connection=7 request=2 app=own peer=192.0.2.1 path="/a\nb""#;
        assert_eq!(logged(LineFormat::Text).split_once(' ').unwrap().1, format!("INFO  {line}\n"));

        let mut object: Value = serde_json::from_str(&logged(LineFormat::Json)).unwrap();
        humantime::parse_rfc3339(object["time"].take().as_str().unwrap()).unwrap();
        let expected = json!({
            "time": null, "level": "info", "message": "sent",
            "connection": 7, "request": 2, "app": "own", "peer": "192.0.2.1", "path": "/a\nb",
        });
        assert_eq!(object, expected);

        let expected = format!(
            "PRIORITY=6\nSYSLOG_IDENTIFIER=doorstep\nMESSAGE={line}\nDOORSTEP_CONNECTION=7\nDOORSTEP_REQUEST=2\n\
             DOORSTEP_APP=own\nDOORSTEP_PEER=192.0.2.1\nDOORSTEP_PATH=/a\\nb\n"
        );
        assert_eq!(logged(LineFormat::Journal), expected);
    }

    #[test]
    fn spans_are_disabled_until_the_level_is_debug() {
        let text = capture(LineFormat::Text, LevelFilter::INFO, |filter| {
            let span = || debug_span!("connection", id = 1u64);
            assert!(span().is_disabled());
            span().in_scope(|| debug!("hidden"));
            filter.reload(targets(None, LevelFilter::DEBUG)).unwrap();
            span().in_scope(|| debug!("shown"));
        });
        assert_eq!(text.split_once(' ').unwrap().1, "DEBUG shown connection=1\n");
        let (subscriber, _) = subscriber(targets(None, LevelFilter::INFO), LineFormat::Text, std::io::sink);
        assert_eq!(subscriber.max_level_hint(), Some(LevelFilter::INFO));
    }

    #[test]
    fn long_fields_of_events_and_spans_are_cut_between_characters() {
        let long = "€".repeat(1000);
        let text = capture(LineFormat::Json, LevelFilter::DEBUG, |_| {
            debug_span!("request", path = long).in_scope(|| info!(got = %long, "{long}"));
        });
        let object: Value = serde_json::from_str(&text).unwrap();
        assert_eq!(["path", "got", "message"].map(|name| object[name].as_str().unwrap().len()), [2046; 3]);
    }
}
