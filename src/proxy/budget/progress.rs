//! Whether admitted work makes progress, which is 1 KB/s or more.
//!
//! Buffers on the way make a slow reader's bytes move in lumps with long gaps. So each byte buys a millisecond, and
//! work has stalled once its time has run out.

use std::time::{Duration, Instant};

/// What work starts with, and the most that it can owe.
const GRACE: Duration = Duration::from_millis(800);
const MAX_CREDIT: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub enum Direction {
    ToApp,
    ToPeer,
}

pub struct Progress {
    began: Instant,
    deadline: Instant,
    /// A request is under way whose bytes should keep coming. A tunnel or an event stream may be quiet for ever.
    pub expects_bytes: bool,
    /// By [`Direction`].
    is_blocked: [bool; 2],
}

impl Progress {
    pub fn new(now: Instant, expects_bytes: bool) -> Self {
        Self { began: now, deadline: now + GRACE, expects_bytes, is_blocked: [false; 2] }
    }

    /// For a new request. The end of the response before it may still be blocked.
    pub fn restart(&mut self, now: Instant) {
        *self = Self { is_blocked: self.is_blocked, ..Self::new(now, true) };
    }

    pub fn is_blocked(&self) -> bool {
        self.is_blocked != [false; 2]
    }

    /// When it counts as stalled, unless more bytes move. `None` for work that may be quiet.
    pub fn deadline(&self) -> Option<Instant> {
        (self.expects_bytes || self.is_blocked()).then_some(self.deadline)
    }

    pub fn set_blocked(&mut self, direction: Direction, is_blocked: bool, now: impl FnOnce() -> Instant) {
        if is_blocked && self.deadline().is_none() {
            self.deadline = self.deadline.max(now() + GRACE);
        }
        self.is_blocked[direction as usize] = is_blocked;
    }

    pub fn add(&mut self, bytes: u64, now: Instant) {
        // The first burst only fills buffers, so credit is limited by how long the work has lasted.
        let most = (2 * (now - self.began)).clamp(GRACE, MAX_CREDIT);
        let from = self.deadline.max(now.checked_sub(GRACE).unwrap_or(now));
        self.deadline = (from + Duration::from_millis(bytes)).min(now + most);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For how many of 1,000 seconds it counts as stalled, when `lump` bytes move every `gap` seconds after a burst.
    fn seconds_stalled(lump: u64, gap: u64) -> usize {
        let start = Instant::now();
        let mut progress = Progress::new(start, true);
        progress.add(5_000_000, start);
        let is_stalled = |second: &u64| {
            let now = start + Duration::from_secs(*second);
            progress.add(if second.is_multiple_of(gap) { lump } else { 0 }, now);
            progress.deadline().unwrap() < now
        };
        (1..=1000).filter(is_stalled).count()
    }

    #[test]
    fn a_kilobyte_a_second_is_progress_in_lumps_too_and_less_is_not() {
        assert_eq!(seconds_stalled(1000, 1), 0);
        assert_eq!(seconds_stalled(32_000, 20), 19, "only the first gap looks like a stall");
        assert_eq!(seconds_stalled(700, 1), 998);
        assert_eq!(seconds_stalled(0, 1), 1000);
    }

    #[test]
    fn a_quiet_tunnel_can_stall_only_once_it_is_blocked() {
        let (start, hour) = (Instant::now(), Duration::from_secs(3600));
        let mut progress = Progress::new(start, false);
        assert_eq!(progress.deadline(), None);
        progress.set_blocked(Direction::ToPeer, true, || start + hour);
        assert_eq!(progress.deadline(), Some(start + hour + GRACE));
    }
}
