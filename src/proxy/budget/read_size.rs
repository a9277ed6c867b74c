//! How much of a body to read at once. Large reads halve the cost of a byte, and a stalled transfer pins a few of them,
//! so a connection makes them only while the budget has room to spare.

use std::sync::Arc;

use super::cost::Cost;
use super::lease::{Extra, Share};

/// Each size is one byte short of a buffer of hyper's server, which doubles a buffer that a read has filled.
const MEDIUM: usize = 32 * 1024 - 1;
const LARGE: usize = 256 * 1024 - 1;
/// The buffer that is being filled, and the chunks that are on their way out.
const BUFFERS: u64 = 3;
/// By then hyper has replaced its large buffers.
const SHORT_READS_TO_LET_GO: u8 = 8;

pub struct ReadSize {
    /// Without one, every read is small.
    share: Option<Arc<Share>>,
    medium: Option<Box<Extra>>,
    large: Option<Box<Extra>>,
    short_reads: u8,
}

impl ReadSize {
    pub const SMALL: usize = 8 * 1024 - 1;

    pub fn new(share: Option<Arc<Share>>) -> Self {
        Self { share, medium: None, large: None, short_reads: 0 }
    }

    pub fn limit(&self) -> usize {
        match (&self.medium, &self.large) {
            (_, Some(_)) => LARGE,
            (Some(_), None) => MEDIUM,
            (None, None) => Self::SMALL,
        }
    }

    /// For a read that says nothing about the next one.
    pub fn count(&self, count: usize) {
        self.share.iter().for_each(|share| share.note_read(count));
    }

    /// For a read of up to [`Self::limit`].
    pub fn adapt(&mut self, count: usize) {
        self.count(count);
        let Some(share) = &self.share else { return };
        let cost = |size: usize| Cost::bytes(BUFFERS * size as u64);
        self.short_reads = if count >= MEDIUM { 0 } else { self.short_reads.saturating_add(1) };
        match self.limit() {
            Self::SMALL if count == Self::SMALL => self.medium = share.medium_buffer(cost(MEDIUM)).map(Box::new),
            MEDIUM if count == MEDIUM => self.large = share.large_buffer(cost(LARGE)).map(Box::new),
            LARGE if self.short_reads >= SHORT_READS_TO_LET_GO => self.large = None,
            _ => {}
        }
    }

    /// For a reader that has no buffer left.
    pub fn reset(&mut self) {
        (self.medium, self.large) = (None, None);
    }
}
