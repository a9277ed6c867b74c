//! The budget of the whole process: the ledger behind its lock, and the limits that it is held to.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use tokio::sync::{Notify, Semaphore};
use tracing::warn;

use super::cost::{Cost, LEAST_WINDOW, MAX_WINDOW};
use super::ledger::{Event, Ledger, Owner, ShedKind, Shortage};
use super::memory_limit::MemoryLimit;
use super::progress::Progress;
use crate::control::status::BudgetStatus;
use crate::observe::throttle::Throttle;
use crate::proxy::interrupt::{Interrupt, Reason};
use crate::sync::lock;
use crate::sys::memory::Rss;
use crate::sys::raw;

/// How many bodies at a time may have large read buffers, and how many pipes there may be.
const FAST_TRANSFERS: usize = 16;
/// How often stalled work is looked for under pressure.
const SHED_EVERY: Duration = Duration::from_millis(100);

/// What the ledger shares with the owner of a lease.
pub struct Holder {
    pub interrupt: Interrupt,
    pub progress: Mutex<Progress>,
}

impl Holder {
    pub fn new() -> Arc<Self> {
        Arc::new(Self { interrupt: Interrupt::default(), progress: Progress::new(Instant::now(), false).into() })
    }
}

impl Owner for Arc<Holder> {
    fn deadline(&self) -> Option<(Instant, ShedKind)> {
        let progress = lock(&self.progress);
        Some((progress.deadline()?, if progress.is_blocked() { ShedKind::Blocked } else { ShedKind::Waiting }))
    }

    fn restart(&self, now: Instant) {
        lock(&self.progress).restart(now);
    }
}

pub struct Limits {
    pub max_memory: u64,
    /// Less those that the daemon keeps for itself.
    pub descriptors: usize,
    pub max_connections: usize,
    pub apps: usize,
}

pub struct Budget {
    ledger: Mutex<Ledger<Arc<Holder>>>,
    memory: Mutex<MemoryLimit>,
    rss: Rss,
    /// RSS is looked at whenever this much more has been read.
    bytes_per_look: AtomicU64,
    bytes_read: AtomicU64,
    queue_rss_limit: AtomicU64,
    stream_window: AtomicU32,
    shed_log: Mutex<Throttle>,
    pressure: Notify,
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
            queue_rss_limit: 0.into(),
            stream_window: 0.into(),
            shed_log: Mutex::default(),
            pressure: Notify::new(),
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
        let charged = self.with_ledger(|ledger| ledger.usage.total().memory + ledger.leaving);
        let mut memory = lock(&self.memory);
        let mut rss = self.rss.bytes();
        if is_trimmed && charged == 0 {
            memory.observe_idle(rss);
        } else if memory.is_exceeded_by(rss) {
            raw::release_unused();
            rss = self.rss.bytes();
        }
        memory.observe(rss, charged);
        let (room, is_exceeded) = (memory.room(), memory.is_exceeded_by(rss));
        self.queue_rss_limit.store(memory.rss_limit_for_queues(), Relaxed);
        drop(memory);
        self.with_ledger(|ledger| {
            ledger.limits.memory = room;
            if is_exceeded {
                ledger.shed_for_rss(Instant::now());
            }
        });
    }

    /// Sheds stalled work for as long as there is pressure, and otherwise sleeps. It never returns.
    pub async fn shed_under_pressure(self: Arc<Self>) {
        loop {
            self.pressure.notified().await;
            tokio::time::sleep(SHED_EVERY).await;
            self.with_ledger(|ledger| ledger.shed_stalled(Instant::now()));
        }
    }

    /// What traffic may take in all.
    pub fn limits(&self) -> Cost {
        lock(&self.ledger).limits
    }

    pub fn status(&self) -> BudgetStatus {
        let max_memory = lock(&self.memory).max_memory;
        let (limits, used) = self.with_ledger(|ledger| (ledger.limits, ledger.usage.total()));
        BudgetStatus {
            max_memory,
            resident_memory: self.rss.bytes(),
            memory_limit: limits.memory,
            memory_used: used.memory,
            descriptor_limit: limits.descriptors,
            descriptors_used: used.descriptors,
        }
    }

    /// Tells the owners of whatever `change` admits or sheds.
    pub(super) fn with_ledger<T>(&self, change: impl FnOnce(&mut Ledger<Arc<Holder>>) -> T) -> T {
        let mut ledger = lock(&self.ledger);
        let result = change(&mut ledger);
        if ledger.is_under_pressure() || !ledger.events.is_empty() {
            self.settle(ledger);
        }
        result
    }

    /// Owners are woken after the lock is released, since a pool that is woken uses the ledger at once.
    #[cold]
    fn settle(&self, mut ledger: MutexGuard<'_, Ledger<Arc<Holder>>>) {
        ledger.extend_queues(|| self.rss.bytes() < self.queue_rss_limit.load(Relaxed));
        ledger.settle(Instant::now());
        if ledger.is_under_pressure() {
            self.pressure.notify_one();
        }
        let events = std::mem::take(&mut ledger.events);
        for (owner, event) in &events {
            let &Event::Shed { account, kind, shortage } = event else { continue };
            let is_eviction = kind == ShedKind::Idle && shortage == Shortage::Connections;
            owner.interrupt.set(Some(if is_eviction { Reason::Evicted } else { Reason::Shed }));
            let what = match kind {
                // A request that was refused logs that itself.
                ShedKind::Pooled | ShedKind::Idle | ShedKind::Queued => continue,
                ShedKind::Head => "a connection whose head is not finished",
                ShedKind::Blocked => "a blocked transfer",
                ShedKind::Waiting => "a request that makes no progress",
            };
            if let Some(skipped) = lock(&self.shed_log).admit() {
                warn!(app = ledger.account(account).name, "cut {what}, to stay within {}{skipped}", shortage.limit());
            }
        }
        drop(ledger);
        events.iter().for_each(|(owner, _)| owner.interrupt.wake());
    }
}
