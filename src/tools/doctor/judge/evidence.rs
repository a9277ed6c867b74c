//! What the app's own answers show about its login, before any setting is taken into account.

use super::case::Case;
use super::rejections::{header_rejection, host_rejection};
use crate::tools::doctor::access::{Access, LoginTest};
use crate::tools::doctor::facts::{HostProbe, PathProbe, Workaround};
use crate::tools::probe::{ProbeResponse, ResponseKind};

const LOGIN_WORDS: [&str; 3] = ["login", "logon", "signin"];
const SETUP_WORDS: [&str; 6] = ["setup", "install", "installer", "installation", "onboarding", "wizard"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sign {
    /// Proven: the first visitor becomes the administrator.
    OpenSetup,
    /// Proven: an anonymous visitor can use the app.
    Open,
    /// A guess, from the name of the path that a visitor is sent to.
    SetupPage,
    /// A guess: a page was served, and shows no login.
    Page,
    /// The app answered, but proved nothing.
    Unclear,
    /// The app could not be asked.
    Untried,
    /// A guess, from the name of the path that a visitor is sent to. The page may as well create the first user.
    LoginPage,
    Closed,
}

pub struct Evidence {
    pub sign: Sign,
    /// What was seen, as the report's message.
    pub seen: String,
}

impl Sign {
    pub fn seen(self, seen: impl Into<String>) -> Evidence {
        Evidence { sign: self, seen: seen.into() }
    }
}

pub fn of_tcp_app(case: &Case) -> Evidence {
    let name = case.name();
    let Some(probe) = case.probe() else { return Sign::Untried.seen("needs an app that accepts connections") };
    match &probe.handshake {
        Some(Access::Open(how)) => Sign::Open.seen(format!("{name} {how}")),
        Some(Access::Closed(how)) => Sign::Closed.seen(format!("{name} {how}")),
        Some(Access::Unclear(how)) => {
            Sign::Unclear.seen(format!("{name} {how}, which does not show whether it requires a password"))
        }
        None if probe.protocol.is_none() => Sign::Untried.seen("nothing is sent to the app while tcp_mode is skipped"),
        None => {
            Sign::Unclear.seen(format!("{name} does not answer as PostgreSQL, Redis or MQTT, so no login was tried"))
        }
    }
}

pub fn of_http_app(case: &Case, host_probe: &HostProbe) -> Evidence {
    let setup = case.known().and_then(|known| known.setup_test.as_ref()).zip(host_probe.setup.as_ref());
    let Some((test, (response, workaround))) = setup else { return of_login(case, host_probe) };
    match (test.access(response), of_login(case, host_probe)) {
        (Some(Access::Open(how)), _) => {
            let (when, name, path) = (when(*workaround), case.name(), &response.path);
            Sign::OpenSetup.seen(format!("{when}anyone can finish {name}'s first-run set-up: GET {path} {how}"))
        }
        (None, Evidence { sign: Sign::Closed, .. }) => {
            Sign::Unclear.seen(format!("{}, which does not show that the set-up is finished", response.describe()))
        }
        (_, evidence) => evidence,
    }
}

fn when(workaround: Workaround) -> &'static str {
    match workaround {
        Workaround { is_bare: true, .. } => "once it takes the proxy's requests, ",
        Workaround { other_host: true, .. } => "with Host changed, ",
        Workaround { .. } => "",
    }
}

/// The response to a request that passes the app's Host check, and whether Host had to be rewritten for that.
fn past_host_check(path_probe: &PathProbe) -> Option<(&ProbeResponse, bool)> {
    match (header_rejection(path_probe), host_rejection(path_probe)) {
        (None, None) => Some((&path_probe.actual, false)),
        (None, Some(_)) if !path_probe.rewrites_host => {
            Some((path_probe.other.as_ref().filter(|a| a.is_accepted())?, true))
        }
        _ => None,
    }
}

