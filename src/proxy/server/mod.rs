//! One peer's connection after its handshake: HTTP/1, HTTP/2 or a tunnel, and their deadlines.

mod close;
mod connection;
mod deadlines;
mod download;
mod http1;
mod http2;
mod peer_io;
mod state;
mod tunnel;

pub use connection::serve;
pub use tunnel::Tunnel;
