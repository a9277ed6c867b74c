//! The accounts of one users or tokens file, and their sessions. It is held once, however many apps name the file.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::account::{Account, Now};
use super::cookies::{FileCookies, ProcessKeys};
use super::entries::{Entry, Hash, TokenDigest, token_digest};
use super::session::{Session, StoredSession};
use crate::sync::lock;

/// The most names of removed users that are remembered. The oldest are forgotten first.
const MAX_FORMER_NAMES: usize = 1000;
/// Beyond these, a new session ends the one that has been unused the longest.
const MAX_SESSIONS_PER_USER: usize = 100;
const MAX_SESSIONS: usize = 10_000;

/// What one app's login checks credentials against.
#[derive(Clone)]
pub struct Roster {
    pub users: Option<Arc<AccountFile>>,
    pub tokens: Option<Arc<AccountFile>>,
    pub keys: Arc<ProcessKeys>,
}

pub struct AccountFile {
    pub path: PathBuf,
    pub(in crate::policy) cookies: FileCookies,
    accounts: Mutex<Accounts>,
    /// Where both are locked, this one comes second.
    sessions: Mutex<Sessions>,
}

#[derive(Default)]
struct Accounts {
    /// Sorted by serial number.
    all: Vec<Arc<Account>>,
    users: HashMap<Box<[u8]>, Arc<Account>>,
    tokens: HashMap<TokenDigest, Arc<Account>>,
    /// The highest bcrypt cost of any user.
    top_cost: u32,
    /// Of removed users, whose programs still send their passwords. In lower case, and the latest first.
    former_names: Vec<Vec<u8>>,
    /// Of the present and the former users, in lower case.
    names: HashSet<Vec<u8>>,
}

#[derive(Default)]
struct Sessions {
    /// By the digest of the cookie's value.
    live: BTreeMap<TokenDigest, Arc<Session>>,
    /// From before a restart, until the file has been read.
    restored: Vec<StoredSession>,
    /// A session has begun or ended since they were last stored.
    is_changed: bool,
}

/// What the state file holds for one users file.
#[derive(Clone, Serialize, Deserialize)]
pub struct StoredSessions {
    pub users_file: String,
    device_key: [u8; 32],
    sessions: Vec<StoredSession>,
}

impl AccountFile {
    /// It has nobody yet. `random` becomes a key, unless `stored` has one.
    pub fn new(path: &Path, random: [u8; 32], stored: Option<StoredSessions>) -> Self {
        let (device_key, restored) = stored.map_or((random, Vec::new()), |it| (it.device_key, it.sessions));
        Self {
            path: path.to_owned(),
            cookies: FileCookies::new(path, device_key),
            accounts: Mutex::default(),
            sessions: Sessions { restored, ..Sessions::default() }.into(),
        }
    }

