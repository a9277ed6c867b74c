//! Who stopped a visitor without credentials, and whether the settings promised that someone would.

use super::case::{Case, describe, is_own_login};
use crate::policy::path;
use crate::settings::Login;
use crate::tools::report::Grade;
use crate::tools::verify::facts::{Attempt, Requests};
use crate::tools::verify::report::{Line, Link, StoppedBy};

const LINK: Link = Link::AnonymousAccess;

/// `None` if the route failed before any login could act. The stopped_by is `None` if it cannot be told.
pub fn judge(case: &Case, requests: &Requests) -> Option<(Option<StoppedBy>, Line)> {
    let first = &requests.anonymous;
    if first.arrival().is_none() {
        return first.is_refused_or_redirected().then(|| (Some(StoppedBy::Front), stopped_in_front(requests)));
    }
    let (stopped_by, line) = behind_front(case, requests.redirected.as_ref().unwrap_or(first));
    if case.expects_login_in_front() {
        return Some((stopped_by, login_dropped(case, first)));
    }
    Some((stopped_by, let_through(case, first).unwrap_or(line)))
}

/// Only a request that passes with a credential shows that the login guards the route to this Pi.
fn stopped_in_front(requests: &Requests) -> Line {
    let got = describe(&requests.anonymous.response);
    match requests.furthest().arrival() {
        Some(_) => LINK.line(Grade::Ok, format!("Traefik stops an anonymous visitor: {got}")),
        None => LINK.line(Grade::Unchecked, format!("stopped before this Pi, on a route that is unproven: {got}")),
    }
}

fn login_dropped(case: &Case, attempt: &Attempt) -> Line {
    let got = describe(&attempt.response);
    let line = LINK.line(Grade::Fault, format!("login is \"traefik\", but an anonymous request arrived: {got}"));
    let advice = match case.app.cluster.middleware.is_empty() {
        true => {
            "Name the login's Middleware in cluster.middleware, and apply the route. To see what that would change:"
        }
        false => {
            "The live route has lost its middleware, or the middleware lets this machine in without a login, as \
                  a rule for the LAN would. Compare the route with the settings:"
        }
    };
    case.advise_on_stale_route(line.advise(advice).quote(&case.diff_command()))
}

/// The line for a request that reached the app though doorstep has a login for it.
fn let_through(case: &Case, attempt: &Attempt) -> Option<Line> {
    let auth = case.app.auth.as_ref().filter(|_| attempt.app_status().is_some())?;
    let got = describe(&attempt.response);
    Some(if is_open_path(case, attempt) {
        LINK.line(Grade::Unchecked, format!("the login was not tried, since auth.open_paths has this path: {got}"))
    } else if auth.forward.is_some() {
        LINK.line(Grade::Risk, format!("an anonymous request passed auth.forward: {got}"))
            .advise("Check whether the service has a rule that lets this machine or the LAN in.")
    } else {
        LINK.line(Grade::Fault, format!("the settings have a login, but an anonymous request passed: {got}"))
            .advise("The running proxy has other settings. Have it read these:")
            .quote(&case.reload_command())
    })
}

pub fn is_open_path(case: &Case, attempt: &Attempt) -> bool {
    let open_paths = case.app.auth.iter().flat_map(|auth| &auth.open_paths).map(|open| (open, ())).collect();
    path::is_open(&attempt.response.path, &open_paths).is_ok_and(|is_open| is_open)
}

/// Judges the last request of a visit that began by reaching this Pi.
fn behind_front(case: &Case, attempt: &Attempt) -> (Option<StoppedBy>, Line) {
    let (response, got) = (&attempt.response, describe(&attempt.response));
    let stops = |stopped_by, who: &str| {
        (Some(stopped_by), LINK.line(Grade::Ok, format!("{who} stops an anonymous visitor: {got}")))
    };
    let is_at_login = ["login", "signin", "sign-in", "sign_in"].iter().any(|word| response.path.contains(word));
    let is_ours = attempt.answer().filter(|answer| answer.app == case.app.name);
    match is_ours.and(attempt.app_status()) {
        None if is_ours.is_some_and(is_own_login) => stops(StoppedBy::Doorstep, "doorstep's login"),
        Some(401) => stops(StoppedBy::App, "the app"),
        Some(403) => {
            let line = LINK.line(Grade::Unchecked, format!("the app refuses, which need not be a login: {got}"));
            (Some(StoppedBy::App), line)
        }
        Some(200..300) if response.has_password_field() || response.was_redirected && is_at_login => {
            let line = LINK.line(Grade::Note, format!("the app shows an anonymous visitor a login page: {got}"));
            (Some(StoppedBy::App), line.advise("To try what lies behind it, run:").quote(&case.command("doctor")))
        }
        Some(200..300) => open(case, &got),
        _ => (None, LINK.line(Grade::Unchecked, format!("{got}, which does not show whether a login is required"))),
    }
}

fn open(case: &Case, got: &str) -> (Option<StoppedBy>, Line) {
    match case.app.login {
        Some(Login::Nobody) => (
            Some(StoppedBy::Nobody),
            LINK.line(Grade::Ok, format!("open to everyone, as login = \"none\" says: {got}")),
        ),
        Some(Login::App) => {
            let line = LINK.line(Grade::Unchecked, format!("login is \"app\", but no login shows: {got}"));
            let advice = "A script may add one. Look at the page in a private window, and run:";
            (None, line.advise(advice).quote(&case.command("doctor")))
        }
        _ => {
            let line = LINK.line(Grade::Risk, format!("nobody stops an anonymous visitor: {got}")).advise(
                "Give the app a login: auth.users_file, auth.forward, or cluster.middleware with login = \"traefik\". \
                 If the page asks for one by a script, set login = \"app\". If it is for everyone, set login = \"none\".",
            );
            (Some(StoppedBy::Nobody), line)
        }
    }
}
