//! Proof that a request passed the login, and what that changes in the request and its response.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use http::header::{ACCESS_CONTROL_ALLOW_CREDENTIALS, ACCESS_CONTROL_ALLOW_ORIGIN, SET_COOKIE};
use http::{HeaderMap, HeaderName, HeaderValue};

use super::account::{Account, Now};
use super::account_file::Roster;
use super::cookies::CookieName;
use super::session::Session;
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

/// One of our own users or tokens, and what vouches for it.
#[derive(Clone)]
pub enum Identity {
    /// A password or a token in the request itself.
    Credentials(Arc<Account>),
    /// With the account's count of sign-outs at the time.
    BasicCookie(Arc<Account>, u64),
    Session(Arc<Session>),
}

impl Identity {
    pub(in crate::policy) fn of_basic_cookie(
        name: &CookieName,
        value: &[u8],
        roster: &Roster,
        now: Now,
    ) -> Option<Self> {
        let account = |serial| roster.users.as_ref()?.account(serial);
        let account = roster.keys.check_basic_cookie(name, value, now.instant, account)?;
        let sign_outs = account.sign_outs.load(SeqCst);
        Some(Self::BasicCookie(account, sign_outs))
    }

    pub fn account(&self) -> &Arc<Account> {
        match self {
            Self::Credentials(account) | Self::BasicCookie(account, _) => account,
            Self::Session(session) => &session.account,
        }
    }

    /// False once the account is removed or changed, or this sign-in has ended.
    pub fn is_current(&self) -> bool {
        !self.account().is_removed()
            && match self {
                Self::Credentials(_) => true,
                Self::BasicCookie(account, sign_outs) => account.sign_outs.load(SeqCst) == *sign_outs,
                Self::Session(session) => !session.is_ended(),
            }
    }

    pub(in crate::policy) fn end_basic_cookies(&self) {
        self.account().sign_outs.fetch_add(1, SeqCst);
    }
}

pub struct Grant {
    pub(in crate::policy) proof: Proof,
    pub(in crate::policy) identity: Option<Identity>,
    /// From a forward-auth service: `Remote-User`, and the other fields for the app.
    pub(super) service_user: Option<HeaderValue>,
    pub(super) service_headers: Vec<(HeaderName, HeaderValue)>,
    /// Values of `Set-Cookie`.
    pub(in crate::policy) cookies: Vec<HeaderValue>,
}

impl Grant {
    pub(in crate::policy) fn anonymous(proof: Proof) -> Self {
        Self { proof, identity: None, service_user: None, service_headers: Vec::new(), cookies: Vec::new() }
    }

    pub(in crate::policy) fn of(identity: Identity, proof: Proof) -> Self {
        Self { identity: Some(identity), ..Self::anonymous(proof) }
    }
}

/// Which Basic credentials that name one of our users still reach the app.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::policy) enum PassedPasswords {
    None,
    /// With `auth.pass_password`, those of the user who is logged in.
    Own,
    /// The token came in a header of its own, so `Authorization` is the app's.
    All,
}

/// A grant that a request has used.
pub struct Pass {
    pub(in crate::policy) grant: Grant,
    /// A foreign page may have made the browser send the credentials, or may later find the answer in its cache.
    pub(in crate::policy) hides_from_foreign_pages: bool,
    pub(in crate::policy) passwords: PassedPasswords,
}

impl Pass {
    pub fn proof(&self) -> Proof {
        self.grant.proof
    }

    pub fn identity(&self) -> Option<&Identity> {
        self.grant.identity.as_ref()
    }

    pub fn user(&self) -> Option<&HeaderValue> {
        self.identity().map(|identity| &identity.account().user).or(self.grant.service_user.as_ref())
    }

    /// Whether the app gets Basic credentials with this name, even if it is one of our users'.
    pub fn passes_password_of(&self, name: &[u8]) -> bool {
        match self.passwords {
            PassedPasswords::None => false,
            PassedPasswords::Own => self.user().is_some_and(|user| user == name),
            PassedPasswords::All => true,
        }
    }

    /// For the rewritten request, which has lost the visitor's own copies of these fields.
    pub fn add_identity(&mut self, headers: &mut HeaderMap) {
        if let Some(user) = self.user() {
            headers.insert(&REMOTE_USER, user.clone());
        }
        for (name, value) in std::mem::take(&mut self.grant.service_headers) {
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
