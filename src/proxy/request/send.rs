//! The send phase: room in the budget, a connection to the app, and when a request may be sent again.

use std::future::poll_fn;
use std::pin::pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use http::header::{EXPECT, HOST};
use http::{StatusCode, Version, request, response};
use tokio::time::{Instant, sleep_until, timeout};
use tracing::{debug, info};

use super::exchange::Exchange;
use super::handover::Handover;
use super::room::{head_cost, unless_shed};
use super::upload::{Upload, UploadPlan};
use crate::policy::accept::accepts_html;
use crate::policy::fields::{has_connection_login, has_token};
use crate::policy::request::Forward;
use crate::policy::response::{clean_extra_fields, translate};
use crate::proxy::budget::{Cost, cost};
use crate::proxy::hyper_compat::small_frames::PeerBody;
use crate::proxy::relay::LARGE_BODY;
use crate::proxy::upstream::{Cause, Connection, ConnectionKind, Failure, Retry, SendError, is_interim};

/// A tunnel opens only once the request's body is written, so a 101 waits this long for that.
const UPGRADE_BODY_TIMEOUT: Duration = Duration::from_secs(1);

/// Leaves the connection in the exchange, whose end closes it or gives it back to the pool. `length` is the body's.
pub async fn send(
    exchange: &mut Exchange,
    head: &mut request::Parts,
    body: PeerBody,
    length: Option<u64>,
    forward: &Forward<'_>,
    hand_over: &impl Fn(Handover),
) -> Result<response::Parts, Failure> {
    let settings = &exchange.app.settings;
    let kind = ConnectionKind {
        // HTTP/2 has no upgrades, and an h2c app that offers WebSockets speaks HTTP/1.1 too.
        is_http2: settings.upstream.is_h2c && forward.upgrade.is_none(),
        server_name: settings.upstream_tls.as_ref().and_then(|tls| tls.name_for(head.headers.get(HOST)?.as_bytes())),
    };
    let (held, wanted) = costs(exchange, head, length, kind.is_http2);
    exchange.admit(held, wanted).await?;
    let is_http11 = exchange.version == Version::HTTP_11;
    // Only for HTTP/1.1 with a known framing can we tell, without hyper, whether the peer's connection is kept.
    exchange.may_leave_hyper = is_http11 && !kind.is_http2 && forward.upgrade.is_none() && length.is_some();
    exchange.has_unsent_body = length != Some(0);
    exchange.has_connection_login = has_connection_login(&head.headers);
    exchange.wants_page = exchange.app.unavailable_page.is_some() && accepts_html(&head.headers);
    let plan = exchange.has_unsent_body.then(|| {
        let expects_continue = is_http11 && has_token(&head.headers, &EXPECT, "100-continue");
        let may_relay = exchange.may_leave_hyper && length >= Some(LARGE_BODY);
        Box::new(UploadPlan { body, length, expects_continue, may_relay })
    });
    let lease = exchange.lease.clone();
    unless_shed(&lease, pin!(send_with_retry(exchange, head, plan, &kind, forward, hand_over))).await?
}

/// What the request holds already, and all that it may need on top.
fn costs(exchange: &Exchange, head: &request::Parts, length: Option<u64>, is_http2: bool) -> (Cost, Cost) {
    let window = exchange.lease.share.budget.stream_window();
    let in_window = if exchange.version == Version::HTTP_2 { length.unwrap_or(u64::MAX).min(window.into()) } else { 0 };
    let connection = cost::app_connection(is_http2.then_some(window), exchange.app.settings.upstream.is_tls);
    let bodies = cost::DOWNLOAD + cost::UPLOAD.times((length != Some(0)).into());
    (head_cost(Some(&head.uri), &head.headers) + Cost::bytes(in_window), connection + bodies)
}

