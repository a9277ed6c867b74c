//! The agent's socket. A request is one line with a command, and the response is JSON.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, timeout};

use crate::control::agent::{AgentStatus, Enrollment, JoinReply};

const IO_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_REQUEST_BYTES: u64 = 1 << 20;

pub type JoinRequest = (Enrollment, oneshot::Sender<JoinReply>);

/// The proxy reaches it through the group that it shares with the agent.
pub fn bind(path: &Path) -> io::Result<UnixListener> {
    if std::os::unix::net::UnixStream::connect(path).is_ok() {
        return Err(io::Error::other("another agent is running there"));
    }
    let _ = fs::remove_file(path);
    let listener = UnixListener::bind(path)?;
    fs::set_permissions(path, Permissions::from_mode(0o660))?;
    Ok(listener)
}

/// Never returns.
pub async fn serve(listener: UnixListener, status: impl Fn() -> AgentStatus, joins: mpsc::Sender<JoinRequest>) {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => _ = answer(stream, &status, &joins).await,
            Err(_) => sleep(IO_TIMEOUT).await,
        }
    }
}

async fn answer(
    mut stream: UnixStream,
    status: impl Fn() -> AgentStatus,
    joins: &mpsc::Sender<JoinRequest>,
) -> io::Result<()> {
    let mut line = String::new();
    timeout(IO_TIMEOUT, BufReader::new((&mut stream).take(MAX_REQUEST_BYTES)).read_line(&mut line)).await??;
    let response = match line.strip_prefix("join ") {
        Some(text) => serde_json::to_vec(&join(stream.peer_cred()?.uid(), text, joins).await)?,
        None => serde_json::to_vec(&status())?,
    };
    timeout(IO_TIMEOUT, stream.write_all(&response)).await?
}

async fn join(user: u32, text: &str, joins: &mpsc::Sender<JoinRequest>) -> JoinReply {
    if user != 0 && user != rustix::process::geteuid().as_raw() {
        return Err("only root may join; run this with sudo".into());
    }
    let (reply, replied) = oneshot::channel();
    let _ = joins.send((Enrollment::parse(text)?, reply)).await;
    replied.await.map_err(|_| "the agent is stopping")?
}
