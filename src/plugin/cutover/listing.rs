//! Reads what `sha256sum` printed.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use data_encoding::HEXLOWER_PERMISSIVE;

use crate::plugin::Error;
use crate::text;

/// Ends a listing in which some file could not be read. tar would have skipped the same file, unnoticed.
pub const INCOMPLETE: &str = "INCOMPLETE";

pub type Digest = [u8; 32];

pub struct Listing {
    /// The file that the listing came from.
    pub path: PathBuf,
    pub written: SystemTime,
    /// By path, relative to the data's folder.
    pub digests: BTreeMap<PathBuf, Digest>,
}

impl Listing {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let digests = std::fs::read(path).map_err(|error| error.to_string()).and_then(|bytes| {
            // File names need not be UTF-8, so bytes that are not text are taken as they are.
            parse(&text::decode(&bytes).map_or(bytes, String::into_bytes))
        });
        let refuse = |problem: String| Error::Usage(format!("--sums {}: {problem}", path.display()));
        let digests = digests.map_err(refuse)?;
        let written = path.metadata().and_then(|file| file.modified()).map_err(|error| refuse(error.to_string()))?;
        Ok(Self { path: path.to_owned(), written, digests })
    }
}

fn parse(bytes: &[u8]) -> Result<BTreeMap<PathBuf, Digest>, String> {
    let mut digests = BTreeMap::new();
    for (line, number) in bytes.split(|&byte| byte == b'\n').zip(1..) {
        let line = line.strip_suffix(b"\r").unwrap_or(line).trim_ascii_start();
        if line.is_empty() {
            continue;
        }
        if line.trim_ascii_end() == INCOMPLETE.as_bytes() {
            return Err("the pod could not read every file, so the copy lacks some too; run it as their owner".into());
        }
        let (digest, name) = parse_line(line).ok_or(format!("line {number} is not a line of sha256sum's output"))?;
        let path: PathBuf = name.components().filter(|part| *part != Component::CurDir).collect();
        if !path.components().all(|part| matches!(part, Component::Normal(_))) {
            let name = name.display();
            return Err(format!("line {number}: {name} is not relative to the data; run sha256sum from its folder"));
        }
        if digests.insert(path, digest).is_some_and(|earlier| earlier != digest) {
            return Err(format!("line {number}: {} is listed twice, with different sums", name.display()));
        }
    }
    if digests.is_empty() { Err("it lists no files, so it would prove nothing".into()) } else { Ok(digests) }
}

/// Reads `DIGEST  NAME` or `DIGEST *NAME`. A backslash before the line means that the name has escapes.
fn parse_line(line: &[u8]) -> Option<(Digest, PathBuf)> {
    let escaped = line.strip_prefix(b"\\");
    let (hex, rest) = escaped.unwrap_or(line).split_at_checked(64)?;
    let digest = HEXLOWER_PERMISSIVE.decode(hex).ok()?.try_into().ok()?;
    let ([b' ', b' ' | b'*', name @ ..] | [b' ' | b'\t', name @ ..]) = rest else { return None };
    let name = if escaped.is_some() { unescape(name)? } else { name.to_vec() };
    (!name.is_empty()).then(|| (digest, OsString::from_vec(name).into()))
}

fn unescape(name: &[u8]) -> Option<Vec<u8>> {
    let mut bytes = name.iter();
    let mut plain = Vec::new();
    while let Some(&byte) = bytes.next() {
        plain.push(match byte {
            b'\\' => match bytes.next()? {
                b'\\' => b'\\',
                b'n' => b'\n',
                b'r' => b'\r',
                _ => return None,
            },
            other => other,
        });
    }
    Some(plain)
}
