//! Each Pi of a failover pair, from the request for its health path. The ordinary route hides which one answers.

use super::case::{Case, ask_for_credential, describe};
use super::missed::{self, is_from_doorstep};
use super::remote;
use crate::tools::report::Grade;
use crate::tools::verify::facts::{Attempt, Observation};
use crate::tools::verify::report::{Line, Link};

pub fn lines(case: &Case, [first, standby]: &[Attempt; 2]) -> [Line; 2] {
    [line(case, Link::FirstPi, first, !case.is_on_standby), line(case, Link::Standby, standby, case.is_on_standby)]
}

/// `is_own` says that the request was meant for the Pi that this runs on, if it runs on one.
fn line(case: &Case, link: Link, probe: &Attempt, is_own: bool) -> Line {
    let got = describe(&probe.response);
    let is_healthy = probe.status() == Some(200) && probe.response.body.trim() == "ok";
    match (&probe.observation, probe.status()) {
        (Observation::Arrived(_), _) if !is_own => {
            outdated(case, link, "the request for the other Pi arrived here".into())
        }
        (Observation::Arrived(arrival), _) if is_healthy => {
            link.line(Grade::Ok, format!("Traefik reaches this Pi from {}, and the app is up", arrival.peer))
        }
        (_, Some(503)) if is_from_doorstep(&probe.response) => {
            link.line(Grade::Fault, format!("the Pi answers, but its app is down: {got}"))
        }
        (Observation::Missed(change), None | Some(500..)) if is_own => match missed::refused(case, change) {
            Some(refusal) => Line { id: link, ..refusal },
            None => Line { id: link, ..missed::lost(case) },
        },
        (_, None | Some(500..)) => remote::silent(&Case { is_on_standby: link == Link::Standby, ..*case }, link, &got),
        (Observation::Missed(_), _) if is_own && is_healthy => {
            outdated(case, link, "the request for this Pi was answered by another".into())
        }
        _ if is_healthy => link.line(Grade::Ok, "its health check passes through Traefik; a run there proves the rest"),
        _ if probe.is_refused_or_redirected() && !is_from_doorstep(&probe.response) => {
            ask_for_credential(link.line(Grade::Unchecked, format!("unproven: stopped before the Pi: {got}")))
        }
        _ => {
            outdated(case, link, format!("its health check fails: {got}")).advise("Both Pis need the same health_path.")
        }
    }
}

fn outdated(case: &Case, link: Link, message: String) -> Line {
    let advice = "The live route may be older than the settings. On the first Pi, compare the two:";
    link.line(Grade::Fault, message).advise(advice).quote(&case.diff_command())
}

/// On the standby, while the first Pi takes the visitors.
pub fn waiting(case: &Case) -> Line {
    let has_login = case.running.is_some_and(|running| running.auth.is_some());
    if case.app.auth.is_some() && !has_login {
        let line = Link::ThisPi.line(Grade::Fault, "the settings have a login, but the proxy on this standby has none");
        return line.advise("Have it read its settings again:").quote(&case.reload_command());
    }
    Link::ThisPi
        .line(Grade::Unchecked, "this is the standby, so visitors go to the first Pi")
        .advise("To prove the app and its login here, stop doorstep on the first Pi, and run this again.")
}
