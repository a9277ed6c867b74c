//! Reading `auth.users_file` and `auth.tokens_file`.

use std::io::{self, ErrorKind};
use std::path::Path;

use crate::policy::login::entries::{self, Entries, Kind};
use crate::text::{self, Fault};

/// Room for more than 10,000 entries.
pub const MAX_MIB: u64 = 1;

/// A byte that is not text spoils only its own line, so that it cannot hold up the removal of a user.
pub fn read_text(path: &Path) -> io::Result<String> {
    Ok(text::decode_lossy(&text::read_file(path, MAX_MIB)?))
}

/// The entries, which may have a [`fault`].
pub fn read(kind: Kind, path: &Path) -> Result<Entries, Fault> {
    Ok(entries::parse(kind, &read_text(path).map_err(|error| unreadable(kind, path, &error))?))
}

/// The first fault in the file, with its place.
pub fn fault(entries: &Entries, path: &Path) -> Option<Fault> {
    let (line, Fault { what, remedy }) = entries.fault.as_ref()?;
    Some(Fault::new(format!("{}:{line}: {what}", path.display()), remedy))
}

pub fn unreadable(kind: Kind, path: &Path, error: &io::Error) -> Fault {
    let mut fault = Fault::unreadable(path, error);
    if error.kind() == ErrorKind::NotFound {
        fault.remedy = format!("check the path, or make the file with `doorstep {} add NAME`", kind.noun());
    }
    fault
}
