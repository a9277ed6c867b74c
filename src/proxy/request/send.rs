//! The send phase: which connection to the app a request takes, and when it may be sent again.

use std::time::Duration;

use http::{Request, Response};
use hyper::body::Incoming;
use tracing::debug;

use super::exchange::Exchange;
use crate::policy::request::Forward;
use crate::proxy::body::{RequestBody, Upload};
use crate::proxy::upstream::{Cause, Failure, SendError};

/// Leaves the connection in the exchange, whose end closes it or gives it back to the pool.
pub async fn send(
    exchange: &mut Exchange,
    mut request: Request<RequestBody>,
    forward: &Forward<'_>,
) -> Result<Response<Incoming>, Failure> {
    let Exchange { app, upload, connection: slot, started, .. } = exchange;
    let is_h2c_app = app.settings.upstream.is_h2c;
    // HTTP/2 has no upgrades, and an h2c app that offers WebSockets speaks HTTP/1.1 too.
    let is_http2 = is_h2c_app && forward.upgrade.is_none();
    let can_repeat = upload.is_none() && request.method().is_idempotent();
    let mut pooled = if is_http2 == is_h2c_app { app.upstream.pool.take(can_repeat, *started) } else { None };
    let mut is_first_try = true;
    loop {
        let may_repeat = can_repeat && pooled.is_some();
        debug!(upstream = %app.settings.upstream, pooled = pooled.is_some(), "sending to the app");
        let connection = slot.insert(match pooled.take() {
            Some(connection) => connection,
            None => Box::pin(app.upstream.connect_http(&app.settings, is_http2)).await?,
        });
        let sent = match app.settings.timeouts.response {
            None => connection.send(request, may_repeat).await,
            Some(limit) => Box::pin(within(limit, upload.as_deref(), connection.send(request, may_repeat))).await?,
        };
        let SendError { failure, again } = match sent {
            Ok(response) => return Ok(response),
            Err(error) => *error,
        };
        request = again.filter(|_| is_first_try).ok_or(failure)?;
        is_first_try = false;
    }
}

/// `response_timeout` counts from the end of the request, since a slow upload is not the app's fault.
async fn within<T>(limit: Duration, upload: Option<&Upload>, response: impl Future<Output = T>) -> Result<T, Failure> {
    let expiry = async {
        if let Some(upload) = upload {
            upload.ended().await;
        }
        tokio::time::sleep(limit).await;
    };
    tokio::select! {
        biased;
        response = response => Ok(response),
        () = expiry => Err(Cause::ResponseTimeout.because(humantime::format_duration(limit))),
    }
}
