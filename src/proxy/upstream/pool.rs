//! Idle connections to the app.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use super::connection::{Connection, ConnectionKind};
use super::idle_lease::IdleLease;
use crate::proxy::budget::{Cost, Share};
use crate::sync::lock;

/// Apps close idle connections after as little as a second, so one that was used within this time cannot be closing.
const FRESH: Duration = Duration::from_millis(50);
/// So many are kept for [`LONG_IDLE`]. Any more are kept for [`SHORT_IDLE`].
const KEPT_LONG: usize = 8;
const LONG_IDLE: Duration = Duration::from_secs(60);
const SHORT_IDLE: Duration = Duration::from_secs(1);

pub struct Pool {
    state: Mutex<IdleConnections>,
    lease: IdleLease,
}

#[derive(Default)]
struct IdleConnections {
    /// The most recently used is last, and is taken first, so that the surplus ages and goes.
    idle: Vec<(Box<Connection>, Instant)>,
    /// The most that it has held since the last sweep. The budget is charged for those, so that taking and returning a
    /// connection need not touch the budget.
    charged: usize,
}

impl Pool {
    pub fn new(share: &Arc<Share>) -> Arc<Self> {
        Arc::new_cyclic(|pool| Self {
            state: Mutex::default(),
            lease: IdleLease::new(share, pool.clone(), Self::clear),
        })
    }

    /// A request that cannot be sent twice must not meet the app's idle close, so it gets no stale connection.
    pub fn take(&self, kind: &ConnectionKind, can_retry: bool, now: Instant) -> Option<Box<Connection>> {
        let idle = &mut lock(&self.state).idle;
        loop {
            let (mut connection, since) = idle.remove(idle.iter().rposition(|(one, _)| one.kind == *kind)?);
            if connection.is_idle() {
                // A stale one is closed, since the new one will take its place.
                return (can_retry || now.saturating_duration_since(since) < FRESH).then_some(connection);
            }
        }
    }

    /// Closes the longest idle, until no more than `count` are left. Returns how many are left.
    pub fn keep_at_most(&self, count: usize) -> usize {
        let idle = &mut lock(&self.state).idle;
        idle.drain(..idle.len().saturating_sub(count));
        idle.len()
    }

    pub fn put(&self, mut connection: Box<Connection>, idle_since: Instant) {
        if connection.finish() {
            let mut state = lock(&self.state);
            state.idle.push((connection, idle_since));
            if state.idle.len() > state.charged {
                self.recharge(state);
            }
        }
    }

    /// Closes those that the app has closed, and those that were idle too long. Returns whether there were any.
    pub fn sweep(&self) -> bool {
        let mut state = lock(&self.state);
        let before = state.idle.len();
        let mut newer = before;
        state.idle.retain_mut(|(connection, since)| {
            newer -= 1;
            connection.is_idle() && since.elapsed() < if newer < KEPT_LONG { LONG_IDLE } else { SHORT_IDLE }
        });
        let has_closed_any = state.idle.len() < before;
        if state.idle.len() != state.charged {
            self.recharge(state);
        }
        has_closed_any
    }

    pub fn clear(&self) {
        let mut state = lock(&self.state);
        state.idle.clear();
        self.recharge(state);
    }

    fn recharge(&self, mut state: MutexGuard<'_, IdleConnections>) {
        state.charged = state.idle.len();
        let cost = state.idle.last().map_or(Cost::default(), |(one, _)| one.cost.times(state.charged as u64));
        drop(state);
        self.lease.set_cost(cost);
    }
}
