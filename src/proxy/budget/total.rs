//! The budget of the whole process: the ledger behind its lock, and the limits that it is held to.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex};

use tokio::sync::Semaphore;
use tracing::warn;

use super::cost::{Cost, LEAST_WINDOW, MAX_WINDOW};
use super::ledger::{Ledger, Shortage, Stall, Victim};
use super::memory_limit::MemoryLimit;
use super::shed_signal::{Shed, ShedSignal};
use crate::control::status::BudgetStatus;
use crate::observe::throttle::Throttle;
use crate::policy::peers::Peer;
use crate::sync::lock;
use crate::sys::memory::Rss;
use crate::sys::raw;

/// How many bodies at a time may have large read buffers, and how many pipes there may be.
const FAST_TRANSFERS: usize = 16;

pub struct Limits {
    pub max_memory: u64,
    /// Less those that the daemon keeps for itself.
    pub descriptors: usize,
    pub max_connections: usize,
    pub apps: usize,
}

pub struct Budget {
    ledger: Mutex<Ledger<Arc<ShedSignal>>>,
    memory: Mutex<MemoryLimit>,
    rss: Rss,
    /// RSS is looked at whenever this much more has been read.
    bytes_per_look: AtomicU64,
    bytes_read: AtomicU64,
    stream_window: AtomicU32,
    shed_log: Mutex<Throttle>,
    pub(super) large_buffers: Arc<Semaphore>,
    pub(super) pipes: Arc<Semaphore>,
}

impl Budget {
    /// It admits nothing until [`Self::set_limits`].
    pub fn new() -> Arc<Self> {
        Arc::new(Self {
            ledger: Ledger::new(Cost::default()).into(),
            memory: MemoryLimit::new(0).into(),
            rss: Rss::open(),
            bytes_per_look: u64::MAX.into(),
            bytes_read: 0.into(),
            stream_window: 0.into(),
            shed_log: Mutex::default(),
            large_buffers: Semaphore::new(FAST_TRANSFERS).into(),
            pipes: Semaphore::new(FAST_TRANSFERS).into(),
        })
    }

    pub fn set_limits(&self, Limits { max_memory, descriptors, max_connections, apps }: Limits) {
        lock(&self.memory).max_memory = max_memory;
        self.bytes_per_look.store(max_memory / 32, Relaxed);
        self.stream_window.store((max_memory / 1024).clamp(LEAST_WINDOW, MAX_WINDOW) as u32, Relaxed);
        self.with_ledger(|ledger| {
            (ledger.limits.descriptors, ledger.limits.connections) = (descriptors as u64, max_connections as u64);
            ledger.has_several_apps = apps > 1;
        });
        self.review(true);
        if lock(&self.memory).is_too_small() {
            warn!("doorstep takes over half of max_memory while idle, so it may exceed that limit; raise it");
        }
    }

    /// The flow-control window of an HTTP/2 stream, which is how much of a stalled body it can hold.
    pub fn stream_window(&self) -> u32 {
        self.stream_window.load(Relaxed)
    }

    pub(super) fn note_read(&self, count: usize) {
        if self.bytes_read.fetch_add(count as u64, Relaxed) >= self.bytes_per_look.load(Relaxed) {
            self.bytes_read.store(0, Relaxed);
            self.review(false);
        }
    }

    /// Corrects the room for traffic by the real RSS, and sheds what no longer fits. `is_trimmed` says that freed
    /// memory has just been given back to the kernel.
    pub fn review(&self, is_trimmed: bool) {
        let charged = lock(&self.ledger).resident_memory();
        let mut memory = lock(&self.memory);
        let mut rss = self.rss.bytes();
        if is_trimmed && charged == 0 {
            memory.observe_idle(rss);
        } else if memory.is_exceeded_by(rss) {
            raw::release_unused();
            rss = self.rss.bytes();
        }
        memory.observe(rss, charged);
        let room = memory.room();
        drop(memory);
        self.with_ledger(|ledger| {
            ledger.limits.memory = room;
            ledger.shed_excess();
        });
    }

    /// Ends each request and WebSocket for which `is_revoked` holds, given the id of its app's share, and its peer.
    pub fn revoke(&self, is_revoked: impl Fn(usize, Peer) -> bool) {
        let revoked = self.with_ledger(|ledger| {
            let revoked = ledger.work().filter(|&(account, peer, _)| is_revoked(account, peer));
            // Under the lock, so that a connection cannot go on to another app's request first.
            revoked.map(|(_, _, signal)| signal.clone()).inspect(|signal| signal.set(Shed::Revoked)).collect::<Vec<_>>()
        });
        revoked.iter().for_each(|signal| signal.wake());
    }

    /// What traffic may take in all.
    pub fn limits(&self) -> Cost {
        lock(&self.ledger).limits
    }

    /// Whether half of each limit is free.
    pub fn has_room_to_spare(&self) -> bool {
        let ledger = lock(&self.ledger);
        ledger.used().times(2) - ledger.limits == Cost::default()
    }

    pub fn status(&self) -> BudgetStatus {
        let max_memory = lock(&self.memory).max_memory;
        let (limits, used) = self.with_ledger(|ledger| (ledger.limits, ledger.used()));
        BudgetStatus {
            max_memory,
            resident_memory: self.rss.bytes(),
            memory_limit: limits.memory,
            memory_used: used.memory,
            descriptor_limit: limits.descriptors,
            descriptors_used: used.descriptors,
        }
    }

    /// Tells the owners of whatever `change` sheds. They are woken after the lock is released, since a pool that is
    /// woken uses the ledger at once.
    pub(super) fn with_ledger<T>(&self, change: impl FnOnce(&mut Ledger<Arc<ShedSignal>>) -> T) -> T {
        let mut ledger = lock(&self.ledger);
        let result = change(&mut ledger);
        if ledger.victims.is_empty() {
            return result;
        }
        let victims = std::mem::take(&mut ledger.victims);
        for &Victim { ref owner, account, stall, shortage } in &victims {
            let is_eviction = stall == Stall::Idle && shortage == Shortage::Connections;
            owner.set(if is_eviction { Shed::Gracefully } else { Shed::AtOnce });
            let what = match stall {
                Stall::Pooled | Stall::Idle => continue,
                Stall::Head => "a connection whose head is not finished",
                Stall::Blocked => "a blocked transfer",
                Stall::Waiting => "a request that the app has not answered",
            };
            if let Some(skipped) = lock(&self.shed_log).admit() {
                warn!(app = ledger.account(account).name, "cut {what}, to stay within {}{skipped}", shortage.limit());
            }
        }
        drop(ledger);
        victims.iter().for_each(|victim| victim.owner.wake());
        result
    }
}
