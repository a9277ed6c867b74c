//! What a visitor without credentials would get, and who could claim to be logged in.

use super::case::Case;
use super::rejections::{header_rejection, host_rejection};
use crate::settings::AppSettings;
use crate::text;
use crate::tools::doctor::facts::{HostProbe, PathProbe};
use crate::tools::doctor::known_apps::LoginTest;
use crate::tools::doctor::line::{Check, Line};
use crate::tools::doctor::response::{ProbeResponse, ResponseKind};

const CHECK: Check = Check::AnonymousAccess;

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

pub fn anonymous(case: &Case, host_probe: &HostProbe) -> Line {
    let Some((front, needs_rewrite)) = past_host_check(&host_probe.front) else {
        return CHECK.unchecked("needs an app that accepts the proxy's requests");
    };
    let private = host_probe.private.as_ref().and_then(past_host_check);
    let when = match needs_rewrite || private.is_some_and(|(_, needs_rewrite)| needs_rewrite) {
        true => "with Host rewritten, ",
        false => "",
    };
    let open = |seen: String| {
        let general = "Turn on the app's login, for loopback callers too.";
        let (words, literal) = case.advice(|known| known.login, general, Some(&host_probe.site));
        let reach = "Any visitor to Traefik can send that request, and so can any pod.";
        CHECK.risk(format!("{when}{seen}"), reach).advise(words).quote(&literal)
    };
    let closed =
        |response: &ProbeResponse, sign: &str| CHECK.ok(format!("{when}an anonymous {}{sign}", response.describe()));
    let unclear = |response: &ProbeResponse| {
        CHECK.unchecked(format!("{when}{}, which says nothing of a login", response.describe()))
    };

    match (case.known().map(|known| &known.login_test), private) {
        (Some(LoginTest::None(why)), _) => return CHECK.unchecked(*why),
        (Some(LoginTest::Secret(secret)), _) if front.mentions(secret) => {
            return open(format!("an anonymous GET {} holds the session token", front.path));
        }
        (Some(login_test), Some((response, _))) => {
            let open_status = if let LoginTest::Path(_, status) = login_test { *status } else { 200 };
            if response.has_status() && response.status == open_status && !response.was_redirected {
                let gets = if open_status == 200 { "200" } else { "a session id" };
                return open(format!("an anonymous GET {} gets {gets}", response.path));
            }
            // A 403 for a missing CSRF token does not show that the app has a login.
            let is_closed = matches!(response.status.as_u16(), 401 | 403) && !response.body.starts_with("CSRF");
            return if is_closed { closed(response, "") } else { unclear(response) };
        }
        _ => {}
    }
    let is_at_login = ["login", "signin", "sign-in", "sign_in"].iter().any(|word| front.path.contains(word));
    match (&front.kind, front.status.as_u16()) {
        (ResponseKind::Answered, 401 | 403) => closed(front, ""),
        (ResponseKind::Answered, 200..300) if front.was_redirected && is_at_login => {
            CHECK.ok(format!("{when}an anonymous visitor is sent to {}", front.path))
        }
        (ResponseKind::Answered, 200..300) if front.has_password_field() => closed(front, ", with a password field"),
        (ResponseKind::Answered, 200..300) => open(format!("an anonymous {}", front.describe()))
            .advise(
                "The page has no password field, but a script may add one, so look at it in a private window. If it \
                 asks for a login, or Traefik does, or it is meant for everyone, pass:",
            )
            .quote("--skip anonymous_access"),
        (ResponseKind::ToOtherSite(_), _) => {
            CHECK.note(format!("{when}an anonymous {}, which was not followed", front.describe()))
        }
        _ => unclear(front),
    }
}

pub fn pass_headers(app: &AppSettings) -> Option<Line> {
    let names = Some(text::list(&app.http.pass_headers)).filter(|names| !names.is_empty())?;
    Some(match app.tls.as_ref().and_then(|tls| tls.client_ca.as_ref()) {
        Some(_) => Check::PassHeaders.ok(format!("only a peer with a client certificate can send {names}")),
        None => Check::PassHeaders.risk(
            format!("any pod on an allowed node can send {names}"),
            "Require Traefik's certificate with tls.client_ca. `doorstep pair` makes the files.",
        ),
    })
}
