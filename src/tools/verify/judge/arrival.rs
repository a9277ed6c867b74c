//! What a marked request that reached this Pi shows of the route, the hop and the app.

use http::header::LOCATION;

use super::case::{Case, ask_for_credential, describe, is_own_login};
use super::missed::{advise_on_competing_route, not_allowed};
use crate::control::mark::{Answer, Arrival, Hop};
use crate::policy::host::split_url;
use crate::policy::refusal::Refusal;
use crate::proxy::upstream::Cause;
use crate::settings::Target;
use crate::tools::report::Grade;
use crate::tools::verify::facts::{Attempt, Ends, Requests};
use crate::tools::verify::report::{Line, Link};

pub fn lines(case: &Case, ends: &Ends, requests: &Requests, arrival: &Arrival) -> Vec<Line> {
    let mut lines = vec![traefik(case, ends), client_address(case, ends, arrival), hop(case, arrival.hop)];
    let misrouted = arrival.answer.as_ref().and_then(|answer| misrouted(case, arrival, answer));
    if misrouted.is_none() {
        lines.push(app(case, requests));
    }
    let arrived = || Link::ThisPi.line(Grade::Ok, format!("the request arrived from {}", arrival.peer));
    lines.push(misrouted.or_else(|| shared_with_competing_route(case, requests)).unwrap_or_else(arrived));
    lines
}

/// Whether the visitor's connection went to doorstep itself.
fn is_direct(case: &Case, ends: &Ends) -> bool {
    let is_ours = |listener: &std::net::SocketAddr| {
        let is_wildcard_here = listener.ip().is_unspecified() && ends.local.ip() == ends.remote.ip();
        listener.port() == ends.remote.port() && (listener.ip() == ends.remote.ip() || is_wildcard_here)
    };
    case.running.is_some_and(|running| running.listeners.iter().any(is_ours))
}

fn traefik(case: &Case, ends: &Ends) -> Line {
    match is_direct(case, ends) {
        true => Link::Traefik.line(Grade::Unchecked, format!("not tried, since {} is doorstep itself", ends.remote)),
        false => Link::Traefik.line(Grade::Ok, format!("{} has a route to this Pi", ends.remote)),
    }
}

/// The fault of a request that doorstep refused, or gave to another app.
fn misrouted(case: &Case, arrival: &Arrival, answer: &Answer) -> Option<Line> {
    let is_reason = |reason: &str| answer.reason.as_deref() == Some(reason);
    if is_reason(Refusal::PeerNotAllowed.explanation().reason) {
        return Some(not_allowed(&arrival.peer.to_string()));
    }
    let refusal = Refusal::ALL.into_iter().map(Refusal::explanation).find(|refusal| is_reason(refusal.reason));
    let message = match refusal.filter(|_| !is_own_login(answer)) {
        Some(refusal) if answer.status >= 500 => {
            let message = format!("doorstep answered {}: {}", answer.status, refusal.text);
            return Some(Link::ThisPi.line(Grade::Fault, message).advise("Its log has the details."));
        }
        Some(refusal) => {
            let host = arrival.host.as_ref().map(|host| format!(" for {host}")).unwrap_or_default();
            format!("doorstep refused the request{host} with {}: {}", answer.status, refusal.text)
        }
        None if answer.app != case.app.name => format!("the request arrived, but went to the app {}", answer.app),
        None => return None,
    };
    let advice = "Reload doorstep if the settings have changed, and compare the route's port with the settings:";
    Some(
        case.advise_on_stale_route(Link::ThisPi.line(Grade::Fault, message).advise(advice).quote(&case.diff_command())),
    )
}

/// The fault of a route that sends only some requests here.
fn shared_with_competing_route(case: &Case, requests: &Requests) -> Option<Line> {
    // A login in front may refuse a credential that was meant for the app, and a rate limit may refuse a repeat.
    let second = requests.with_credential.iter().filter(|attempt| !attempt.is_refused_or_redirected());
    let is_stray = |attempt: &&Attempt| attempt.arrival().is_none() && attempt.status() != Some(429);
    let stray = second.chain(&requests.repeats).find(is_stray)?;
    let message = format!("only some requests arrive, and one went elsewhere: {}", describe(&stray.response));
    Some(advise_on_competing_route(Link::ThisPi.line(Grade::Fault, message), case))
}

