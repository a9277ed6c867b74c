//! Who holds what, who is admitted, who waits and who is shed. There is no lock and no clock here.
//!
//! Admitted work is *active*, and an app may have only so much of it for what it leaves free. Everything else is
//! *spare*: it lives in the room that is left, and gives way as soon as that runs out.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use slab::Slab;

use super::cost::Cost;

/// A rest of this length is no longer the ordinary pause between two requests.
const LONG_REST: Duration = Duration::from_secs(1);
/// A head this new may be whole, and only not read yet.
const UNREAD_HEAD: Duration = Duration::from_millis(100);
/// How long waiting gets to free some room, before stalled work is shed.
const WAIT_BEFORE_SHEDDING: Duration = Duration::from_millis(500);
/// An app's work gives way to the same app's newcomers only when it has been stalled for this long.
const LONG_STALL: Duration = Duration::from_secs(5);
/// A slow reader's window can stay closed for this long, so a transfer that is blocked for less is shed last.
const SLOW_READER_GAP: Duration = Duration::from_secs(30);

/// What an entry was doing when it was shed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ShedKind {
    /// Idle connections to the app.
    Pooled,
    /// A keep-alive connection between requests.
    Idle,
    /// A handshake or a head that is not finished, or a connection that lingers as it closes.
    Head,
    /// A request that waits for admission.
    Queued,
    /// A transfer whose receiver takes too little.
    Blocked,
    /// A request for which too little arrives, from the app or from the peer.
    Waiting,
}

impl ShedKind {
    pub const ALL: [Self; 6] = [Self::Pooled, Self::Idle, Self::Head, Self::Queued, Self::Blocked, Self::Waiting];

    /// The metric label.
    pub fn name(self) -> &'static str {
        ["pooled", "idle", "unfinished_head", "queued", "blocked", "waiting"][self as usize]
    }
}

/// What there is too little of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shortage {
    Connections,
    Descriptors,
    Memory,
}

impl Shortage {
    const ALL: [Self; 3] = [Self::Connections, Self::Descriptors, Self::Memory];

    fn of(self, cost: Cost) -> u64 {
        [cost.connections, cost.descriptors, cost.memory][self as usize]
    }

    /// The limit, as users know it.
    pub fn limit(self) -> &'static str {
        ["max_connections", "the limit on open files", "max_memory"][self as usize]
    }
}

/// The owner of an entry.
pub trait Owner: Clone {
    /// When its work counts as stalled unless more bytes move, and as what. `None` for work that may be quiet.
    fn deadline(&self) -> Option<(Instant, ShedKind)>;

    /// Its request is admitted after a wait, so its time starts only now.
    fn restart(&self, now: Instant);
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub active: Cost,
    pub spare: Cost,
}

impl Usage {
    pub fn total(self) -> Cost {
        self.active + self.spare
    }
}

/// One app's share.
#[derive(Default)]
pub struct Account {
    pub name: String,
    pub usage: Usage,
    /// How many entries were shed, by [`ShedKind`].
    pub shed: [u64; ShedKind::ALL.len()],
    /// These two hold entries from the oldest on.
    resting: BTreeSet<(Instant, usize)>,
    pub queue: BTreeSet<(Instant, usize)>,
    last_dequeued: Option<Instant>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Active,
    Resting(ShedKind, Instant),
    /// With what it will cost on top once it is admitted.
    Queued(Cost, Instant),
    /// It is off the books at once, since its owner is about to let go.
    Shed(ShedKind),
}

struct Entry<T> {
    /// The account that it is charged to: the app's during a request, and otherwise the listener's.
    account: usize,
    listener_account: usize,
    cost: Cost,
    state: State,
    owner: T,
}

/// What an owner must be told.
pub enum Event {
    Admitted,
    Shed { account: usize, kind: ShedKind, shortage: Shortage },
}

pub struct Ledger<T> {
    pub limits: Cost,
    pub has_several_apps: bool,
    /// Since the caller last emptied this.
    pub events: Vec<(T, Event)>,
    pub usage: Usage,
    /// The memory of shed entries whose owners have not let go yet.
    pub leaving: u64,
    /// The memory of the entries that wait, and how far they may exceed the limit.
    queued: u64,
    queue_overdraft: u64,
    accounts: Slab<Account>,
    accounts_with_queue: BTreeSet<usize>,
    entries: Slab<Entry<T>>,
    /// A search for stalled work visits every entry, so a flood of connections must not repeat one that found nothing.
    last_failed_search: Option<Instant>,
}

