//! The part of `authorize` that asks for a login.

use http::request::Parts;
use http::{HeaderValue, Method, Response};

use super::authorize::{Authorized, Unproven};
use crate::policy::client::Client;
use crate::policy::fields::{LoginFields, is_login_field};
use crate::policy::host::{Scheme, Site};
use crate::policy::login::cookies::{BASIC_LIFETIME, LONGEST_AGE};
use crate::policy::login::credentials::{self, Basic, TOKEN_HEADER};
use crate::policy::login::forward::Question;
use crate::policy::login::{Attempt, Grant, Identity, Now, Pass, PassedPasswords, Proof, Roster, origin, trust_probe};
use crate::policy::path;
use crate::policy::refusal::Refusal;

/// What is left to do before a request is admitted.
pub enum Step {
    Admit(Grant),
    CheckPassword(Attempt),
    AskService(Question),
    /// The proxy's own response, and what the log calls it. Nothing reaches the app.
    Respond(Box<Response<String>>, &'static str),
    /// The request is for one of the login's own pages. `sign_in.rs` has the steps.
    OwnPage,
}

impl<'h, 'r> Unproven<'h, 'r> {
    pub fn client(&self) -> Client {
        self.request.client
    }

    pub fn head(&self) -> &'h Parts {
        self.request.request.head
    }

    pub fn examine(&self, roster: &Roster, now: Now) -> Result<Step, Refusal> {
        if self.own_page.is_some() {
            return Ok(Step::OwnPage);
        }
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
        if let Some(tokens) = &roster.tokens
            && let Some(token) =
                head.headers.get(&TOKEN_HEADER).map(|it| it.as_bytes()).or_else(|| credentials::token(&head.headers))
        {
            let account = tokens.token(token).ok_or(Refusal::WrongToken)?;
            return Ok(Step::Admit(Grant::of(Identity::Credentials(account), Proof::Token)));
        }
        if login.has_service {
            if !credentials::has_only_bearer(&head.headers) {
                self.check_origin()?;
            }
            return self.question().map(Step::AskService);
        }
        let users = roster.users.as_ref().ok_or(Refusal::LoginRequired)?;
        let signed_in = self.signed_in(roster, now);
        // A password for another of our users outranks the cookie. Any other one is the app's business.
        let names_other =
            |name: &[u8]| signed_in.as_ref().is_none_or(|it| it.account().user != name && users.knows_name(name));
        let basic =
            credentials::basic(&head.headers).filter(|it| names_other(it.name()) && !self.has_used_form(roster));
        let step = match (basic, signed_in) {
            (Some(basic), _) => Step::CheckPassword(self.attempt(basic, Some(self.client()), roster)?),
            (None, Some(identity)) if login.lets_in(identity.account()) => {
                Step::Admit(Grant::of(identity, Proof::Cookie))
            }
            (None, Some(_)) => return Err(Refusal::UserNotAllowed),
            (None, None) => return Err(Refusal::LoginRequired),
        };
        self.check_origin().map(|()| step)
    }

    /// The user that a cookie names, who need not be allowed in this app.
    pub(super) fn signed_in(&self, roster: &Roster, now: Now) -> Option<Identity> {
        let (users, headers, scheme, login) = (roster.users.as_ref()?, &self.head().headers, self.scheme(), self.login);
        let session = |value| users.session(value, self.request.host_name(), login.session_lifetime, now);
        users.cookies.session.values(headers, scheme).find_map(session).map(Identity::Session).or_else(|| {
            login
                .cookie
                .values(headers, scheme)
                .find_map(|value| Identity::of_basic_cookie(&login.cookie, value, roster, now))
        })
    }

    /// `script` is the client of a Basic login.
    pub(super) fn attempt(&self, basic: Basic, script: Option<Client>, roster: &Roster) -> Result<Attempt, Refusal> {
        let users = roster.users.as_deref().ok_or(Refusal::LoginRequired)?;
        let device = users.cookies.known_device(&self.head().headers, self.scheme(), basic.name());
        Ok(Attempt::new(basic, script, device, (users, &roster.keys), self.login))
    }

    /// Notes the visit, and gives the value of `Set-Cookie` if the visitor needs one.
    fn note_visit(&self, identity: &Identity, proof: Proof, roster: &Roster, now: Now) -> Option<HeaderValue> {
        identity.account().note_visit(now.unix_ms / 1000);
        match identity {
            Identity::Credentials(account) if proof == Proof::Password => {
                let value = roster.keys.basic_cookie(&self.login.cookie, account, now.instant);
                self.login.cookie.set(self.scheme(), value.as_bytes(), BASIC_LIFETIME)
            }
            Identity::Session(session) if session.note_use(now) => {
                let (users, login) = (roster.users.as_ref()?, self.login);
                let is_valid = |value: &&[u8]| {
                    users.session(value, self.request.host_name(), login.session_lifetime, now).is_some()
                };
                let value = users.cookies.session.values(&self.head().headers, self.scheme()).find(is_valid)?;
                users.cookies.session.set(self.scheme(), value, LONGEST_AGE)
            }
            _ => None,
        }
    }

    pub fn admit(self, mut grant: Grant, roster: &Roster, now: Now) -> (Authorized<'h, 'r>, Pass) {
        let headers = &self.head().headers;
        let cookie = grant.identity.as_ref().and_then(|identity| self.note_visit(identity, grant.proof, roster, now));
        grant.cookies.extend(cookie);
        let passwords = match grant.proof {
            Proof::Token if headers.contains_key(&TOKEN_HEADER) => PassedPasswords::All,
            Proof::Cookie | Proof::Password if self.login.passes_password => PassedPasswords::Own,
            _ => PassedPasswords::None,
        };
        let is_ambient = match grant.proof {
            Proof::Cookie | Proof::Password => true,
            Proof::Service => !credentials::has_only_bearer(headers),
            Proof::OpenPath | Proof::Token => false,
        };
        let pass = Pass { grant, hides_from_foreign_pages: is_ambient && !self.has_allowed_origin(), passwords };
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

    pub(super) fn scheme(&self) -> Scheme {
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
