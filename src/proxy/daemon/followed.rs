//! Files that are followed while running. They are polled by path, so a swapped symlink or folder is a change too.

use std::fs::OpenOptions;
use std::io::ErrorKind;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use tokio::sync::Notify;
use tracing::warn;

use crate::settings::Fault;
use crate::sync::lock;
use crate::text;

/// How long the daemon waits for a pipe to be written, and how long a read may take before `status` reports it.
pub const READ_TIMEOUT: Duration = Duration::from_secs(5);
/// A file must have been unchanged for this long by its second read.
const SETTLE_TIME: Duration = Duration::from_millis(500);

#[derive(Clone, PartialEq, Eq)]
struct Stamp {
    identity: [u64; 3],
    changed: (i64, i64),
    modified: SystemTime,
}

/// The file is opened for this, so that becoming readable counts as a change.
fn stamp(path: &Path) -> Result<Stamp, ErrorKind> {
    let file = OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(path);
    let meta = file.and_then(|file| file.metadata()).map_err(|error| error.kind())?;
    let (identity, changed) = ([meta.dev(), meta.ino(), meta.len()], (meta.ctime(), meta.ctime_nsec()));
    Ok(Stamp { identity, changed, modified: meta.modified().unwrap_or(SystemTime::UNIX_EPOCH) })
}

type Stamps = Vec<Result<Stamp, ErrorKind>>;

/// The half of a followed file that touches the disk, and so runs on another thread.
pub trait Check: Send + Sync {
    /// Reads the files if they have changed. It first waits for any other check of them.
    fn check(&self);

    /// How long the check that is under way has taken.
    fn busy_for(&self) -> Option<Duration>;
}

struct Checker<T> {
    paths: Vec<PathBuf>,
    load: Box<dyn Fn() -> Result<T, Fault> + Send + Sync>,
    /// Locked for a whole check, so the main task never touches it.
    seen: Mutex<Stamps>,
    busy_since: Mutex<Option<Instant>>,
    /// What the latest change gave, until the main task takes it.
    change: Mutex<Option<Result<T, Fault>>>,
    changed: Arc<Notify>,
}

impl<T: PartialEq> Checker<T> {
    fn stamps(&self) -> Stamps {
        self.paths.iter().map(|path| stamp(path)).collect()
    }

    /// What the files hold, if they have changed and two reads agree.
    fn read_change(&self, seen: &mut Stamps) -> Option<Result<T, Fault>> {
        let stamps = self.stamps();
        if stamps == *seen {
            return None;
        }
        let age = |stamp: &Stamp| stamp.modified.elapsed().unwrap_or_default();
        let pause =
            stamps.iter().flatten().map(|stamp| SETTLE_TIME.saturating_sub(age(stamp))).max().unwrap_or_default();
        let first = (self.load)();
        std::thread::sleep(pause);
        if first != (self.load)() {
            return None;
        }
        // A file that is rewritten all the time with the same text still counts, but is looked at again.
        if self.stamps() == stamps {
            *seen = stamps;
        }
        Some(first)
    }
}

impl<T: PartialEq + Send> Check for Checker<T> {
    fn check(&self) {
        let mut seen = lock(&self.seen);
        *lock(&self.busy_since) = Some(Instant::now());
        let change = text::with_pipe_timeout(READ_TIMEOUT, || self.read_change(&mut seen));
        *lock(&self.busy_since) = None;
        if change.is_some() {
            *lock(&self.change) = change;
            self.changed.notify_one();
        }
    }

    fn busy_for(&self) -> Option<Duration> {
        lock(&self.busy_since).map(|since| since.elapsed())
    }
}

/// The main task's half of a followed file, or of a pair that is loaded together.
pub struct Followed<T> {
    checker: Arc<Checker<T>>,
    problem: Option<Fault>,
}

impl<T: PartialEq + Send + 'static> Followed<T> {
    /// Its first check counts as a change. `changed` is notified of each one.
    pub fn new(
        paths: Vec<PathBuf>,
        changed: &Arc<Notify>,
        load: impl Fn() -> Result<T, Fault> + Send + Sync + 'static,
    ) -> Self {
        let checker = Checker {
            paths,
            load: Box::new(load),
            seen: Mutex::default(),
            busy_since: Mutex::default(),
            change: Mutex::default(),
            changed: changed.clone(),
        };
        Self { checker: Arc::new(checker), problem: None }
    }

    /// Loads the files as they are now, so that only a later change counts. This call blocks.
    pub fn load(&self) -> Result<T, Fault> {
        *lock(&self.checker.seen) = self.checker.stamps();
        (self.checker.load)()
    }

    pub fn checker(&self) -> Arc<dyn Check> {
        self.checker.clone()
    }

    pub fn path(&self) -> &Path {
        &self.checker.paths[0]
    }

    /// The new content that a check has found, if any. A fault is logged, followed by `consequence`.
    pub fn take_change(&mut self, consequence: &str) -> Option<T> {
        let loaded = lock(&self.checker.change).take()?;
        let before = std::mem::replace(&mut self.problem, loaded.as_ref().err().cloned());
        if let Some(fault) = self.problem.as_ref().filter(|_| self.problem != before) {
            warn!("{fault}; {consequence}");
        }
        loaded.ok()
    }

    /// Why the files as they are now cannot be used.
    pub fn problem(&self) -> Option<Fault> {
        let Some(taken) = self.checker.busy_for().filter(|taken| *taken > READ_TIMEOUT) else {
            return self.problem.clone();
        };
        let paths = text::list(self.checker.paths.iter().map(|path| path.display()));
        Some(Fault::new(
            format!("reading {paths} has taken {} s so far", taken.as_secs()),
            "check the disk or the mount",
        ))
    }
}