impl<T: Owner> Ledger<T> {
    pub fn new(limits: Cost) -> Self {
        Self {
            limits,
            has_several_apps: false,
            events: Vec::new(),
            usage: Usage::default(),
            leaving: 0,
            queued: 0,
            queue_overdraft: 0,
            accounts: Slab::new(),
            accounts_with_queue: BTreeSet::new(),
            entries: Slab::new(),
            last_failed_search: None,
        }
    }

    pub fn account(&self, id: usize) -> &Account {
        &self.accounts[id]
    }

    pub fn open_account(&mut self, name: String) -> usize {
        self.accounts.insert(Account { name, ..Account::default() })
    }

    /// No entry may have been opened in it. Those that are still charged to it go back to their listener's.
    pub fn close_account(&mut self, id: usize) {
        let charged: Vec<_> = self.entries.iter().filter(|(_, one)| one.account == id).map(|(id, _)| id).collect();
        charged.into_iter().for_each(|one| self.change(one, |entry| entry.account = entry.listener_account));
        self.accounts.remove(id);
    }

    /// An active entry, for what exists already and so cannot be refused.
    pub fn open(&mut self, account: usize, cost: Cost, owner: T) -> usize {
        let id = self.entries.insert(Entry { account, listener_account: account, cost, state: State::Active, owner });
        self.book(id, true);
        id
    }

    pub fn close(&mut self, id: usize) {
        self.book(id, false);
        self.entries.remove(id);
    }

    /// Makes room for a new connection, whose entry rests with an unfinished head. If there is none, the caller closes it.
    pub fn accept(&mut self, id: usize, now: Instant) -> Result<(), Shortage> {
        while let Some(shortage) = self.excess() {
            match self.spare_to_shed(shortage, now) {
                Some((victim, kind)) if victim != id => self.shed(victim, kind, shortage),
                // It has no place in which to wait, so what has long been stalled gives way at once.
                _ if self.last_failed_search.is_some_and(|then| now < then + UNREAD_HEAD) => return Err(shortage),
                _ => {
                    let work = self.in_shedding_order(self.largest(shortage), shortage, now);
                    let stalled = work.into_iter().rfind(|&(deadline, ..)| deadline + LONG_STALL <= now);
                    self.last_failed_search = stalled.is_none().then_some(now);
                    let (_, victim, kind) = stalled.ok_or(shortage)?;
                    self.shed(victim, kind, shortage);
                }
            }
        }
        Ok(())
    }

    /// Charges an entry to an app for a request, which holds `held` already and needs `wanted` to go on. Returns `None`
    /// if it is admitted, and otherwise what it waits for.
    pub fn admit(&mut self, id: usize, account: usize, held: Cost, wanted: Cost, now: Instant) -> Option<Shortage> {
        self.book(id, false);
        let cost = self.entries[id].cost + held;
        let first = self.accounts[account].queue.first().map(|&(_, first)| self.need(first));
        let shortage = self.shortage(account, cost + wanted).or_else(|| self.shortage(account, first?));
        let entry = &mut self.entries[id];
        (entry.account, entry.cost, entry.state) = match (entry.state, shortage) {
            (shed @ State::Shed(ShedKind::Queued | ShedKind::Blocked | ShedKind::Waiting), _) => {
                (account, cost + wanted, shed)
            }
            (_, None) => (account, cost + wanted, State::Active),
            (_, Some(_)) => (account, cost, State::Queued(wanted, now)),
        };
        self.book(id, true);
        // An HTTP/2 connection stays active while one of its streams waits, so a queue of those could take everything.
        if self.is_queued(id) && self.accounts[account].usage.active.memory > self.limits.memory / 4 * 3 {
            self.shed(id, ShedKind::Queued, Shortage::Memory);
        }
        shortage
    }

    pub fn is_queued(&self, id: usize) -> bool {
        matches!(self.entries[id].state, State::Queued(..))
    }

    pub fn is_shed(&self, id: usize) -> bool {
        matches!(self.entries[id].state, State::Shed(_))
    }

