//! The control socket's messages, and the client that sends them. The server is in `proxy/daemon`.

pub mod agent;
pub mod client;
pub mod mark;
pub mod status;
