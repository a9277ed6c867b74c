//! The peers that `allow_file` admits while the proxy runs.

use std::path::Path;
use std::sync::Arc;

use tokio::sync::Notify;
use tracing::{info, warn};

use super::followed::Followed;
use crate::policy::peers::NetSet;
use crate::settings::{Fault, allow_file, values};
use crate::text::counted;

#[derive(Default)]
pub struct AllowFile {
    /// The last good one.
    pub list: Arc<NetSet>,
    pub followed: Option<Followed<NetSet>>,
}

impl AllowFile {
    /// Reads a file that is not followed yet. This call blocks.
    pub fn open(path: &Path, changed: &Arc<Notify>) -> Followed<NetSet> {
        let own = path.to_owned();
        let load = move || allow_file::read(&own).map_err(allow_file::AllowFileError::into_fault);
        let followed = Followed::new(vec![path.to_owned()], changed, load);
        followed.checker().check();
        followed
    }

    /// The state after a reload names another file, or none. If the new file is unusable, the reload fails: keeping the
    /// old peers would be wrong, and so would disconnecting them over a misspelt path.
    pub fn successor(&self, followed: Option<Followed<NetSet>>) -> Result<Self, String> {
        let Some(followed) = followed else { return Ok(Self::default()) };
        let changing = format!("{} is being written; try again", followed.path().display());
        let mut next = Self { followed: Some(followed), list: self.list.clone() };
        match next.take_change() {
            Some(list) => _ = next.adopt(list),
            None if self.list.nets().is_empty() => {}
            None => return Err(next.problem().map_or(changing, |fault| fault.to_string())),
        }
        Ok(next)
    }

    /// Applies what the latest check found, and returns whether the list changed.
    pub fn follow(&mut self) -> bool {
        self.take_change().is_some_and(|list| self.adopt(list))
    }

    pub fn problem(&self) -> Option<Fault> {
        self.followed.as_ref()?.problem()
    }

    fn take_change(&mut self) -> Option<NetSet> {
        let consequence =
            format!("allow_file keeps its last good list, of {}", counted(self.list.nets().len(), "network"));
        self.followed.as_mut()?.take_change(&consequence)
    }

    fn adopt(&mut self, list: NetSet) -> bool {
        let Some(path) = self.followed.as_ref().map(Followed::path).filter(|_| list != *self.list) else {
            return false;
        };
        info!("{} now allows {}", path.display(), counted(list.nets().len(), "network"));
        if let Some(fault) = values::means_everyone(&list) {
            warn!("{}: {fault}", path.display());
        }
        self.list = Arc::new(list);
        true
    }
}
