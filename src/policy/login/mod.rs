//! The login's decisions. Whatever needs a clock, a thread or a socket is in `proxy/login/`.
//!
//! `request/login.rs` applies them to a request. Only a [`Grant`] admits one, and only this module makes a grant.

mod account;
pub mod credentials;
pub mod entries;
pub mod forward;
mod grant;
pub(super) mod origin;
mod password;
mod private;
mod roster;
mod rules;
pub(super) mod session;
pub mod trust_probe;

pub use account::Account;
pub use grant::{Grant, Pass, Proof};
pub use password::{Attempt, Fingerprint};
pub use roster::Roster;
pub use rules::LoginRules;
