//! An app's share of the budget, and the leases that count against it.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::{Duration, Instant};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use super::cost::Cost;
use super::ledger::{Ledger, ShedKind, Shortage};
use super::progress::Direction;
use super::total::{Budget, Holder};
use crate::control::status::ShareStatus;
use crate::proxy::interrupt::Interrupt;
use crate::sync::lock;

/// The longest that a request waits for admission.
const MAX_WAIT: Duration = Duration::from_secs(30);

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

    /// For something small that exists already, and so cannot be refused.
    pub fn lease(self: &Arc<Self>, cost: Cost) -> Lease {
        let holder = Holder::new();
        let id = self.budget.with_ledger(|ledger| ledger.open(self.account, cost, holder.clone()));
        Lease { share: self.clone(), id, holder, resting: 0.into() }
    }

    /// For a new connection from a peer.
    pub fn accept(self: &Arc<Self>, cost: Cost, now: Instant) -> Result<Lease, Shortage> {
        let holder = Holder::new();
        let id = self.budget.with_ledger(|ledger| {
            let id = ledger.open(self.account, cost, holder.clone());
            ledger.set_resting(id, Some(ShedKind::Head), now);
            ledger.accept(id, now).map(|()| id).inspect_err(|_| ledger.close(id))
        })?;
        Ok(Lease { share: self.clone(), id, holder, resting: code_of(Some(ShedKind::Head)).into() })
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
        let lease = self.lease(Cost::default());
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
            let shed = ShedKind::ALL.map(|kind| (kind.name().to_owned(), account.shed[kind as usize])).into();
            let Cost { memory, descriptors, .. } = account.usage.total();
            ShareStatus { memory, descriptors, queued: account.queue.len() as u64, shed }
        })
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.budget.with_ledger(|ledger| ledger.close_account(self.account));
    }
}

/// What is shed as one: an HTTP/1 connection with its request, a tunnel, an HTTP/2 connection or stream, or a pool.
pub struct Lease {
    /// The share that it counts against while it has no request for another app.
    pub share: Arc<Share>,
    id: usize,
    holder: Arc<Holder>,
    /// What the ledger was last told, so that saying it again takes no lock.
    resting: AtomicU8,
}

fn code_of(resting: Option<ShedKind>) -> u8 {
    resting.map_or(0, |kind| kind as u8 + 1)
}

impl Lease {
    /// Asks for room for a request to an app, which holds `held` already and needs `wanted` to go on. Until it rests
    /// again, the whole lease counts against that app. With a shortage, [`Self::wait_for_admission`] must follow.
    pub fn admit(self: &Arc<Self>, app: &Share, held: Cost, wanted: Cost, now: Instant) -> (Charge, Option<Shortage>) {
        lock(&self.holder.progress).restart(now);
        let shortage = self.change_state(None, |ledger| ledger.admit(self.id, app.account, held, wanted, now));
        (Charge { lease: self.clone(), cost: held + wanted, is_admission: true }, shortage)
    }

    /// Fails if the request is shed, or not admitted within `limit`. Only an interruptible task is woken for that.
    pub async fn wait_for_admission(&self, shortage: Shortage, limit: Option<Duration>) -> Result<(), Shortage> {
        let is_queued = || self.share.budget.with_ledger(|ledger| ledger.is_queued(self.id));
        let dequeued = poll_fn(|_| if is_queued() { Poll::Pending } else { Poll::Ready(()) });
        let is_in_time = timeout(limit.unwrap_or(MAX_WAIT).min(MAX_WAIT), dequeued).await.is_ok();
        if is_in_time && self.interrupt().reason().is_none() { Ok(()) } else { Err(shortage) }
    }

    /// For a lease with one owner and no charges.
    pub fn set_cost(&self, cost: Cost) {
        self.share.budget.with_ledger(|ledger| ledger.set_cost(self.id, cost));
    }

    /// A charge that starts at nothing.
    pub fn charge(self: &Arc<Self>) -> Charge {
        Charge { lease: self.clone(), cost: Cost::default(), is_admission: false }
    }

    /// `kind` is `Pooled`, `Idle` or `Head`, or `None` while there is work.
    pub fn set_resting(&self, kind: Option<ShedKind>, now: Instant) {
        if self.resting.load(Relaxed) != code_of(kind) {
            self.change_state(kind, |ledger| ledger.set_resting(self.id, kind, now));
        }
    }

    fn change_state<T>(&self, resting: Option<ShedKind>, change: impl FnOnce(&mut Ledger<Arc<Holder>>) -> T) -> T {
        self.share.budget.with_ledger(|ledger| {
            self.resting.store(code_of(resting), Relaxed);
            let result = change(ledger);
            if !ledger.is_shed(self.id) {
                self.interrupt().set(None);
            }
            result
        })
    }

    pub fn set_blocked(&self, direction: Direction, is_blocked: bool) {
        lock(&self.holder.progress).set_blocked(direction, is_blocked, Instant::now);
    }

    /// A receiver has taken this many bytes.
    pub fn note_progress(&self, bytes: u64) {
        let mut progress = lock(&self.holder.progress);
        if bytes > 0 && progress.deadline().is_some() {
            progress.add(bytes, Instant::now());
        }
    }

    /// For a tunnel or an event stream. From here on it can stall only by being blocked.
    pub fn allow_silence(&self) {
        lock(&self.holder.progress).expects_bytes = false;
    }

    pub fn interrupt(&self) -> &Interrupt {
        &self.holder.interrupt
    }
}

impl AsRef<Interrupt> for Lease {
    fn as_ref(&self) -> &Interrupt {
        self.interrupt()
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
    is_admission: bool,
}

impl Charge {
    /// Growth cannot be refused, but it may shed what is spare.
    pub fn resize(&mut self, cost: Cost) {
        let before = std::mem::replace(&mut self.cost, cost);
        if before != cost {
            self.lease.share.budget.with_ledger(|ledger| ledger.resize(self.lease.id, before, cost));
        }
    }

    pub fn shrink_by(&mut self, cost: Cost) {
        self.resize(self.cost - cost);
    }

    /// For an unfinished head or handshake. Its owner must let go at once if that sheds its own lease.
    pub fn resize_head(&mut self, cost: Cost) {
        let before = std::mem::replace(&mut self.cost, cost);
        if before != cost {
            self.lease.share.budget.with_ledger(|ledger| {
                ledger.resize(self.lease.id, before, cost);
                if cost.memory > before.memory {
                    ledger.shed_if_in_burst(self.lease.id);
                }
            });
        }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        if self.is_admission {
            self.lease.allow_silence();
            self.lease.share.budget.with_ledger(|ledger| ledger.release(self.lease.id, self.cost));
        } else {
            self.resize(Cost::default());
        }
    }
}
