//! What each thing costs. The sizes are what hyper, h2 and rustls allocate for it, rounded up.

use std::ops::{Add, AddAssign, Sub, SubAssign};

const KIB: u64 = 1024;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    /// In bytes.
    pub memory: u64,
    pub descriptors: u64,
    /// From peers, against `max_connections`.
    pub connections: u64,
}

/// A peer's socket and its task.
pub const CONNECTION: Cost = Cost { memory: 2 * KIB, descriptors: 1, connections: 1 };
/// A TLS session with a record on its way in.
pub const TLS: Cost = Cost::bytes(24 * KIB);
/// hyper's two buffers, and the state of a request.
pub const HTTP1_PARSER: Cost = Cost::bytes(20 * KIB);
/// With the buffers for header tables and gathered writes, and those of TLS under load.
const HTTP2_PARSER: Cost = Cost::bytes(208 * KIB);
/// An HTTP/2 head that has begun, at its largest.
const HTTP2_PARTIAL_HEAD: Cost = Cost::bytes(160 * KIB);
/// An HTTP/2 stream's task, and the last chunk of its response.
pub const STREAM: Cost = Cost::bytes(12 * KIB);
/// A socket to the app.
pub const APP_SOCKET: Cost = Cost { memory: KIB, descriptors: 1, connections: 0 };
/// A TLS session with the app: its certificates, and a record each way. With [`DOWNLOAD`] it covers the handshake.
const APP_TLS: Cost = Cost::bytes(56 * KIB);
/// What a response holds while its peer takes nothing: the unsent bytes in the kernel, and those in our buffers.
pub const DOWNLOAD: Cost = Cost::bytes(MAX_UNSENT as u64 + 32 * KIB);
/// The same for a request's body.
pub const UPLOAD: Cost = Cost::bytes(MAX_UNSENT as u64 + 24 * KIB);

/// The bounds of an HTTP/2 stream's window.
pub const LEAST_WINDOW: u64 = 64 * KIB;
pub const MAX_WINDOW: u64 = 1024 * KIB;
/// So many of the longest frames fit a window, which keeps an upload moving.
pub const FRAMES_PER_WINDOW: u32 = 4;

/// The most unsent bytes that the kernel takes for a socket. Without a bound it takes 4 MiB, and a Pi runs out.
pub const MAX_UNSENT: u32 = 16 << 10;

/// A peer's HTTP/2 connection. Its read buffer grows by doubling, to hold the longest frame.
pub fn http2_parser(longest_frame: usize, is_mid_head: bool) -> Cost {
    // A frame that claims more is refused unread.
    let frame = (longest_frame as u64).min(MAX_WINDOW / u64::from(FRAMES_PER_WINDOW));
    HTTP2_PARSER + Cost::bytes(2 * frame) + HTTP2_PARTIAL_HEAD.times(is_mid_head.into())
}

/// [`APP_SOCKET`], with or without TLS.
pub fn app_stream(is_tls: bool) -> Cost {
    if is_tls { APP_SOCKET + APP_TLS } else { APP_SOCKET }
}

/// An HTTP connection to the app. `window` is HTTP/2's, if it speaks that.
pub fn app_connection(window: Option<u32>, is_tls: bool) -> Cost {
    app_stream(is_tls) + Cost::bytes(window.map_or(0, |window| 96 * KIB + u64::from(window)))
}

/// A head is in hyper's read buffer and in the copy for the app, and buffers grow by doubling. Each field also has an
/// entry in a map.
pub fn head(length: usize, fields: usize) -> Cost {
    Cost::bytes((4 * length + 160 * fields) as u64)
}

/// A head or a TLS handshake, whose buffer grows by doubling.
pub fn unfinished_head(length: usize) -> Cost {
    Cost::bytes(2 * length as u64)
}

impl Cost {
    pub const fn bytes(memory: u64) -> Self {
        Self { memory, descriptors: 0, connections: 0 }
    }

    pub fn times(self, count: u64) -> Self {
        self.combine(self, |amount, _| amount * count)
    }

    fn combine(self, other: Self, operation: impl Fn(u64, u64) -> u64) -> Self {
        Self {
            memory: operation(self.memory, other.memory),
            descriptors: operation(self.descriptors, other.descriptors),
            connections: operation(self.connections, other.connections),
        }
    }
}

impl Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.combine(other, u64::saturating_add)
    }
}

impl Sub for Cost {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.combine(other, u64::saturating_sub)
    }
}

impl AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl SubAssign for Cost {
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}
