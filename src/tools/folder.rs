//! Writes a set of files into a folder: all of them, or none.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::text::Fault;

/// Holds the new files until all are written, and the old ones until all are replaced.
const STAGE: &str = ".doorstep-unfinished";

pub struct NewFile {
    pub name: String,
    pub text: String,
    /// Whether the file gets mode 0600.
    pub is_private: bool,
}

/// An output folder, locked against other runs until this is dropped.
pub struct Folder {
    path: PathBuf,
    handle: File,
}

impl Drop for Folder {
    /// Closing is not enough: a child that another thread is starting shares the lock until it has called `exec`.
    fn drop(&mut self) {
        let _ = self.handle.unlock();
    }
}

impl Folder {
    /// Makes the folder if need be, with `mode`.
    pub fn open(path: &Path, mode: u32) -> Result<Self, Fault> {
        let unusable = |error| cannot_write(path, &error);
        if path.exists() && !path.is_dir() {
            return Err(Fault::new(format!("{} is not a folder", path.display()), "name a folder with --out"));
        }
        DirBuilder::new().recursive(true).mode(mode).create(path).map_err(unusable)?;
        let handle = File::open(path).map_err(unusable)?;
        // Some network file systems cannot lock a folder.
        if let Err(fs::TryLockError::WouldBlock) = handle.try_lock() {
            return Err(Fault::new(format!("another run is writing to {}", path.display()), "wait for it to end"));
        }
        check_finished(path)?;
        Ok(Self { path: path.to_owned(), handle })
    }

    /// Whether the folder has an entry of this name. A dangling symlink counts.
    pub fn has(&self, name: &str) -> bool {
        self.path.join(name).symlink_metadata().is_ok()
    }

    /// Replaces files of the same names. A link is replaced, never followed.
    pub fn write(&self, files: &[NewFile]) -> Result<(), Fault> {
        let stage = self.path.join(STAGE);
        let _ = fs::remove_dir_all(&stage);
        let (new, old) = (stage.join("new"), stage.join("old"));
        let mut moves = Vec::new();
        let result = self.stage(files, &stage).and_then(|()| {
            files.iter().try_for_each(|file| {
                let place = self.path.join(&file.name);
                let aside = self.has(&file.name).then(|| (place.clone(), old.join(&file.name)));
                for (from, to) in aside.into_iter().chain([(new.join(&file.name), place.clone())]) {
                    fs::rename(&from, &to).map_err(|error| cannot_write(&place, &error))?;
                    moves.push((from, to));
                }
                Ok(())
            })
        });
        if let Err(fault) = &result
            && !moves.iter().rev().all(|(from, to)| fs::rename(to, from).is_ok())
        {
            return Err(Fault::new(&fault.what, format!("the earlier files are in {}", old.display())));
        }
        let _ = self.handle.sync_all();
        let _ = fs::remove_dir_all(&stage);
        result
    }

    fn stage(&self, files: &[NewFile], stage: &Path) -> Result<(), Fault> {
        for folder in [stage, &stage.join("new"), &stage.join("old")] {
            DirBuilder::new().mode(0o700).create(folder).map_err(|error| cannot_write(&self.path, &error))?;
        }
        files.iter().try_for_each(|file| {
            let place = self.path.join(&file.name);
            if place.symlink_metadata().is_ok_and(|found| found.is_dir()) {
                return Err(Fault::new(format!("{} is a folder", place.display()), "move it out of the way"));
            }
            create(&stage.join("new").join(&file.name), file).map_err(|error| cannot_write(&place, &error))
        })
    }
}

/// Fails if a run was killed while it replaced files.
pub fn check_finished(path: &Path) -> Result<(), Fault> {
    let old = path.join(STAGE).join("old");
    if fs::read_dir(&old).is_ok_and(|mut files| files.next().is_some()) {
        let what = format!("an interrupted run left the earlier files in {}", old.display());
        return Err(Fault::new(what, format!("move them back into {}, and try again", path.display())));
    }
    Ok(())
}

fn create(path: &Path, file: &NewFile) -> io::Result<()> {
    let mode = if file.is_private { 0o600 } else { 0o644 };
    let mut handle = OpenOptions::new().write(true).create_new(true).mode(mode).open(path)?;
    if file.is_private && handle.metadata()?.permissions().mode() & 0o077 != 0 {
        return Err(io::Error::other("this file system cannot keep a file from other users"));
    }
    handle.write_all(file.text.as_bytes())?;
    handle.sync_all()
}

fn cannot_write(path: &Path, error: &io::Error) -> Fault {
    Fault::new(format!("cannot write {}: {error}", path.display()), "no file was changed")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lock_ends_with_the_folder_though_its_descriptor_has_a_copy() {
        let path = tempfile::tempdir().unwrap();
        let folder = Folder::open(path.path(), 0o700).ok().unwrap();
        let _copy = folder.handle.try_clone().unwrap();
        assert!(Folder::open(path.path(), 0o700).is_err());
        drop(folder);
        assert!(Folder::open(path.path(), 0o700).is_ok());
    }
}