fn of_login(case: &Case, host_probe: &HostProbe) -> Evidence {
    let untried = || Sign::Untried.seen("needs an app that accepts the proxy's requests");
    let Some((front, mut needs_rewrite)) = past_host_check(&host_probe.front) else { return untried() };
    let evidence = match (case.known().map(|known| &known.login_test), &host_probe.private) {
        (Some(LoginTest::Secret(secret)), _) if front.mentions(secret) => {
            Sign::Open.seen(format!("an anonymous GET {} holds the session token", front.path))
        }
        (Some(LoginTest::Path(test) | LoginTest::PathWithToken(test, _)), Some(private)) => {
            let Some((response, is_rewritten)) = past_host_check(private) else { return untried() };
            needs_rewrite |= is_rewritten;
            let seen = |how| format!("an anonymous GET {} {how}", response.path);
            match test.access(response) {
                Some(Access::Open(how)) => Sign::Open.seen(seen(how)),
                // An app that rejects even its front page may be rejecting the probe, and not the anonymous visitor.
                Some(Access::Closed(how)) if !front.is_rejection() || front.status == 404 => {
                    Sign::Closed.seen(seen(how))
                }
                _ if of_front_page(front).sign == Sign::SetupPage => of_front_page(front),
                _ => unclear(response),
            }
        }
        // This app's front page is the very thing that its login protects.
        (Some(LoginTest::Secret(_)), _) if of_front_page(front).sign == Sign::LoginPage => {
            Sign::Closed.seen(format!("an anonymous visitor is sent to {}, and gets no session token", front.path))
        }
        (Some(LoginTest::DefaultPassword(login)), _)
            if matches!(of_front_page(front).sign, Sign::Closed | Sign::LoginPage) =>
        {
            Sign::Unclear
                .seen(format!("{} asks for a login, but starts with {login}, which was not tried", case.name()))
        }
        _ => of_front_page(front),
    };
    evidence.sign.seen(format!("{}{}", if needs_rewrite { "with Host rewritten, " } else { "" }, evidence.seen))
}

fn of_front_page(front: &ProbeResponse) -> Evidence {
    let is_sent_to = |words: &[&str]| front.was_redirected && names_any(&front.path, words);
    let seen = format!("an anonymous {}", front.describe());
    match (&front.kind, front.status.as_u16()) {
        (ResponseKind::Answered, 401) => Sign::Closed.seen(seen),
        (ResponseKind::Answered, 200..300) if is_sent_to(&SETUP_WORDS) => {
            Sign::SetupPage.seen(format!("an anonymous visitor is sent to {}, which looks like a set-up", front.path))
        }
        (ResponseKind::Answered, 200..300) if is_sent_to(&LOGIN_WORDS) => {
            Sign::LoginPage.seen(format!("an anonymous visitor is sent to {}, whose name proves no login", front.path))
        }
        // The field may just as well set the first password, or sit in a dialog of an open app.
        (ResponseKind::Answered, 200..300) if front.has_password_field() => {
            Sign::Unclear.seen(format!("{seen}, with a password field, which proves no login"))
        }
        (ResponseKind::Answered, 200..300) => Sign::Page.seen(seen),
        (ResponseKind::ToOtherSite(_), _) => Sign::Unclear.seen(format!("{seen}, which was not followed")),
        _ => unclear(front),
    }
}

fn unclear(response: &ProbeResponse) -> Evidence {
    Sign::Unclear.seen(format!("{}, which does not show whether a login is required", response.describe()))
}

/// Whether one of the words is in the path, as a whole word: `/users/sign_in` has `signin`, but `/blogindex` no
/// `login`.
fn names_any(path: &str, words: &[&str]) -> bool {
    let path = path.to_ascii_lowercase();
    let parts: Vec<_> = path.split(|c: char| !c.is_ascii_alphanumeric()).collect();
    parts.iter().any(|part| words.contains(part)) || parts.windows(2).any(|pair| words.contains(&&*pair.concat()))
}
