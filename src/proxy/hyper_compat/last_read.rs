//! hyper's server does not say how much of a request's body it still holds, and the relay may take over only when that
//! is nothing. A chunk that ends at the very address where the latest read ended proves it. If hyper ever copied its
//! chunks, no proof would be found, and large uploads would stay in hyper, in small reads.
//!
//! Needed by `a_large_upload_is_spliced`.

/// Where in memory the latest bytes that hyper was given end.
#[derive(Clone, Copy, Default)]
pub struct LastRead(usize);

impl LastRead {
    pub fn new(bytes: &[u8]) -> Self {
        Self(bytes.as_ptr_range().end.addr())
    }

    /// While `chunk` is borrowed, no later read can have filled the same memory.
    pub fn ends_with(self, chunk: &[u8]) -> bool {
        !chunk.is_empty() && Self::new(chunk).0 == self.0
    }
}
