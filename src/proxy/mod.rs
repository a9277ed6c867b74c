//! The running proxy.

pub mod conn;
pub(crate) mod daemon;
pub(crate) mod forward;
pub mod io;
pub(crate) mod upstream;
