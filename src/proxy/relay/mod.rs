//! Moving bytes between two sockets without hyper: tunnels, and large HTTP/1 bodies of known length.

mod pace;
mod pipe;
mod pump;
mod two_way;
mod unsent;

pub use pipe::Pipes;
pub use pump::{Pump, PumpEnd};
pub use two_way::Relay;

/// A body of this length or more leaves hyper. For a shorter one, a new hyper connection would cost more than it saves.
pub const LARGE_BODY: u64 = 128 * 1024;
