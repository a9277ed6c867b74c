//! Waiting for an app that is down. Those who wait take turns to try it, so thousands cost as much as one.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until, timeout, timeout_at};
use tracing::debug;

use super::failure::{Cause, Failure};
use crate::sync::lock;

const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);
/// How long a request waits for a recheck: a pause, and then a try.
const QUICK_PROBE_TIMEOUT: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Outage {
    /// `None` while the app is up, as far as is known.
    down: Mutex<Option<Down>>,
    /// Held by the one request that tries the app next.
    turn: tokio::sync::Mutex<()>,
    is_rechecking: AtomicBool,
    rechecked: Notify,
}

struct Down {
    since: Instant,
    failure: Failure,
    pause: Duration,
    /// `None` if tries only time out. Taking turns at those would hold everyone up once the app is back.
    next_try: Option<Instant>,
}

impl Outage {
    /// Tries to connect until it works or `limit` has passed, so that a request survives a restart of the app. Time in
    /// a queue since it `arrived` counts too, for as long as the app has been down.
    pub async fn retry_until_deadline<T, F>(
        &self,
        limit: Duration,
        arrived: Instant,
        connect: impl Fn() -> F,
    ) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let start = lock(&self.down).as_ref().map_or_else(Instant::now, |down| down.since.max(arrived));
        let attempts = async {
            loop {
                let _turn = self.wait_for_turn().await;
                let connected = connect().await;
                self.note(connected.as_ref().err(), start);
                if !connected.as_ref().is_err_and(|failure| failure.cause.is_outage()) {
                    return connected;
                }
            }
        };
        timeout_at(start + limit, attempts).await.unwrap_or_else(|_| {
            let mut down = lock(&self.down);
            let failure = Cause::ConnectTimeout.because("connect_timeout passed");
            let unanswered = Down { since: start, failure, pause: FIRST_PAUSE, next_try: None };
            Err(down.get_or_insert(unanswered).failure.clone())
        })
    }

    /// Why the app is down, if it has been for `limit` or longer.
    pub fn lasting(&self, limit: Duration) -> Option<Failure> {
        lock(&self.down).as_ref().filter(|down| down.since.elapsed() >= limit).map(|down| down.failure.clone())
    }

    /// Tries the app once, unless such a try is under way, and waits only briefly for the result. The try has a task of
    /// its own, so that an app which connects slowly is still found to be back.
    pub async fn recheck(self: &Arc<Self>, connect: impl Future<Output = Option<Failure>> + Send + 'static) {
        let rechecked = self.rechecked.notified();
        if !self.is_rechecking.swap(true, SeqCst) {
            let outage = self.clone();
            tokio::spawn(async move {
                let started = Instant::now();
                sleep_until(outage.next_try().unwrap_or(started)).await;
                match connect.await {
                    Some(failure) if failure.cause == Cause::ConnectTimeout => {}
                    failure => outage.note(failure.as_ref(), started),
                }
                outage.is_rechecking.store(false, SeqCst);
                outage.rechecked.notify_waiters();
            });
        }
        let _ = timeout(QUICK_PROBE_TIMEOUT, rechecked).await;
    }

    /// `None` if the app is up, so that nobody need wait.
    async fn wait_for_turn(&self) -> Option<tokio::sync::MutexGuard<'_, ()>> {
        self.next_try()?;
        let turn = self.turn.lock().await;
        sleep_until(self.next_try()?).await;
        Some(turn)
    }

    fn next_try(&self) -> Option<Instant> {
        lock(&self.down).as_ref().and_then(|down| down.next_try)
    }

    /// Takes the result of a try. If that begins an outage, it began at `started`.
    fn note(&self, failure: Option<&Failure>, started: Instant) {
        let mut down = lock(&self.down);
        match failure {
            // Our own shortage says nothing of the app.
            Some(failure) if failure.cause == Cause::Overloaded => {}
            Some(failure) if failure.cause.is_outage() => {
                let pause = down.as_ref().map_or(FIRST_PAUSE, |down| (down.pause * 2).min(LONGEST_PAUSE));
                let since = down.as_ref().map_or(started, |down| down.since);
                debug!("{failure}; waiting for the app");
                *down = Some(Down { since, failure: failure.clone(), pause, next_try: Some(Instant::now() + pause) });
            }
            // The app is there, even if it is not what the settings say. Waiting would not mend that.
            _ => *down = None,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use super::*;

    /// Holds 5,000 requests for up to 5 s. Returns how many got through, and how often the app was tried in vain.
    async fn hold_requests(down_for: Duration) -> (usize, usize) {
        let (outage, refusals, up_at) =
            (Arc::new(Outage::default()), Arc::new(AtomicUsize::new(0)), Instant::now() + down_for);
        let mut requests = tokio::task::JoinSet::new();
        for _ in 0..5000 {
            let (outage, refusals) = (outage.clone(), refusals.clone());
            requests.spawn(async move {
                let connect = || async {
                    if Instant::now() >= up_at {
                        return Ok(());
                    }
                    Err(Cause::Refused.because(refusals.fetch_add(1, Relaxed)))
                };
                outage.retry_until_deadline(Duration::from_secs(5), Instant::now(), connect).await
            });
        }
        let results = requests.join_all().await;
        assert!(results.iter().all(|result| result.as_ref().err().is_none_or(|why| why.cause == Cause::Refused)));
        (results.iter().flatten().count(), refusals.load(Relaxed))
    }

    #[tokio::test(start_paused = true)]
    async fn requests_that_queue_behind_each_other_fail_together() {
        let (outage, arrived, limit) = (Outage::default(), Instant::now(), Duration::from_secs(5));
        for _ in 0..3 {
            let result: Result<(), _> =
                outage.retry_until_deadline(limit, arrived, || async { Err(Cause::Refused.because("")) }).await;
            assert_eq!((result.unwrap_err().cause, arrived.elapsed()), (Cause::Refused, limit));
        }
    }

    #[tokio::test(start_paused = true)]
    async fn an_app_that_drops_packets_is_down_until_a_slow_recheck_gets_through() {
        let (outage, limit) = (Arc::new(Outage::default()), Duration::from_secs(5));
        assert!(outage.retry_until_deadline::<(), _>(limit, Instant::now(), std::future::pending).await.is_err());
        let (started, tries) = (Instant::now(), Arc::new(AtomicUsize::new(0)));
        while outage.lasting(limit).is_some() {
            let (asked, tries) = (Instant::now(), tries.clone());
            let slow = async move {
                tries.fetch_add(1, Relaxed);
                tokio::time::sleep(Duration::from_millis(900)).await;
                None
            };
            outage.recheck(slow).await;
            assert!(asked.elapsed() <= QUICK_PROBE_TIMEOUT);
        }
        assert_eq!((started.elapsed().as_millis(), tries.load(Relaxed)), (900, 1));
    }

    #[tokio::test(start_paused = true)]
    async fn waiting_requests_share_ten_tries_a_second() {
        // The first five pauses add up to 155 ms.
        assert_eq!(hold_requests(Duration::from_secs(2)).await, (5000, 5 + 19));
        assert_eq!(hold_requests(Duration::from_secs(60)).await, (0, 5 + 49));
    }
}
