//! Idle connections to the app.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::Connection;
use crate::sync::lock;

/// Apps close idle connections after as little as a second, so one used this lately cannot be closing.
const A_MOMENT: Duration = Duration::from_millis(50);
/// So many are kept for [`LONG`]. Any more, and any with large buffers, are kept for [`SHORT`].
const FEW: usize = 8;
const LONG: Duration = Duration::from_secs(60);
const SHORT: Duration = Duration::from_secs(1);

/// The most recently used is last, and is taken first, so that the surplus ages and goes.
pub struct Pool<B>(Mutex<Vec<(Connection<B>, Instant)>>);

impl<B> Default for Pool<B> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<B> Pool<B> {
    /// A request that cannot be sent twice must not meet the app's idle close, so it gets no stale connection.
    pub fn take(&self, can_retry: bool, now: Instant) -> Option<Connection<B>> {
        let mut idle = lock(&self.0);
        let (connection, since) = std::iter::from_fn(|| idle.pop()).find(|(connection, _)| connection.is_ready())?;
        // A stale one is closed, since the new one will take its place.
        (can_retry || now.saturating_duration_since(since) < A_MOMENT).then_some(connection)
    }

    pub fn put(&self, connection: Connection<B>, idle_since: Instant) {
        lock(&self.0).push((connection, idle_since));
    }

    /// Returns whether any was closed.
    pub fn sweep(&self) -> bool {
        let mut idle = lock(&self.0);
        let before = idle.len();
        let mut newer = before;
        idle.retain(|(connection, since)| {
            newer -= 1;
            since.elapsed() < if newer < FEW && !connection.has_grown() && connection.is_ready() { LONG } else { SHORT }
        });
        idle.len() < before
    }

    pub fn clear(&self) {
        lock(&self.0).clear();
    }
}
