//! One app's rules for its login.

use http::header::HeaderValue;

use super::session::CookieName;
use crate::policy::fields::NamePattern;
use crate::policy::shared_upstream::OpenPaths;

#[derive(Clone, Debug)]
pub struct LoginRules {
    pub has_users: bool,
    pub has_tokens: bool,
    pub has_service: bool,
    pub open: OpenPaths,
    /// What the app gets from the service's response, beside the login headers.
    pub copy_headers: Vec<NamePattern>,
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
            cookie: CookieName::new(app),
            realm: format!("realm=\"doorstep {app}\""),
        }
    }

    /// The values of `WWW-Authenticate`.
    pub fn challenges(&self, is_wrong_token: bool) -> impl Iterator<Item = HeaderValue> {
        let (realm, error) = (&self.realm, if is_wrong_token { ", error=\"invalid_token\"" } else { "" });
        let basic = self.has_users.then(|| format!("Basic {realm}, charset=\"UTF-8\""));
        let bearer = self.has_tokens.then(|| format!("Bearer {realm}{error}"));
        basic.into_iter().chain(bearer).filter_map(|text| text.try_into().ok())
    }
}
