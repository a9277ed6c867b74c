//! Black-box tests of the real binary. They need no root and no other program.

#[macro_use]
mod support;

mod admission;
mod bodies;
mod drain;
mod explain;
mod framing;
mod headers;
mod hosts;
mod json;
mod observe;
mod overload;
mod pool;
mod proxy_protocol;
mod released;
mod reload;
mod settings;
mod soak;
mod timeouts;
mod tls;
mod tunnels;
