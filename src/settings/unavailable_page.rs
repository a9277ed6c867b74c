//! The file that `unavailable_page` names.

use std::path::{Path, PathBuf};

use bytes::Bytes;

use super::keys;
use super::reader::Reader;
use crate::text::{self, Fault};

const LIMIT_MIB: u64 = 1;

/// The page in UTF-8, however it was saved. This call blocks.
pub fn load(path: &Path) -> Result<Bytes, Fault> {
    let bytes = text::read_file(path, LIMIT_MIB).map_err(|error| Fault::unreadable(path, &error))?;
    let unusable = |why: &str| Fault::new(format!("{} cannot be served: {why}", path.display()), "name an HTML file");
    let page = text::decode(&bytes).map_err(|why| unusable(&why))?;
    if page.trim().is_empty() { Err(unusable("it is empty")) } else { Ok(page.into()) }
}

pub(super) fn read(reader: &mut Reader, opens_files: bool) -> Option<PathBuf> {
    let path = reader.get(&keys::UNAVAILABLE_PAGE)?;
    if opens_files && let Err(fault) = load(&path) {
        reader.reject_value(&keys::UNAVAILABLE_PAGE, fault);
    }
    Some(path)
}
