//! One HTTP request: judged, sent to the app, and answered.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use http::header::{self, HeaderValue};
use http::request::Parts;
use http::{Method, Request, Response, StatusCode};
use hyper::body::{Body, Incoming};
use tracing::warn;

use super::answer::{explained, note_refusal, plain_text};
use super::exchange::Exchange;
use super::request_body::{RequestBody, Upload};
use super::response_body::ResponseBody;
use super::send::send;
use super::{Route, Session};
use crate::policy::refusal::Refusal;
use crate::policy::request::{self, Forward, Verdict};
use crate::policy::response::{self, Answer};
use crate::proxy::upstream::{Cause, Failure, dial};
use crate::sync::lock;

/// How a request ends. It alone decides the status, the log line and the metric.
enum Outcome {
    Answered(Response<Incoming>, Answer),
    /// With the value that was refused, where a setting could admit it.
    Refused(Refusal, Option<Vec<u8>>),
    Failed(Failure),
    Health {
        is_up: bool,
    },
}

/// The request counts as in flight from this call, which HTTP/2 makes before it polls the future.
pub fn handle(
    session: Arc<Session>,
    request: Request<Incoming>,
) -> impl Future<Output = Result<Response<ResponseBody>, Infallible>> + Send {
    let (head, body) = request.into_parts();
    let mut exchange = Exchange::begin(session, &head);
    async move {
        let is_head = head.method == Method::HEAD;
        let outcome = forward(&mut exchange, head, body).await;
        Ok(conclude(exchange, outcome, is_head))
    }
}

async fn forward(exchange: &mut Exchange, mut head: Parts, incoming: Incoming) -> Outcome {
    let route = exchange.route.clone();
    let length = if incoming.is_end_stream() { Some(0) } else { incoming.size_hint().exact() };
    let mut body = RequestBody::default();
    if length != Some(0) {
        let upload;
        (body, upload) = RequestBody::new(incoming, route.clone(), exchange.session().clone());
        exchange.upload = Some(upload);
    }
    let forward = match request::judge(&mut head, length, &exchange.session().caller, &route.trust, &route.app.http) {
        Ok(Verdict::Forward(forward)) => forward,
        Ok(Verdict::Health) => return Outcome::Health { is_up: Box::pin(dial::probe(&route.app)).await.is_ok() },
        Err(refusal) => return Outcome::Refused(refusal, refused_value(refusal, &head)),
    };
    exchange.client = Some(forward.client);
    exchange.session().is_closing.store(forward.is_last, Relaxed);
    take_note(&route, exchange.session(), &forward);

    // HTTP/2 has no upgrades, and an h2c app that offers WebSockets speaks HTTP/1.1 too.
    let is_http2 = route.app.upstream.is_h2c && forward.upgrade.is_none();
    match send(exchange, Request::from_parts(head, body), is_http2).await {
        Ok(response) => {
            let (mut head, body) = response.into_parts();
            match response::judge(&mut head, &forward, &route.app.http) {
                Answer::UnaskedSwitch => Outcome::Failed(Cause::Protocol.because("a 101 that nobody asked for")),
                Answer::UnknownCoding => Outcome::Failed(Cause::Protocol.because("an unknown transfer coding")),
                answer => Outcome::Answered(Response::from_parts(head, body), answer),
            }
        }
        Err(failure) => match exchange.upload.as_ref().and_then(|upload| upload.refusal()) {
            Some(refusal) => Outcome::Refused(refusal, None),
            None => Outcome::Failed(failure),
        },
    }
}

fn refused_value(refusal: Refusal, head: &Parts) -> Option<Vec<u8>> {
    let field = |name| head.headers.get(name).map(HeaderValue::as_bytes);
    let value = match refusal {
        Refusal::WrongHost | Refusal::LocalHost => head.uri.host().map(str::as_bytes).or(field(header::HOST)),
        Refusal::ForeignOrigin => field(header::ORIGIN),
        _ => None,
    };
    value.map(Vec::from)
}

fn take_note(route: &Route, session: &Session, forward: &Forward<'_>) {
    // Traefik's health checks name no client, and would hide that all visitors look alike.
    if forward.is_client_named {
        route.stats.note_client(forward.client);
    }
    if forward.stripped_logins.0 != 0 {
        for name in route.stats.first_stripped(forward.stripped_logins).names() {
            let advice = "if a login in front sets it, list it in pass_headers and the peer in trust_peers";
            warn!(app = route.app.name, peer = %session.link.peer, "removed the login header {name}; {advice}");
        }
    }
}

fn conclude(mut exchange: Exchange, outcome: Outcome, is_head: bool) -> Response<ResponseBody> {
    let (mut response, reason) = match outcome {
        Outcome::Answered(response, answer) => return pass_on(exchange, response, answer),
        Outcome::Refused(refusal, got) => {
            note_refusal(&exchange.route, exchange.session().link.peer, refusal, got.as_deref());
            // What follows a CONNECT may be the first bytes of the tunnel that it expected.
            exchange.session().has_unread_body.fetch_or(refusal == Refusal::Connect, SeqCst);
            (explained(refusal.explanation()), refusal.explanation().reason)
        }
        Outcome::Failed(failure) => {
            exchange.route.note_failure(&failure);
            (explained(failure.cause.explanation()), failure.cause.explanation().reason)
        }
        Outcome::Health { is_up: true } => (plain_text(StatusCode::OK, "ok\n".into()), "health"),
        Outcome::Health { is_up: false } => {
            let mut explanation = Cause::Refused.explanation();
            explanation.status = StatusCode::SERVICE_UNAVAILABLE;
            (explained(explanation), "health")
        }
    };
    exchange.reason = Some(reason);
    exchange.answer_with(&mut response);
    response.map(|text| ResponseBody::own(if is_head { String::new() } else { text }, exchange))
}

fn pass_on(mut exchange: Exchange, mut response: Response<Incoming>, answer: Answer) -> Response<ResponseBody> {
    exchange.answer_with(&mut response);
    match answer {
        Answer::Switch => {
            *lock(&exchange.session().switch) = Some(hyper::upgrade::on(&mut response));
            exchange.connection = None;
        }
        Answer::Endless => exchange.busy.mark_endless(),
        _ => {}
    }
    // A small upload is written whole even if the app never reads it, so there only the status tells.
    let status = response.status();
    let is_refused = |upload: &Arc<Upload>| status.is_client_error() || status.is_server_error() && !upload.is_whole();
    let is_refused_upload = exchange.upload.as_ref().is_some_and(is_refused);
    response.map(|body| ResponseBody::from_app(body, exchange, is_refused_upload && answer == Answer::UntilClose))
}
