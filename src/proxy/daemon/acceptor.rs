//! One listening socket, and the task that accepts from it.

use std::io;
use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::net::{SocketFlags, acceptfrom_with};
use socket2::Socket;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tracing::warn;

use super::metrics_server::MetricsServer;
use super::sockets::BACKLOG;
use crate::observe::throttle::Throttle;
use crate::proxy::budget::cost::MAX_UNSENT;
use crate::proxy::listener::{Accepted, Registry};
use crate::proxy::snapshot::Listener;
use crate::proxy::stream::keep_alive;
use crate::sync::lock;
use crate::sys::limits::is_out_of_descriptors;
use crate::sys::raw::{shorten_window_probes, watch_readable};

const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub enum Service {
    App(Arc<Listener>),
    Metrics(MetricsServer),
}

pub struct Acceptor {
    pub id: u64,
    pub address: SocketAddr,
    socket: AsyncFd<Socket>,
    /// Held while a connection is admitted and registered, so that none can slip past a change of the allow-list.
    service: Mutex<Option<Service>>,
    registry: Arc<Registry>,
}

impl Acceptor {
    /// It accepts nothing until [`Self::run`].
    pub fn new(id: u64, socket: Socket, registry: Arc<Registry>) -> io::Result<Self> {
        // Accepted sockets inherit these, which saves seven system calls on each.
        socket.set_tcp_nodelay(true)?;
        keep_alive(&socket)?;
        socket.set_tcp_notsent_lowat(MAX_UNSENT)?;
        shorten_window_probes(socket.as_fd());
        socket.set_nonblocking(true)?;
        let address = socket.local_addr()?.as_socket().ok_or(io::ErrorKind::InvalidInput)?;
        let socket = watch_readable(socket)?;
        Ok(Self { id, address, socket, service: None.into(), registry })
    }

    pub fn socket(&self) -> &Socket {
        self.socket.get_ref()
    }

    pub fn listener(&self) -> Option<Arc<Listener>> {
        if let Some(Service::App(listener)) = &*lock(&self.service) { Some(listener.clone()) } else { None }
    }

    pub fn set_service(&self, service: Option<Service>) {
        *lock(&self.service) = service;
    }

    pub async fn run(self: Arc<Self>) {
        let mut throttle = Throttle::default();
        loop {
            let Err(error) = self.socket.async_io(Interest::READABLE, |_| self.accept_one()).await else { continue };
            if error.kind() == io::ErrorKind::ConnectionAborted {
                continue;
            }
            if is_out_of_descriptors(&error) {
                self.listener().inspect(|listener| listener.apps().for_each(|app| app.upstream.pool.clear()));
            }
            if let Some(skipped) = throttle.admit() {
                warn!("cannot accept on {}: {error}; trying again{skipped}", self.address);
            }
            tokio::time::sleep(PAUSE_AFTER_ERROR).await;
        }
    }

    /// Accepts the connections that the kernel has already completed, since closing the socket would reset them.
    pub fn accept_waiting(&self) {
        let _ = (0..BACKLOG).try_for_each(|_| self.accept_one());
    }

    fn accept_one(&self) -> io::Result<()> {
        let service = lock(&self.service);
        let Some(service) = &*service else { return Err(io::ErrorKind::WouldBlock.into()) };
        let (socket, from) = acceptfrom_with(self.socket(), SocketFlags::NONBLOCK | SocketFlags::CLOEXEC)?;
        let Some(Ok(from)) = from.map(SocketAddr::try_from) else { return Ok(()) };
        let accepted = Accepted { socket: socket.into(), from, listening_on: self.address };
        match service {
            Service::App(listener) => accepted.dispatch(listener, self.id, &self.registry),
            Service::Metrics(server) => server.dispatch(accepted),
        }
        Ok(())
    }
}
