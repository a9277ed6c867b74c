//! The login's decisions. Whatever needs a clock, a thread or a socket is in `proxy/login/`.
//!
//! `request/login.rs` applies them to a request. Only a [`Grant`] admits one, and only this module makes a grant.

mod account;
mod account_file;
pub mod browser;
pub mod cookies;
pub mod credentials;
pub mod entries;
pub mod form;
pub mod forward;
mod grant;
pub(super) mod origin;
pub mod page;
mod password;
mod private;
mod rules;
mod session;
pub mod trust_probe;

pub use account::{Account, Now};
pub use account_file::{AccountFile, Roster, StoredSessions};
pub(super) use grant::PassedPasswords;
pub use grant::{Grant, Identity, Pass, Proof};
pub use password::{Attempt, Fingerprint};
pub use rules::LoginRules;
