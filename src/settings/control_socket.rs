//! Finds the running proxy's control socket, without loading the other settings.

use std::path::{Path, PathBuf};

use super::file::{self, ParsedFile};
use super::keys::CONTROL_SOCKET;
use super::problem::Invalid;
use super::sources::{Sources, override_layer};
use super::table::Table;
use super::values;

/// The socket's path, or `None` if it is switched off. An error in another key must neither hide the socket nor send the
/// command to another proxy.
pub fn control_socket(sources: &Sources) -> Result<Option<PathBuf>, Invalid> {
    let path = sources.file_to_read().filter(|_| !sources.is_given(&CONTROL_SOCKET));
    let file = match path.map(|path| file::read_one_key(&path, &CONTROL_SOCKET)) {
        Some(Ok(file)) => file,
        Some(Err(invalid)) if sources.file.is_some() => return Err(invalid),
        // Only root may be able to read the default file. Other users should get the error about the socket instead.
        _ => ParsedFile::default(),
    };
    let [variables, flags] = sources.overrides().map(|given| override_layer(&given, |_| true));
    let table = Table::merge(None, file.source, [file.top_level, variables, flags])?;
    if let Some(text) = table.value(&CONTROL_SOCKET).and_then(|value| value.clone().into_string().ok()) {
        let folder = table.file().map_or(Path::new(""), |file| file.folder());
        return Ok((!values::is_none(&text)).then(|| folder.join(text.trim())));
    }
    let service_socket = sources.service_socket().filter(|path| path.exists());
    Ok(Some(service_socket.unwrap_or_else(|| "/run/doorstep/control.sock".into())))
}
