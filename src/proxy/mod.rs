//! The running proxy. `docs/architecture.md` follows one request through these modules.

mod budget;
mod connection_handle;
pub(crate) mod daemon;
pub mod http1;
pub mod hyper_compat;
mod in_flight;
mod interrupt;
mod listener;
pub(crate) mod login;
mod mailbox;
mod marks;
pub mod proxy_header;
mod relay;
mod request;
mod server;
mod snapshot;
pub mod stream;
mod tls_records;
pub(crate) mod upstream;