    /// Charges an entry for something that it can do without, while nearly everything is free.
    pub fn admit_optional(&mut self, id: usize, cost: Cost) -> bool {
        let after = (self.usage.active + cost).times(8);
        let fits = after.memory <= self.limits.memory && after.descriptors <= self.limits.descriptors;
        if fits {
            self.resize(id, Cost::default(), cost);
        }
        fits
    }

    /// Changes one part of an entry's cost. That cannot be refused.
    pub fn resize(&mut self, id: usize, from: Cost, to: Cost) {
        self.change(id, |entry| entry.cost = entry.cost + to - from);
    }

    pub fn set_cost(&mut self, id: usize, cost: Cost) {
        self.change(id, |entry| entry.cost = cost);
    }

    /// Ends a request's charge, whether or not it was admitted.
    pub fn release(&mut self, id: usize, cost: Cost) {
        self.change(id, |entry| {
            if let State::Queued(wanted, _) = entry.state {
                (entry.cost, entry.state) = (entry.cost + wanted, State::Active);
            }
            entry.cost -= cost;
        });
    }

    /// For an unfinished head that has grown. Shed memory is freed only when its owner next runs, which in a burst is
    /// after every other head has been read. So then this head is shed, unless its app holds little.
    pub fn shed_if_in_burst(&mut self, id: usize) {
        let (entry, much) = (&self.entries[id], self.limits.memory / 16);
        let is_burst = self.leaving > much && self.accounts[entry.account].usage.spare.memory > much;
        if is_burst && matches!(entry.state, State::Resting(..)) && self.usage.total().memory > self.limits.memory {
            self.shed(id, ShedKind::Head, Shortage::Memory);
        }
    }

    /// `None` makes it active. An entry that was shed at rest is spared if that happens before its owner lets go.
    pub fn set_resting(&mut self, id: usize, kind: Option<ShedKind>, now: Instant) {
        self.change(id, |entry| match (entry.state, kind) {
            (State::Active | State::Resting(..), Some(kind)) => {
                (entry.state, entry.account) = (State::Resting(kind, now), entry.listener_account);
            }
            (State::Resting(..) | State::Shed(ShedKind::Pooled | ShedKind::Idle | ShedKind::Head), None) => {
                entry.state = State::Active;
            }
            _ => {}
        });
    }

    /// Whether anything waits, or a limit is exceeded. Only then do [`Self::settle`] and [`Self::shed_stalled`] act.
    pub fn is_under_pressure(&self) -> bool {
        !self.accounts_with_queue.is_empty() || self.usage.total() - self.limits != Cost::default()
    }

    /// A request that waits holds far less than its estimate, so the queues may grow for as long as the real RSS has room.
    pub fn extend_queues(&mut self, has_room: impl FnOnce() -> bool) {
        let wanted = (self.usage.total().memory + self.limits.memory / 16).saturating_sub(self.limits.memory);
        if wanted <= self.queue_overdraft || self.queued > 0 && has_room() {
            self.queue_overdraft = wanted;
        }
    }

    /// Call this after any change. Admits the waiting requests that fit, and sheds what is spare and no longer does.
    pub fn settle(&mut self, now: Instant) {
        let waiting = |ledger: &Self, account: usize| {
            let &(_, first) = ledger.accounts[account].queue.first()?;
            let has_room = ledger.shortage(account, ledger.need(first)).is_none();
            has_room.then(|| (ledger.accounts[account].usage.active.memory, first))
        };
        while let Some((_, id)) = self.accounts_with_queue.iter().filter_map(|&account| waiting(self, account)).min() {
            self.dequeue(id, now);
        }
        while let Some(shortage) = self.excess()
            && let Some((id, kind)) = self.spare_to_shed(shortage, now)
        {
            self.shed(id, kind, shortage);
        }
    }

