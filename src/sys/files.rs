//! Replacing a file so that a reader, or a crash, leaves the whole old content or the whole new one.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

/// The new file is for its owner alone, unless `set_access` changes that.
pub fn replace(
    target: &Path,
    content: impl AsRef<[u8]>,
    set_access: impl FnOnce(&File) -> io::Result<()>,
) -> io::Result<()> {
    let unfinished = target.with_file_name(format!(".doorstep-unfinished-{}", std::process::id()));
    let _ = fs::remove_file(&unfinished);
    let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&unfinished)?;
    let written = (file.write_all(content.as_ref()))
        .and_then(|()| set_access(&file))
        .and_then(|()| file.sync_all())
        .and_then(|()| fs::rename(&unfinished, target));
    written.inspect_err(|_| _ = fs::remove_file(&unfinished))
}
