//! The owner and mode of a users or tokens file: the service must read it, and other users should not.

use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::Path;

use rustix::process::geteuid;

use crate::text::{Fault, shell_path};

/// The user and the group of `doorstep.service`.
const SERVICE: &str = "doorstep";

pub struct Access {
    owner: Option<u32>,
    group: Option<u32>,
    mode: u32,
}

impl Access {
    /// For a new file that holds no secret.
    pub const PUBLIC: Self = Self { owner: None, group: None, mode: 0o644 };

    /// A file that exists keeps what it was given.
    pub fn of(file: &Metadata) -> Self {
        Self { owner: Some(file.uid()), group: Some(file.gid()), mode: file.mode() & 0o777 }
    }

    /// Root makes the file for whoever owns its folder, such as a container's user, and else for the service.
    pub fn for_new_file(folder: &File) -> io::Result<Self> {
        if !geteuid().is_root() {
            return Ok(Self { owner: None, group: None, mode: 0o600 });
        }
        let (folder, group) = (folder.metadata()?, service_id("/etc/group"));
        Ok(Self { owner: Some(folder.uid()), group, mode: if group.is_some() { 0o640 } else { 0o600 } })
    }

    pub fn give_to(&self, file: &File) -> io::Result<()> {
        fchown(file, self.owner, self.group)?;
        file.set_permissions(Permissions::from_mode(self.mode))
    }
}

/// A warning, if every user can read the hashes, or if root has written a file that the service cannot read.
pub(super) fn warning(path: &Path) -> Option<Fault> {
    let (file, quoted) = (fs::metadata(path).ok()?, shell_path(path));
    let group = service_id("/etc/group");
    let remedy = match group {
        Some(_) => format!("run: sudo chgrp {SERVICE} {quoted} && sudo chmod 640 {quoted}"),
        None => format!("run: chmod o-r {quoted}"),
    };
    if file.mode() & 0o004 != 0 {
        return Some(Fault::new(format!("every user of this machine can read {}", path.display()), remedy));
    }
    let (user, group) = (service_id("/etc/passwd")?, group.filter(|_| geteuid().is_root())?);
    let grants = |found: &Metadata, bit: u32| {
        let shift = if found.uid() == user { 6 } else { 3 * u32::from(found.gid() == group) };
        found.mode() >> shift & bit != 0
    };
    if !grants(&file, 4) {
        return Some(Fault::new(format!("doorstep.service cannot read {}", path.display()), remedy));
    }
    let closed = path.ancestors().skip(1).find(|folder| fs::metadata(folder).is_ok_and(|found| !grants(&found, 1)))?;
    Some(Fault::new(format!("doorstep.service cannot enter {}", closed.display()), "keep the file in /etc/doorstep"))
}

/// `database` is `/etc/passwd` or `/etc/group`, where systemd-sysusers writes. A static program has no other source.
fn service_id(database: &str) -> Option<u32> {
    let text = fs::read_to_string(database).ok()?;
    text.lines().find_map(|line| line.strip_prefix(SERVICE)?.strip_prefix(':')?.split(':').nth(1)?.parse().ok())
}
