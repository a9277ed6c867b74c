//! Who holds what, who is shed when a newcomer does not fit, and who is refused. There is no lock and no clock here.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use slab::Slab;

use super::cost::{self, Cost};
use crate::policy::peers::Peer;

/// A stall of this length is no longer the ordinary pause between two packets or two requests.
const LONG_STALL: Duration = Duration::from_secs(1);
/// A head this new may be whole, and only not read yet.
const UNREAD_HEAD: Duration = Duration::from_millis(100);
/// With several apps, one app's connections that cannot be shed may be this many times those left for the others.
const PINNED_PER_FREE: u64 = 8;
/// It is a burst once this fraction of the memory limit is shed and not yet freed.
const BURST_FRACTION: u64 = 16;

/// Why a lease may be shed. A quiet tunnel or stream has no stall, and is never shed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stall {
    /// Idle connections to the app.
    Pooled,
    /// A keep-alive connection between requests.
    Idle,
    /// A handshake or a head that is not finished, or a connection that lingers as it closes.
    Head,
    /// A transfer whose receiver takes nothing.
    Blocked,
    /// A request that has no response yet.
    Waiting,
}

impl Stall {
    pub const ALL: [Self; 5] = [Self::Pooled, Self::Idle, Self::Head, Self::Blocked, Self::Waiting];
    /// Shedding these loses no request that has begun.
    const RESTING: [Self; 3] = [Self::Pooled, Self::Idle, Self::Head];

    /// The metric label.
    pub fn name(self) -> &'static str {
        ["pooled", "idle", "unfinished_head", "blocked", "waiting"][self as usize]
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

/// One app's share.
#[derive(Default)]
pub struct Account {
    pub name: String,
    pub held: Cost,
    /// How many leases were shed, by [`Stall`].
    pub shed: [u64; Stall::ALL.len()],
    /// Entries of other accounts have worked for it.
    has_had_guests: bool,
    /// The part of `held` that has stalled.
    stalled: Cost,
    /// For each [`Stall`], its entries from the oldest on.
    queues: [BTreeSet<(Instant, usize)>; Stall::ALL.len()],
}

struct Entry<T> {
    account: usize,
    /// The account that it was opened in, and goes back to when it rests.
    home: usize,
    /// The peer whose request it carries, if it does.
    working_for: Option<Peer>,
    cost: Cost,
    stall: Option<(Stall, Instant)>,
    /// A shed entry is off the books at once, since its owner is about to let go.
    shed_as: Option<Stall>,
    owner: T,
}

impl<T> Entry<T> {
    fn go_home(&mut self) {
        (self.account, self.working_for) = (self.home, None);
    }

    fn full_cost(&self) -> Cost {
        if matches!(self.stall, Some((Stall::Blocked, _))) { self.cost + cost::BLOCKED } else { self.cost }
    }
}

pub struct Victim<T> {
    pub owner: T,
    pub account: usize,
    pub stall: Stall,
    pub shortage: Shortage,
}

/// `T` tells an entry's owner that it was shed.
pub struct Ledger<T> {
    pub limits: Cost,
    pub has_several_apps: bool,
    /// Those shed since the caller last emptied this.
    pub victims: Vec<Victim<T>>,
    used: Cost,
    stalled: Cost,
    /// The memory of shed entries whose owners have not let go yet.
    leaving: u64,
    accounts: Slab<Account>,
    entries: Slab<Entry<T>>,
}

impl<T: Clone> Ledger<T> {
    pub fn new(limits: Cost) -> Self {
        Self {
            limits,
            has_several_apps: false,
            victims: Vec::new(),
            used: Cost::default(),
            stalled: Cost::default(),
            leaving: 0,
            accounts: Slab::new(),
            entries: Slab::new(),
        }
    }

    pub fn used(&self) -> Cost {
        self.used
    }

