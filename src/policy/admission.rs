//! What is kept of a request while it is in flight, so that new settings can judge it again.

use super::login::{LoginRules, Pass, Proof};
use super::rules::HttpRules;

pub struct Admission {
    /// The host name and then the path. One allocation, since every request has it.
    url: Box<str>,
    host_length: u8,
    is_upgrade: bool,
    /// `None` if the app had no login.
    pub proof: Option<Proof>,
    /// The serial number of the user or token.
    pub serial: Option<u64>,
}

impl Admission {
    pub(super) fn new(host: &str, path: &str, is_upgrade: bool, pass: Option<&Pass>) -> Self {
        let mut url = [host, path].concat().into_boxed_str();
        url[..host.len()].make_ascii_lowercase();
        let host_length = host.len().try_into().expect("a host name has at most 253 bytes");
        Self { url, host_length, is_upgrade, proof: pass.map(Pass::proof), serial: pass.and_then(Pass::serial) }
    }

    /// In lower case.
    pub fn host(&self) -> &str {
        &self.url[..self.host_length.into()]
    }

    pub fn path(&self) -> &str {
        &self.url[self.host_length.into()..]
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