async fn send_with_retry(
    exchange: &mut Exchange,
    head: &mut request::Parts,
    mut plan: Option<Box<UploadPlan>>,
    kind: &ConnectionKind,
    forward: &Forward<'_>,
    hand_over: &impl Fn(Handover),
) -> Result<response::Parts, Failure> {
    if exchange.wants_page && exchange.app.upstream.is_long_down(&exchange.app.settings) {
        Box::pin(exchange.app.upstream.recheck(&exchange.app.settings)).await?;
    }
    let limit = exchange.app.settings.timeouts.response;
    if exchange.app.upstream.has_queue() {
        exchange.slot = Box::pin(within(limit, None, exchange.app.upstream.queue())).await?;
        exchange.has_waited = true;
    }
    let can_repeat = plan.is_none() && head.method.is_idempotent();
    let expects_continue = plan.as_ref().is_some_and(|plan| plan.expects_continue);
    let pinned = exchange.app.upstream.pinned.take(exchange.visitor(), kind);
    exchange.has_connection_login |= pinned.is_some();
    let mut reused = pinned.or_else(|| exchange.app.upstream.pool.take(kind, can_repeat, exchange.now()));
    loop {
        let (app, is_reused) = (&exchange.app, reused.is_some());
        debug!(upstream = %app.settings.upstream, pooled = is_reused, "sending to the app");
        let mut connection = match reused.take() {
            Some(connection) => connection,
            None => Box::pin(app.upstream.connect_http(&app.settings, kind, exchange.started.into())).await?,
        };
        let sent = match start(exchange, &mut connection, head, &mut plan, hand_over) {
            Ok(()) => {
                let (exchange, connection) = (&*exchange, &mut *connection);
                let response = poll_fn(|cx| poll_response(cx, exchange, connection, head, forward, expects_continue));
                match limit {
                    None => response.await,
                    Some(_) => Box::pin(within(limit, exchange.upload.as_ref(), response)).await?,
                }
            }
            Err(error) => Err(error),
        };
        match sent {
            Ok(response) => {
                exchange.connection = Some(connection);
                if let Some(upload) = exchange.upload.as_ref().filter(|_| response.status.is_informational()) {
                    let _ = Box::pin(timeout(UPGRADE_BODY_TIMEOUT, upload.ended())).await;
                }
                return Ok(response);
            }
            Err(SendError { retry: Retry::Always, .. }) if is_reused => {}
            Err(SendError { retry: Retry::IfIdempotent, .. }) if is_reused && can_repeat => {}
            Err(error) => return Err(error.failure),
        }
    }
}

/// Begins the request on this connection. The upload's plan is used up only if that works.
fn start(
    exchange: &mut Exchange,
    connection: &mut Connection,
    head: &mut request::Parts,
    plan: &mut Option<Box<UploadPlan>>,
    hand_over: &impl Fn(Handover),
) -> Result<(), SendError> {
    let Some(writer) = connection.start(head, plan.as_ref().map_or(Some(0), |plan| plan.length))? else {
        return Ok(());
    };
    let plan = plan.take().expect("only a request with a body gets a writer");
    // It cannot be sent again, so the head need not keep hyper's read buffer alive.
    (head.uri, head.headers) = Default::default();
    let (upload, task) =
        Upload::start(*plan, writer, exchange.app.clone(), exchange.lease.clone(), exchange.work.another());
    (exchange.upload, exchange.has_unsent_body) = (Some(upload), false);
    match task {
        Some(task) if exchange.version == Version::HTTP_2 => task.spawn(),
        Some(task) => hand_over(Handover::Upload(task)),
        None => {}
    }
    Ok(())
}

/// The head of the final response. Each 1xx before it is dealt with here.
fn poll_response(
    cx: &mut Context<'_>,
    exchange: &Exchange,
    connection: &mut Connection,
    request: &mut request::Parts,
    forward: &Forward<'_>,
    expects_continue: bool,
) -> Poll<Result<response::Parts, SendError>> {
    loop {
        let head = ready!(connection.poll_head(cx, &mut request.headers))?;
        match &exchange.upload {
            _ if !is_interim(head.status) => return Poll::Ready(Ok(head)),
            // hyper sends the peer its 100 when the body is first read.
            Some(upload) if expects_continue && head.status == StatusCode::CONTINUE => upload.proceed(),
            _ => pass_on_interim(exchange, head, forward),
        }
    }
}

#[cold]
fn pass_on_interim(exchange: &Exchange, mut head: response::Parts, forward: &Forward<'_>) {
    let (app, status) = (&exchange.app, head.status);
    if exchange.version == Version::HTTP_11 {
        clean_extra_fields(&mut head.headers);
        if let Some((upstream, public)) = app.settings.http.upstream_site.as_ref().zip(forward.site) {
            translate(&mut head.headers, upstream, public, public);
        }
        exchange.downstream.insertions.add_interim(status, &head.headers);
    } else if status != StatusCode::CONTINUE && app.stats.is_first_dropped_interim() {
        let status = status.as_u16();
        info!(app = app.name(), "dropped the app's {status}, since only an HTTP/1.1 peer can be sent a 1xx response");
    }
}

/// `response_timeout` runs while it is the app's turn, to take more of the upload or to respond. A slow peer is not
/// the app's fault.
async fn within<T>(
    limit: Option<Duration>,
    upload: Option<&Upload>,
    app: impl Future<Output = T>,
) -> Result<T, Failure> {
    let Some(limit) = limit else { return Ok(app.await) };
    let started = Instant::now();
    let deadline = || {
        let since = upload.map_or(Some(started), Upload::waiting_for_app_since);
        since.map_or_else(Instant::now, |since| since.max(started)) + limit
    };
    let expiry = async {
        while Instant::now() < deadline() {
            sleep_until(deadline()).await;
        }
    };
    tokio::select! {
        biased;
        result = app => Ok(result),
        () = expiry => Err(Cause::ResponseTimeout.because(humantime::format_duration(limit))),
    }
}
