//! The few calls that no safe crate wraps. This is the one file with `unsafe`.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};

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
        // Turns off the lists of small free blocks, which glibc would merge at each request's large allocation.
        libc::mallopt(libc::M_MXFAST, 0);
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

/// What the kernel knows of a TCP connection's other end.
#[derive(Clone, Copy, Default)]
pub struct TcpInfo {
    pub segments_received: u32,
    pub bytes_received: u64,
    pub unsent_bytes: u32,
    pub has_data_to_send: bool,
    /// A retransmission or a window probe has had no answer.
    pub is_unanswered: bool,
}

pub fn tcp_info(socket: RawFd) -> Option<TcpInfo> {
    let mut length = size_of::<libc::tcp_info>() as libc::socklen_t;
    // SAFETY: `tcp_info` holds only integers, so all zeros is a valid one, and the kernel writes at most `length`
    // bytes.
    let (info, result) = unsafe {
        let mut info: libc::tcp_info = std::mem::zeroed();
        let result = libc::getsockopt(socket, libc::IPPROTO_TCP, libc::TCP_INFO, (&raw mut info).cast(), &mut length);
        (info, result)
    };
    (result == 0).then_some(TcpInfo {
        segments_received: info.tcpi_segs_in,
        bytes_received: info.tcpi_bytes_received,
        unsent_bytes: info.tcpi_notsent_bytes,
        has_data_to_send: info.tcpi_unacked > 0 || info.tcpi_notsent_bytes > 0,
        is_unanswered: info.tcpi_retransmits > 0 || info.tcpi_probes > 0,
    })
}

/// The bytes in a TCP or Unix socket that its receiver has not taken yet.
pub fn send_queue_bytes(socket: BorrowedFd<'_>) -> u32 {
    let mut count: libc::c_int = 0;
    // SAFETY: for this request the kernel writes one `int`, and keeps no pointer.
    unsafe { libc::ioctl(socket.as_raw_fd(), libc::TIOCOUTQ, &raw mut count) };
    count.try_into().unwrap_or(0)
}

/// Has Linux 6.15 and later probe a closed window every 15 s, and not every 120 s, so that one lost probe is harmless.
pub fn shorten_window_probes(socket: BorrowedFd<'_>) {
    const TCP_RTO_MAX_MS: libc::c_int = 44;
    set_option(socket, libc::IPPROTO_TCP, TCP_RTO_MAX_MS, 15_000);
}

/// Makes a socket readable only once it holds this many bytes, or has ended.
pub fn set_receive_mark(socket: BorrowedFd<'_>, bytes: i32) {
    set_option(socket, libc::SOL_SOCKET, libc::SO_RCVLOWAT, bytes);
}

fn set_option(socket: BorrowedFd<'_>, level: libc::c_int, name: libc::c_int, value: libc::c_int) {
    let length = size_of_val(&value) as libc::socklen_t;
    // SAFETY: the kernel reads `length` bytes of `value`, and keeps no pointer.
    unsafe { libc::setsockopt(socket.as_raw_fd(), level, name, (&raw const value).cast(), length) };
}

/// While blocked, a SIGHUP stays pending instead of ending the process. Threads inherit that, so call this first.
pub fn block_sighup(is_blocked: bool) {
    // SAFETY: `sigset_t` holds only integers, `sigemptyset` initialises it, and none of the calls keeps the pointer.
    unsafe {
        let mut set: libc::sigset_t = std::mem::zeroed();
        libc::sigemptyset(&mut set);
        libc::sigaddset(&mut set, libc::SIGHUP);
        libc::pthread_sigmask(if is_blocked { libc::SIG_BLOCK } else { libc::SIG_UNBLOCK }, &set, std::ptr::null_mut());
    }
}

/// Makes a static glibc ignore `nsswitch.conf`, since it would load the host's modules and crash in them. That takes
/// glibc 2.34, which `cross/build` requires. Call it before any thread starts.
pub fn use_built_in_name_services() {
    #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
    {
        unsafe extern "C" {
            fn __nss_configure_lookup(database: *const libc::c_char, services: *const libc::c_char) -> libc::c_int;
        }
        // SAFETY: the declaration is that of <nss.h>, and the arguments are constant strings that end in a NUL.
        unsafe {
            __nss_configure_lookup(c"hosts".as_ptr(), c"files dns".as_ptr());
            __nss_configure_lookup(c"passwd".as_ptr(), c"files".as_ptr());
        }
    }
}
