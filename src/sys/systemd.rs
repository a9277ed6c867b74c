//! Readiness, the watchdog, socket activation and the descriptor store. Without systemd, these do nothing.

use std::net::{SocketAddr, TcpListener};
use std::os::fd::AsFd;
use std::time::Duration;

use sd_notify::NotifyState;

use crate::text::printable;

const STORED: &str = "doorstep-stored-";

/// The listening sockets that systemd passed us.
#[derive(Default)]
pub struct Inherited {
    /// From socket units, by `FileDescriptorName`.
    pub activated: Vec<(String, TcpListener)>,
    /// From the descriptor store, where we put them before a restart or a crash, by their name there.
    pub stored: Vec<(String, TcpListener)>,
}

impl Inherited {
    /// Call this before any thread starts, since it changes the environment.
    pub fn take() -> Self {
        let names = std::env::var("LISTEN_FDNAMES").unwrap_or_default();
        let mut passed = listenfd::ListenFd::from_env();
        let mut inherited = Self::default();
        for index in 0..passed.len() {
            let name = names.split(':').nth(index).filter(|name| !name.is_empty()).unwrap_or("unknown");
            if let Ok(Some(listener)) = passed.take_tcp_listener(index) {
                let list = if name.starts_with(STORED) { &mut inherited.stored } else { &mut inherited.activated };
                list.push((name.to_owned(), listener));
            }
        }
        inherited
    }
}

/// Puts the socket in systemd's descriptor store, so that connections queue up during a restart. Returns its name.
pub fn store(socket: &impl AsFd, address: SocketAddr) -> String {
    // The inode tells a socket from its replacement on the same address.
    let inode = rustix::fs::fstat(socket).map_or(0, |stat| stat.st_ino);
    let name = format!("{STORED}{}-{inode}", address.port());
    let _ = sd_notify::notify_with_fds(&[NotifyState::FdStore, NotifyState::FdName(&name)], &[socket.as_fd()]);
    name
}

pub fn unstore(name: &str) {
    notify(&[NotifyState::FdStoreRemove, NotifyState::FdName(name)]);
}

pub fn ready(status: &str) {
    notify(&[NotifyState::Ready, NotifyState::Status(&printable(status))]);
}

pub fn stopping() {
    notify(&[NotifyState::Stopping, NotifyState::Status("draining")]);
}

pub fn watchdog_period() -> Option<Duration> {
    sd_notify::watchdog_enabled()
}

pub fn feed_watchdog() {
    notify(&[NotifyState::Watchdog]);
}

fn notify(state: &[NotifyState<'_>]) {
    if let Err(error) = sd_notify::notify(state) {
        tracing::debug!("cannot notify systemd: {error}");
    }
}
