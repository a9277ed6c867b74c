//! Admission, and the task of an admitted connection.

use std::future::poll_fn;
use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::Poll;

use tokio::net::TcpStream;
use tokio::time::Instant;
use tracing::{Instrument, debug, debug_span};

use super::handshake::{self, Secured};
use super::liveness::{Finding, Liveness};
use super::refused;
use super::registry::{Registration, Registry};
use crate::policy::client::Caller;
use crate::policy::peers::{Peer, Permit};
use crate::proxy::budget::cost;
use crate::proxy::connection_handle::ConnectionHandle;
use crate::proxy::interrupt::Interruptible;
use crate::proxy::proxy_header::Ends;
use crate::proxy::request::Downstream;
use crate::proxy::server::{self, Tunnel};
use crate::proxy::snapshot::Listener;
use crate::proxy::stream::Stream;
use crate::settings::Mode;
use crate::sys::raw;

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
        let cost = if listener.tls.is_some() { cost::CONNECTION + cost::TLS } else { cost::CONNECTION };
        let lease = match listener.share().accept(cost, admitted.since.into_std()) {
            Ok(lease) => Arc::new(lease),
            Err(shortage) => return refused::note_shortage(listener, peer, shortage),
        };
        let handle = Arc::new(ConnectionHandle::new(peer, listener.clone(), lease.clone()));
        listener.stats().connections_accepted.add(1);
        registry.spawn(&handle, acceptor, |registration| {
            static NEXT_ID: AtomicU64 = AtomicU64::new(1);
            let span = debug_span!("connection", id = NEXT_ID.fetch_add(1, Relaxed), app = listener.name(), %peer);
            let serving = span.in_scope(|| admitted.serve(handle.clone(), registration));
            Interruptible::new(lease, serving).instrument(span)
        });
    }

    fn admit(self, listener: &Listener) -> Option<Box<Admitted>> {
        let peer = Peer::new(self.from.ip());
        let Some(permit) = listener.allow.admit(peer) else {
            refused::note_not_allowed(listener, peer);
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

/// A tunnel may last for months, so the much larger state before it is freed.
enum Stage<F> {
    BeforeTunnel(Pin<Box<F>>),
    Tunnel(Box<Tunnel>),
}

impl Admitted {
    /// Serves the connection until it ends, or until its peer has vanished. Every quiet tunnel holds this future, and an
    /// async block would be about 50% larger.
    fn serve(self: Box<Self>, handle: Arc<ConnectionHandle>, registration: Registration) -> impl Future<Output = ()> {
        debug!(from = %self.direct.source, to = %self.direct.destination, rule = %self.permit.rule(), "accepted");
        // `stage` owns the socket, and keeps it open until it is done.
        let socket = self.socket.as_raw_fd();
        let mut stage = Stage::BeforeTunnel(Box::pin(self.serve_until_tunnel(handle.clone())));
        let guards = (handle.listener().stats().connections_open.open(), LogClose, registration);
        let (mut liveness, mut has_started) = (Liveness::default(), false);
        poll_fn(move |cx| {
            if let Stage::BeforeTunnel(serving) = &mut stage {
                if !std::mem::replace(&mut has_started, true) {
                    handle.mailbox.set_task(cx.waker().clone());
                }
                match serving.as_mut().poll(cx) {
                    Poll::Ready(Some(tunnel)) => stage = Stage::Tunnel(tunnel),
                    Poll::Ready(None) => return Poll::Ready(()),
                    Poll::Pending => {}
                }
            }
            if let Stage::Tunnel(tunnel) = &mut stage
                && tunnel.poll(cx, &handle).is_ready()
            {
                return Poll::Ready(());
            }
            // This keeps the guards until the task ends. As the last capture, they are dropped after the socket.
            let _ = &guards;
            let info = handle.take_liveness_check().then(|| raw::tcp_info(socket)).flatten();
            info.inspect(|&info| handle.lease.note_progress(liveness.bytes_taken(info).into()));
            match info.map(|info| liveness.observe(info, std::time::Instant::now())) {
                Some(Finding::Vanished) => {
                    debug!("the peer has acknowledged nothing for two minutes");
                    return Poll::Ready(());
                }
                Some(Finding::NothingToSend) => {}
                Some(Finding::Undecided) | None => handle.note_activity(),
            }
            Poll::Pending
        })
    }

    async fn serve_until_tunnel(self: Box<Self>, handle: Arc<ConnectionHandle>) -> Option<Box<Tunnel>> {
        let Self { socket, permit, direct, since } = *self;
        let stream = Stream::tcp(TcpStream::from_std(socket).ok()?);
        let Secured { stream, proxied } = handshake::run(stream, &handle, since).await?;
        if let Some(certificate) = stream.peer_certificate() {
            handle.client_certificate.get_or_init(|| certificate.into());
        }
        handle.listener().stats().arrivals.note(
            handle.peer,
            direct.destination.ip(),
            stream.peer_certificate(),
            since.into_std(),
        );
        let proxy_source = proxied.map(|ends| ends.source);
        let caller = Caller { permit, proxy_source, local: direct.destination, is_tls: stream.is_tls() };
        let mode = handle.listener().mode;
        let tunnel = match mode {
            Mode::Http => server::serve(stream, Downstream::new(handle, caller), since).await,
            Mode::Tcp => Box::pin(Tunnel::open(&handle, stream, &caller, direct, proxied)).await,
        };
        tunnel.map(Box::new)
    }
}
