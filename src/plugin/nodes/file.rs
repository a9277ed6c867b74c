//! Replaces a file so that a reader sees all of the old text or all of the new.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::Path;

/// Makes `path` hold `text`, and says whether it had to write. An equal file is left alone, to spare an SD card.
///
/// `mode` is for a new file. One that exists keeps its own.
pub fn replace(path: &Path, text: &str, mode: u32) -> io::Result<bool> {
    // Write through a symlink instead of replacing it.
    let path = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let old = fs::metadata(&path).ok();
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        return Err(io::Error::other("it is not a regular file"));
    }
    if fs::read(&path).is_ok_and(|current| current == text.as_bytes()) {
        return Ok(false);
    }

    let draft = path.with_added_extension(format!("{}.tmp", std::process::id()));
    let _ = fs::remove_file(&draft);
    let written = write_new(&draft, text, old, mode).and_then(|()| fs::rename(&draft, &path));
    if written.is_err() {
        let _ = fs::remove_file(&draft);
    }
    written.map(|()| true)
}

fn write_new(path: &Path, text: &str, old: Option<fs::Metadata>, mode: u32) -> io::Result<()> {
    let mut file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
    if let Some(old) = &old {
        // Only root may give a file away, and anyone else's file is already theirs.
        let _ = fchown(&file, Some(old.uid()), Some(old.gid())).or_else(|_| fchown(&file, None, Some(old.gid())));
    }
    // The proxy runs as another user, so a strict umask must not apply.
    file.set_permissions(old.map_or(Permissions::from_mode(mode), |old| old.permissions()))?;
    file.write_all(text.as_bytes())?;
    file.sync_all()
}
