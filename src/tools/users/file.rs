//! Changing one entry of a users or tokens file, so that a reader sees the whole old file or the whole new one.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use super::access::{self, Access};
use crate::policy::login::entries::{self, Kind};
use crate::settings::login_file;
use crate::sys::files;
use crate::text::{self, Fault, excerpt};

pub struct Changed {
    /// The name was in the file before.
    pub existed: bool,
    /// What is still wrong with the file.
    pub warnings: Vec<Fault>,
}

/// Gives `name` this hash, or removes it. Comments and all other lines stay.
pub(super) fn change(kind: Kind, path: &Path, name: &str, hash: Option<&str>) -> Result<Changed, Fault> {
    let unwritable = |error: io::Error| {
        let remedy =
            if error.kind() == ErrorKind::PermissionDenied { "run this with sudo" } else { "nothing was changed" };
        Fault::new(format!("cannot write {}: {error}", path.display()), remedy)
    };
    let target = resolve(path, hash.is_some()).map_err(unwritable)?;
    let folder = File::open(target.parent().unwrap_or(&target)).map_err(unwritable)?;
    let _lock = FolderLock::take(&folder);
    let before = match fs::metadata(&target) {
        Ok(found) if !found.is_file() => {
            return Err(Fault::new(format!("{} is not a file", path.display()), "check the path"));
        }
        found => found.ok(),
    };
    let bytes = match text::read_file(&target, login_file::MAX_MIB) {
        Err(error) if error.kind() == ErrorKind::NotFound && hash.is_some() => Vec::new(),
        Err(error) if error.kind() == ErrorKind::PermissionDenied => return Err(unwritable(error)),
        read => read.map_err(|error| login_file::unreadable(kind, path, &error))?,
    };
    let old = text::decode_lossy(&bytes);
    // Bytes that did not decode are kept as they are, which works only if the file is not UTF-16.
    let is_lossy = text::is_garbled(&old);
    if is_lossy && bytes.contains(&0) {
        return Err(Fault::new(
            format!("{} is not UTF-8 text", path.display()),
            "save it as UTF-8; nothing was changed",
        ));
    }
    let (new, existed) = edited(if is_lossy { &bytes } else { old.as_bytes() }, name, hash);
    check_change(kind, path, &old, name, hash.is_some(), existed)?;
    if new.len() as u64 > login_file::MAX_MIB << 20 {
        return Err(Fault::new(format!("{} would be larger than 1 MiB", path.display()), "remove some entries"));
    }
    let access = before.as_ref().map_or_else(|| Access::for_new_file(&folder), |found| Ok(Access::of(found)));
    replace(&target, &new, access.map_err(unwritable)?).map_err(unwritable)?;
    let _ = folder.sync_all();
    let warnings = login_file::fault(&entries::parse(kind, &text::decode_lossy(&new)), path);
    let warnings = warnings.into_iter().chain(access::warning(&target));
    Ok(Changed { existed, warnings: warnings.collect() })
}

/// The file behind any links, so that a link stays a link.
pub fn resolve(path: &Path, makes_folder: bool) -> io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    if path.symlink_metadata().is_ok() {
        return path.canonicalize();
    }
    if let Some(folder) = path.parent().filter(|_| makes_folder) {
        DirBuilder::new().recursive(true).mode(0o755).create(folder)?;
    }
    Ok(path)
}

/// Keeps two runs from losing each other's change. The file itself cannot be locked, since it is replaced.
pub struct FolderLock<'a>(&'a File);

impl<'a> FolderLock<'a> {
    pub fn take(folder: &'a File) -> Option<Self> {
        // Some network file systems cannot lock a folder.
        folder.lock().ok().map(|()| Self(folder))
    }
}

impl Drop for FolderLock<'_> {
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

/// The new text, and whether the old one had the name.
fn edited(old: &[u8], name: &str, hash: Option<&str>) -> (Vec<u8>, bool) {
    let mut entry = hash.map(|hash| format!("{name}:{hash}\n").into_bytes()).unwrap_or_default();
    let (mut new, mut existed) = (Vec::new(), false);
    let line_end = if old.contains(&b'\n') { b'\n' } else { b'\r' };
    for line in old.split_inclusive(|&byte| byte == line_end) {
        if entries::split_line(&text::decode_lossy(line)).is_some_and(|(found, _)| found == name) {
            existed = true;
            new.append(&mut entry);
        } else {
            new.extend(line);
        }
    }
    new.extend(new.last().is_some_and(|&last| last != b'\n').then_some(b'\n'));
    new.append(&mut entry);
    (new, existed)
}

fn check_change(kind: Kind, path: &Path, old: &str, name: &str, is_added: bool, existed: bool) -> Result<(), Fault> {
    let (noun, path, name) = (kind.noun(), path.display(), excerpt(name));
    let other = entries::parse(kind.other(), old);
    let own = entries::parse(kind, old);
    if let Some(line) = own.stray_line.filter(|_| own.is_other_format) {
        Err(Fault::new(
            format!("{path} is not a file of {noun}s: line {line} is not NAME:HASH"),
            "check the path, or start that line with # if it is a comment; nothing was changed",
        ))
    } else if own.valid.is_empty() && !other.valid.is_empty() {
        Err(Fault::new(format!("{path} is not a file of {noun}s"), "check the path; nothing was changed"))
    } else if !is_added && !existed {
        Err(Fault::new(format!("{path} has no {noun} `{name}`"), format!("`doorstep {noun} list` shows the names")))
    } else if is_added && existed && kind == Kind::Token {
        Err(Fault::new(
            format!("{path} has a token `{name}` already"),
            "choose another name, or remove that token first",
        ))
    } else {
        Ok(())
    }
}

pub fn replace(target: &Path, content: impl AsRef<[u8]>, access: Access) -> io::Result<()> {
    files::replace(target, content, |file| access.give_to(file))
}