    /// The memory that all entries hold, shed or not.
    pub fn resident_memory(&self) -> u64 {
        self.used.memory + self.leaving
    }

    pub fn account(&self, id: usize) -> &Account {
        &self.accounts[id]
    }

    pub fn open_account(&mut self, name: String) -> usize {
        self.accounts.insert(Account { name, ..Account::default() })
    }

    /// It must be no entry's home. Those whose work for it has ended, but which are not yet at rest, go home now.
    pub fn close_account(&mut self, id: usize) {
        if self.accounts[id].has_had_guests {
            let guests: Vec<_> =
                self.entries.iter().filter(|(_, entry)| entry.account == id).map(|(id, _)| id).collect();
            guests.into_iter().for_each(|guest| self.change(guest, Entry::go_home));
        }
        self.accounts.remove(id);
    }

    pub fn open(&mut self, account: usize, cost: Cost, owner: T) -> usize {
        self.used += cost;
        self.accounts[account].held += cost;
        self.entries.insert(Entry {
            account,
            home: account,
            working_for: None,
            cost,
            stall: None,
            shed_as: None,
            owner,
        })
    }

    pub fn close(&mut self, id: usize) {
        self.take_off_books(id);
        self.entries.remove(id);
    }

    pub fn is_shed(&self, id: usize) -> bool {
        self.entries[id].shed_as.is_some()
    }

    /// Moves an entry to the account of the app that a peer's request is for.
    pub fn begin_work(&mut self, id: usize, account: usize, peer: Peer) {
        if self.entries[id].account != account {
            self.accounts[account].has_had_guests = true;
            self.change(id, |entry| entry.account = account);
        }
        self.entries[id].working_for = Some(peer);
    }

    /// The account, the peer and the owner of each entry that carries a request.
    pub fn work(&self) -> impl Iterator<Item = (usize, Peer, &T)> {
        self.entries.iter().filter_map(|(_, entry)| Some((entry.account, entry.working_for?, &entry.owner)))
    }

    /// Charges an entry for a newcomer, if there is room or room can be made. Its earlier stall is over either way.
    pub fn admit(&mut self, id: usize, cost: Cost, stall: Stall, now: Instant) -> Result<(), Shortage> {
        self.set_stall(id, None, now);
        self.check_pinned_connections(id, cost)?;
        self.make_room(self.entries[id].account, cost, now)?;
        self.change(id, |entry| (entry.cost, entry.stall) = (entry.cost + cost, Some((stall, now))));
        Ok(())
    }

    /// Charges an entry for something that it can do without, if half of everything is free afterwards.
    pub fn admit_optional(&mut self, id: usize, cost: Cost) -> bool {
        let after = (self.used + cost).times(2);
        let fits = after.memory <= self.limits.memory && after.descriptors <= self.limits.descriptors;
        if fits {
            self.change(id, |entry| entry.cost += cost);
        }
        fits
    }

    pub fn cost(&self, id: usize) -> Cost {
        self.entries[id].cost
    }

    /// For what has been taken or given up already, and so cannot be refused.
    pub fn set_cost(&mut self, id: usize, cost: Cost) {
        self.change(id, |entry| entry.cost = cost);
        self.shed_excess();
    }

    /// Like [`Self::set_cost`], for an unfinished head. Shed memory is freed only when its owner next runs, which in a
    /// burst is after every other head has been read. So then the head that grows is shed, unless its app holds little.
    pub fn set_head_cost(&mut self, id: usize, cost: Cost) {
        let has_grown = cost.memory > self.entries[id].cost.memory;
        self.change(id, |entry| entry.cost = cost);
        let (entry, much) = (&self.entries[id], self.limits.memory / BURST_FRACTION);
        let is_burst = self.leaving > much && self.accounts[entry.account].held.memory > much;
        let can_be_shed = entry.shed_as.is_none() && matches!(entry.stall, Some((Stall::Head, _)));
        if has_grown && is_burst && can_be_shed && self.used.memory > self.limits.memory {
            self.shed(id, Shortage::Memory);
        }
        self.shed_excess();
    }

