//! The pure steps of a request: `inspect`, `authorize` and `rewrite`. Each takes what the one before returns.

mod authorize;
mod inspect;
mod login;
mod rewrite;
mod scan;
mod sign_in;

pub use authorize::{Authorized, Decision, Unproven, authorize};
use http::request::Parts;
pub use inspect::{Inspected, inspect};
pub use login::Step;
pub use rewrite::{Forward, Rewrite, rewrite};
pub use sign_in::PageRequest;

use super::client::{Caller, Trust};
use super::refusal::Refusal;
use super::rules::HttpRules;

pub enum Verdict<'r> {
    Forward(Forward<'r>),
    /// The request is for `health_path`, which the proxy answers.
    Health,
}

/// All three steps for one app as if it had no login, for `doctor`. `length` is the body's, if known.
pub fn judge<'r>(
    head: &mut Parts,
    length: Option<u64>,
    caller: &Caller,
    trust: &Trust,
    rules: &'r HttpRules,
) -> Result<Verdict<'r>, Refusal> {
    Ok(match authorize(inspect(head, length, caller)?, trust, rules, None)? {
        Decision::Login(_) => return Err(Refusal::LoginRequired),
        Decision::Health => Verdict::Health,
        Decision::Forward(authorized) => Verdict::Forward(rewrite(authorized).apply(head)),
    })
}
