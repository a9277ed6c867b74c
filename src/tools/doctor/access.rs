//! The harmless requests that show whether a known app lets an anonymous visitor in, and how to read their answers.

use crate::tools::probe::{ProbeResponse, ResponseKind};

/// What an answer proves, in words that follow the request: "GET /settings" and then "gets 200".
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Access {
    Open(String),
    Closed(String),
    Unclear(String),
}

/// An anonymous GET.
pub struct PathTest {
    pub path: &'static str,
    /// Given only direct answers. It returns `None` for one that proves nothing.
    pub read: fn(&ProbeResponse) -> Option<Access>,
}

impl PathTest {
    /// For a path of an API that only a logged-in user should get.
    pub const fn api(path: &'static str) -> Self {
        Self { path, read: read_api }
    }

    pub fn access(&self, response: &ProbeResponse) -> Option<Access> {
        let is_direct = response.kind == ResponseKind::Answered && !response.was_redirected;
        is_direct.then(|| (self.read)(response)).flatten()
    }
}

/// How to tell that the app asks for no login.
pub enum LoginTest {
    /// The app starts with this well-known login. To try it would count as a failed login, so only the front page is
    /// judged.
    DefaultPassword(&'static str),
    Path(PathTest),
    /// The CSRF cookie with this prefix is sent back as a header.
    PathWithToken(PathTest, &'static str),
    /// Without a login, the front page contains this text, given in lower case.
    Secret(&'static str),
    Handshake(Service),
}

/// A protocol other than HTTP, in which `doctor` can try to get in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Service {
    Postgres,
    Redis,
    Mqtt,
}

fn read_api(response: &ProbeResponse) -> Option<Access> {
    match response.status.as_u16() {
        // Some apps answer every unknown path with their front page.
        200 if !response.body.trim_start().starts_with('<') => Some(Access::Open("gets 200".into())),
        // A 403 for a missing CSRF token does not show that the app has a login.
        status @ (401 | 403) if !response.body.starts_with("CSRF") => Some(Access::Closed(format!("gets {status}"))),
        _ => None,
    }
}

/// A 409 hands out the session id, which is all that the RPC asks for without a password.
pub fn read_transmission_rpc(response: &ProbeResponse) -> Option<Access> {
    match response.status.as_u16() {
        409 => Some(Access::Open("gets a session id".into())),
        401 => Some(Access::Closed("gets 401".into())),
        _ => None,
    }
}

/// Home Assistant counts a 401 as a failed login, and its list of ways to log in never gives one.
pub const HOME_ASSISTANT_LOGINS: &str = "/auth/providers";

pub fn read_home_assistant_logins(response: &ProbeResponse) -> Option<Access> {
    if response.status != 200 {
        None
    } else if response.mentions("\"trusted_networks\"") {
        Some(Access::Open("offers the trusted_networks login, which has no password".into()))
    } else {
        response.mentions("\"homeassistant\"").then(|| Access::Closed("is offered a login by password".into()))
    }
}

pub fn read_home_assistant_onboarding(response: &ProbeResponse) -> Option<Access> {
    match response.status.as_u16() {
        400 if response.mentions("onboarding_required") => Some(Access::Open("says that it has no owner yet".into())),
        _ => read_home_assistant_logins(response).map(|_| Access::Closed("shows that it has an owner".into())),
    }
}
