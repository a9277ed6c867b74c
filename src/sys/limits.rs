//! The limit on open files.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// How many listening sockets the daemon's own descriptors have room for.
pub const RESERVED_LISTENERS: usize = 16;

/// Raises the soft limit to the hard one, and returns how many connections fit under it.
pub fn raise_for_connections() -> usize {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    let descriptors = getrlimit(Resource::Nofile).current.and_then(|n| usize::try_from(n).ok()).unwrap_or(usize::MAX);
    // Each peer connection needs a second descriptor for the upstream. The reserve is for the daemon itself.
    let reserve = (descriptors / 2).min(96);
    ((descriptors - reserve) / 2).max(1)
}

pub fn is_out_of_descriptors(error: &std::io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE))
}
