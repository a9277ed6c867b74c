//! From accept to a secured connection. Each stage needs the value that the one before returns, so nothing can be
//! forwarded that was not admitted.

mod admit;
mod handshake;
mod liveness;
mod refused;
mod registry;

pub use admit::Accepted;
pub use refused::REASONS as REFUSAL_REASONS;
pub use registry::{Registry, ReloadAction};
