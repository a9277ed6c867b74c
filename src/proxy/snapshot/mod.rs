//! The settings in effect, ready to serve: a `Listener` leads to one or more `App`s, each of which has an `Upstream`.
//!
//! A snapshot never changes. A reload publishes a new one, and a request keeps the one that it began with.

mod app;
mod listener;

pub use app::App;
pub use listener::{Listener, ServerTls};
