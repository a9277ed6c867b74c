//! An app's share of the budget, and the leases that count against it.

use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;
use std::time::Instant;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::cost::{self, Cost};
use super::ledger::{Ledger, Shortage, Stall};
use super::shed_signal::{Shed, ShedSignal};
use super::total::Budget;
use crate::control::status::ShareStatus;
use crate::policy::peers::Peer;

/// One app's part of the budget. It outlives reloads.
pub struct Share {
    pub budget: Arc<Budget>,
    account: usize,
}

/// Something that makes a transfer faster, and that it can do without. Dropping this gives it back.
pub struct Extra {
    _lease: Lease,
    _place: Option<OwnedSemaphorePermit>,
}

impl Share {
    pub fn new(budget: Arc<Budget>, app: &str) -> Arc<Self> {
        Arc::new(Self { account: budget.with_ledger(|ledger| ledger.open_account(app.to_owned())), budget })
    }

    /// No two shares that exist at once have the same.
    pub fn id(&self) -> usize {
        self.account
    }

    /// One that costs nothing yet.
    pub fn lease(self: &Arc<Self>) -> Lease {
        self.lease_at(Cost::default())
    }

    /// For something small that exists already, and so cannot be refused.
    pub fn lease_at(self: &Arc<Self>, cost: Cost) -> Lease {
        let signal = Arc::new(ShedSignal::default());
        let id = self.budget.with_ledger(|ledger| ledger.open(self.account, cost, signal.clone()));
        Lease { share: self.clone(), id, signal, stalls: 0.into() }
    }

    pub fn medium_buffer(self: &Arc<Self>, cost: Cost) -> Option<Extra> {
        self.extra(cost, None)
    }

    pub fn large_buffer(self: &Arc<Self>, cost: Cost) -> Option<Extra> {
        self.extra(cost, Some(&self.budget.large_buffers))
    }

    pub fn pipe(self: &Arc<Self>, cost: Cost) -> Option<Extra> {
        self.extra(cost, Some(&self.budget.pipes))
    }

    fn extra(self: &Arc<Self>, cost: Cost, places: Option<&Arc<Semaphore>>) -> Option<Extra> {
        let _place = places.map(|places| places.clone().try_acquire_owned()).transpose().ok()?;
        let lease = self.lease();
        let fits = self.budget.with_ledger(|ledger| ledger.admit_optional(lease.id, cost));
        fits.then_some(Extra { _lease: lease, _place })
    }

    /// For bytes that were read into a buffer, which may hold them at a cost that no lease shows.
    pub fn note_read(&self, count: usize) {
        self.budget.note_read(count);
    }

    pub fn status(&self) -> ShareStatus {
        self.budget.with_ledger(|ledger| {
            let account = ledger.account(self.account);
            let shed = Stall::ALL.map(|stall| (stall.name().to_owned(), account.shed[stall as usize]));
            ShareStatus { memory: account.held.memory, descriptors: account.held.descriptors, shed: shed.into() }
        })
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.budget.with_ledger(|ledger| ledger.close_account(self.account));
    }
}

#[derive(Clone, Copy)]
pub enum Direction {
    ToApp,
    ToPeer,
}

/// The bits of `Lease::stalls`. Each has one writer, and together they make the lease's [`Stall`].
const BLOCKED_TO_APP: u8 = 1;
const BLOCKED_TO_PEER: u8 = 2;
const WAITING: u8 = 4;
const HEAD: u8 = 8;
const IDLE: u8 = 16;
const POOLED: u8 = 32;
const RESTING: u8 = HEAD | IDLE | POOLED;

fn bit_of(stall: Stall) -> u8 {
    [POOLED, IDLE, HEAD, BLOCKED_TO_APP | BLOCKED_TO_PEER, WAITING][stall as usize]
}

fn stall_of(bits: u8) -> Option<Stall> {
    Stall::ALL.into_iter().find(|&stall| bits & bit_of(stall) != 0)
}

/// What is shed as one: an HTTP/1 connection with its request, a tunnel, an HTTP/2 connection or stream, or a pool.
pub struct Lease {
    /// The share that it counts against while it has no work for another.
    pub share: Arc<Share>,
    id: usize,
    signal: Arc<ShedSignal>,
    /// Changed only under the ledger's lock.
    stalls: AtomicU8,
}

impl Lease {
    /// Makes room for a newcomer, which starts out with this stall, or says what is short.
    pub fn admit(self: &Arc<Self>, cost: Cost, stall: Stall) -> Result<Charge, Shortage> {
        self.admit_as(None, cost, stall)
    }

