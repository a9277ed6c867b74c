//! Step 4: compares a folder with a listing. It opens only files that it finds in the folder, and follows no link.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use ring::digest::{Context, SHA256};
use serde::Serialize;

use super::listing::Listing;
use crate::plugin::Error;
use crate::plugin::output::{Progress, log};
use crate::text::{self, counted};

#[derive(Serialize)]
pub struct Verification {
    pub matching: usize,
    pub missing: Vec<String>,
    pub extra: Vec<String>,
    pub differing: Vec<String>,
    /// Symlinks, sockets and the like, which have no checksum.
    pub not_compared: Vec<String>,
    /// What is wrong with the listing itself.
    pub problems: Vec<String>,
    #[serde(skip)]
    pub listed_at: SystemTime,
    #[serde(skip)]
    dir: PathBuf,
    /// The top folders in which the listing has files.
    #[serde(skip)]
    listed_folders: BTreeSet<PathBuf>,
}

impl Verification {
    pub fn passed(&self) -> bool {
        self.faults() == 0 && self.problems.is_empty()
    }

    pub fn faults(&self) -> usize {
        self.missing.len() + self.extra.len() + self.differing.len()
    }

    pub fn lists_folder(&self, name: &str) -> bool {
        self.listed_folders.contains(Path::new(name))
    }

    pub fn has_folder(&self, name: &str) -> bool {
        self.dir.join(name).symlink_metadata().is_ok_and(|found| found.is_dir())
    }
}

pub fn compare(dir: &Path, listing: Listing) -> Result<Verification, Error> {
    if !dir.is_dir() {
        return Err(Error::Usage(format!("--verify {}: there is no such folder", dir.display())));
    }
    let mut result = Verification {
        matching: 0,
        missing: Vec::new(),
        extra: Vec::new(),
        differing: Vec::new(),
        not_compared: Vec::new(),
        problems: Vec::new(),
        listed_at: listing.written,
        dir: dir.to_owned(),
        listed_folders: BTreeSet::new(),
    };
    let mut files = walk(dir, &mut result.not_compared)?;
    let mut pairs = Vec::new();
    for (listed, digest) in listing.digests {
        // Spaces around a name are part of it only if the folder has such a file.
        let trimmed: PathBuf = Path::new(OsStr::from_bytes(listed.as_os_str().as_bytes().trim_ascii())).into();
        let trimmed = trimmed.strip_prefix(".").unwrap_or(&trimmed);
        result.listed_folders.extend(trimmed.parent().and_then(|folder| folder.iter().next()).map(PathBuf::from));
        match files.remove_entry(&listed).or_else(|| files.remove_entry(trimmed)) {
            Some((path, size)) => pairs.push((path, size, digest)),
            None => result.missing.push(listed.display().to_string()),
        }
    }
    let own_path = fs::canonicalize(&listing.path).ok();
    let extra = files.keys().filter(|path| own_path.is_none() || fs::canonicalize(dir.join(path)).ok() != own_path);
    result.extra = extra.map(|path| path.display().to_string()).collect();

    let total = pairs.iter().map(|(_, size, _)| size).sum();
    log(&format!("verifying {}, {}", counted(pairs.len(), "file"), text::size(total)));
    let mut progress = Progress::start("verified", total);
    for (path, _, expected) in pairs {
        let full = dir.join(&path);
        if hash(&full, &mut progress).map_err(|error| unreadable(&full, &error))?.as_ref() == expected {
            result.matching += 1;
        } else {
            result.differing.push(path.display().to_string());
        }
    }
    Ok(result)
}

/// The sizes of the regular files under `root`, by relative path.
fn walk(root: &Path, special: &mut Vec<String>) -> Result<BTreeMap<PathBuf, u64>, Error> {
    let mut files = BTreeMap::new();
    let mut folders = vec![PathBuf::new()];
    while let Some(folder) = folders.pop() {
        let failed = |error| unreadable(&root.join(&folder), &error);
        for entry in fs::read_dir(root.join(&folder)).map_err(failed)? {
            let entry = entry.map_err(failed)?;
            let (path, metadata) = (folder.join(entry.file_name()), entry.metadata().map_err(failed)?);
            if metadata.is_dir() {
                folders.push(path);
            } else if metadata.is_file() {
                files.insert(path, metadata.len());
            } else {
                special.push(path.display().to_string());
            }
        }
    }
    special.sort();
    Ok(files)
}

fn hash(path: &Path, progress: &mut Progress) -> io::Result<ring::digest::Digest> {
    let (mut file, mut context, mut buffer) = (File::open(path)?, Context::new(&SHA256), [0; 64 * 1024]);
    loop {
        let length = file.read(&mut buffer)?;
        if length == 0 {
            return Ok(context.finish());
        }
        context.update(&buffer[..length]);
        progress.advance(length as u64);
    }
}

fn unreadable(path: &Path, error: &io::Error) -> Error {
    Error::Failed(format!("cannot read {}: {error}", path.display()))
}
