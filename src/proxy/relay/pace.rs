//! Fewer wake-ups for a fast source. Waking for each packet costs more than splicing it, so its bytes gather in the kernel.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::time::{Sleep, sleep};

use crate::proxy::stream::Stream;

/// One pipeful.
const BATCH_KIB: u16 = 1024;
/// The last bytes of a burst wait this long for a batch that never fills.
const LONGEST_WAIT: Duration = Duration::from_millis(3);
/// A source must send this much before its bytes wait, and again after each wait in vain. So a dialogue is barely slowed.
const LEAST_BURST: usize = 2 << 20;

#[derive(Default)]
pub struct Pace {
    burst: usize,
    timer: Option<Pin<Box<Sleep>>>,
}

impl Pace {
    pub fn note_bytes(&mut self, count: usize) {
        (self.burst, self.timer) = (self.burst.saturating_add(count), None);
    }

    /// For a source that has nothing now, and `remaining` bytes to come at most. Ready once any byte would wake the task.
    pub fn poll_batch(&mut self, cx: &mut Context<'_>, from: &mut Stream, remaining: u64) -> Poll<()> {
        if self.burst >= LEAST_BURST && remaining >= u64::from(BATCH_KIB) << 10 {
            from.wake_after(BATCH_KIB);
            ready!(self.timer.get_or_insert_with(|| Box::pin(sleep(LONGEST_WAIT))).as_mut().poll(cx));
            *self = Self::default();
        }
        from.wake_after(0);
        Poll::Ready(())
    }
}