    /// Makes room for a peer's request to an app. Until it rests again, the whole lease counts against that app.
    pub fn admit_work(self: &Arc<Self>, app: &Share, peer: Peer, cost: Cost) -> Result<Charge, Shortage> {
        self.admit_as(Some((app.account, peer)), cost, Stall::Waiting)
    }

    fn admit_as(self: &Arc<Self>, work: Option<(usize, Peer)>, cost: Cost, stall: Stall) -> Result<Charge, Shortage> {
        let now = Instant::now();
        self.share.budget.with_ledger(|ledger| {
            if let Some((account, peer)) = work {
                ledger.begin_work(self.id, account, peer);
            }
            let admitted = ledger.admit(self.id, cost, stall, now);
            self.stalls.store(if admitted.is_ok() { bit_of(stall) } else { 0 }, Relaxed);
            if !ledger.is_shed(self.id) {
                self.signal.set(Shed::No);
            }
            admitted
        })?;
        Ok(Charge { lease: self.clone(), cost })
    }

    /// For a lease with one owner and no charges.
    pub fn set_cost(&self, cost: Cost) {
        self.share.budget.with_ledger(|ledger| ledger.set_cost(self.id, cost));
    }

    /// A charge that starts at nothing.
    pub fn charge(self: &Arc<Self>) -> Charge {
        Charge { lease: self.clone(), cost: Cost::default() }
    }

    /// `stall` is `Pooled`, `Idle` or `Head`, or `None` while there is work.
    pub fn set_resting(&self, stall: Option<Stall>) {
        self.set_stalls(RESTING, stall.map_or(0, bit_of));
    }

    pub fn set_blocked(&self, direction: Direction, is_blocked: bool) {
        let bit = [BLOCKED_TO_APP, BLOCKED_TO_PEER][direction as usize];
        self.set_stalls(bit, if is_blocked { bit } else { 0 });
    }

    /// The receiver has taken some bytes, so a transfer that is still blocked has been so only from now.
    pub fn note_progress(&self) {
        if stall_of(self.stalls.load(Relaxed)) == Some(Stall::Blocked) {
            self.share.budget.with_ledger(|ledger| {
                ledger.set_stall(self.id, stall_of(self.stalls.load(Relaxed)), Instant::now());
            });
        }
    }

    pub fn stop_waiting(&self) {
        self.set_stalls(WAITING, 0);
    }

    fn set_stalls(&self, mask: u8, bits: u8) {
        if self.stalls.load(Relaxed) & mask == bits {
            return;
        }
        self.share.budget.with_ledger(|ledger| {
            let before = self.stalls.load(Relaxed);
            let after = before & !mask | bits;
            self.stalls.store(after, Relaxed);
            if stall_of(before) != stall_of(after) {
                ledger.set_stall(self.id, stall_of(after), Instant::now());
            }
            if !ledger.is_shed(self.id) {
                self.signal.set(Shed::No);
            }
        });
    }

    /// `waker` is woken whenever the lease is shed.
    pub fn on_shed(&self, waker: Waker) {
        self.signal.subscribe(waker);
    }

    pub fn is_shed(&self) -> bool {
        self.signal.get() != Shed::No
    }

    /// Whether its owner must let go without waiting for anything.
    pub fn must_end(&self) -> bool {
        matches!(self.signal.get(), Shed::AtOnce | Shed::Revoked)
    }

    /// Ends the tasks that use it, with a reset, since their work is no longer allowed.
    pub fn revoke(&self) {
        self.signal.revoke();
    }

    pub fn is_revoked(&self) -> bool {
        self.signal.get() == Shed::Revoked
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.share.budget.with_ledger(|ledger| ledger.close(self.id));
    }
}

/// Part of a lease's cost, until it is dropped.
pub struct Charge {
    lease: Arc<Lease>,
    cost: Cost,
}

impl Charge {
    /// Growth cannot be refused, but it may shed other leases, or this one.
    pub fn resize(&mut self, cost: Cost) {
        self.resize_with(cost, Ledger::set_cost);
    }

    /// For an unfinished head. Its owner must let go at once if that sheds its own lease.
    pub fn resize_head(&mut self, length: usize) {
        self.resize_with(cost::unfinished_head(length), Ledger::set_head_cost);
    }

    fn resize_with(&mut self, cost: Cost, set_cost: impl FnOnce(&mut Ledger<Arc<ShedSignal>>, usize, Cost)) {
        let before = std::mem::replace(&mut self.cost, cost);
        if before != cost {
            let id = self.lease.id;
            self.lease.share.budget.with_ledger(|ledger| {
                let total = ledger.cost(id) + cost - before;
                set_cost(ledger, id, total);
            });
        }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.resize(Cost::default());
    }
}