    /// Call this often under pressure. Sheds stalled work of the app that holds most, for each request that waiting has
    /// not helped, and for as long as active work alone exceeds a limit.
    pub fn shed_stalled(&mut self, now: Instant) {
        let is_overdue = |since: Instant| since + WAIT_BEFORE_SHEDDING <= now;
        for account in self.accounts_with_queue.clone() {
            let is_stuck = self.accounts[account].last_dequeued.is_none_or(is_overdue);
            let mut stalled = Stalled::default();
            while let Some(&(_, first)) = self.accounts[account].queue.first().filter(|(since, _)| is_overdue(*since)) {
                let Some(shortage) = self.shortage(account, self.need(first)) else {
                    self.dequeue(first, now);
                    continue;
                };
                let is_own = self.largest(shortage) == account;
                let patience = if is_own { LONG_STALL } else { Duration::ZERO };
                if is_own && !is_stuck || !self.shed_next(&mut stalled, shortage, now, |due| due + patience <= now) {
                    break;
                }
            }
        }
        for shortage in Shortage::ALL {
            let mut stalled = Stalled::default();
            while shortage.of(self.usage.active) > shortage.of(self.limits)
                && self.shed_next(&mut stalled, shortage, now, |deadline| deadline <= now)
            {}
        }
    }

    /// The last resort, for when the real RSS shows that work holds far more than it is charged for. Sheds what has
    /// moved least, stalled or not, until half of the memory is free.
    pub fn shed_for_rss(&mut self, now: Instant) {
        if self.usage.active.memory > self.limits.memory {
            let mut stalled = Stalled::default();
            while self.usage.active.memory > self.limits.memory / 2
                && self.shed_next(&mut stalled, Shortage::Memory, now, |_| true)
            {}
        }
    }

    /// Sheds the next entry of the app that holds most, if its deadline is `due`.
    fn shed_next(
        &mut self,
        stalled: &mut Stalled,
        shortage: Shortage,
        now: Instant,
        due: impl Fn(Instant) -> bool,
    ) -> bool {
        let of = (self.largest(shortage), shortage);
        let index = stalled.iter().position(|(known, _)| *known == of).unwrap_or_else(|| {
            stalled.push((of, self.in_shedding_order(of.0, shortage, now)));
            stalled.len() - 1
        });
        let next = stalled[index].1.pop_if(|(deadline, ..)| due(*deadline));
        next.map(|(_, id, kind)| self.shed(id, kind, shortage)).is_some()
    }

    fn largest(&self, shortage: Shortage) -> usize {
        self.accounts.iter().max_by_key(|(_, account)| shortage.of(account.usage.active)).map_or(0, |(id, _)| id)
    }

    /// An account's work that can stall and holds some of what is short. The first to be shed is last.
    fn in_shedding_order(&self, account: usize, shortage: Shortage, now: Instant) -> Vec<(Instant, usize, ShedKind)> {
        let is_candidate =
            |entry: &Entry<T>| entry.account == account && entry.state == State::Active && shortage.of(entry.cost) > 0;
        let candidates = self.entries.iter().filter(|(_, entry)| is_candidate(entry));
        let mut work: Vec<_> =
            candidates.filter_map(|(id, entry)| entry.owner.deadline().map(|(due, kind)| (due, id, kind))).collect();
        work.sort_unstable_by_key(|&(deadline, id, kind)| {
            let rank = if kind == ShedKind::Blocked { (deadline + SLOW_READER_GAP).min(now) } else { deadline };
            std::cmp::Reverse((rank.max(deadline), deadline, id))
        });
        work
    }

    /// What keeps an app from more active work. It may hold as much memory as it leaves free, so there is always room
    /// for a queue and for the next app. Beside other apps, it may hold eight times the connections and descriptors.
    fn shortage(&self, account: usize, need: Cost) -> Option<Shortage> {
        Shortage::ALL.into_iter().filter(|shortage| shortage.of(need) > 0).find(|&shortage| {
            let Some(free) = shortage.of(self.limits).checked_sub(shortage.of(self.usage.active + need)) else {
                return true;
            };
            let held = shortage.of(self.accounts[account].usage.active);
            if shortage == Shortage::Memory { held > free } else { self.has_several_apps && held > 8 * free }
        })
    }

    /// All that a waiting entry would add to the active work.
    fn need(&self, id: usize) -> Cost {
        let entry = &self.entries[id];
        if let State::Queued(wanted, _) = entry.state { entry.cost + wanted } else { entry.cost }
    }

