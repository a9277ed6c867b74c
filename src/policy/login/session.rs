//! A sign-in through the form. The proxy keeps it, so that signing out also ends a copy of the cookie.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::account::{Account, Now};

const DAY_MS: u64 = 24 * 3600 * 1000;
/// 2026-01-01. A clock that reads less has not been set, and would read the same again after the next boot.
const EARLIEST_PLAUSIBLE_MS: u64 = 1_767_225_600_000;
/// A browser keeps a cookie for 400 days at most, so a session that is in use sets it again this often.
const COOKIE_RENEWAL_MS: u64 = 30 * DAY_MS;

/// Times are in milliseconds, since 1970 for those that are dates.
pub struct Session {
    pub account: Arc<Account>,
    host: Box<str>,
    last_used: AtomicU64,
    /// Apps that share a session may differ in `auth.session_lifetime`. Using one must not revive it for another.
    longest_pause: AtomicU64,
    cookie_set: AtomicU64,
    /// `last_used` as it is in the state file.
    stored_use: AtomicU64,
    is_ended: AtomicBool,
}

/// It holds no cookie, and no hash that a password could be tried against without the users file.
#[derive(Clone, Serialize, Deserialize)]
pub struct StoredSession {
    /// The SHA-256 of the cookie's value.
    pub(super) cookie: [u8; 32],
    /// The digest of the user's line.
    pub(super) account: String,
    host: String,
    pub(super) last_used: u64,
    longest_pause: u64,
    cookie_set: u64,
}

impl Session {
    pub(super) fn new(account: Arc<Account>, host: &str, now: Now) -> Self {
        Self::with_times(account, host, now.unix_ms, 0, now.unix_ms)
    }

    pub(super) fn restore(account: Arc<Account>, stored: &StoredSession) -> Self {
        Self::with_times(account, &stored.host, stored.last_used, stored.longest_pause, stored.cookie_set)
    }

    fn with_times(account: Arc<Account>, host: &str, last_used: u64, longest_pause: u64, cookie_set: u64) -> Self {
        let [stored_use, last_used, longest_pause, cookie_set] =
            [last_used, last_used, longest_pause, cookie_set].map(AtomicU64::new);
        Self { account, host: host.into(), last_used, longest_pause, cookie_set, stored_use, is_ended: false.into() }
    }

    /// `None` if its age could not be told after a restart.
    pub(super) fn store(&self, cookie: [u8; 32]) -> Option<StoredSession> {
        let last_used = self.last_used();
        self.stored_use.store(last_used, Relaxed);
        (last_used >= EARLIEST_PLAUSIBLE_MS).then(|| StoredSession {
            cookie,
            account: self.account.entry.digest(),
            host: self.host.to_string(),
            last_used,
            longest_pause: self.longest_pause.load(Relaxed),
            cookie_set: self.cookie_set.load(Relaxed),
        })
    }

    pub(super) fn last_used(&self) -> u64 {
        self.last_used.load(Relaxed)
    }

    /// How much of the session's lifetime a crash would lose.
    pub(super) fn unstored_use(&self) -> Duration {
        Duration::from_millis(self.last_used().saturating_sub(self.stored_use.load(Relaxed)))
    }

    pub(super) fn has_expired(&self, lifetime: Duration, now: Now) -> bool {
        let pause = now.unix_ms.saturating_sub(self.last_used()).max(self.longest_pause.load(Relaxed));
        u128::from(pause) >= lifetime.as_millis()
    }

    /// While the clock is far behind the last use, the session's age is unknown. It counts again once the clock is set.
    pub(super) fn is_valid(&self, host: &str, lifetime: Duration, now: Now) -> bool {
        let clock_lag = self.last_used().saturating_sub(now.unix_ms);
        u128::from(clock_lag) <= lifetime.as_millis() / 30
            && !self.has_expired(lifetime, now)
            && self.host.eq_ignore_ascii_case(host)
    }

    pub(super) fn prolong(&self, now: Now) {
        let before = self.last_used.fetch_max(now.unix_ms, Relaxed);
        self.longest_pause.fetch_max(now.unix_ms.saturating_sub(before), Relaxed);
    }

    /// Returns whether the browser should get the cookie again.
    pub(in crate::policy) fn note_use(&self, now: Now) -> bool {
        if now.unix_ms <= self.last_used() {
            return false;
        }
        self.prolong(now);
        let is_due = |set: u64| (now.unix_ms.saturating_sub(set) > COOKIE_RENEWAL_MS).then_some(now.unix_ms);
        self.cookie_set.fetch_update(Relaxed, Relaxed, is_due).is_ok()
    }

    pub(super) fn end(&self) {
        self.is_ended.store(true, SeqCst);
    }

    pub fn is_ended(&self) -> bool {
        self.is_ended.load(SeqCst)
    }
}
