//! The login's own pages, and the form that a browser gets in place of a refusal.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use http::header::SET_COOKIE;
use http::{Method, Response, StatusCode};

use super::authorize::Unproven;
use crate::policy::login::browser::{Sender, names_browser};
use crate::policy::login::cookies::{CookieName, DeviceId, LONGEST_AGE};
use crate::policy::login::credentials::Basic;
use crate::policy::login::form::{Form, return_target};
use crate::policy::login::page::{Message, Place, redirect};
use crate::policy::login::{Attempt, Grant, Identity, Now, Roster, origin};
use crate::policy::refusal::Refusal;

const SIGNED_OUT: &str = "signed-out";

/// What a request for one of the login's own pages asks for.
pub enum PageRequest {
    Show(Box<Response<String>>),
    /// The body has the form.
    SignIn,
    SignOut,
}

impl Unproven<'_, '_> {
    pub fn examine_own_page(&self, roster: &Roster, now: Now) -> Result<PageRequest, Refusal> {
        let (head, place) = (self.head(), self.place());
        let posted = match (&head.method, self.own_page) {
            (&Method::POST, Some("/sign-in")) => PageRequest::SignIn,
            (&Method::POST, Some("/sign-out")) => PageRequest::SignOut,
            (&Method::GET | &Method::HEAD, Some("" | "/" | "/sign-in" | "/sign-out")) => {
                let page = match self.signed_in(roster, now) {
                    Some(user) => place.signed_in(&user.account().entry.name, self.login.lets_in(user.account())),
                    None if head.uri.query() == Some(SIGNED_OUT) => {
                        place.sign_in_form(StatusCode::OK, &Message::SignedOut, "", "")
                    }
                    None => return Err(Refusal::LoginRequired),
                };
                return Ok(PageRequest::Show(page.into()));
            }
            _ => return Err(Refusal::UnknownLoginPage),
        };
        // Every browser names the page that posts. `allow_origins` does not count, since no other site needs this.
        let request = &self.request;
        let is_own = |named| origin::is_own(named, &head.headers, request.rules, request.request.host, self.scheme());
        if request.scan.origin.only().is_some_and(is_own) { Ok(posted) } else { Err(Refusal::ForeignOrigin) }
    }

    pub fn form_attempt(&self, form: &Form, roster: &Roster) -> Result<Attempt, Refusal> {
        self.attempt(Basic::new(&form.name, form.password.as_bytes()), None, roster)
    }

    /// Begins a session in place of the one that the browser had. `secret` and `device` are random.
    pub fn sign_in(
        &self,
        grant: Grant,
        form: &Form,
        (secret, device): ([u8; 32], DeviceId),
        roster: &Roster,
        now: Now,
    ) -> Option<Response<String>> {
        let (users, identity, scheme) = (roster.users.as_ref()?, grant.identity?, self.scheme());
        let (account, value) = (identity.account(), URL_SAFE_NO_PAD.encode(secret));
        self.end_sessions(roster, now);
        users.begin_session(value.as_bytes(), account, self.request.host_name(), now);
        account.note_visit(now.unix_ms / 1000);
        let session = users.cookies.session.set(scheme, value.as_bytes(), LONGEST_AGE)?;
        let mark = users.cookies.mark_device(&self.head().headers, scheme, account, device)?;
        let place = self.place();
        Some(redirect(&return_target(&form.next, &place.base).unwrap_or(place.home), [session, mark]))
    }

    pub fn end_sessions(&self, roster: &Roster, now: Now) {
        let (headers, scheme) = (&self.head().headers, self.scheme());
        for users in roster.users.iter() {
            users.cookies.session.values(headers, scheme).for_each(|value| users.end_session(value));
        }
        // Each app has a cookie of its own for a Basic login, and the browser sends those of the whole host.
        let basic =
            CookieName::all(headers).filter_map(|(name, value)| Identity::of_basic_cookie(&name, value, roster, now));
        basic.for_each(|identity| identity.end_basic_cookies());
    }