    /// An entry that has not changed keeps its account, and with that its sessions.
    pub fn set_entries<'a>(&self, entries: impl IntoIterator<Item = &'a Entry>) {
        let mut accounts = lock(&self.accounts);
        *accounts = accounts.successor(entries);
        let mut sessions = lock(&self.sessions);
        let (before, mut restored) =
            (sessions.live.len() + sessions.restored.len(), std::mem::take(&mut sessions.restored));
        sessions.live.retain(|_, session| !session.account.is_removed());
        if !restored.is_empty() {
            let by_digest: HashMap<_, _> =
                accounts.all.iter().map(|account| (account.entry.digest(), account)).collect();
            restored.sort_by_key(|stored| stored.last_used);
            for (stored, &account) in restored.iter().filter_map(|it| Some((it, by_digest.get(&it.account)?))) {
                account.note_visit(stored.last_used / 1000);
                sessions.live.insert(stored.cookie, Arc::new(Session::restore(account.clone(), stored)));
            }
        }
        sessions.is_changed |= sessions.live.len() != before;
    }

    pub fn accounts(&self) -> Vec<Arc<Account>> {
        lock(&self.accounts).all.clone()
    }

    /// Whether a password that comes with this name may be one of ours. It admits nobody.
    pub fn knows_name(&self, name: &[u8]) -> bool {
        let accounts = lock(&self.accounts);
        accounts.users.contains_key(name) || accounts.names.contains(&name.to_ascii_lowercase())
    }

    /// The user of this name, and the highest bcrypt cost of any user.
    pub(super) fn user(&self, name: &[u8]) -> (Option<Arc<Account>>, u32) {
        let accounts = lock(&self.accounts);
        (accounts.users.get(name).cloned(), accounts.top_cost)
    }

    pub(in crate::policy) fn token(&self, token: &[u8]) -> Option<Arc<Account>> {
        let digest = token_digest(token);
        lock(&self.accounts).tokens.get(&digest).cloned()
    }

    pub(super) fn account(&self, serial: u64) -> Option<Arc<Account>> {
        let all = &lock(&self.accounts).all;
        all.binary_search_by_key(&serial, |account| account.serial).ok().map(|index| all[index].clone())
    }

    pub(in crate::policy) fn session(
        &self,
        cookie: &[u8],
        host: &str,
        lifetime: Duration,
        now: Now,
    ) -> Option<Arc<Session>> {
        let digest = token_digest(cookie);
        lock(&self.sessions).live.get(&digest).filter(|session| session.is_valid(host, lifetime, now)).cloned()
    }

    pub(in crate::policy) fn begin_session(&self, cookie: &[u8], account: &Arc<Account>, host: &str, now: Now) {
        let mut sessions = lock(&self.sessions);
        let own = || sessions.live.iter().filter(|(_, session)| session.account.serial == account.serial);
        let oldest = |(_, session): &(_, &Arc<Session>)| session.last_used();
        let excess = match own().count() {
            MAX_SESSIONS_PER_USER.. => own().min_by_key(oldest),
            _ if sessions.live.len() >= MAX_SESSIONS => sessions.live.iter().min_by_key(oldest),
            _ => None,
        };
        if let Some((&digest, _)) = excess {
            sessions.end(&digest);
        }
        // The account may have been removed while its password was checked.
        if !account.is_removed() {
            sessions.live.insert(token_digest(cookie), Arc::new(Session::new(account.clone(), host, now)));
            sessions.is_changed = true;
        }
    }

    /// Also if it is not valid just now, since it may count for another app, or once the clock is set.
    pub(in crate::policy) fn end_session(&self, cookie: &[u8]) {
        lock(&self.sessions).end(&token_digest(cookie));
    }

    /// Returns whether any has expired. `lifetime` is the longest of any app that has this file.
    pub fn end_expired_sessions(&self, lifetime: Duration, now: Now) -> bool {
        let mut sessions = lock(&self.sessions);
        let expired = sessions.live.extract_if(.., |_, session| session.has_expired(lifetime, now));
        let has_expired = expired.inspect(|(_, session)| session.end()).count() > 0;
        // A request or a tunnel holds its session while it runs, and that counts as use.
        sessions.live.values().filter(|session| Arc::strong_count(session) > 1).for_each(|it| it.prolong(now));
        sessions.is_changed |= has_expired;
        has_expired
    }

    /// Whether a session has begun or ended since they were stored, or has been in use for longer than `slack`.
    pub fn needs_storing(&self, slack: Duration) -> bool {
        let sessions = lock(&self.sessions);
        sessions.is_changed || sessions.live.values().any(|session| session.unstored_use() > slack)
    }

    pub fn store(&self) -> StoredSessions {
        let mut sessions = lock(&self.sessions);
        sessions.is_changed = false;
        let live = sessions.live.iter().filter_map(|(&cookie, session)| session.store(cookie));
        StoredSessions {
            users_file: self.path.display().to_string(),
            device_key: self.cookies.device_key,
            sessions: live.chain(sessions.restored.iter().cloned()).collect(),
        }
    }
}

impl Sessions {
    fn end(&mut self, digest: &TokenDigest) {
        if let Some(session) = self.live.remove(digest) {
            session.end();
            self.is_changed = true;
        }
        self.is_changed |= self.restored.extract_if(.., |stored| stored.cookie == *digest).count() > 0;
    }
}

