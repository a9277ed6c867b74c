//! The control socket's client. A request is one line with a command, and the response is JSON.

use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;
use std::time::Duration;

use serde::de::DeserializeOwned;
use socket2::{Domain, SockAddr, Socket, Type};

use super::mark::Arrival;
use super::status::{ReloadReport, Status};

/// The timeout for a command, in both client and server. A reload may read a long `allow_file` from an SD card.
pub const TIMEOUT: Duration = Duration::from_secs(30);
const SHORT_TIMEOUT: Duration = Duration::from_secs(5);

pub const IS_OFF: &str = "control_socket is none, so the proxy cannot be asked";

pub fn status(path: &Path) -> io::Result<Status> {
    request(path, "status", SHORT_TIMEOUT * 2)
}

pub fn reload(path: &Path) -> io::Result<ReloadReport> {
    request(path, "reload", TIMEOUT)
}

pub fn health(path: &Path) -> io::Result<()> {
    request::<bool>(path, "health", SHORT_TIMEOUT).map(drop)
}

/// Asks the proxy for a random mark, by which it recognises the requests of `verify`.
pub fn mark(path: &Path) -> io::Result<String> {
    request(path, "mark", SHORT_TIMEOUT)
}

/// The requests that carried the mark, which ends with this call. `None` if the proxy no longer knows it.
pub fn arrivals(path: &Path, mark: &str) -> io::Result<Option<Vec<Arrival>>> {
    request(path, &format!("arrivals {mark}"), SHORT_TIMEOUT)
}

pub(super) fn request<T: DeserializeOwned>(path: &Path, command: &str, timeout: Duration) -> io::Result<T> {
    let mut socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
    // The write timeout also bounds a connect to a stopped process whose queue is full.
    socket.set_write_timeout(Some(timeout))?;
    socket.set_read_timeout(Some(timeout))?;
    socket.connect(&SockAddr::unix(path)?)?;
    socket.write_all(format!("{command}\n").as_bytes())?;
    let mut response = Vec::new();
    socket.take(16 << 20).read_to_end(&mut response)?;
    serde_json::from_slice(&response).map_err(|error| match error.is_eof() {
        true => io::Error::other("it closed the socket without a response"),
        false => io::Error::other("it is another version than this command; restart the service"),
    })
}

/// The error message for a failed request, with a remedy.
pub fn explain(path: &Path, error: &io::Error) -> String {
    let path = path.display();
    match error.kind() {
        ErrorKind::NotFound | ErrorKind::ConnectionRefused => {
            format!(
                "no doorstep is running on {path}; start it, or name its socket with --control-socket (outside systemd, `run` needs that flag too)"
            )
        }
        ErrorKind::PermissionDenied => format!("{path} is only for root and the proxy's own user; try sudo"),
        ErrorKind::WouldBlock | ErrorKind::TimedOut => format!("the doorstep on {path} did not answer in time"),
        _ => format!("cannot ask the doorstep on {path}: {error}"),
    }
}
