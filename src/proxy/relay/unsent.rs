//! Progress of a slow receiver behind a large socket buffer. Such a socket takes more only once it is half empty, so
//! writes alone would show nothing for many seconds.

use std::os::fd::AsFd;
use std::pin::Pin;
use std::task::Context;
use std::time::Duration;

use tokio::time::{Instant, Sleep, sleep};

use crate::proxy::stream::Stream;
use crate::sys::raw;

/// Two samples fit well within the time after which work counts as stalled.
const SAMPLE_EVERY: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct UnsentSampler {
    unsent: u32,
    timer: Option<Pin<Box<Sleep>>>,
}

impl UnsentSampler {
    /// For a blocked socket. Returns what its receiver has taken since the last sample, at least.
    pub fn bytes_taken(&mut self, cx: &mut Context<'_>, socket: &Stream) -> u32 {
        let (timer, before) = (self.timer.get_or_insert_with(|| Box::pin(sleep(SAMPLE_EVERY))), self.unsent);
        while timer.as_mut().poll(cx).is_ready() {
            timer.as_mut().reset(Instant::now() + SAMPLE_EVERY);
            self.unsent = raw::send_queue_bytes(socket.as_fd());
        }
        before.saturating_sub(self.unsent)
    }
}
