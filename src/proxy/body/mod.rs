//! Bodies on their way through hyper: the back-pressure of both directions, and a request's body.

mod backlog;
mod request_body;
mod upload;

pub use backlog::{Backlog, Chunk};
pub use request_body::RequestBody;
pub use upload::Upload;
