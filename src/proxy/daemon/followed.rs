//! Files that are followed while running. They are polled by path, so a swapped symlink or folder is a change too.

use std::fs::OpenOptions;
use std::io::ErrorKind;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tracing::{info, warn};

use crate::policy::peers::NetSet;
use crate::settings::{Fault, allow_file, values};

/// A file must have rested this long by its second read.
const SETTLE: Duration = Duration::from_millis(500);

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

#[derive(Clone, Default)]
pub struct Followed {
    paths: Vec<PathBuf>,
    seen: Vec<Result<Stamp, ErrorKind>>,
    /// Why the files as they are now cannot be used.
    pub problem: Option<Fault>,
}

impl Followed {
    /// Takes the files as they are now for known. Call it before loading them, so that no change is missed.
    pub fn known(paths: Vec<PathBuf>) -> Self {
        Self { seen: paths.iter().map(|path| stamp(path)).collect(), paths, problem: None }
    }

    fn stamps(&self) -> Vec<Result<Stamp, ErrorKind>> {
        self.paths.iter().map(|path| stamp(path)).collect()
    }

    /// What the files hold, if they have changed and two reads agree. A fault is logged, followed by `consequence`.
    pub async fn changed<T, F>(&mut self, load: F, consequence: &str) -> Option<T>
    where
        T: PartialEq + Send + 'static,
        F: Fn() -> Result<T, Fault> + Send + 'static,
    {
        let stamps = self.stamps();
        if stamps == self.seen {
            return None;
        }
        let age = |stamp: &Stamp| stamp.modified.elapsed().unwrap_or_default();
        let pause = stamps.iter().flatten().map(|stamp| SETTLE.saturating_sub(age(stamp))).max().unwrap_or_default();
        let read_twice = move || {
            let first = load();
            std::thread::sleep(pause);
            (first == load()).then_some(first)
        };
        let loaded = tokio::task::spawn_blocking(read_twice).await.ok()??;
        // A file that is rewritten all the time with the same text still counts, but is looked at again.
        if self.stamps() == stamps {
            self.seen = stamps;
        }
        let before = std::mem::replace(&mut self.problem, loaded.as_ref().err().cloned());
        if let Some(fault) = self.problem.as_ref().filter(|_| self.problem != before) {
            warn!("{fault}; {consequence}");
        }
        loaded.ok()
    }
}

#[derive(Clone, Default)]
pub struct AllowFile {
    /// The last good one.
    pub list: Arc<NetSet>,
    followed: Followed,
}

impl AllowFile {
    /// For new settings. One file's peers must not stay on under another's name, nor be cut for a misspelt path.
    pub async fn successor(&self, path: Option<&Path>) -> Result<Self, String> {
        let Some(path) = path else { return Ok(Self::default()) };
        if self.path() == Some(path) {
            let mut same = self.clone();
            same.follow().await;
            return Ok(same);
        }
        let followed = Followed { paths: vec![path.to_owned()], ..Followed::default() };
        let mut next = Self { followed, list: self.list.clone() };
        match next.read_change().await {
            Some(list) => _ = next.adopt(list),
            None if self.list.nets().is_empty() => {}
            None => {
                let changing = || format!("{} is being written; try again", path.display());
                return Err(next.problem().map_or_else(changing, |fault| fault.to_string()));
            }
        }
        Ok(next)
    }

    /// Returns whether the list changed.
    pub async fn follow(&mut self) -> bool {
        self.read_change().await.is_some_and(|list| self.adopt(list))
    }

    pub fn problem(&self) -> Option<Fault> {
        self.followed.problem.clone()
    }

    fn path(&self) -> Option<&Path> {
        self.followed.paths.first().map(PathBuf::as_path)
    }

    async fn read_change(&mut self) -> Option<NetSet> {
        let path = self.path()?.to_owned();
        let consequence = format!("allow_file keeps its last good list, of {} entries", self.list.nets().len());
        let load = move || allow_file::read(&path).map_err(allow_file::Unusable::into_fault);
        self.followed.changed(load, &consequence).await
    }

    fn adopt(&mut self, list: NetSet) -> bool {
        let Some(path) = self.path().filter(|_| list != *self.list) else { return false };
        info!("{} now allows {} entries", path.display(), list.nets().len());
        if let Some(fault) = values::means_everyone(&list) {
            warn!("{}: {fault}", path.display());
        }
        self.list = Arc::new(list);
        true
    }
}
