//! Starts the periodic checks of the followed files and the interfaces, each kind in its own pool.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use tokio::sync::mpsc;

use super::blocking_pool::BlockingPool;
use super::command::DaemonCommand;
use super::followed::Check;
use crate::sync::lock;
use crate::sys::interfaces::Interfaces;

/// Checks files one after another on one thread. If a file blocks that thread, the next tick starts another for the
/// rest.
pub struct FilePoller {
    pool: BlockingPool,
    due: Arc<Mutex<VecDeque<Arc<dyn Check>>>>,
}

impl FilePoller {
    /// How many files may block at once before the others have to wait.
    const MAX_THREADS: usize = 8;

    pub fn new(name: &'static str) -> Self {
        Self { pool: BlockingPool::new(name, Self::MAX_THREADS), due: Arc::default() }
    }

    pub fn poll(&self, files: impl IntoIterator<Item = Arc<dyn Check>>) {
        let mut due = lock(&self.due);
        if due.is_empty() {
            due.extend(files.into_iter().filter(|file| file.busy_for().is_none()));
        }
        if !due.is_empty() {
            let due = self.due.clone();
            self.pool
                .start_if_free(move || std::iter::from_fn(|| lock(&due).pop_front()).for_each(|file| file.check()));
        }
    }
}

pub struct Pollers {
    pub allow_file: FilePoller,
    pub tls: FilePoller,
    pub logins: FilePoller,
    interfaces: BlockingPool,
    commands: mpsc::Sender<DaemonCommand>,
}

impl Pollers {
    pub fn new(commands: mpsc::Sender<DaemonCommand>) -> Self {
        Self {
            allow_file: FilePoller::new("allow_file"),
            tls: FilePoller::new("tls_files"),
            logins: FilePoller::new("login_files"),
            interfaces: BlockingPool::new("interfaces", 1),
            commands,
        }
    }

    /// When the interfaces cannot be read, as with no descriptor left, the listeners stay as they are.
    pub fn poll_interfaces(&self) {
        let commands = self.commands.clone();
        self.interfaces.start_if_free(move || {
            if let Ok(interfaces) = Interfaces::read() {
                let _ = commands.blocking_send(DaemonCommand::FollowInterfaces(interfaces));
            }
        });
    }
}
