//! One peer's connection after its handshake: HTTP/1, HTTP/2 or a tunnel, and their deadlines.

mod close;
mod connection;
mod deadlines;
mod http1;
mod http2;
mod peer_io;
mod state;
pub mod tunnel;

pub use connection::serve;
