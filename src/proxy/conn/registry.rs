//! Every open connection, so that they can be limited, drained and cut.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::task::AbortHandle;

use crate::proxy::forward::{Link, Order, Route};
use crate::sync::lock;

#[derive(Default)]
pub struct Registry {
    state: Mutex<State>,
    emptied: Notify,
}

#[derive(Default)]
struct State {
    open: HashMap<u64, Entry>,
    next_id: u64,
    limit: usize,
}

struct Entry {
    link: Arc<Link>,
    door: u64,
    task: Option<AbortHandle>,
}

/// Takes a connection off the list when its task ends, however it ends.
struct Seat(Arc<Registry>, u64);

impl Drop for Seat {
    fn drop(&mut self) {
        let mut state = lock(&self.0.state);
        state.open.remove(&self.1);
        if state.open.is_empty() {
            self.0.emptied.notify_waiters();
        }
    }
}

/// What new settings mean for an open connection.
pub enum Fate {
    Continue(Arc<Route>),
    Drain,
    Cut,
}

impl Registry {
    pub fn set_limit(&self, limit: usize) {
        lock(&self.state).limit = limit;
    }

    /// Returns `false`, and drops the task, if there is no room and none can be made.
    pub fn spawn(
        self: &Arc<Self>,
        link: Arc<Link>,
        door: u64,
        task: impl Future<Output = ()> + Send + 'static,
    ) -> bool {
        let mut state = lock(&self.state);
        if state.open.len() >= state.limit && !state.evict() {
            return false;
        }
        state.next_id += 1;
        let id = state.next_id;
        state.open.insert(id, Entry { link, door, task: None });
        drop(state);
        let seat = Seat(self.clone(), id);
        let task = tokio::spawn(async move {
            let _seat = seat;
            task.await;
        });
        lock(&self.state).open.entry(id).and_modify(|entry| entry.task = Some(task.abort_handle()));
        true
    }

    /// Frees a descriptor, if any connection is idle.
    pub fn evict(&self) {
        lock(&self.state).evict();
    }

    /// `fate` is given each connection and its listener. Whatever still drains after `drain_timeout` is cut.
    /// Returns how many were cut now.
    pub fn review(&self, drain_timeout: Duration, fate: impl Fn(&Link, u64) -> Fate) -> usize {
        let (mut draining, mut cut) = (Vec::new(), Vec::new());
        for Entry { link, door, task } in lock(&self.state).open.values() {
            match fate(link, *door) {
                Fate::Continue(route) => link.set_route(route),
                Fate::Drain if link.order() == Order::Drain => {}
                Fate::Drain => {
                    link.give(Order::Drain);
                    draining.extend(task.clone());
                }
                Fate::Cut => cut.extend(task.clone()),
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
            if lock(&self.state).open.is_empty() {
                return;
            }
            emptied.await;
        }
    }
}

impl State {
    /// Tells the longest-idle connection to close.
    fn evict(&self) -> bool {
        let serving = self.open.values().map(|entry| &entry.link).filter(|link| link.order() == Order::Serve);
        let longest = serving.filter_map(|link| Some((link.idle_since()?, link))).min_by_key(|&(since, _)| since);
        longest.inspect(|(_, link)| link.give(Order::Evict)).is_some()
    }
}
