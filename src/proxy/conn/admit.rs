//! Admission, and the life of an admitted connection.

use std::net::SocketAddr;
use std::sync::Arc;

use tokio::net::TcpStream;
use tokio::time::Instant;

use super::handshake::{self, Secured};
use super::{Registry, http, refused};
use crate::policy::client::Caller;
use crate::policy::peers::{Peer, Permit};
use crate::proxy::forward::{Link, Route, Session, tunnel};
use crate::proxy::io::Stream;
use crate::proxy::io::proxy_header::Ends;
use crate::proxy::io::relay::Relay;
use crate::settings::Mode;

/// Fresh from the kernel. Nothing has been read, and the runtime does not know of it.
pub struct Accepted {
    pub socket: std::net::TcpStream,
    pub from: SocketAddr,
    /// The listener's address, which may be a wildcard.
    pub listener: SocketAddr,
}

struct Admitted {
    socket: std::net::TcpStream,
    permit: Permit,
    direct: Ends,
    since: Instant,
}

impl Accepted {
    /// Closes the connection, or starts the task that serves it. `door` names the listener.
    pub fn dispatch(self, route: &Arc<Route>, door: u64, registry: &Arc<Registry>) {
        let Some(admitted) = self.admit(route) else { return };
        let link = Arc::new(Link::new(admitted.permit.peer(), route.clone()));
        if registry.spawn(link.clone(), door, admitted.serve(link.clone())) {
            route.stats.connections_accepted.add(1);
        } else {
            refused::note(route, link.peer, refused::LIMIT, "max_connections are open, and none of them is idle");
        }
    }

    fn admit(self, route: &Route) -> Option<Box<Admitted>> {
        let peer = Peer::new(self.from.ip());
        let Some(permit) = route.allow.admit(peer) else {
            refused::note_stranger(route, peer);
            return None;
        };
        let local = if self.listener.ip().is_unspecified() { self.socket.local_addr().ok()? } else { self.listener };
        let direct = Ends::new(self.from, local);
        Some(Box::new(Admitted { socket: self.socket, permit, direct, since: Instant::now() }))
    }
}

impl Admitted {
    /// A tunnel may last for months, so it runs here, once the much larger state before it is freed.
    async fn serve(self: Box<Self>, link: Arc<Link>) {
        let _open = link.route().stats.connections_open.open();
        let Some(mut relay) = Box::pin(self.forward(&link)).await else { return };
        tunnel::run(&link, &mut relay).await;
    }

    async fn forward(self: Box<Self>, link: &Arc<Link>) -> Option<Box<Relay>> {
        let Self { socket, permit, direct, since } = *self;
        let stream = Stream::tcp(TcpStream::from_std(socket).ok()?);
        let Secured { stream, proxied } = handshake::run(stream, link, since).await?;
        let proxy_source = proxied.map(|ends| ends.source);
        let caller = Caller { permit, proxy_source, local: direct.destination, is_tls: stream.is_tls() };
        let mode = link.route().app.mode;
        let relay = match mode {
            Mode::Http => http::serve(stream, Session::new(link.clone(), caller), since).await,
            Mode::Tcp => Box::pin(tunnel::open(link, stream, &caller, direct, proxied)).await,
        };
        relay.map(Box::new)
    }
}
