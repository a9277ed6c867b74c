//! Replaces a file so that a reader sees all of the old text or all of the new.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::Path;

use crate::sys::files;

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

    files::replace(&path, text, |file| {
        if let Some(old) = &old {
            // Only root may give a file away, and anyone else's file is already theirs.
            let _ = fchown(file, Some(old.uid()), Some(old.gid())).or_else(|_| fchown(file, None, Some(old.gid())));
        }
        // The proxy runs as another user, so a strict umask must not apply.
        file.set_permissions(old.map_or(Permissions::from_mode(mode), |old| old.permissions()))
    })?;
    Ok(true)
}
