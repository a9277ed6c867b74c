//! Idle connections to the app.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::connection::Connection;
use crate::sync::lock;

/// Apps close idle connections after as little as a second, so one that was used within this time cannot be closing.
const FRESH: Duration = Duration::from_millis(50);
/// So many are kept for [`LONG_IDLE`]. Any more, and any with large buffers, are kept for [`SHORT_IDLE`].
const KEPT_LONG: usize = 8;
const LONG_IDLE: Duration = Duration::from_secs(60);
const SHORT_IDLE: Duration = Duration::from_secs(1);

/// The most recently used is last, and is taken first, so that the surplus ages and goes.
#[derive(Default)]
pub struct Pool(Mutex<Vec<(Box<Connection>, Instant)>>);

impl Pool {
    /// A request that cannot be sent twice must not meet the app's idle close, so it gets no stale connection.
    pub fn take(&self, can_retry: bool, now: Instant) -> Option<Box<Connection>> {
        let mut idle = lock(&self.0);
        let (connection, since) = std::iter::from_fn(|| idle.pop()).find(|(connection, _)| connection.is_ready())?;
        // A stale one is closed, since the new one will take its place.
        (can_retry || now.saturating_duration_since(since) < FRESH).then_some(connection)
    }

    pub fn put(&self, mut connection: Box<Connection>, idle_since: Instant) {
        if !connection.is_ready() {
            connection.catch_up();
        }
        if connection.is_ready() || connection.is_http2() {
            lock(&self.0).push((connection, idle_since));
        }
    }

    /// Closes those that the app has closed, and those that were idle too long. Returns whether there were any.
    pub fn sweep(&self) -> bool {
        let mut idle = lock(&self.0);
        let before = idle.len();
        let mut newer = before;
        idle.retain_mut(|(connection, since)| {
            newer -= 1;
            connection.catch_up();
            let is_kept_long = newer < KEPT_LONG && !connection.events().has_buffer_grown;
            connection.is_ready() && since.elapsed() < if is_kept_long { LONG_IDLE } else { SHORT_IDLE }
        });
        idle.len() < before
    }

    pub fn clear(&self) {
        lock(&self.0).clear();
    }
}
