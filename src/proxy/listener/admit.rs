//! Admission, and the task of an admitted connection.

use std::future::poll_fn;
use std::net::SocketAddr;
use std::sync::Arc;
use std::task::Poll;

use tokio::net::TcpStream;
use tokio::time::Instant;
use tracing::{Instrument, debug, debug_span};

use super::handshake::{self, Secured};
use super::refused;
use super::registry::Registry;
use crate::policy::client::Caller;
use crate::policy::peers::{Peer, Permit};
use crate::proxy::connection_handle::ConnectionHandle;
use crate::proxy::proxy_header::Ends;
use crate::proxy::relay::Relay;
use crate::proxy::request::Downstream;
use crate::proxy::server::{self, tunnel};
use crate::proxy::snapshot::Listener;
use crate::proxy::stream::Stream;
use crate::settings::Mode;

/// Fresh from the kernel. Nothing has been read, and the runtime does not know of it.
pub struct Accepted {
    pub socket: std::net::TcpStream,
    pub from: SocketAddr,
    /// The listening socket's address, which may be a wildcard.
    pub listening_on: SocketAddr,
}

struct Admitted {
    socket: std::net::TcpStream,
    permit: Permit,
    direct: Ends,
    since: Instant,
}

impl Accepted {
    /// Closes the connection, or starts the task that serves it. `acceptor` identifies the listening socket.
    pub fn dispatch(self, listener: &Arc<Listener>, acceptor: u64, registry: &Arc<Registry>) {
        let Some(admitted) = self.admit(listener) else { return };
        let peer = admitted.permit.peer();
        let handle = Arc::new(ConnectionHandle::new(peer, listener.clone()));
        let task =
            |id| admitted.serve(handle.clone()).instrument(debug_span!("connection", id, app = listener.name(), %peer));
        if registry.spawn(handle.clone(), acceptor, task) {
            listener.stats().connections_accepted.add(1);
        } else {
            refused::note(listener, peer, refused::LIMIT, "max_connections are open, and none of them is idle");
        }
    }

    fn admit(self, listener: &Listener) -> Option<Box<Admitted>> {
        let peer = Peer::new(self.from.ip());
        let Some(permit) = listener.allow.admit(peer) else {
            refused::note_stranger(listener, peer);
            return None;
        };
        let is_wildcard = self.listening_on.ip().is_unspecified();
        let direct = Ends::new(self.from, if is_wildcard { self.socket.local_addr().ok()? } else { self.listening_on });
        Some(Box::new(Admitted { socket: self.socket, permit, direct, since: Instant::now() }))
    }
}

/// Logs the end of a connection's task, also when the task is aborted.
struct LogClose;

impl Drop for LogClose {
    fn drop(&mut self) {
        debug!("closed");
    }
}

impl Admitted {
    /// A tunnel may last for months, so it runs here, once the much larger state before it is freed.
    async fn serve(self: Box<Self>, handle: Arc<ConnectionHandle>) {
        debug!(from = %self.direct.source, to = %self.direct.destination, rule = %self.permit.rule(), "accepted");
        let _guards = (handle.listener().stats().connections_open.open(), LogClose);
        handle.mailbox.set_task(poll_fn(|cx| Poll::Ready(cx.waker().clone())).await);
        let Some(mut relay) = Box::pin(self.serve_until_tunnel(&handle)).await else { return };
        tunnel::run(&handle, &mut relay).await;
    }

    async fn serve_until_tunnel(self: Box<Self>, handle: &Arc<ConnectionHandle>) -> Option<Box<Relay>> {
        let Self { socket, permit, direct, since } = *self;
        let stream = Stream::tcp(TcpStream::from_std(socket).ok()?);
        let Secured { stream, proxied } = handshake::run(stream, handle, since).await?;
        let proxy_source = proxied.map(|ends| ends.source);
        let caller = Caller { permit, proxy_source, local: direct.destination, is_tls: stream.is_tls() };
        let mode = handle.listener().mode;
        let relay = match mode {
            Mode::Http => server::serve(stream, Arc::new(Downstream { handle: handle.clone(), caller }), since).await,
            Mode::Tcp => Box::pin(tunnel::open(handle, stream, &caller, direct, proxied)).await,
        };
        relay.map(Box::new)
    }
}
