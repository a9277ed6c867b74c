//! The file in `state_dir` that carries the sessions over a restart: a line with a checksum, and then JSON.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use rustix::fs::Access;

use crate::policy::login::StoredSessions;
use crate::policy::login::entries::token_hash;
use crate::sys::files;
use crate::text::{self, Fault};

const FORMAT: &str = "doorstep sessions 1";
const MAX_MIB: u64 = 32;

pub struct StateFile {
    pub path: PathBuf,
    /// It is locked, since a second proxy would store sessions that this one has ended.
    folder: File,
}

/// Why the sessions were not stored.
pub struct NotStored {
    pub fault: Fault,
    /// An older file is still there, so a restart could bring an ended session back.
    pub is_stale: bool,
}

fn first_line(json: &str) -> String {
    format!("{FORMAT} {}", token_hash(json))
}

impl StateFile {
    /// A folder in which a sign-out could not be recorded is not used at all. It blocks.
    pub fn open(folder: &Path) -> Result<Self, Fault> {
        let open = || {
            DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
            rustix::fs::access(folder, Access::WRITE_OK)?;
            let file = File::open(folder)?;
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => Err(io::Error::other("another doorstep uses it")),
                // Some network file systems cannot lock a folder.
                _ => Ok(file),
            }
        };
        let unusable = |error: io::Error| {
            let what = format!("cannot keep sessions in {}: {error}", folder.display());
            Fault::new(what, "they end at a restart; give state_dir a folder that doorstep alone writes to")
        };
        Ok(Self { path: folder.join("sessions"), folder: open().map_err(unusable)? })
    }

    /// It blocks.
    pub fn read(&self) -> Result<Vec<StoredSessions>, Fault> {
        let damaged =
            |why| Fault::new(format!("cannot use {}: {why}", self.path.display()), "everyone must sign in again");
        let bytes = match text::read_file(&self.path, MAX_MIB) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            read => read.map_err(|error| damaged(error.to_string()))?,
        };
        let parts = str::from_utf8(&bytes).ok().and_then(|text| text.split_once('\n'));
        let json = parts.filter(|(line, json)| *line == first_line(json)).map(|(_, json)| json);
        json.and_then(|json| serde_json::from_str(json).ok()).ok_or_else(|| damaged("it is damaged".into()))
    }

    /// If the file cannot be replaced it is removed, which works on a full disk too. It blocks.
    pub fn write(&self, sessions: &[StoredSessions]) -> Result<(), NotStored> {
        let json = serde_json::to_string(sessions).expect("sessions are plain data") + "\n";
        let written = files::replace(&self.path, format!("{}\n{json}", first_line(&json)), |_| Ok(()));
        let result = written.map_err(|error| {
            let is_stale = fs::remove_file(&self.path).is_err_and(|error| error.kind() != ErrorKind::NotFound);
            let remedy = match is_stale {
                true => "delete that file before the next start, or sessions that have ended come back",
                false => "check the disk; until it is written, sessions end at a restart",
            };
            NotStored { fault: Fault::new(format!("cannot write {}: {error}", self.path.display()), remedy), is_stale }
        });
        let _ = self.folder.sync_all();
        result
    }
}
