//! Moving bytes between two sockets without hyper.

mod pipe;
mod two_way;

pub use pipe::Pipe;
pub use two_way::Relay;