fn app(case: &Case, requests: &Requests) -> Line {
    let attempt = requests.furthest();
    let Some(answer) = attempt.answer() else {
        return case.app_fault(format!("the request arrived, but got no response: {}", describe(&attempt.response)));
    };
    if let Some(status @ (401 | 403)) = requests.with_credential.as_ref().and_then(Attempt::app_status) {
        return app_refuses_credential(case, status);
    }
    let Some(reason) = &answer.reason else { return app_answered(case, attempt, answer.status) };
    if is_own_login(answer) {
        let unproven = |why| Link::App.line(Grade::Unchecked, format!("unproven: doorstep's login {why}"));
        return case.app_down().unwrap_or_else(|| match requests.with_credential {
            Some(_) => unproven("refused the credential").advise("Check the credential, and auth.users."),
            None => ask_for_credential(unproven("stopped the request")),
        });
    }
    match Cause::ALL.into_iter().map(Cause::explanation).find(|failure| failure.reason == reason) {
        Some(failure) => case.app_fault(format!("{} ({})", failure.text, case.app.upstream)),
        None if answer.status >= 500 => case.app_fault(format!("doorstep answered {}: {reason}", answer.status)),
        None => Link::App.line(Grade::Unchecked, format!("unproven: doorstep answered {} ({reason})", answer.status)),
    }
}

fn app_refuses_credential(case: &Case, status: u16) -> Line {
    let line =
        Link::App.line(Grade::Unchecked, format!("unproven: the app itself refuses the credential with {status}"));
    let line = match &case.app.auth {
        Some(auth) if !auth.rules.passes_password => line.advise(
            "It may have a login of its own. If that has the same accounts, set auth.pass_password = true. Otherwise \
             send doorstep a token in Doorstep-Token, and the app its own Authorization, each with -H.",
        ),
        _ => line.advise("Pass a credential that the app accepts too."),
    };
    if status == 403 {
        line.advise("To learn whether it refuses the public name, run:").quote(&case.command("doctor"))
    } else {
        line
    }
}

fn app_answered(case: &Case, attempt: &Attempt, status: u16) -> Line {
    let got = describe(&attempt.response);
    // A middleware may dress an error up as a page of its own, but must not replace a success.
    if status < 400 && !attempt.has_mark {
        let message = format!("the app answered {status}, but the visitor got a different response: {got}");
        return Link::App.line(Grade::Fault, message).advise(
            "The route may only mirror requests to this Pi, or a middleware replaces the response. One that removes \
             the response header Doorstep-Verify would look the same.",
        );
    }
    let location = attempt.response.headers.get(LOCATION).and_then(|location| split_url(location.as_bytes()));
    let is_site_local = case.app.http.public_urls.iter().any(|site| site.authority().is_local());
    let note = |advice| Link::App.line(Grade::Note, format!("the app answers: {got}")).advise(advice);
    match status {
        300..400 if !is_site_local && location.is_some_and(|(_, host, _)| host.is_local()) => {
            case.app_fault(format!("the app sends visitors to their own machine: {got}"))
        }
        400 | 421 | 500.. => case.app_fault(format!("the app answers {status}: {got}")),
        403 => note("That is its login, or it refuses the public name. To learn which, run:")
            .quote(&case.command("doctor")),
        404 => note("If it should have a page there, see strip_prefix and the app's own base path."),
        _ if case.app.upstream.target == Target::Echo => {
            Link::App.line(Grade::Note, "doorstep's built-in echo answers, since upstream is \"echo\"")
        }
        _ => Link::App.line(Grade::Ok, format!("the app answers: {got}")),
    }
}

fn client_address(case: &Case, ends: &Ends, arrival: &Arrival) -> Line {
    let (link, client, own) = (Link::ClientAddress, arrival.client, ends.local.ip().to_canonical());
    if client == own && (client != arrival.peer || is_direct(case, ends)) {
        return link.line(Grade::Ok, format!("the visitor arrives as {client}, which is this machine"));
    }
    if client == own {
        return link.line(Grade::Unchecked, format!("the visitor arrives as {client}, which is also the peer"));
    }
    // A router that loops the request back into the LAN changes the address too, so one visit cannot show a risk.
    link.line(Grade::Note, format!("the visitor arrives as {client}, but connected from {own}"))
        .advise(
            "If that is your router or your public address, all is well. If it is a node or a pod, all visitors \
             look alike to the app. Then see trust_peers and trust_hops, and set on Traefik's Service:",
        )
        .quote("externalTrafficPolicy: Local")
}

fn hop(case: &Case, hop: Hop) -> Line {
    let link = Link::MutualTls;
    let is_required = case.app.tls.as_ref().is_some_and(|tls| tls.client_ca.is_some());
    match hop {
        Hop::MutualTls => link.line(Grade::Ok, "the hop to this Pi is mutual TLS"),
        _ if is_required => link
            .line(Grade::Fault, "tls.client_ca is set, but the peer needed no certificate")
            .advise("Reload doorstep, and check that the route has this app's port."),
        Hop::Tls => link.line(Grade::Note, "the hop to this Pi is TLS, with no client certificate"),
        Hop::Plain => link.line(Grade::Note, "the hop to this Pi is plain HTTP; `doorstep pair` sets up mutual TLS"),
    }
}
