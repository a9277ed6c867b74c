//! A user or a token, from when it appears in its file until its line changes.

use std::net::IpAddr;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant, SystemTime};

use http::header::HeaderValue;

use super::entries::Entry;
use crate::sync::lock;

/// The time on both clocks. Only the calendar's outlasts a restart, and on a Pi it may be wrong or jump.
#[derive(Clone, Copy)]
pub struct Now {
    pub instant: Instant,
    /// Milliseconds since 1970.
    pub unix_ms: u64,
}

impl Now {
    pub fn new(instant: Instant, calendar: SystemTime) -> Self {
        let since = calendar.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        Self { instant, unix_ms: since.as_secs() * 1000 + u64::from(since.subsec_millis()) }
    }
}

const REMEMBERED_NETWORKS: usize = 16;
/// A remembered password is quick to compare, so it would let a guesser past the limit for its name. Each miss therefore adds to a
/// debt that time pays off, and nothing is compared while the debt is too large.
const DEBT_PER_MISS: Duration = Duration::from_millis(100);
const MAX_DEBT: Duration = Duration::from_secs(30);

pub struct Account {
    pub entry: Entry,
    /// No other account in this process ever has it.
    pub serial: u64,
    /// The value of `Remote-User`.
    pub user: HeaderValue,
    is_removed: AtomicBool,
    /// How often a cookie from a Basic login was signed out. Each time ends all such cookies.
    pub(super) sign_outs: AtomicU64,
    /// In seconds since 1970, or 0.
    last_visit: AtomicU64,
    remembered: Mutex<Remembered>,
}

/// Spares bcrypt for a script that sends its password with every request.
#[derive(Default)]
struct Remembered {
    fingerprint: [u8; 32],
    /// Where the password has come from. Guesses from elsewhere are not compared, and so add no debt.
    networks: Vec<IpAddr>,
    in_debt_until: Option<Instant>,
}

impl Account {
    pub(super) fn new(entry: Entry) -> Option<Self> {
        static NEXT_SERIAL: AtomicU64 = AtomicU64::new(1);
        let user = HeaderValue::from_bytes(entry.name.as_bytes()).ok()?;
        let (is_removed, sign_outs, last_visit, remembered) = Default::default();
        Some(Self {
            entry,
            serial: NEXT_SERIAL.fetch_add(1, Relaxed),
            user,
            is_removed,
            sign_outs,
            last_visit,
            remembered,
        })
    }

    pub fn is_removed(&self) -> bool {
        self.is_removed.load(SeqCst)
    }

    pub(super) fn mark_removed(&self) {
        self.is_removed.store(true, SeqCst);
    }

    /// In seconds since 1970.
    pub fn last_visit(&self) -> Option<u64> {
        Some(self.last_visit.load(Relaxed)).filter(|&time| time > 0)
    }

    pub(in crate::policy) fn note_visit(&self, seconds: u64) {
        self.last_visit.store(seconds, Relaxed);
    }

    pub(super) fn remember(&self, fingerprint: [u8; 32], network: IpAddr) {
        let mut remembered = lock(&self.remembered);
        remembered.fingerprint = fingerprint;
        remembered.networks.retain(|known| *known != network);
        remembered.networks.truncate(REMEMBERED_NETWORKS - 1);
        remembered.networks.insert(0, network);
    }

    /// `None` if nothing was compared. The fingerprint is keyed, so the time that comparing it takes tells nothing.
    pub(super) fn recalls(&self, fingerprint: &[u8; 32], network: IpAddr, now: Instant) -> Option<bool> {
        let mut remembered = lock(&self.remembered);
        let paid_off = remembered.in_debt_until.map_or(now, |until| until.max(now));
        if !remembered.networks.contains(&network) || paid_off > now + MAX_DEBT {
            return None;
        }
        let is_same = remembered.fingerprint == *fingerprint;
        if !is_same {
            remembered.in_debt_until = Some(paid_off + DEBT_PER_MISS);
        }
        Some(is_same)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::login::entries::Hash;

    #[test]
    fn a_remembered_password_is_no_quick_way_to_test_guesses() {
        let account = Account::new(Entry { name: "alice".into(), hash: Hash::Sha256([0; 32]) }).unwrap();
        let (right, wrong, now) = ([1; 32], [2; 32], Instant::now());
        let (home, elsewhere) = ([192, 0, 2, 1].into(), [192, 0, 2, 2].into());
        let recalls = |fingerprint, network, now| account.recalls(fingerprint, network, now) == Some(true);
        let miss = |network, times| (0..times).all(|_| !recalls(&wrong, network, now));
        assert!(!recalls(&[0; 32], home, now));
        account.remember(right, home);
        assert!(!recalls(&right, elsewhere, now) && miss(elsewhere, 1000));
        assert!(miss(home, 300) && recalls(&right, home, now));
        assert!(miss(home, 1000) && !recalls(&right, home, now));
        assert!(recalls(&right, home, now + DEBT_PER_MISS));
    }
}