    fn dequeue(&mut self, id: usize, now: Instant) {
        let need = self.need(id);
        self.change(id, |entry| (entry.cost, entry.state) = (need, State::Active));
        self.accounts[self.entries[id].account].last_dequeued = Some(now);
        self.entries[id].owner.restart(now);
        self.events.push((self.entries[id].owner.clone(), Event::Admitted));
    }

    /// The limit that is exceeded. A little spare memory is always allowed, so that a healthy app can be reached.
    fn excess(&self) -> Option<Shortage> {
        let over = self.usage.total() - self.limits - Cost::bytes(self.queue_overdraft.min(self.queued));
        let is_allowed = |shortage| shortage == Shortage::Memory && self.usage.spare.memory <= self.limits.memory / 16;
        Shortage::ALL.into_iter().find(|&shortage| shortage.of(over) > 0 && !is_allowed(shortage))
    }

    /// What has rested longest, if that is long. Otherwise, in the account that holds most: what has rested longest, the
    /// newest in the queue, and at last the newest connection.
    fn spare_to_shed(&self, shortage: Shortage, now: Instant) -> Option<(usize, ShedKind)> {
        let candidate = |&(since, id): &(Instant, usize)| {
            let kind = if let State::Resting(kind, _) = self.entries[id].state { kind } else { ShedKind::Queued };
            (shortage.of(self.entries[id].cost) > 0).then_some((since, id, kind))
        };
        let holders = || self.accounts.iter().map(|(_, one)| one).filter(|one| shortage.of(one.usage.spare) > 0);
        let oldest =
            holders().filter_map(|one| one.resting.iter().find_map(candidate)).min_by_key(|&(since, ..)| since);
        let found = oldest.filter(|&(since, ..)| since + LONG_REST <= now).or_else(|| {
            let largest = holders().max_by_key(|one| shortage.of(one.usage.total()))?;
            let resting = || largest.resting.iter().filter_map(candidate);
            let read = resting().find(|&(since, _, kind)| kind != ShedKind::Head || since + UNREAD_HEAD <= now);
            read.or_else(|| largest.queue.iter().rev().find_map(candidate)).or_else(|| resting().next_back())
        });
        found.map(|(_, id, kind)| (id, kind))
    }

    fn shed(&mut self, id: usize, kind: ShedKind, shortage: Shortage) {
        let (account, need) = (self.entries[id].account, self.need(id));
        if !self.is_shed(id) {
            self.events.push((self.entries[id].owner.clone(), Event::Shed { account, kind, shortage }));
            self.accounts[account].shed[kind as usize] += 1;
            self.change(id, |entry| (entry.cost, entry.state) = (need, State::Shed(kind)));
        }
    }

    fn change(&mut self, id: usize, change: impl FnOnce(&mut Entry<T>)) {
        self.book(id, false);
        change(&mut self.entries[id]);
        self.book(id, true);
    }

    /// Adds an entry to the sums and lists that its state belongs in, or takes it out.
    fn book(&mut self, id: usize, is_added: bool) {
        let Entry { account: account_id, cost, state, .. } = self.entries[id];
        let account = &mut self.accounts[account_id];
        let count = |sum: &mut Cost| *sum = if is_added { *sum + cost } else { *sum - cost };
        let (list, since) = match state {
            State::Shed(_) if is_added => return self.leaving += cost.memory,
            State::Shed(_) => return self.leaving -= cost.memory,
            State::Active => return [&mut self.usage.active, &mut account.usage.active].into_iter().for_each(count),
            State::Resting(_, since) => (&mut account.resting, since),
            State::Queued(_, since) => (&mut account.queue, since),
        };
        let _ = if is_added { list.insert((since, id)) } else { list.remove(&(since, id)) };
        [&mut self.usage.spare, &mut account.usage.spare].into_iter().for_each(count);
        if matches!(state, State::Queued(..)) {
            self.queued = if is_added { self.queued + cost.memory } else { self.queued - cost.memory };
            let accounts = &mut self.accounts_with_queue;
            let _ = if account.queue.is_empty() { accounts.remove(&account_id) } else { accounts.insert(account_id) };
        }
    }
}

/// The results of [`Ledger::in_shedding_order`] within one round of shedding, so that each entry is visited once.
type Stalled = Vec<((usize, Shortage), Vec<(Instant, usize, ShedKind)>)>;

#[cfg(test)]
#[path = "ledger_tests.rs"]
mod tests;
