//! Counts the wrong guesses at each name, whether or not a user has it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::Instant;

use crate::policy::login::Fingerprint;
use crate::sync::lock;

/// A name takes this many wrong guesses, and then one each `FORGIVEN_AFTER`.
const BURST: u32 = 10;
const FORGIVEN_AFTER: Duration = Duration::from_secs(30);
/// The most names that no user has. Each takes about 150 bytes.
const MAX_UNKNOWN: usize = 8192;

#[derive(Clone, Copy)]
pub struct Record {
    /// When all its wrong guesses are forgiven.
    forgiven_at: Instant,
    /// No guess is checked before the last one has been answered.
    pub next_check: Instant,
    pub last_wrong: Option<Fingerprint>,
    has_account: bool,
}

impl Record {
    /// How many wrong guesses are not forgiven yet.
    pub fn count(&self, now: Instant) -> u32 {
        self.forgiven_at.saturating_duration_since(now).as_millis().div_ceil(FORGIVEN_AFTER.as_millis()) as u32
    }

    pub fn is_at_limit(&self, now: Instant) -> bool {
        self.count(now) >= BURST
    }

    pub fn add_wrong_guess(&mut self, now: Instant, answered_at: Instant) {
        (self.forgiven_at, self.next_check) = (self.forgiven_at.max(now) + FORGIVEN_AFTER, answered_at);
    }
}

/// Whoever holds the lock has the turn to guess at this name.
type Turn = Arc<tokio::sync::Mutex<Record>>;

#[derive(Default)]
pub struct GuessLimits(Mutex<Table>);

#[derive(Default)]
struct Table {
    records: HashMap<u64, Turn>,
    /// How many of them were users' or in use at the last clean-up.
    kept: usize,
}

impl GuessLimits {
    pub fn record(&self, key: u64, has_account: bool, now: Instant) -> Turn {
        let mut table = lock(&self.0);
        if table.records.len() >= table.kept + MAX_UNKNOWN {
            table.clean_up(now);
        }
        let new = || Arc::new(Record { forgiven_at: now, next_check: now, last_wrong: None, has_account }.into());
        table.records.entry(key).or_insert_with(new).clone()
    }
}

impl Table {
    /// A user's count is never dropped, so a flood of other names cannot reset it. Of the other names, those with the
    /// fewest guesses go first, so that they are hard to tell from a user's.
    fn clean_up(&mut self, now: Instant) {
        let count_of = |turn: &Turn| {
            let record = turn.try_lock().ok().filter(|_| Arc::strong_count(turn) == 1)?;
            Some(record.count(now)).filter(|&count| count == 0 || !record.has_account)
        };
        let mut counts: Vec<_> = self.records.values().filter_map(count_of).collect();
        counts.sort_unstable();
        let median = counts.get(counts.len() / 2).copied().unwrap_or(0);
        self.kept = self.records.len() - counts.len();
        self.records.retain(|_, turn| count_of(turn).is_none_or(|count| count > median));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_names_is_bounded_and_resets_no_limit() {
        let (limits, now) = (GuessLimits::default(), Instant::now());
        let guess =
            |key, has_account| limits.record(key, has_account, now).try_lock().unwrap().add_wrong_guess(now, now);
        let is_at_limit = |key, now| limits.record(key, false, now).try_lock().unwrap().is_at_limit(now);
        for _ in 0..BURST {
            assert!(!is_at_limit(1, now));
            guess(0, true);
            guess(1, false);
        }
        (2..100_000).for_each(|key| guess(key, false));
        assert!(lock(&limits.0).records.len() <= MAX_UNKNOWN + 1);
        assert!(is_at_limit(0, now) && is_at_limit(1, now) && !is_at_limit(0, now + FORGIVEN_AFTER));
    }
}
