//! The login while the proxy runs. Its decisions are in `policy/login/`, and `request/login.rs` is its part of a request.

mod guess_limits;
mod guess_queue;
mod service;
pub(crate) mod service_probe;
mod sessions;
mod snapshot;
mod state_file;
mod waiting_room;

pub use guess_queue::GuessQueue;
pub use service::{Answer, Service, ServiceError};
pub use sessions::{Sessions, random};
pub use snapshot::{Login, Secrets};
pub use state_file::StateFile;
