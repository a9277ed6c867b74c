//! Connections to the app.

mod app_io;
mod connection;
pub mod dial;
mod echo;
mod failure;
mod pool;
mod spare;

pub use connection::{Connection, SendError, take_over};
pub use failure::{Cause, Failure};
pub use pool::Pool;
