//! Proof that a request passed the login, and what that changes in the request and its response.

use http::header::{ACCESS_CONTROL_ALLOW_CREDENTIALS, ACCESS_CONTROL_ALLOW_ORIGIN, SET_COOKIE};
use http::{HeaderMap, HeaderName, HeaderValue};

use super::account::Account;
use super::{origin, private};
use crate::policy::rules::HttpRules;

pub static REMOTE_USER: HeaderName = HeaderName::from_static("remote-user");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Proof {
    OpenPath,
    Cookie,
    Password,
    Token,
    Service,
}

impl Proof {
    pub const ALL: [Self; 5] = [Self::OpenPath, Self::Cookie, Self::Password, Self::Token, Self::Service];

    /// The metric label.
    pub fn name(self) -> &'static str {
        ["open_path", "cookie", "password", "token", "forward"][self as usize]
    }
}

pub struct Grant {
    pub(in crate::policy) proof: Proof,
    /// The serial number of the user or token.
    pub(in crate::policy) serial: Option<u64>,
    pub(super) user: Option<HeaderValue>,
    /// From a forward-auth service, beside `Remote-User`.
    pub(super) identity: Vec<(HeaderName, HeaderValue)>,
    /// Values of `Set-Cookie`.
    pub(in crate::policy) cookies: Vec<HeaderValue>,
}

impl Grant {
    pub(in crate::policy) fn anonymous(proof: Proof) -> Self {
        Self { proof, serial: None, user: None, identity: Vec::new(), cookies: Vec::new() }
    }

    pub(in crate::policy) fn of(account: &Account, proof: Proof) -> Self {
        Self { serial: Some(account.serial), user: Some(account.user.clone()), ..Self::anonymous(proof) }
    }
}

/// A grant that a request has used.
pub struct Pass {
    pub(in crate::policy) grant: Grant,
    /// A foreign page may have made the browser send the credentials, or may later find the answer in its cache.
    pub(in crate::policy) hides_from_foreign_pages: bool,
}

impl Pass {
    pub fn proof(&self) -> Proof {
        self.grant.proof
    }

    pub fn serial(&self) -> Option<u64> {
        self.grant.serial
    }

    pub fn user(&self) -> Option<&HeaderValue> {
        self.grant.user.as_ref()
    }

    /// For the rewritten request, which has lost the visitor's own copies of these fields.
    pub fn add_identity(&mut self, headers: &mut HeaderMap) {
        if let Some(user) = &self.grant.user {
            headers.insert(&REMOTE_USER, user.clone());
        }
        for (name, value) in std::mem::take(&mut self.grant.identity) {
            headers.append(name, value);
        }
    }

    pub fn finish_response(&mut self, headers: &mut HeaderMap, rules: &HttpRules) {
        if self.grant.proof == Proof::OpenPath {
            return;
        }
        private::keep_from_shared_caches(headers);
        let is_listed = |allowed: &HeaderValue| origin::is_listed(allowed.as_bytes(), rules);
        if self.hides_from_foreign_pages && !headers.get_all(ACCESS_CONTROL_ALLOW_ORIGIN).iter().all(is_listed) {
            headers.remove(ACCESS_CONTROL_ALLOW_ORIGIN);
            headers.remove(ACCESS_CONTROL_ALLOW_CREDENTIALS);
        }
        for cookie in self.grant.cookies.drain(..) {
            headers.append(SET_COOKIE, cookie);
        }
    }
}