impl Accounts {
    fn successor<'a>(&self, entries: impl IntoIterator<Item = &'a Entry>) -> Self {
        let mut known: HashMap<_, _> = self.all.iter().map(|account| (&account.entry, account)).collect();
        let mut next = Self::default();
        for entry in entries {
            let new = || {
                let account = Account::new(entry.clone())?;
                let before = self.users.get(entry.name.as_bytes()).and_then(|before| before.last_visit());
                account.note_visit(before.unwrap_or(0));
                Some(Arc::new(account))
            };
            let Some(account) = known.remove(entry).cloned().or_else(new) else { continue };
            if let Hash::Bcrypt { cost, .. } = entry.hash {
                next.top_cost = next.top_cost.max(cost);
            }
            match entry.hash {
                Hash::Sha256(digest) => next.tokens.insert(digest, account.clone()),
                _ => next.users.insert(entry.name.as_bytes().into(), account.clone()),
            };
            next.all.push(account);
        }
        known.values().for_each(|account| account.mark_removed());
        next.all.sort_by_key(|account| account.serial);
        next.names = next.users.keys().map(|name| name.to_ascii_lowercase()).collect();
        let earlier = self.users.keys().map(|name| name.to_ascii_lowercase()).chain(self.former_names.iter().cloned());
        next.former_names = earlier.filter(|name| next.names.insert(name.clone())).take(MAX_FORMER_NAMES).collect();
        next
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Instant, UNIX_EPOCH};

    use super::*;

    const DAY: Duration = Duration::from_secs(24 * 3600);
    const HOST: &str = "app.example.org";

    fn user(number: usize) -> Entry {
        Entry { name: format!("User{number}"), hash: Hash::Sha1([0; 20]) }
    }

    /// Day 0 is in 2027.
    fn day(number: i32) -> Now {
        Now::new(Instant::now(), UNIX_EPOCH + DAY * 20_900_u32.saturating_add_signed(number))
    }

    fn file(stored: Option<StoredSessions>) -> AccountFile {
        let file = AccountFile::new("users".as_ref(), [0; 32], stored);
        file.set_entries([&user(0)]);
        file
    }

    fn signed_in(now: Now) -> AccountFile {
        let file = file(None);
        file.begin_session(b"cookie", &file.accounts()[0], HOST, now);
        file
    }

    fn visit(file: &AccountFile, lifetime_days: u32, now: Now) -> bool {
        file.session(b"cookie", HOST, DAY * lifetime_days, now).inspect(|session| _ = session.note_use(now)).is_some()
    }

    #[test]
    fn only_the_latest_removed_names_are_remembered() {
        let (file, many) = (file(None), Vec::from_iter((1..=MAX_FORMER_NAMES).map(user)));
        file.set_entries(&many);
        file.set_entries(&many);
        assert!(file.knows_name(b"uSER0") && file.user(b"User0").0.is_none() && file.user(b"user1").0.is_none());
        file.set_entries([]);
        assert!(file.knows_name(b"User1") && !file.knows_name(b"User0"));
        assert_eq!(lock(&file.accounts).names.len(), MAX_FORMER_NAMES);
    }

    #[test]
    fn a_session_lasts_from_its_last_use_and_another_app_cannot_revive_it() {
        let file = signed_in(day(0));
        assert!(visit(&file, 2, day(1)) && visit(&file, 30, day(29)) && visit(&file, 30, day(58)));
        assert!(!visit(&file, 2, day(58)) && !visit(&file, 30, day(88)));
        assert!(file.session(b"cookie", "other.example.org", DAY * 30, day(58)).is_none());
    }

    #[test]
    fn an_open_stream_prolongs_its_session_or_ends_with_it() {
        let file = signed_in(day(0));
        let stream = file.session(b"cookie", HOST, DAY * 30, day(0)).unwrap();
        assert_eq!([20, 40, 70].map(|number| file.end_expired_sessions(DAY * 30, day(number))), [false, false, true]);
        assert!(stream.is_ended());
    }

    #[test]
    fn a_session_can_be_ended_before_the_users_file_is_read() {
        let unread = AccountFile::new("users".as_ref(), [0; 32], Some(signed_in(day(0)).store()));
        unread.end_session(b"cookie");
        unread.set_entries([&user(0)]);
        assert!(unread.needs_storing(DAY) && !visit(&unread, 30, day(1)));
    }

    #[test]
    fn the_cookie_is_set_again_each_month() {
        let session = signed_in(day(0)).session(b"cookie", HOST, DAY, day(0)).unwrap();
        assert_eq!([20, 40, 41, 71].map(|number| session.note_use(day(number))), [false, true, false, true]);
    }

    #[test]
    fn a_clock_that_is_not_set_neither_admits_nor_ends_a_stored_session() {
        let (restarted, unset) = (file(Some(signed_in(day(0)).store())), day(i32::MIN));
        assert!(!restarted.end_expired_sessions(DAY * 30, unset));
        assert!(!visit(&restarted, 30, unset) && visit(&restarted, 30, day(1)));

        let while_unset = signed_in(unset);
        assert!(visit(&while_unset, 30, unset) && !visit(&file(Some(while_unset.store())), 30, unset));
    }

    #[test]
    fn a_users_oldest_session_makes_way_for_a_new_one() {
        let file = signed_in(day(0));
        (1..MAX_SESSIONS_PER_USER)
            .for_each(|n| file.begin_session(&n.to_be_bytes(), &file.accounts()[0], HOST, day(1)));
        assert!(file.session(b"cookie", HOST, DAY * 30, day(1)).is_some());
        file.begin_session(b"one more", &file.accounts()[0], HOST, day(1));
        assert!(!visit(&file, 30, day(1)) && file.store().sessions.len() == MAX_SESSIONS_PER_USER);
    }
}
