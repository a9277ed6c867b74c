//! hyper's server holds 16 KiB of buffers for an idle connection, and up to twice the size of a head that drips in. So
//! such a connection is parked without hyper, and these functions tell when hyper is needed again. They look only for
//! the end of a head; hyper still does all the parsing.
//!
//! Needed by `a_thousand_dripping_heads_starve_nobody`, and by the benchmark's `pool` row.

use crate::policy::MAX_HEAD_BYTES;

/// Up to this length, hyper is shown each new piece of a head, so that it can refuse garbage at once.
const SHORT_HEAD: usize = 4096;

/// The length of the empty lines that some clients send between requests.
pub fn blank_lines(bytes: &[u8]) -> usize {
    bytes.iter().take_while(|byte| b"\r\n".contains(byte)).count()
}

/// Whether the bytes hold the blank line that ends a head. The first `searched` of them are known to hold none.
pub fn has_end_of_head(bytes: &[u8], searched: usize) -> bool {
    let fresh = bytes.get(searched.saturating_sub(4)..).unwrap_or(bytes);
    memchr::memchr_iter(b'\n', fresh).any(|at| matches!(fresh[at + 1..], [b'\n', ..] | [b'\r', b'\n', ..]))
}

/// Whether a head is short, whole or too long.
pub fn is_due_for_hyper(head: &[u8], searched: usize) -> bool {
    head.len() <= SHORT_HEAD || head.len() >= MAX_HEAD_BYTES || has_end_of_head(head, searched)
}