    /// The response once the sessions have ended. `is_stored` tells whether that will hold after a restart.
    pub fn signed_out(&self, is_stored: bool, roster: &Roster) -> Response<String> {
        let place = self.place();
        let mut response = match is_stored {
            true => redirect(&format!("{}/?{SIGNED_OUT}", place.folder), []),
            false => place.sign_in_form(StatusCode::OK, &Message::SignOutNotStored, "", ""),
        };
        let names = roster.users.iter().map(|users| &users.cookies.session).chain([&self.login.cookie]);
        let removals = names.filter_map(|name| name.set(self.scheme(), b"", Duration::ZERO));
        let unmarked = roster.users.iter().filter(|_| !self.has_device_cookie(roster));
        let mark = unmarked.filter_map(|users| users.cookies.device.set(self.scheme(), b"none", LONGEST_AGE));
        response.headers_mut().extend(removals.chain(mark).map(|cookie| (SET_COOKIE, cookie)));
        response
    }

    /// Whether a Basic challenge would raise a prompt where the form should be used.
    pub fn is_from_browser(&self, roster: &Roster) -> bool {
        self.login.has_users
            && (self.own_page.is_some() || Sender::of(self.head()) != Sender::Program || self.has_used_form(roster))
    }

    /// Such a browser's Basic credentials do not count. It may go on sending those from a prompt, and they would undo a
    /// sign-out, or outrank the next person's sign-in.
    pub(super) fn has_used_form(&self, roster: &Roster) -> bool {
        self.has_device_cookie(roster) && names_browser(&self.head().headers)
    }

    fn has_device_cookie(&self, roster: &Roster) -> bool {
        roster
            .users
            .iter()
            .any(|users| users.cookies.device.values(&self.head().headers, self.scheme()).next().is_some())
    }

    /// The form, if that is how this refusal should be shown. `posted` is what the visitor has just filled in.
    pub fn form_for(
        &self,
        refusal: Refusal,
        posted: Option<&Form>,
        roster: &Roster,
        now: Now,
    ) -> Option<Response<String>> {
        let is_own_page = self.own_page.is_some();
        if !is_own_page && (!self.login.has_users || Sender::of(self.head()) != Sender::Navigation) {
            return None;
        }
        let signed_in = self.signed_in(roster, now);
        let name = posted.map(|form| &*form.name);
        let message = match refusal {
            Refusal::LoginRequired => Message::None,
            // Without a form, the password is one that the browser has kept from a prompt.
            Refusal::WrongPassword | Refusal::TooManyGuesses if posted.is_none() => Message::None,
            Refusal::WrongPassword => Message::WrongPassword,
            Refusal::TooManyGuesses => Message::TooManyGuesses,
            Refusal::UserNotAllowed => {
                Message::NotAllowed(name.or(signed_in.as_ref().map(|it| &*it.account().entry.name))?)
            }
            Refusal::ForeignOrigin if is_own_page => Message::ForeignOrigin,
            Refusal::BadForm => Message::BadForm,
            _ => return None,
        };
        let place = self.place();
        let next = match posted {
            Some(form) => return_target(&form.next, &place.base),
            None if is_own_page => None,
            None => {
                let target = self.head().uri.path_and_query().map_or("", |target| target.as_str());
                let is_stripped = self.request.public_path() != Some(&place.base);
                return_target(&format!("{}{target}", if is_stripped { &place.base } else { "" }), &place.base)
            }
        };
        Some(place.sign_in_form(
            refusal.explanation().status,
            &message,
            name.unwrap_or_default(),
            &next.unwrap_or_default(),
        ))
    }

    /// Traefik may have stripped the public path. If `public_url` has none, a trusted peer says what it was.
    fn place(&self) -> Place {
        let request = &self.request;
        let listed = request.public_path().or(request.site.map(|site| &*site.path)).filter(|base| !base.is_empty());
        let claimed = request.claims.prefix.and_then(|prefix| str::from_utf8(prefix).ok());
        let host = request.site.map_or(request.request.host.text, |site| site.host());
        let base = listed.or(claimed).unwrap_or_default().trim_end_matches('/');
        let (home, folder) = (format!("{}/", self.login.home_under(base)), self.login.folder_under(base));
        Place { host: host.to_owned(), base: base.to_owned(), home, folder }
    }
}