    /// An entry that was shed at rest is spared if a request begins on it before its owner lets go.
    pub fn set_stall(&mut self, id: usize, stall: Option<Stall>, now: Instant) {
        self.change(id, |entry| {
            entry.stall = stall.map(|stall| (stall, now));
            entry.shed_as.take_if(|shed_as| stall.is_none() && Stall::RESTING.contains(shed_as));
            if stall.is_some_and(|stall| Stall::RESTING.contains(&stall)) {
                entry.go_home();
            }
        });
        if stall == Some(Stall::Blocked) {
            self.shed_excess();
        }
    }

    /// Sheds from the apps that hold most, until memory and descriptors are within their limits again.
    pub fn shed_excess(&mut self) {
        for shortage in [Shortage::Descriptors, Shortage::Memory] {
            while shortage.of(self.used) > shortage.of(self.limits)
                && let Some(id) = self.any_stalled(shortage, None)
            {
                self.shed(id, shortage);
            }
        }
    }

    fn change(&mut self, id: usize, change: impl FnOnce(&mut Entry<T>)) {
        self.take_off_books(id);
        change(&mut self.entries[id]);
        let entry = &self.entries[id];
        if entry.shed_as.is_none() {
            let (account, cost) = (&mut self.accounts[entry.account], entry.full_cost());
            (self.used, account.held) = (self.used + cost, account.held + cost);
            if let Some((stall, since)) = entry.stall {
                (self.stalled, account.stalled) = (self.stalled + cost, account.stalled + cost);
                account.queues[stall as usize].insert((since, id));
            }
        } else {
            self.leaving += entry.cost.memory;
        }
    }

    fn take_off_books(&mut self, id: usize) {
        let entry = &self.entries[id];
        if entry.shed_as.is_none() {
            let (account, cost) = (&mut self.accounts[entry.account], entry.full_cost());
            (self.used, account.held) = (self.used - cost, account.held - cost);
            if let Some((stall, since)) = entry.stall {
                (self.stalled, account.stalled) = (self.stalled - cost, account.stalled - cost);
                account.queues[stall as usize].remove(&(since, id));
            }
        } else {
            self.leaving -= entry.cost.memory;
        }
    }

    /// `max_connections` has no reserve, so one app's tunnels and streams must stop short of it.
    fn check_pinned_connections(&self, id: usize, cost: Cost) -> Result<(), Shortage> {
        let entry = &self.entries[id];
        let account = &self.accounts[entry.account];
        let others_of_app = (account.held - account.stalled - entry.cost).connections;
        let left = (self.limits - (self.used - self.stalled) - cost).connections;
        let is_connection = (entry.cost + cost).connections > 0;
        let is_unfair = self.has_several_apps && is_connection && others_of_app > PINNED_PER_FREE * left;
        if is_unfair { Err(Shortage::Connections) } else { Ok(()) }
    }

    /// The top of each limit. It lets a small app in when nothing can be shed, and a large one be told 503.
    fn reserve(&self, shortage: Shortage) -> u64 {
        match (shortage, self.has_several_apps) {
            (Shortage::Connections, _) | (Shortage::Descriptors, false) => 0,
            (Shortage::Memory, false) => self.limits.memory / 16,
            (_, true) => shortage.of(self.limits) / 8,
        }
    }

    /// `newcomer` is the account that asks for `cost`.
    fn make_room(&mut self, newcomer: usize, cost: Cost, now: Instant) -> Result<(), Shortage> {
        for shortage in Shortage::ALL.into_iter().filter(|shortage| shortage.of(cost) > 0) {
            while shortage.of(self.used + cost) > shortage.of(self.limits) - self.reserve(shortage) {
                let victim = match self.long_stalled(shortage, newcomer, now) {
                    None if self.may_use_reserve(shortage, newcomer, cost) => break,
                    victim => victim.or_else(|| self.any_stalled(shortage, Some((newcomer, now)))),
                };
                self.shed(victim.ok_or(shortage)?, shortage);
            }
        }
        Ok(())
    }

