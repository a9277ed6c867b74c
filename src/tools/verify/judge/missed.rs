//! Why a marked request did not reach this Pi, and what the counts show of a `tcp` app, whose bytes carry no mark.

use std::net::SocketAddr;

use super::case::{Case, ask_for_credential, describe};
use crate::text;
use crate::tools::probe::ProbeResponse;
use crate::tools::report::Grade;
use crate::tools::verify::facts::{Change, Requests};
use crate::tools::verify::report::{Line, Link};

pub fn lines(case: &Case, front: SocketAddr, requests: &Requests, change: &Change) -> Vec<Line> {
    let attempt = requests.furthest();
    let (response, got) = (&attempt.response, describe(&attempt.response));
    let answers = |grade| Link::Traefik.line(grade, format!("{front} answers: {got}"));
    let refusal = refused(case, change);
    let mut lines = match attempt.status() {
        _ if attempt.is_refused_or_redirected() => vec![answers(Grade::Note), turned_away(case, requests)],
        Some(404) if is_traefiks_404(response) => vec![no_route(case, front, &got)],
        Some(429) => vec![answers(Grade::Unchecked).advise("A rate limit stopped the request. Try again later.")],
        // Traefik gives 500 for a failed handshake, and passes on our 400 for bytes that were not HTTP.
        None | Some(400 | 500..) if refusal.is_some() => [answers(Grade::Note)].into_iter().chain(refusal).collect(),
        Some(503) if response.body.starts_with("no available server") => vec![no_endpoint(case, front, &got)],
        Some(500) if response.body.len() <= "Internal Server Error".len() => {
            let middleware = "A 500 can also come from a middleware that cannot reach its login service.";
            vec![answers(Grade::Note), lost(case).advise(case.secret_advice()).advise(middleware)]
        }
        None | Some(502..=504) if !is_from_doorstep(response) => vec![answers(Grade::Note), lost(case)],
        _ => vec![answers(Grade::Note), answered_elsewhere(case, response)],
    };
    lines.extend(case.app_down());
    lines
}

pub fn is_traefiks_404(response: &ProbeResponse) -> bool {
    response.body.trim() == "404 page not found"
}

pub fn is_from_doorstep(response: &ProbeResponse) -> bool {
    response.headers.get("proxy-status").is_some_and(|status| status.as_bytes().starts_with(b"doorstep"))
}

/// An old pod's own login looks the same from here as a middleware.
fn turned_away(case: &Case, requests: &Requests) -> Line {
    let line = match requests.with_credential {
        Some(_) => Link::ThisPi
            .line(Grade::Unchecked, "unproven: the request with the credential was also stopped before this Pi")
            .advise("Check the credential. A redirect is never followed with one."),
        None => {
            ask_for_credential(Link::ThisPi.line(Grade::Unchecked, "unproven: the request was stopped before this Pi"))
        }
    };
    match case.expects_login_in_front() {
        true => line,
        false => line.advise("The settings name no login in front, so it may be the old pod that still answers."),
    }
}

pub fn no_route(case: &Case, front: SocketAddr, got: &str) -> Line {
    Link::Traefik
        .line(Grade::Fault, format!("{front} has no route for this URL: {got}"))
        .advise("Apply the objects from `doorstep manifests`. To see what the cluster lacks:")
        .quote(&case.diff_command())
        .advise(
            "Traefik also drops a route whose Service, Middleware or entry point is missing, and says so in its log. \
             An old pod that is written in Go would give the same 404.",
        )
}

pub fn no_endpoint(case: &Case, front: SocketAddr, got: &str) -> Line {
    let line = Link::Traefik.line(Grade::Fault, format!("the route on {front} has no endpoint: {got}"));
    line.advise("Remove the old route for this host, if it is still there, and check that ours is applied:")
        .quote(&case.diff_command())
}

