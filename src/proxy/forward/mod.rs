//! Carrying an admitted connection's requests and bytes to the app and back.

mod answer;
mod exchange;
mod http;
mod link;
mod request_body;
mod response_body;
mod route;
mod send;
mod session;
pub mod tunnel;

pub use answer::{note_unparsed, plain_text, raw_answer};
pub use http::handle;
pub use link::{GRACE, Link, Order};
pub use route::{Route, Tls};
pub use session::{Load, Session};