    /// An app may take from the reserve while it holds less than is free, so some is always left for the next app.
    fn may_use_reserve(&self, shortage: Shortage, newcomer: usize, cost: Cost) -> bool {
        let Some(free) = shortage.of(self.limits).checked_sub(shortage.of(self.used + cost)) else { return false };
        let is_small = shortage.of(self.accounts[newcomer].held) <= free;
        is_small || cost.connections > 0 && free >= self.reserve(shortage) / 2
    }

    /// The longest at rest, of any app. Failing that, the longest blocked of the app that holds most.
    fn long_stalled(&self, shortage: Shortage, newcomer: usize, now: Instant) -> Option<usize> {
        let is_long = |(since, _): &(Instant, usize)| *since + LONG_STALL <= now;
        let oldest_of = |stall| self.accounts.iter().filter_map(|(_, one)| self.oldest(one, stall, shortage)).min();
        let resting = Stall::RESTING.into_iter().filter_map(oldest_of).min().filter(is_long);
        let blocked = |_, account: &Account| self.oldest(account, Stall::Blocked, shortage).filter(is_long);
        resting.map(|(_, id)| id).or_else(|| self.of_largest(shortage, Some(newcomer), blocked))
    }

    /// Any stall of the app that holds most. An app's requests in flight never give way to its own newcomers.
    fn any_stalled(&self, shortage: Shortage, newcomer: Option<(usize, Instant)>) -> Option<usize> {
        self.of_largest(shortage, newcomer.map(|(id, _)| id), |id, account| {
            let oldest = |stall| self.oldest(account, stall, shortage);
            let Some((_, now)) = newcomer.filter(|&(own, _)| own == id) else {
                return Stall::ALL.into_iter().find_map(oldest);
            };
            let unfinished_head = || oldest(Stall::Head).filter(|&(since, _)| since + UNREAD_HEAD <= now);
            oldest(Stall::Pooled).or_else(|| oldest(Stall::Idle)).or_else(unfinished_head)
        })
    }

    /// What `pick` finds in the largest account in which it finds anything. No account yields to a larger one.
    fn of_largest(
        &self,
        shortage: Shortage,
        newcomer: Option<usize>,
        pick: impl Fn(usize, &Account) -> Option<(Instant, usize)>,
    ) -> Option<usize> {
        let least = newcomer.map_or(0, |id| shortage.of(self.accounts[id].held));
        let large = self.accounts.iter().filter(|(_, account)| shortage.of(account.held) >= least);
        let picked = large.filter_map(|(id, account)| Some((shortage.of(account.held), pick(id, account)?.1)));
        picked.max().map(|(_, entry)| entry)
    }

    /// The oldest entry that holds some of what is short.
    fn oldest(&self, account: &Account, stall: Stall, shortage: Shortage) -> Option<(Instant, usize)> {
        let queue = Some(&account.queues[stall as usize]).filter(|_| shortage.of(account.stalled) > 0)?;
        queue.iter().copied().find(|&(_, id)| shortage.of(self.entries[id].full_cost()) > 0)
    }

    fn shed(&mut self, id: usize, shortage: Shortage) {
        let Entry { account, stall: Some((stall, _)), ref owner, .. } = self.entries[id] else {
            unreachable!("only stalled entries are in a queue");
        };
        self.victims.push(Victim { owner: owner.clone(), account, stall, shortage });
        self.accounts[account].shed[stall as usize] += 1;
        self.change(id, |entry| entry.shed_as = Some(stall));
    }
}

#[cfg(test)]
#[path = "ledger_tests.rs"]
mod tests;
