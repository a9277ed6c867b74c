//! Every open connection, so that they can be checked, drained and cut.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use slab::Slab;
use tokio::sync::Notify;
use tokio::task::AbortHandle;

use crate::proxy::connection_handle::ConnectionHandle;
use crate::proxy::snapshot::Listener;
use crate::sync::lock;

#[derive(Default)]
pub struct Registry {
    open: Mutex<Slab<Registered>>,
    emptied: Notify,
}

struct Registered {
    handle: Arc<ConnectionHandle>,
    acceptor: u64,
    task: Option<AbortHandle>,
}

/// Takes a connection off the list when its task ends, however it ends.
pub struct Registration(Arc<Registry>, usize);

impl Drop for Registration {
    fn drop(&mut self) {
        let mut open = lock(&self.0.open);
        open.remove(self.1);
        if open.is_empty() {
            self.0.emptied.notify_waiters();
        }
    }
}

/// What new settings mean for an open connection.
pub enum ReloadAction {
    Continue(Arc<Listener>),
    Drain,
    Cut,
}

/// `next`, or a retired copy of it if the connection's CA has been dropped.
///
/// `checked` holds the results so far, since Traefik shows one certificate on thousands of connections.
fn successor(
    handle: &ConnectionHandle,
    next: Arc<Listener>,
    checked: &mut HashMap<(*const Listener, Box<[u8]>), bool>,
) -> Arc<Listener> {
    let old = handle.listener();
    let narrowed = next.client_auth().filter(|new| old.client_auth().is_some_and(|old| old.loses_an_authority_in(new)));
    let is_trusted = narrowed.is_none_or(|new| {
        let shown = handle.client_certificate.get();
        shown.is_some_and(|der| *checked.entry((Arc::as_ptr(&next), der.clone())).or_insert_with(|| new.accepts(der)))
    });
    match old.retired_since.or_else(|| (!is_trusted).then(Instant::now)) {
        Some(since) => next.retired(since),
        None => next,
    }
}

impl Registry {
    /// The task must hold its registration until it ends. A wrapper that did so would double the task's size.
    pub fn spawn<F: Future<Output = ()> + Send + 'static>(
        self: &Arc<Self>,
        handle: &Arc<ConnectionHandle>,
        acceptor: u64,
        task: impl FnOnce(Registration) -> F,
    ) {
        let key = lock(&self.open).insert(Registered { handle: handle.clone(), acceptor, task: None });
        let task = tokio::spawn(task(Registration(self.clone(), key)));
        // On another thread the task may have ended already, and its place may be another connection's.
        if let Some(entry) = lock(&self.open).get_mut(key).filter(|entry| Arc::ptr_eq(&entry.handle, handle)) {
            entry.task = Some(task.abort_handle());
        }
    }

    pub fn request_liveness_checks(&self) {
        lock(&self.open).iter().for_each(|(_, entry)| entry.handle.request_liveness_check());
    }

    /// `action` is given each connection and its acceptor. Whatever still drains after `drain_timeout` is cut.
    /// Returns how many were cut now.
    pub fn review(
        &self,
        drain_timeout: Duration,
        mut action: impl FnMut(&ConnectionHandle, u64) -> ReloadAction,
    ) -> usize {
        let (mut draining, mut cut, mut checked) = (Vec::new(), Vec::new(), HashMap::new());
        for (_, Registered { handle, acceptor, task }) in lock(&self.open).iter() {
            match action(handle, *acceptor) {
                ReloadAction::Continue(listener) => handle.set_listener(successor(handle, listener, &mut checked)),
                ReloadAction::Drain => draining.extend(task.clone().filter(|_| handle.drain())),
                ReloadAction::Cut => cut.extend(task.clone()),
            }
        }
        cut.iter().for_each(AbortHandle::abort);
        if !draining.is_empty() {
            tokio::spawn(async move {
                tokio::time::sleep(drain_timeout).await;
                draining.iter().for_each(AbortHandle::abort);
            });
        }
        cut.len()
    }

    pub async fn emptied(&self) {
        loop {
            let emptied = self.emptied.notified();
            if lock(&self.open).is_empty() {
                return;
            }
            emptied.await;
        }
    }
}