/// The fault of a connection that the proxy closed while the request was under way.
pub fn refused(case: &Case, change: &Change) -> Option<Line> {
    if let Some(reason) = change.refusals.first() {
        let cause = match reason.as_str() {
            "client_certificate" => "the peer showed no client certificate that tls.client_ca admits",
            "tls" => "the TLS handshake failed",
            "unexpected_tls" => "the peer speaks TLS, but tls.cert is not set",
            "proxy_header" => "proxy_protocol is on, but the peer sent no PROXY header",
            "unexpected_proxy_header" => "the peer sent a PROXY header, but proxy_protocol is off",
            other => other,
        };
        let line = Link::ThisPi.line(Grade::Fault, format!("doorstep closed a connection just then: {cause}"));
        let advice = "Its log has the details. If the settings have changed since the route was made, compare the two:";
        return Some(line.advise(case.secret_advice()).advise(advice).quote(&case.diff_command()));
    }
    let peers = Some(text::list(change.refused_peers.iter().take(8))).filter(|peers| !peers.is_empty())?;
    Some(not_allowed(&peers))
}

pub fn not_allowed(peers: &str) -> Line {
    Link::ThisPi.line(Grade::Fault, format!("doorstep refused {peers} just then: not on the allow-list")).advise(
        "If that is a node of the cluster, as `kubectl get nodes -o wide` shows, add it to `allow` and reload. Any \
         other peer was rightly refused.",
    )
}

/// Nothing at all came to the proxy's listeners.
pub fn lost(case: &Case) -> Line {
    let running = case.running.map(|running| (text::list(&running.listeners), running.waiting.join("; ")));
    let moved = case.running.and_then(|running| running.missing_address());
    let moved = moved.map(|address| format!(", and {}", address.describe_missing())).unwrap_or_default();
    let line = |message| Link::ThisPi.line(Grade::Fault, message);
    match running.unwrap_or_default() {
        (listeners, _) if !listeners.is_empty() => {
            let advice = "The cluster has another address or port for this Pi, or a firewall is in the way. Compare \
                          its address with the settings:";
            let line =
                line(format!("nothing arrived at {listeners}{moved}")).advise(advice).quote(&case.diff_command());
            let first = match (&case.app.cluster.external_name, case.app.cluster.address) {
                (Some(name), _) => return line.advise(format!("If the Pi's address has changed, point {name} at it.")),
                (None, Some(_)) => "correct cluster.address, and ",
                (None, None) => "",
            };
            line.advise(format!("If the Pi's address has changed, {first}apply only the addresses:"))
                .quote(&case.slice_command())
        }
        (_, waiting) => line(format!("doorstep does not listen for this app. {waiting}").trim_end().to_owned())
            .advise("To learn why, run:")
            .quote(&case.command("doctor")),
    }
}

pub fn answered_elsewhere(case: &Case, response: &ProbeResponse) -> Line {
    let who = if is_from_doorstep(response) { "another doorstep" } else { "something else" };
    let line = Link::ThisPi.line(Grade::Fault, format!("{who} answers in the app's place: the request never arrived"));
    advise_on_competing_route(line, case)
}

pub fn advise_on_competing_route(line: Line, case: &Case) -> Line {
    case.advise_on_stale_route(line.advise("Most often the old pod still has a route or an endpoint for this host."))
        .advise("Remove the old one, and check that ours is applied:")
        .quote(&case.diff_command())
        .advise("A cache in front, or a middleware that removes the header Doorstep-Verify, would look the same.")
}

pub fn of_tcp_app(case: &Case, front: SocketAddr, change: &Change) -> [Line; 3] {
    let this_pi = match change.accepted {
        1.. if change.refusals.is_empty() => Link::ThisPi
            .line(Grade::Unchecked, "a connection arrived just then, but in tcp mode it cannot be identified as ours"),
        _ => refused(case, change).unwrap_or_else(|| {
            let other_causes = "A missing route, another entry point or a MiddlewareTCP would look the same.";
            lost(case).advise(other_causes)
        }),
    };
    let app = case.app_down().unwrap_or_else(|| {
        let line = Link::App.line(Grade::Unchecked, "unproven: verify speaks only HTTP, and sent the app nothing");
        line.advise("Try it, and its login, with the app's own client.")
    });
    [Link::Traefik.line(Grade::Note, format!("{front} accepts connections")), this_pi, app]
}
