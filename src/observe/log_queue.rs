//! A bounded queue to the thread that writes the log. A blocked stderr or journal then loses lines, instead of
//! stalling the proxy.

use std::io::{self, Write};
use std::os::unix::net::UnixDatagram;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use tracing::{Level, Metadata};
use tracing_subscriber::fmt::MakeWriter;

use super::log_fields::Fields;
use super::log_line::{LineFormat, journal_entry_as_text};

/// Enforced with a counter, because a bounded channel allocates all its slots at the start.
const MAX_QUEUED: u64 = 2048;

enum QueueItem {
    Line(Level, Vec<u8>),
    /// The writing thread drops the sender once all earlier lines are written.
    Flush(Sender<()>),
}

#[derive(Default)]
struct LineCounts {
    queued: AtomicU64,
    dropped: AtomicU64,
}

#[derive(Clone)]
pub struct LogQueue {
    items: Sender<QueueItem>,
    counts: Arc<LineCounts>,
}

impl LogQueue {
    pub fn start(sink: Sink) -> io::Result<Self> {
        let (items, receiver) = mpsc::channel();
        let queue = Self { items, counts: Arc::default() };
        let counts = queue.counts.clone();
        std::thread::Builder::new().name("log".into()).spawn(move || write_all(&sink, &receiver, &counts))?;
        Ok(queue)
    }

    pub fn flush(&self, timeout: Duration) {
        let (done, flushed) = mpsc::channel();
        if self.items.send(QueueItem::Flush(done)).is_ok() {
            let _ = flushed.recv_timeout(timeout);
        }
    }

    pub fn dropped_lines(&self) -> u64 {
        self.counts.dropped.load(Relaxed)
    }
}

/// Queues each write as one line. The `fmt` layer writes a whole event at once.
pub struct QueueWriter<'a> {
    queue: &'a LogQueue,
    level: Level,
}

impl<'a> MakeWriter<'a> for LogQueue {
    type Writer = QueueWriter<'a>;

    fn make_writer(&'a self) -> Self::Writer {
        QueueWriter { queue: self, level: Level::INFO }
    }

    fn make_writer_for(&'a self, metadata: &Metadata<'_>) -> Self::Writer {
        QueueWriter { queue: self, level: *metadata.level() }
    }
}

impl io::Write for QueueWriter<'_> {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let LogQueue { items, counts } = self.queue;
        if counts.queued.load(Relaxed) >= MAX_QUEUED {
            counts.dropped.fetch_add(1, Relaxed);
        } else {
            counts.queued.fetch_add(1, Relaxed);
            let _ = items.send(QueueItem::Line(self.level, line.to_vec()));
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn write_all(sink: &Sink, items: &Receiver<QueueItem>, counts: &LineCounts) {
    let mut reported = 0;
    for item in items {
        match item {
            QueueItem::Flush(done) => drop(done),
            QueueItem::Line(level, line) => {
                sink.write(level, &line);
                let is_caught_up = counts.queued.fetch_sub(1, Relaxed) == 1;
                let dropped = counts.dropped.load(Relaxed);
                if is_caught_up && dropped > reported {
                    report_dropped(sink, dropped - reported);
                    reported = dropped;
                }
            }
        }
    }
}

/// Bypasses the filter, so that the loss shows at any `log_level`.
fn report_dropped(sink: &Sink, count: u64) {
    let message = format!("{count} log lines were dropped while the log was blocked");
    let mut line = String::new();
    let _ = sink.line_format().write(&mut line, Level::WARN, &Fields { message, values: Vec::new() });
    sink.write(Level::WARN, line.as_bytes());
}

const JOURNAL: &str = "/run/systemd/journal/socket";

pub enum Sink {
    Text,
    Json,
    Journal(UnixDatagram),
}

impl Sink {
    pub fn journal() -> io::Result<Self> {
        let socket = UnixDatagram::unbound()?;
        socket.send_to(&[], JOURNAL)?;
        Ok(Self::Journal(socket))
    }

    pub fn line_format(&self) -> LineFormat {
        match self {
            Self::Text => LineFormat::Text,
            Self::Json => LineFormat::Json,
            Self::Journal(_) => LineFormat::Journal,
        }
    }

    /// May block. An error on stderr is ignored, since there is nowhere left to report it.
    pub fn write(&self, level: Level, line: &[u8]) {
        let _ = match self {
            Self::Text | Self::Json => io::stderr().write_all(line),
            Self::Journal(socket) => socket.send_to(line, JOURNAL).map(drop).or_else(|_| {
                io::stderr().write_all(journal_entry_as_text(level, &String::from_utf8_lossy(line)).as_bytes())
            }),
        };
    }
}

/// The variable is inherited by children whose stderr goes elsewhere, so it must name our own.
pub fn is_stderr_the_journal() -> bool {
    let ours = rustix::fs::fstat(io::stderr()).map(|stat| format!("{}:{}", stat.st_dev, stat.st_ino));
    std::env::var("JOURNAL_STREAM").is_ok_and(|stream| ours == Ok(stream))
}
