//! One app's rules for its login.

use std::collections::BTreeSet;
use std::time::Duration;

use http::header::HeaderValue;

use super::account::Account;
use super::cookies::CookieName;
use crate::policy::fields::NamePattern;
use crate::policy::path::is_under;
use crate::policy::shared_upstream::OpenPaths;

const FOLDER: &str = "/.doorstep";

#[derive(Clone, Debug)]
pub struct LoginRules {
    pub has_users: bool,
    pub has_tokens: bool,
    pub has_service: bool,
    pub open: OpenPaths,
    /// What the app gets from the service's response, beside the login headers.
    pub copy_headers: Vec<NamePattern>,
    /// Who may enter. `None` is everyone in the users file.
    pub users: Option<BTreeSet<String>>,
    pub session_lifetime: Duration,
    pub passes_password: bool,
    /// The first path of `cluster.path_prefix`, if the route publishes only such paths.
    pub home: Option<String>,
    /// Another app has the same public path and the login's pages there, so this one has them under `home`.
    pub has_pages_at_home: bool,
    /// For a Basic login. Each app has its own.
    pub cookie: CookieName,
    /// A browser keeps one password for each realm, so apps under one host must differ in it.
    realm: String,
}

impl LoginRules {
    /// `app` is a valid name, which needs no quoting.
    pub fn new(app: &str, has_users: bool, has_tokens: bool, has_service: bool, open_paths: &[String]) -> Self {
        Self {
            has_users,
            has_tokens,
            has_service,
            open: OpenPaths::new(open_paths, &[]),
            copy_headers: Vec::new(),
            users: None,
            session_lifetime: Duration::ZERO,
            passes_password: false,
            home: None,
            has_pages_at_home: false,
            cookie: CookieName::new(app),
            realm: format!("realm=\"doorstep {app}\""),
        }
    }

    /// Where a visitor begins, for an app whose public path is `base`.
    pub fn home_under<'a>(&'a self, base: &'a str) -> &'a str {
        self.home.as_deref().filter(|home| is_under(home, base)).unwrap_or(base)
    }

    /// The path of the login's own pages.
    pub fn folder_under(&self, base: &str) -> String {
        format!("{}{FOLDER}", if self.has_pages_at_home { self.home_under(base) } else { base })
    }

    pub fn lets_in(&self, user: &Account) -> bool {
        self.lets_in_name(&user.entry.name)
    }

    pub fn lets_in_name(&self, name: &str) -> bool {
        self.users.as_ref().is_none_or(|names| names.contains(name))
    }

    /// A 401 must name a scheme. Browsers do not know this one, so they raise no prompt.
    pub fn challenge_for_browsers(&self) -> Option<HeaderValue> {
        format!("Cookie {}", self.realm).try_into().ok()
    }

    /// The values of `WWW-Authenticate` for a script.
    pub fn challenges(&self, is_wrong_token: bool) -> impl Iterator<Item = HeaderValue> {
        let (realm, error) = (&self.realm, if is_wrong_token { ", error=\"invalid_token\"" } else { "" });
        let basic = self.has_users.then(|| format!("Basic {realm}, charset=\"UTF-8\""));
        let bearer = self.has_tokens.then(|| format!("Bearer {realm}{error}"));
        basic.into_iter().chain(bearer).filter_map(|text| text.try_into().ok())
    }
}
