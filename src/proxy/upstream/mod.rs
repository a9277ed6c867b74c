//! Connections to the app.

mod connection;
pub mod connector;
mod echo;
mod failure;
mod http1;
mod http2;
mod idle_lease;
mod outage;
mod pinned;
mod pool;
mod state;
mod tls;

pub use connection::{BodyError, BodyWriter, Connection, ConnectionKind, is_interim};
pub use failure::{Cause, Failure, Retry, SendError};
pub use pinned::Visitor;
pub use pool::Pool;
pub use state::{Slot, Upstream};
pub use tls::{AppTls, NO_HANDSHAKE};
