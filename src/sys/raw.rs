//! The few calls that no safe crate wraps. This is the one file with `unsafe`.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// Registers a listening socket or a timer with tokio, for read readiness.
pub fn watch_readable<T: AsRawFd + Into<OwnedFd>>(owner: T) -> io::Result<AsyncFd<T>> {
    // SAFETY: `owner` owns its descriptor and moves into the result, which we only ever borrow from immutably. So the
    // descriptor stays open, and the same, for as long as it is registered.
    Ok(unsafe { AsyncFd::register_with_interest(owner, Interest::READABLE) }?)
}

/// Makes glibc keep freed body buffers. By default it unmaps each one, and the next allocation causes page faults.
pub fn keep_buffers_warm() {
    #[cfg(target_env = "gnu")]
    // SAFETY: `mallopt` takes only integers, and locks the allocator itself.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 4 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 32 << 20);
        // `release_unused` can shrink only the main arena.
        libc::mallopt(libc::M_ARENA_MAX, 1);
    }
}

/// Gives every free page back to the kernel.
pub fn release_unused() {
    #[cfg(target_env = "gnu")]
    // SAFETY: `malloc_trim` touches only free chunks, and locks the allocator itself.
    unsafe {
        libc::malloc_trim(0);
    }
}
