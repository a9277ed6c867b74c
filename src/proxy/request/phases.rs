//! A request's phases, in order.

use std::convert::Infallible;
use std::sync::Arc;

use http::header::{self, HeaderValue};
use http::request::Parts;
use http::{Request, Response};
use hyper::body::Body;
use tracing::{Instrument, debug, warn};

use super::downstream::Downstream;
use super::exchange::Exchange;
use super::handover::Handover;
use super::login::{Progress, log_in};
use super::respond::{Outcome, judge_response, respond};
use super::response_body::ResponseBody;
use super::send::send;
use crate::policy::admission::Admission;
use crate::policy::login::Identity;
use crate::policy::refusal::Refusal;
use crate::policy::request::{Decision, Forward, authorize, inspect, rewrite};
use crate::proxy::budget::{Cost, Lease, cost};
use crate::proxy::hyper_compat::small_frames::PeerBody;
use crate::proxy::marks;
use crate::proxy::snapshot::{App, Listener};
use crate::proxy::upstream::Cause;

/// hyper's service. The request counts as in flight from this call, which HTTP/2 makes before it polls the future.
/// `lease` is the HTTP/1 connection's, or the HTTP/2 stream's. `hand_over` is for HTTP/1 only.
pub fn serve(
    downstream: Arc<Downstream>,
    lease: Arc<Lease>,
    request: Request<PeerBody>,
    hand_over: impl Fn(Handover) + Send + Sync,
) -> impl Future<Output = Result<Response<ResponseBody>, Infallible>> + Send {
    let (mut head, body) = request.into_parts();
    let listener = downstream.handle.listener();
    let mut exchange = Exchange::begin(downstream, lease, listener.clone(), &head, &body);
    exchange.marked = marks::take(&mut head, &exchange.downstream.caller, &listener);
    let span = exchange.span.clone();
    async move {
        let outcome = run_phases(&mut exchange, &listener, &mut head, body, &hand_over).await;
        let outcome = outcome.unwrap_or_else(|refusal| Outcome::Refused(refusal, refused_value(refusal, &head)));
        Ok(respond(exchange, outcome, hand_over))
    }
    .instrument(span)
}

/// Each phase needs the value that the one before returns, so none can be skipped.
async fn run_phases(
    exchange: &mut Exchange,
    listener: &Listener,
    head: &mut Parts,
    mut body: PeerBody,
    hand_over: &impl Fn(Handover),
) -> Result<Outcome, Refusal> {
    let caller = exchange.downstream.caller;
    let length = if body.is_end_stream() { Some(0) } else { body.size_hint().exact() };

    // Inspect: refuse a head that is ambiguous, whichever app it is for.
    let inspected = inspect(head, length, &caller)?;

    // Route: choose the app, whose own allow-list may be narrower than the listener's.
    let (app, is_allowed) = listener.route(&inspected, exchange.peer())?;
    if listener.is_shared() {
        exchange.app = app.clone();
    }
    if !is_allowed {
        app.stats.record_refused_peer(exchange.peer());
        return Err(Refusal::PeerNotAllowed);
    }

    // Authorize: apply the app's rules, find the client, and ask for the login.
    let login_rules = app.settings.auth.as_ref().map(|auth| &auth.rules);
    let authorized = match authorize(inspected, &app.trust, &app.settings.http, login_rules)? {
        Decision::Forward(authorized) => authorized,
        Decision::Login(request) => match log_in(exchange, app, request, &mut body)? {
            Progress::Done(authorized) => authorized,
            Progress::Answered(outcome) => return Ok(outcome),
            Progress::Waiting(wait) => match wait.await {
                Ok(authorized) => authorized,
                Err(outcome) => return Ok(outcome),
            },
        },
        Decision::Health => return Ok(Box::pin(check_health(exchange)).await),
    };

    begin_in_flight(exchange, app, authorized.admission(exchange.login.as_deref()))?;

    // Rewrite: make the head that the app receives.
    let forward = rewrite(authorized).apply(head);
    app.secrets.iter().for_each(|secrets| secrets.strip(&mut head.headers, exchange.login.as_deref()));
    exchange.login.iter_mut().for_each(|pass| pass.add_identity(&mut head.headers));
    note_forwarded(exchange, app, &forward);

    // Send: get the request to the app, and the head of its response back.
    let response = send(exchange, head, body, length, &forward, hand_over).await;

    // Respond: judge that head here. `respond` then turns the outcome into what the peer gets.
    Ok(judge_response(exchange, response, &forward))
}

/// From here on the request can be revoked. What was revoked while it was being judged is refused now.
fn begin_in_flight(exchange: &mut Exchange, app: &App, admission: Admission) -> Result<(), Refusal> {
    exchange.in_flight = app.requests.begin(admission, exchange.peer(), &app.settings, &exchange.lease);
    let has_account = exchange.login.as_ref().and_then(|pass| pass.identity()).is_none_or(Identity::is_current);
    if exchange.in_flight.is_some() && has_account { Ok(()) } else { Err(Refusal::LoginRequired) }
}

async fn check_health(exchange: &mut Exchange) -> Outcome {
    let probe = cost::app_stream(exchange.app.settings.upstream.is_tls) + cost::DOWNLOAD;
    if let Err(failure) = exchange.admit(Cost::default(), probe).await {
        return Outcome::Failed(failure);
    }
    match exchange.app.upstream.probe(&exchange.app.settings).await {
        Err(failure) if failure.cause == Cause::Overloaded => Outcome::Failed(failure),
        probed => Outcome::Health(probed.map_err(|failure| failure.cause)),
    }
}

/// The value that was refused, where a setting could admit it.
fn refused_value(refusal: Refusal, head: &Parts) -> Option<Vec<u8>> {
    let field = |name| head.headers.get(name).map(HeaderValue::as_bytes);
    let value = match refusal {
        Refusal::WrongHost | Refusal::LocalHost => head.uri.host().map(str::as_bytes).or(field(header::HOST)),
        Refusal::UnknownPath | Refusal::AmbiguousPath | Refusal::GuardedPath | Refusal::UpgradeNotOpen => {
            Some(head.uri.path().as_bytes())
        }
        Refusal::ForeignOrigin => field(header::ORIGIN),
        _ => None,
    };
    value.map(Vec::from)
}

fn note_forwarded(exchange: &mut Exchange, app: &App, forward: &Forward<'_>) {
    debug!(client = %forward.client, "authorized");
    exchange.client = Some(forward.client);
    exchange.is_last = forward.is_last;
    // Traefik's health checks name no client, and would hide that all visitors look alike.
    if forward.is_client_named {
        app.stats.note_client(forward.client);
    }
    if forward.stripped_logins.0 != 0 {
        for name in app.stats.first_stripped(forward.stripped_logins).names() {
            let advice = "if a login in front sets it, list it in pass_headers and the peer in trust_peers";
            warn!(app = app.name(), peer = %exchange.peer(), "removed the login header {name}; {advice}");
        }
    }
}
