//! Every decision about a peer or a request, as pure functions: no sockets, clock or files.
//!
//! `run`, `explain` and `doctor` all call these, so they cannot disagree.

pub mod accept;
pub mod admission;
pub mod client;
pub mod fields;
pub mod host;
pub mod login;
pub mod path;
pub mod peers;
pub mod refusal;
pub mod request;
pub mod response;
pub mod router;
mod rules;
pub mod shared_upstream;
pub mod sites;
mod translate;

pub use rules::{HttpRules, MAX_FIELDS, MAX_HEAD_BYTES};
