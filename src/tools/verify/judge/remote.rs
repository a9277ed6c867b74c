//! What the responses alone show, where no proxy is here to say that a request arrived.

use std::net::SocketAddr;

use super::anonymous::is_open_path;
use super::case::{Case, ask_for_credential, describe};
use super::missed::{is_from_doorstep, is_traefiks_404, no_endpoint, no_route};
use crate::settings::Login;
use crate::tools::report::Grade;
use crate::tools::verify::facts::{Attempt, Requests};
use crate::tools::verify::report::{Line, Link, StoppedBy};

pub fn lines(case: &Case, front: SocketAddr, requests: &Requests) -> Vec<Line> {
    let attempt = requests.furthest();
    let (response, got) = (&attempt.response, describe(&attempt.response));
    let answers = Link::Traefik.line(Grade::Note, format!("{front} answers: {got}"));
    let unproven =
        |what: &str| Link::ThisPi.line(Grade::Unchecked, format!("{what}, but only a run on the Pi proves which"));
    match attempt.status() {
        Some(404) if is_traefiks_404(response) => vec![no_route(case, front, &got)],
        Some(503) if response.body.starts_with("no available server") && case.app.cluster.standby.is_none() => {
            vec![no_endpoint(case, front, &got)]
        }
        Some(401 | 403 | 429) if is_from_doorstep(response) => {
            let app = Link::App.line(Grade::Unchecked, "unproven: doorstep's login stopped the request");
            vec![answers, unproven("a doorstep answers"), ask_for_credential(app)]
        }
        Some(_) if is_from_doorstep(response) => {
            vec![
                answers,
                unproven("a doorstep answers"),
                app_fault(format!("doorstep answers in the app's place: {got}")),
            ]
        }
        None | Some(502..=504) => vec![answers, silent(case, Link::ThisPi, &got)],
        Some(400 | 421 | 500..) => {
            let fault = app_fault(format!("the app, or Traefik's connection to the Pi, fails: {got}"));
            vec![answers, fault.advise(case.secret_advice())]
        }
        _ if attempt.is_refused_or_redirected() => {
            let why = "unproven: Traefik's login also responds like this while the Pi is off";
            vec![answers, ask_for_credential(Link::ThisPi.line(Grade::Unchecked, why))]
        }
        _ => vec![
            answers,
            unproven("some machine answers"),
            Link::App.line(Grade::Note, format!("an app answers: {got}")),
        ],
    }
}

fn app_fault(message: String) -> Line {
    Link::App.line(Grade::Fault, message).advise("To learn why, run `doorstep doctor` on the Pi.")
}

pub fn silent(case: &Case, link: Link, got: &str) -> Line {
    link.line(Grade::Fault, format!("the Pi does not answer: {got}"))
        .advise("It may be off or have another address, or doorstep is stopped or refuses the node.")
        .advise(case.secret_advice())
}

/// Who stopped the anonymous request, if that shows. `None` if the route failed before any login could act.
pub fn anonymous(case: &Case, attempt: &Attempt) -> Option<(Option<StoppedBy>, Line)> {
    let (link, got) = (Link::AnonymousAccess, describe(&attempt.response));
    let needs_login = case.expects_login_in_front() || case.app.auth.is_some() && !is_open_path(case, attempt);
    Some(match attempt.status()? {
        401 | 403 => {
            let stopped_by = is_from_doorstep(&attempt.response).then_some(StoppedBy::Doorstep);
            (stopped_by, link.line(Grade::Ok, format!("an anonymous visitor is stopped: {got}")))
        }
        200..300 if needs_login && !attempt.response.has_password_field() => {
            let line =
                link.line(Grade::Fault, format!("the settings have a login, but an anonymous visitor got in: {got}"));
            (Some(StoppedBy::Nobody), case.advise_on_stale_route(line))
        }
        200..300 if case.app.login == Some(Login::Nobody) => (
            Some(StoppedBy::Nobody),
            link.line(Grade::Ok, format!("open to everyone, as login = \"none\" says: {got}")),
        ),
        200..=399 => (None, link.line(Grade::Unchecked, format!("{got}; only a run on the Pi can tell who answered"))),
        _ => return None,
    })
}
