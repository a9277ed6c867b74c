//! Black-box tests of the real binary. They need no root and no other program.

#[macro_use]
mod support;

mod add;
mod admission;
mod bodies;
mod cluster_keys;
mod defaults;
mod drain;
mod explain;
mod fairness;
mod framing;
mod headers;
mod hosts;
mod https_upstream;
mod isolation;
mod json;
mod large_bodies;
mod login;
mod observe;
mod overload;
mod pool;
mod pressure;
mod proxy_protocol;
mod released;
mod reload;
mod responsive;
mod settings;
mod sharing;
mod soak;
mod stalls;
mod timeouts;
mod tls;
mod transparency;
mod tunnels;
mod unavailable_page;
mod verify;
