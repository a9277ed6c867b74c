//! Tells the tasks of a connection or a stream that they must end.

use std::pin::Pin;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

use crate::sync::lock;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// Another connection needs the place of this idle one, which may take the time to say GOAWAY.
    Evicted = 1,
    /// The budget needs its room at once.
    Shed,
    /// Its work is no longer allowed. Unlike the others, this is never withdrawn.
    Revoked,
}

#[derive(Default)]
pub struct Interrupt {
    reason: AtomicU8,
    wakers: Mutex<Vec<Waker>>,
}

impl Interrupt {
    pub fn reason(&self) -> Option<Reason> {
        [None, Some(Reason::Evicted), Some(Reason::Shed), Some(Reason::Revoked)][usize::from(self.reason.load(Acquire))]
    }

    /// Whether the tasks must let go without waiting for anything.
    pub fn is_urgent(&self) -> bool {
        matches!(self.reason(), Some(Reason::Shed | Reason::Revoked))
    }

    /// `None` withdraws it. The tasks learn of it at [`Self::wake`].
    pub fn set(&self, reason: Option<Reason>) {
        let new = reason.map_or(0, |reason| reason as u8);
        let is_change = |old| old != new && old != Reason::Revoked as u8;
        let _ = self.reason.fetch_update(Release, Acquire, |old| is_change(old).then_some(new));
    }

    /// Ends the tasks with a reset.
    pub fn revoke(&self) {
        self.set(Some(Reason::Revoked));
        self.wake();
    }

    pub fn subscribe(&self, waker: Waker) {
        let mut wakers = lock(&self.wakers);
        // There is seldom a second, and each quiet tunnel holds this list.
        wakers.reserve_exact(1);
        wakers.push(waker);
    }

    pub fn wake(&self) {
        let wakers = lock(&self.wakers).clone();
        wakers.into_iter().for_each(Waker::wake);
    }
}

pin_project_lite::pin_project! {
    /// Ends a task at an urgent interrupt. A task that is shed is polled once more, so that a request can say 503.
    pub struct Interruptible<I, F> {
        #[pin]
        future: F,
        owner: Arc<I>,
        is_subscribed: bool,
    }
}

impl<I, F> Interruptible<I, F> {
    pub fn new(owner: Arc<I>, future: F) -> Self {
        Self { future, owner, is_subscribed: false }
    }
}

impl<I: AsRef<Interrupt>, F: Future<Output = ()>> Future for Interruptible<I, F> {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let this = self.project();
        let interrupt: &Interrupt = (**this.owner).as_ref();
        if !std::mem::replace(this.is_subscribed, true) {
            interrupt.subscribe(cx.waker().clone());
        }
        // An interrupt that comes during the poll wakes the task again.
        let before = interrupt.reason();
        if before == Some(Reason::Revoked) {
            tracing::debug!("ended, since it is no longer allowed");
            return Poll::Ready(());
        }
        match this.future.poll(cx) {
            Poll::Pending if before == Some(Reason::Shed) && interrupt.is_urgent() => {
                tracing::debug!("shed, to stay within the budget");
                Poll::Ready(())
            }
            polled => polled,
        }
    }
}
