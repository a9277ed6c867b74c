//! Checks passwords for all apps, one at a time and off the serving threads, and slows those who guess.
//!
//! A name that no user has is never hashed, so guessing at names delays nobody. It is counted and delayed like a user's.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::time::{Instant, sleep_until, timeout};

use super::guess_limits::{GuessLimits, Record};
use super::waiting_room::{Ticket, WaitingRoom};
use crate::policy::login::{Attempt, Grant};
use crate::policy::refusal::Refusal;
use crate::proxy::budget::{Budget, Cost};
use crate::proxy::daemon::blocking_pool::BlockingPool;

const MAX_WAIT_FOR_HASHER: Duration = Duration::from_secs(30);

pub struct GuessQueue {
    limits: GuessLimits,
    room: WaitingRoom,
    /// A name with recent wrong guesses passes both queues, any other the second, and a known browser neither. Each
    /// queue lets one through at a time, so those who skip it wait for at most one of its hashes.
    queues: [Mutex<()>; 2],
    hasher: BlockingPool,
}

impl GuessQueue {
    pub fn new() -> Arc<Self> {
        let (limits, room, queues) = Default::default();
        Arc::new(Self { limits, room, queues, hasher: BlockingPool::new("passwords", 1) })
    }

    /// `head` is what the request's head costs.
    pub async fn check(&self, mut attempt: Attempt, head: Cost, budget: &Budget) -> Result<Grant, Refusal> {
        let (ticket, mut answer_at) = (Ticket::new(head, budget.limits()), Instant::now() + attempt.delay);
        let mut refusal = Refusal::TooManyGuesses;
        for key in attempt.device_key.into_iter().chain([attempt.name_key]) {
            let turn = self.limits.record(key, attempt.has_account(), Instant::now()).lock_owned();
            let record = self.room.wait(ticket, turn).await.ok_or(Refusal::TooManyGuesses)?;
            let now = Instant::now();
            // Counted from now, the delay would show whether the guess before this one was hashed.
            answer_at = answer_at.max(record.next_check);
            // A program sends many requests at once with one password, and the first settles them all.
            if let Some(verdict) = attempt.recall(now.into_std()) {
                return verdict;
            } else if record.last_wrong == Some(attempt.fingerprint) && record.count(now) > 0 {
                refusal = Refusal::WrongPassword;
                break;
            } else if !record.is_at_limit(now) {
                let is_known_browser = key != attempt.name_key;
                return self.check_in_turn(attempt, record, is_known_browser, ticket).await;
            }
        }
        // A flood that is answered at once comes back at once, and keeps the serving thread busy.
        self.room.wait(ticket, sleep_until(answer_at)).await;
        Err(refusal)
    }

    async fn check_in_turn(
        &self,
        attempt: Attempt,
        mut record: OwnedMutexGuard<Record>,
        is_known_browser: bool,
        ticket: Ticket,
    ) -> Result<Grant, Refusal> {
        if record.next_check > Instant::now() {
            self.room.wait(ticket, sleep_until(record.next_check)).await.ok_or(Refusal::TooManyGuesses)?;
        }
        let (before, now, fingerprint) = (*record, Instant::now(), attempt.fingerprint);
        let answer_at = now + attempt.delay;
        // It counts as wrong until it is shown to be right, so that hanging up gains a guesser nothing.
        record.add_wrong_guess(now, answer_at);
        if attempt.has_account() {
            let queues = &self.queues[if is_known_browser { 2 } else { usize::from(before.count(now) == 0) }..];
            let verdict =
                timeout(MAX_WAIT_FOR_HASHER, self.hash(attempt, queues)).await.unwrap_or(Err(Refusal::Overloaded));
            if !matches!(verdict, Err(Refusal::WrongPassword)) {
                *record = before;
                return verdict;
            }
        }
        record.last_wrong = Some(fingerprint);
        drop(record);
        self.room.wait(ticket, sleep_until(answer_at)).await;
        Err(Refusal::WrongPassword)
    }

    async fn hash(&self, attempt: Attempt, queues: &[Mutex<()>]) -> Result<Grant, Refusal> {
        let mut turns = Vec::new();
        for queue in queues {
            turns.push(queue.lock().await);
        }
        self.hasher.run(move || attempt.verify()).await.unwrap_or(Err(Refusal::Overloaded))
    }
}
