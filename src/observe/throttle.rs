//! Keeps an error that repeats from flooding the log.

use std::fmt;
use std::time::{Duration, Instant};

const LOG_INTERVAL: Duration = Duration::from_secs(30);

#[derive(Debug, Default)]
pub struct Throttle {
    last_line: Option<Instant>,
    skipped: u64,
}

/// The number of occurrences since the last logged one. It displays as a suffix for the log message.
pub struct Skipped(u64);

impl Throttle {
    /// Returns `Some` if this occurrence should be logged.
    pub fn admit(&mut self) -> Option<Skipped> {
        let now = Instant::now();
        if self.last_line.is_some_and(|last| now - last < LOG_INTERVAL) {
            self.skipped += 1;
            return None;
        }
        self.last_line = Some(now);
        Some(Skipped(std::mem::take(&mut self.skipped)))
    }
}

impl fmt::Display for Skipped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0 == 0 { Ok(()) } else { write!(f, " ({} more since the last such line)", self.0) }
    }
}
