//! The daemon's hold on one open connection.

use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{Arc, Mutex};
use std::task::Context;
use std::time::Duration;

use atomic_waker::AtomicWaker;
use tokio::time::Instant;

use super::Route;
use crate::policy::peers::Peer;
use crate::sync::lock;

/// How long a draining connection waits for a request that may already be on the wire.
pub const GRACE: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Serve,
    /// Finish what is in flight, and close.
    Drain,
    /// The same, without the grace, since another connection needs the room.
    Evict,
}

pub struct Link {
    pub peer: Peer,
    route: Mutex<Arc<Route>>,
    /// Set only between the requests of a keep-alive connection.
    idle_since: Mutex<Option<Instant>>,
    order: AtomicU8,
    task: AtomicWaker,
}

impl Link {
    pub fn new(peer: Peer, route: Arc<Route>) -> Self {
        Self { peer, route: route.into(), idle_since: None.into(), order: 0.into(), task: AtomicWaker::new() }
    }

    /// The settings for the next request.
    pub fn route(&self) -> Arc<Route> {
        lock(&self.route).clone()
    }

    pub fn set_route(&self, route: Arc<Route>) {
        *lock(&self.route) = route;
    }

    pub fn idle_since(&self) -> Option<Instant> {
        *lock(&self.idle_since)
    }

    pub fn set_idle_since(&self, since: Option<Instant>) {
        *lock(&self.idle_since) = since;
    }

    pub fn order(&self) -> Order {
        [Order::Serve, Order::Drain, Order::Evict][usize::from(self.order.load(Ordering::Acquire))]
    }

    /// As [`Self::order`], and the connection's task is woken when that changes.
    pub fn follow_order(&self, cx: &Context<'_>) -> Order {
        self.task.register(cx.waker());
        self.order()
    }

    pub fn give(&self, order: Order) {
        self.order.fetch_max(order as u8, Ordering::AcqRel);
        self.wake();
    }

    pub fn wake(&self) {
        self.task.wake();
    }
}
