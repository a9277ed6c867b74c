//! What is kept of a request while it is in flight, so that new settings can judge it again.

use super::login::{Identity, LoginRules, Pass, Proof};
use super::rules::HttpRules;

pub struct Admission {
    /// The host name and then the path. One allocation, since every request has it.
    url: Box<str>,
    host_length: u8,
    is_upgrade: bool,
    /// `None` if the app had no login.
    pub proof: Option<Proof>,
    pub identity: Option<Identity>,
}

impl Admission {
    pub(super) fn new(host: &str, path: &str, is_upgrade: bool, pass: Option<&Pass>) -> Self {
        let mut url = [host, path].concat().into_boxed_str();
        url[..host.len()].make_ascii_lowercase();
        let host_length = host.len().try_into().expect("a host name has at most 253 bytes");
        Self {
            url,
            host_length,
            is_upgrade,
            proof: pass.map(Pass::proof),
            identity: pass.and_then(Pass::identity).cloned(),
        }
    }

    /// In lower case.
    pub fn host(&self) -> &str {
        &self.url[..self.host_length.into()]
    }

    pub fn path(&self) -> &str {
        &self.url[self.host_length.into()..]
    }

    /// False once its user or token is removed, or has signed out.
    pub fn is_current(&self) -> bool {
        self.identity.as_ref().is_none_or(Identity::is_current)
    }

    /// Whether the request would pass this login with no credentials.
    pub fn is_open_under(&self, login: &LoginRules, rules: &HttpRules) -> bool {
        rules.is_open(&login.open, self.host(), self.path(), self.is_upgrade) == Ok(true)
    }

    /// Whether the request keeps to the app's own part of its upstream.
    pub fn keeps_to(&self, rules: &HttpRules) -> bool {
        rules.check_own_part(self.host(), self.path(), self.is_upgrade).is_ok()
    }
}
