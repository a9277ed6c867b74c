//! Moving bytes: one stream type, the relay between two of them, and the memory that they may use.

pub mod pace;
pub mod pipe;
pub mod proxy_header;
pub mod relay;
mod stream;

pub use stream::{Stream, keep_alive};
