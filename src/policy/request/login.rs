//! The part of `authorize` that asks for a login.

use std::time::Instant;

use http::request::Parts;
use http::{Method, Response};

use super::authorize::{Authorized, Unproven};
use crate::policy::client::Client;
use crate::policy::fields::{LoginFields, is_login_field};
use crate::policy::host::{Scheme, Site};
use crate::policy::login::forward::Question;
use crate::policy::login::{Attempt, Grant, Pass, Proof, Roster, credentials, origin, trust_probe};
use crate::policy::path;
use crate::policy::refusal::Refusal;

/// What is left to do before a request is admitted.
pub enum Step {
    Admit(Grant),
    CheckPassword(Attempt),
    AskService(Question),
    /// The proxy's own response, and what the log calls it. Nothing reaches the app.
    Respond(Box<Response<String>>, &'static str),
}

impl<'h, 'r> Unproven<'h, 'r> {
    pub fn client(&self) -> Client {
        self.request.client
    }

    pub fn head(&self) -> &'h Parts {
        self.request.request.head
    }

    /// Whether the request has a cookie of this app's name, valid or not.
    pub fn has_cookie(&self) -> bool {
        self.login.has_users && self.login.cookie.values(&self.head().headers, self.scheme()).next().is_some()
    }

    pub fn examine(&self, roster: &Roster, now: Instant) -> Result<Step, Refusal> {
        let (login, head) = (self.login, self.head());
        if login.has_service {
            if let Some(echo) = trust_probe::echo(&head.headers) {
                return Ok(Step::Respond(echo.into(), "trust_probe"));
            }
            if path::has_dot_segment(head.uri.path()) {
                return Err(Refusal::DotSegment);
            }
        }
        let is_upgrade = self.request.upgrade.is_some();
        if self.request.rules.is_open(&login.open, self.request.host_name(), head.uri.path(), is_upgrade)? {
            return Ok(Step::Admit(Grant::anonymous(Proof::OpenPath)));
        }
        if let Some(response) = origin::answer_preflight(head, self.request.rules) {
            return Ok(Step::Respond(response.into(), "preflight"));
        }
        if let Some(token) = login.has_tokens.then(|| credentials::token(&head.headers)).flatten() {
            return Ok(Step::Admit(Grant::of(roster.token(token).ok_or(Refusal::WrongToken)?, Proof::Token)));
        }
        if login.has_service {
            if !credentials::has_only_bearer(&head.headers) {
                self.check_origin()?;
            }
            return self.question().map(Step::AskService);
        }
        if !login.has_users {
            return Err(Refusal::LoginRequired);
        }
        let mut cookies = login.cookie.values(&head.headers, self.scheme());
        let account = cookies.find_map(|value| roster.account(roster.sessions.serial(value, now)?));
        // A password for another of our users outranks the cookie. Any other one is the app's business.
        let names_other = |name: &[u8]| account.is_none_or(|it| it.user != name && roster.knows_name(name));
        let step = match (credentials::basic(&head.headers).filter(|basic| names_other(basic.name())), account) {
            (Some(basic), _) => Step::CheckPassword(Attempt::new(basic, self.client(), roster)),
            (None, Some(account)) => Step::Admit(Grant::of(account, Proof::Cookie)),
            (None, None) => return Err(Refusal::LoginRequired),
        };
        self.check_origin().map(|()| step)
    }

    pub fn admit(self, mut grant: Grant, roster: &Roster, now: Instant) -> (Authorized<'h, 'r>, Pass) {
        let headers = &self.head().headers;
        if let (Proof::Password, Some(serial)) = (grant.proof, grant.serial) {
            grant.cookies.extend(roster.sessions.set_cookie(&self.login.cookie, self.scheme(), serial, now));
        }
        let is_ambient = match grant.proof {
            Proof::Cookie | Proof::Password => true,
            Proof::Service => !credentials::has_only_bearer(headers),
            Proof::OpenPath | Proof::Token => false,
        };
        let pass = Pass { grant, hides_from_foreign_pages: is_ambient && !self.has_allowed_origin() };
        let mut request = self.request;
        match pass.proof() {
            Proof::OpenPath => request.confine_to(&self.login.open),
            Proof::Service => request.drop_foreign_prefix(),
            _ => {}
        }
        // An app seldom reads a body that comes with these methods, and a request in it could name any user. A service
        // that names no user may have opened only this path.
        let method = &request.request.head.method;
        request.distrusts_body |= pass.user().is_none() || method.is_safe() || method == Method::DELETE;
        // Only the login names the user, whatever `pass_headers` says.
        if !request.rules.pass_headers.is_empty() {
            request.scan.stripped.extend(headers.keys().filter(|name| is_login_field(name.as_str())).cloned());
        }
        request.scan.stripped_logins = LoginFields::default();
        (request, pass)
    }

    fn scheme(&self) -> Scheme {
        self.request.claims.public_scheme(self.request.site, self.request.request.caller)
    }

    /// For a request with credentials that a browser sends by itself.
    pub fn check_origin(&self) -> Result<(), Refusal> {
        let head = self.head();
        let is_checked = self.request.scan.origin.is_present() && origin::needs_own_origin(&head.method, &head.headers);
        if is_checked && !self.has_allowed_origin() { Err(Refusal::ForeignOrigin) } else { Ok(()) }
    }

    fn has_allowed_origin(&self) -> bool {
        let Authorized { request, rules, scan, .. } = &self.request;
        scan.origin.only().is_some_and(|named| {
            origin::is_own(named, &request.head.headers, rules, request.host, self.scheme())
                || origin::is_listed(named, rules)
        })
    }

    /// The service picks its rules by the URL, so that comes from `public_url` where it can, and from no header.
    fn question(&self) -> Result<Question, Refusal> {
        let Authorized { request, site, client, .. } = &self.request;
        let (head, path) = (request.head, request.head.uri.path());
        if !path.starts_with('/') {
            return Err(Refusal::BadTarget);
        }
        let site = site.cloned().unwrap_or_else(|| Site::new(self.scheme(), request.host, ""));
        let mut target = format!("{}{path}", self.stripped_by_traefik(&site, path)?);
        target.extend(head.uri.query().into_iter().flat_map(|query| ["?", query]));
        Ok(Question::new(&head.method, &site, &target, &head.headers, *client, &self.login.copy_headers))
    }

    /// The prefix that a path has lost on its way here, if it lies outside `public_url`.
    fn stripped_by_traefik<'s>(&self, site: &'s Site, path: &str) -> Result<&'s str, Refusal> {
        let mut of_host = self.request.rules.public_urls.iter().filter(|other| other.name == site.name);
        if site.path.is_empty() || path::choose(path, &of_host.clone().map(|it| (&it.path, ())).collect())?.is_some() {
            return Ok("");
        }
        // With several prefixes, only the peer's word could tell which it was.
        if of_host.all(|other| other.path == site.path) { Ok(&site.path) } else { Err(Refusal::UnknownPath) }
    }
}
