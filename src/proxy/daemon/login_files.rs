//! The users and tokens files. Each is followed once, however many apps name it.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::sync::Notify;
use tracing::{info, warn};

use super::followed::{Check, Followed};
use crate::policy::login::entries::{Entries, Entry, Kind};
use crate::policy::login::{AccountFile, StoredSessions};
use crate::proxy::login::random;
use crate::settings::{AppSettings, Fault, Settings, login_file};
use crate::text::counted;

pub const KINDS: [Kind; 2] = [Kind::User, Kind::Token];

pub const NO_RANDOM_BYTES: &str = "the kernel gives no random bytes for the login's keys";

type FileKey = (Kind, PathBuf);

pub struct LoginFile {
    pub accounts: Arc<AccountFile>,
    followed: Followed<Entries>,
    /// `None` until the file has been read.
    in_effect: Option<Entries>,
    /// The first fault in the text that was read last.
    fault: Option<Fault>,
}

#[derive(Default)]
pub struct LoginFiles(HashMap<FileKey, LoginFile>);

fn key(kind: Kind, app: &AppSettings) -> Option<FileKey> {
    Some((kind, app.auth.as_ref()?.file(kind)?.to_owned()))
}

fn named_by(settings: &Settings) -> HashSet<FileKey> {
    settings.apps.iter().flat_map(|app| KINDS.map(|kind| key(kind, app))).flatten().collect()
}

impl LoginFiles {
    /// Reads the files that `running` does not name. The others go on being followed, so that a reload never puts an
    /// older reading back into effect. `stored` is from before a restart. This call blocks.
    pub fn open_new(
        settings: &Settings,
        running: Option<&Settings>,
        changed: &Arc<Notify>,
        stored: Vec<StoredSessions>,
    ) -> Result<Self, String> {
        let mut stored: HashMap<_, _> = stored.into_iter().map(|it| (it.users_file.clone(), it)).collect();
        let followed = running.map(named_by).unwrap_or_default();
        let open = |(kind, path): FileKey| {
            // A relative path would name the cookies and the stored sessions by the folder that doorstep starts in.
            let name = PathBuf::from_iter(std::path::absolute(&path).as_ref().unwrap_or(&path).components());
            let stored = (kind == Kind::User).then(|| stored.remove(&name.display().to_string())).flatten();
            let accounts = AccountFile::new(&name, random().ok_or(NO_RANDOM_BYTES)?, stored);
            Ok(((kind, path.clone()), LoginFile::open(kind, path, accounts.into(), changed)))
        };
        named_by(settings)
            .into_iter()
            .filter(|key| !followed.contains(key))
            .map(open)
            .collect::<Result<_, _>>()
            .map(Self)
    }

    pub fn all(&self) -> impl Iterator<Item = (Kind, &LoginFile)> {
        self.0.iter().map(|((kind, _), file)| (*kind, file))
    }

    pub fn replace(&mut self, new: Self, settings: &Settings) {
        let named = named_by(settings);
        self.0.retain(|key, _| named.contains(key));
        self.0.extend(new.0);
    }

    pub fn get(&self, kind: Kind, app: &AppSettings) -> Option<&LoginFile> {
        self.0.get(&key(kind, app)?)
    }

    pub fn checkers(&self) -> impl Iterator<Item = Arc<dyn Check>> {
        self.0.values().map(|file| file.followed.checker())
    }

    /// Applies what the latest checks found, and returns whether any entry changed.
    pub fn follow(&mut self) -> bool {
        self.0.iter_mut().fold(false, |has_changed, ((kind, path), file)| file.follow(*kind, path) | has_changed)
    }
}

impl LoginFile {
    fn open(kind: Kind, path: PathBuf, accounts: Arc<AccountFile>, changed: &Arc<Notify>) -> Self {
        let own = path.clone();
        let followed = Followed::new(vec![path.clone()], changed, move || login_file::read(kind, &own));
        followed.checker().check();
        let mut file = Self { accounts, followed, in_effect: None, fault: None };
        file.follow(kind, &path);
        file
    }

    fn follow(&mut self, kind: Kind, path: &Path) -> bool {
        let (noun, count) = (kind.noun(), self.entries().len());
        let stays = match count {
            0 => format!("no {noun} is admitted"),
            1 => format!("the last {noun} stays"),
            _ => format!("the last {count} {noun}s stay"),
        };
        let Some(entries) = self.followed.take_change(&stays) else { return false };
        // Where a bad line was there before, what looks like another format is the removal of the last good line.
        let is_unusable = entries.is_other_format && self.in_effect.as_ref().is_none_or(|old| old.fault.is_none());
        let before = std::mem::replace(&mut self.fault, login_file::fault(&entries, path));
        if let Some(fault) = self.fault.as_ref().filter(|_| self.fault != before) {
            warn!("{fault}; {}", if is_unusable { &stays } else { "that line admits nobody" });
        }
        if is_unusable {
            return false;
        }
        let has_changed = entries.valid != self.entries();
        if has_changed {
            info!("{} now has {}", path.display(), counted(entries.valid.len(), noun));
        }
        self.accounts.set_entries(&entries.valid);
        self.in_effect = Some(entries);
        has_changed
    }

    pub fn entries(&self) -> &[Entry] {
        self.in_effect.as_ref().map_or(&[], |entries| &entries.valid)
    }

    pub fn was_read(&self) -> bool {
        self.in_effect.is_some()
    }

    pub fn path(&self) -> &Path {
        self.followed.path()
    }

    pub fn problem(&self) -> Option<Fault> {
        self.followed.problem().or_else(|| self.fault.clone())
    }
}
