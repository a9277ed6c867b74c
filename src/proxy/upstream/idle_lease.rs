//! The lease of a set of idle connections to the app. No task holds those, so shedding calls their owner instead.

use std::sync::{Arc, Weak};
use std::task::Wake;
use std::time::Instant;

use crate::proxy::budget::{Cost, Lease, Share, ShedKind};

pub struct IdleLease(Lease);

struct OnShed<T>(Weak<T>, fn(&T));

impl<T> Wake for OnShed<T> {
    fn wake(self: Arc<Self>) {
        self.0.upgrade().as_deref().map(self.1);
    }
}

impl IdleLease {
    /// `clear` must close the owner's connections, and set the cost to nothing.
    pub fn new<T: Send + Sync + 'static>(share: &Arc<Share>, owner: Weak<T>, clear: fn(&T)) -> Self {
        let lease = share.lease(Cost::default());
        lease.interrupt().subscribe(Arc::new(OnShed(owner, clear)).into());
        Self(lease)
    }

    /// The owner must not hold its own lock, since a higher cost may shed this very lease.
    pub fn set_cost(&self, cost: Cost) {
        self.0.set_resting((cost != Cost::default()).then_some(ShedKind::Pooled), Instant::now());
        self.0.set_cost(cost);
    }
}
