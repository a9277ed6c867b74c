//! The respond phase: from how a request ended to the response that the peer gets.

use bytes::Bytes;
use http::response::Parts;
use http::{Response, StatusCode, Version};
use tracing::debug;

use super::download::Download;
use super::exchange::Exchange;
use super::handover::{AppEnd, Handover};
use super::own_response::{explained, note_refusal, plain_text, refusal_of, unavailable};
use super::response_body::ResponseBody;
use crate::policy::fields::asks_for_connection_login;
use crate::policy::refusal::Refusal;
use crate::policy::request::Forward;
use crate::policy::response::{self, ResponseShape};
use crate::proxy::budget::cost;
use crate::proxy::relay::LARGE_BODY;
use crate::proxy::upstream::{Cause, Failure};

/// How a request ends. It alone decides the status, the log line and the metric.
pub enum Outcome {
    /// The head of the app's own response. Its body is still in the exchange's connection.
    Forwarded(Parts, ResponseShape),
    /// With the value that was refused, where a setting could admit it.
    Refused(Refusal, Option<Vec<u8>>),
    /// A forward-auth service's own refusal.
    Denied(Box<Response<Bytes>>),
    /// A response of the login's own, and what the log calls it.
    Answered(Box<Response<String>>, &'static str),
    /// The app failed us. This becomes a 502, a 504 or its `unavailable_page`.
    Failed(Failure),
    /// The answer to `health_path`.
    Health(Result<(), Cause>),
}

pub fn judge_response(exchange: &mut Exchange, sent: Result<Parts, Failure>, forward: &Forward<'_>) -> Outcome {
    // A refused upload aborts the app's connection, which is no fault of the app's.
    let mut head = match (exchange.upload_refusal(), sent) {
        (Some(refusal), _) => return Outcome::Refused(refusal, None),
        (None, Err(failure)) => return Outcome::Failed(failure),
        (None, Ok(head)) => head,
    };
    debug!(status = head.status.as_u16(), "the app responded");
    if asks_for_connection_login(&head.headers) {
        exchange.listener.stats().note_connection_login();
    }
    match response::judge(&mut head, forward, &exchange.app.settings.http) {
        ResponseShape::UnaskedSwitch => Outcome::Failed(Cause::Protocol.because("a 101 that nobody asked for")),
        ResponseShape::UnknownCoding => Outcome::Failed(Cause::Protocol.because("an unknown transfer coding")),
        ResponseShape::Switch if exchange.upload.as_ref().is_some_and(|upload| !upload.is_sent()) => {
            Outcome::Failed(Cause::Protocol.because("a 101 before the app had taken the request's body"))
        }
        shape => Outcome::Forwarded(head, shape),
    }
}

/// The length of a response's body, if it goes through the relay. A response to HEAD, a 204 and a 304 have none.
fn relayed_length(exchange: &Exchange) -> Option<u64> {
    let length =
        exchange.connection.as_ref()?.remaining().filter(|&length| length >= LARGE_BODY && exchange.may_leave_hyper)?;
    exchange.upload.as_ref().is_none_or(|upload| upload.is_sent()).then_some(length)
}

pub fn respond(mut exchange: Exchange, outcome: Outcome, hand_over: impl Fn(Handover)) -> Response<ResponseBody> {
    let (response, reason) = match outcome {
        Outcome::Forwarded(head, shape) => return pass_on(exchange, head, shape, hand_over),
        Outcome::Refused(refusal, got) => {
            note_refusal(&exchange.app, exchange.peer(), exchange.client, refusal, got.as_deref());
            // What follows a CONNECT may be the first bytes of the tunnel that it expected.
            exchange.has_unsent_body |= refusal == Refusal::Connect;
            (refusal_of(&exchange.app, refusal), refusal.explanation().reason)
        }
        Outcome::Denied(response) => {
            note_refusal(&exchange.app, exchange.peer(), exchange.client, Refusal::AuthDenied, None);
            return respond_in_place(exchange, *response, Refusal::AuthDenied.explanation().reason);
        }
        Outcome::Answered(response, reason) => (*response, reason),
        Outcome::Failed(failure) => {
            debug!("{failure}");
            exchange.app.note_failure(&failure);
            let explanation = failure.cause.explanation();
            if let Some(page) =
                exchange.app.unavailable_page.clone().filter(|_| exchange.wants_page && failure.cause.is_outage())
            {
                return respond_in_place(exchange, unavailable(page, explanation), explanation.reason);
            }
            (explained(explanation), explanation.reason)
        }
        Outcome::Health(Ok(())) => (plain_text(StatusCode::OK, "ok\n".into()), "health"),
        Outcome::Health(Err(cause)) => {
            let mut explanation = if cause.is_of_tls() { cause } else { Cause::Refused }.explanation();
            explanation.status = StatusCode::SERVICE_UNAVAILABLE;
            (explained(explanation), "health")
        }
    };
    respond_in_place(exchange, response.map(Bytes::from), reason)
}

/// Gives the peer a response of our own, in place of the app's.
fn respond_in_place(
    mut exchange: Exchange,
    mut response: Response<Bytes>,
    reason: &'static str,
) -> Response<ResponseBody> {
    exchange.connection = None;
    exchange.upload.iter().for_each(|upload| upload.abort());
    exchange.reason = Some(reason);
    exchange.begin_response(&mut response);
    response.map(|text| ResponseBody::own(if exchange.is_head { Bytes::new() } else { text }, exchange))
}

fn pass_on(
    mut exchange: Exchange,
    head: Parts,
    shape: ResponseShape,
    hand_over: impl Fn(Handover),
) -> Response<ResponseBody> {
    let mut response = Response::from_parts(head, ());
    exchange.begin_response(&mut response);
    match shape {
        ResponseShape::Switch => {
            exchange.lease.allow_silence();
            if let Some(stream) = exchange.connection.take().and_then(|connection| connection.into_stream()) {
                let (charge, slot, in_flight) =
                    (exchange.charge.take(), exchange.slot.take(), exchange.in_flight.take());
                hand_over(Handover::Tunnel(Box::new(AppEnd {
                    app: exchange.app.clone(),
                    stream,
                    charge,
                    slot,
                    in_flight,
                })));
            }
        }
        ResponseShape::Endless => {
            exchange.work.mark_endless();
            exchange.lease.allow_silence();
            // Like a tunnel, an HTTP/1 connection is from now on charged for its buffers only while they are full.
            if let Some(charge) = exchange.charge.as_mut().filter(|_| exchange.version != Version::HTTP_2) {
                charge.shrink_by(cost::DOWNLOAD);
            }
        }
        _ => {}
    }
    if let Some(length) = relayed_length(&exchange) {
        hand_over(Handover::Download(Box::new(Download::new(length, exchange))));
        return response.map(|()| ResponseBody::relayed(length));
    }
    // A small upload is written whole even if the app never reads it, so there only the status tells.
    let status = response.status();
    let is_refused_upload = (exchange.upload.as_ref())
        .is_some_and(|upload| matches!(status.as_u16(), 300..500) || status.is_server_error() && !upload.is_whole());
    let ends_with_reset = is_refused_upload && shape == ResponseShape::UntilClose;
    response.map(|()| ResponseBody::from_app(exchange, ends_with_reset))
}
