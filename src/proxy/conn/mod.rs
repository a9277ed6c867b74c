//! One connection, from accept to close. Each stage needs the value that the one before returns, so nothing can be
//! forwarded that was not admitted.

mod admit;
mod cork;
pub mod frames;
mod handshake;
mod http;
mod peer_io;
mod refused;
mod registry;
mod watch;

pub(crate) use admit::Accepted;
pub(crate) use refused::REASONS as REFUSAL_REASONS;
pub(crate) use registry::{Fate, Registry};
