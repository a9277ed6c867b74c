//! Connections to the app.

mod connection;
pub mod connector;
mod echo;
mod failure;
mod outage;
mod pool;
mod state;

pub use connection::{Connection, SendError};
pub use failure::{Cause, Failure};
pub use state::{Slot, Upstream};
