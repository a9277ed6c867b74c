//! Moving bytes between two sockets without hyper: tunnels, and large HTTP/1 bodies of known length.

mod pace;
mod pipe;
mod pump;
mod two_way;
mod upload;

pub use pipe::Pipes;
pub use pump::{Pump, PumpEnd};
pub use two_way::Relay;
pub use upload::UploadRelay;

/// A body of this length or more leaves hyper. For a shorter one, new hyper connections would cost more than they save.
pub const LARGE_BODY: u64 = 128 * 1024;
