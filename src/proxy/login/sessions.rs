//! Keeps the sessions of all users files: ends their work at a sign-out, drops those that expire, and stores them.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use ring::rand::{SecureRandom, SystemRandom};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};
use tracing::warn;

use super::state_file::StateFile;
use crate::policy::admission::Admission;
use crate::policy::login::{AccountFile, Now};
use crate::proxy::daemon::blocking_pool::BlockingPool;
use crate::proxy::in_flight::Requests;
use crate::sync::lock;
use crate::text::Fault;

/// A sign-in, a sign-out or a stop waits no longer than this for the disk.
const WRITE_TIMEOUT: Duration = Duration::from_secs(3);
/// So that a script which signs in over and over cannot wear out the card.
const PAUSE_BETWEEN_WRITES: Duration = Duration::from_millis(200);
/// Using a session is worth a write once a crash would cost it a quarter of its lifetime, within these bounds.
const UNSTORED_USE: [Duration; 2] = [Duration::from_secs(600), Duration::from_secs(24 * 3600)];

pub fn random<const N: usize>() -> Option<[u8; N]> {
    let mut bytes = [0; N];
    SystemRandom::new().fill(&mut bytes).ok().map(|()| bytes)
}

pub struct Sessions {
    /// `None` without a usable `state_dir`.
    state: Option<StateFile>,
    /// Each users file, with the longest `auth.session_lifetime` among its apps.
    files: Mutex<Vec<(Arc<AccountFile>, Duration)>>,
    /// Of the apps that have a users file.
    requests: Mutex<Vec<Arc<Requests>>>,
    /// Locked for each write. It tells whether the state file may hold a session that has ended.
    is_stale: tokio::sync::Mutex<bool>,
    writer: BlockingPool,
    problem: Mutex<Option<Fault>>,
}

impl Sessions {
    pub fn new(state: Option<StateFile>, problem: Option<Fault>) -> Arc<Self> {
        let (files, requests, is_stale) = Default::default();
        Arc::new(Self {
            state,
            files,
            requests,
            is_stale,
            writer: BlockingPool::new("sessions", 1),
            problem: problem.into(),
        })
    }

    pub fn set_apps(self: &Arc<Self>, files: Vec<(Arc<AccountFile>, Duration)>, requests: Vec<Arc<Requests>>) {
        *lock(&self.requests) = requests;
        let before = std::mem::replace(&mut *lock(&self.files), files.clone());
        // The sessions of a file that no app has any more must not come back with it.
        if before.iter().any(|(old, _)| !files.iter().any(|(new, _)| Arc::ptr_eq(old, new))) {
            self.start_write(|_| true);
        }
    }

    /// Cuts the requests and tunnels of sessions that have ended.
    pub fn cut_ended(&self) {
        lock(&self.requests).iter().for_each(|requests| _ = requests.retain(Admission::is_current));
    }

    /// For the daemon's tick.
    pub fn tidy(self: &Arc<Self>) {
        let now = Now::new(Instant::now(), SystemTime::now());
        if lock(&self.files).iter().filter(|(file, lifetime)| file.end_expired_sessions(*lifetime, now)).count() > 0 {
            self.cut_ended();
        }
        if Self::is_due(self) && self.is_stale.try_lock().is_ok() {
            self.start_write(Self::is_due);
        }
    }

    fn is_due(&self) -> bool {
        let [least, most] = UNSTORED_USE;
        lock(&self.files).iter().any(|(file, lifetime)| file.needs_storing((*lifetime / 4).clamp(least, most)))
    }

    /// Stores the sessions that have begun or ended. False if one that has ended could come back after a restart.
    pub async fn store(self: &Arc<Self>) -> bool {
        self.await_write(Self::is_due).await
    }

    /// For a stop: also stores each session's latest use, and tries again after a failure.
    pub async fn store_all(self: &Arc<Self>) {
        let is_due = |this: &Self| {
            this.problem().is_some() || lock(&this.files).iter().any(|(file, _)| file.needs_storing(Duration::ZERO))
        };
        self.await_write(is_due).await;
    }

    async fn await_write(self: &Arc<Self>, is_due: fn(&Self) -> bool) -> bool {
        let Some(is_stale) = self.start_write(is_due) else { return true };
        matches!(timeout(WRITE_TIMEOUT, is_stale).await, Ok(Ok(false)))
    }

    /// In a task of its own, so that the write goes on when its caller gives up.
    fn start_write(self: &Arc<Self>, is_due: fn(&Self) -> bool) -> Option<oneshot::Receiver<bool>> {
        self.state.as_ref()?;
        let (this, (reply, is_stale)) = (self.clone(), oneshot::channel());
        tokio::spawn(async move {
            let mut is_stale = this.is_stale.lock().await;
            let is_due = is_due(&this);
            if is_due {
                let owner = this.clone();
                *is_stale = this.writer.run(move || owner.write()).await.unwrap_or(true);
            }
            let _ = reply.send(*is_stale);
            if is_due {
                sleep(PAUSE_BETWEEN_WRITES).await;
            }
        });
        Some(is_stale)
    }

    /// Returns whether an older file is still there. It blocks.
    fn write(&self) -> bool {
        let files = lock(&self.files).clone();
        let sessions: Vec<_> = files.iter().map(|(file, _)| file.store()).collect();
        let failure = self.state.as_ref().and_then(|state| state.write(&sessions).err());
        let (is_stale, fault) = failure.map(|it| (it.is_stale, it.fault)).unzip();
        let before = std::mem::replace(&mut *lock(&self.problem), fault.clone());
        fault.filter(|fault| before.as_ref() != Some(fault)).inspect(|fault| warn!("{fault}"));
        is_stale.unwrap_or(false)
    }

    pub fn state_file(&self) -> Option<&StateFile> {
        self.state.as_ref()
    }

    pub fn problem(&self) -> Option<Fault> {
        lock(&self.problem).clone()
    }
}
