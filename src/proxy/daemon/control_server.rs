//! The proxy's end of the control socket: a line with a command goes in, and JSON comes out.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use socket2::{Domain, SockAddr, Socket, Type};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::command::{self, DaemonCommand};
use super::report::StatusLimits;
use crate::control::client::TIMEOUT;
use crate::proxy::marks;

/// Each takes one of the daemon's reserved descriptors. Further callers wait in the socket's queue.
const MAX_CONNECTIONS: usize = 16;
/// A client that sends nothing must not hold a connection for long.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(3);

/// Dropping it closes the socket and removes its file.
pub(super) struct ControlSocket {
    path: PathBuf,
    task: JoinHandle<()>,
}

impl ControlSocket {
    pub fn open(path: &Path, commands: mpsc::Sender<DaemonCommand>) -> Result<Self, String> {
        let listener =
            bind(path).map_err(|error| format!("cannot open the control socket {}: {error}", path.display()))?;
        let task = tokio::spawn(async move {
            let (permits, limits) = (Arc::new(Semaphore::new(MAX_CONNECTIONS)), StatusLimits::new());
            while let Ok(permit) = permits.clone().acquire_owned().await {
                match listener.accept().await {
                    Ok((stream, _)) => {
                        let serving = timeout(TIMEOUT, serve(stream, commands.clone(), limits.clone()));
                        tokio::spawn(async move {
                            let _ = serving.await;
                            drop(permit);
                        });
                    }
                    Err(_) => sleep(Duration::from_millis(100)).await,
                }
            }
        });
        Ok(Self { path: path.to_owned(), task })
    }
}

impl Drop for ControlSocket {
    fn drop(&mut self) {
        self.task.abort();
        let _ = fs::remove_file(&self.path);
    }
}

fn bind(path: &Path) -> io::Result<UnixListener> {
    if let Ok(found) = fs::symlink_metadata(path) {
        if !found.file_type().is_socket() {
            return Err(io::Error::other("a file that is not a socket is in its place"));
        }
        match std::os::unix::net::UnixStream::connect(path) {
            Err(error) if error.kind() == ErrorKind::ConnectionRefused => fs::remove_file(path)?,
            Err(error) => return Err(error),
            Ok(_) => return Err(io::Error::other("another doorstep is running on it")),
        }
    }
    let socket = Socket::new(Domain::UNIX, Type::STREAM.nonblocking(), None)?;
    socket.bind(&SockAddr::unix(path)?)?;
    // Nobody can connect before `listen`, so there is no moment in which others could.
    fs::set_permissions(path, fs::Permissions::from_mode(0o600))?;
    socket.listen(128)?;
    UnixListener::from_std(socket.into())
}

async fn serve(mut stream: UnixStream, commands: mpsc::Sender<DaemonCommand>, limits: StatusLimits) -> Option<()> {
    let caller = stream.peer_cred().ok()?.uid();
    if caller != 0 && caller != rustix::process::geteuid().as_raw() {
        return None;
    }
    let mut line = String::new();
    timeout(COMMAND_TIMEOUT, BufReader::with_capacity(64, (&mut stream).take(64)).read_line(&mut line))
        .await
        .ok()?
        .ok()?;
    let answer = match line.trim() {
        "health" => serde_json::to_vec(&command::is_serving(&commands).await.then_some(true)?),
        "status" => serde_json::to_vec(&command::ask_for_report(&commands).await?.into_status(&limits).await),
        "reload" => {
            let (reply, report) = oneshot::channel();
            commands.send(DaemonCommand::Reload(reply)).await.ok()?;
            serde_json::to_vec(&report.await.ok()?)
        }
        "mark" => serde_json::to_vec(&marks::register()?),
        other => serde_json::to_vec(&marks::collect(other.strip_prefix("arrivals ")?)),
    };
    stream.write_all(&answer.ok()?).await.ok()
}
