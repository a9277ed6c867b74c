//! Getting a request to the app: which connection it takes, and when it may be sent again.

use std::time::Duration;

use http::{Request, Response};
use hyper::body::Incoming;

use super::exchange::Exchange;
use super::request_body::{RequestBody, Upload};
use crate::proxy::upstream::{Cause, Connection, Failure, SendError, dial};
use crate::settings::AppSettings;

/// Leaves the connection in the exchange, whose end closes it or gives it back.
pub async fn send(
    exchange: &mut Exchange,
    mut request: Request<RequestBody>,
    is_http2: bool,
) -> Result<Response<Incoming>, Failure> {
    let Exchange { route, upload, connection: slot, started, .. } = exchange;
    let can_repeat = upload.is_none() && request.method().is_idempotent();
    let mut pooled = if is_http2 == route.app.upstream.is_h2c { route.pool.take(can_repeat, *started) } else { None };
    let mut is_first_try = true;
    loop {
        let may_repeat = can_repeat && pooled.is_some();
        let connection = slot.insert(match pooled.take() {
            Some(connection) => connection,
            None => Box::pin(connect(&route.app, is_http2)).await?,
        });
        let answer = match route.app.timeouts.response {
            None => connection.send(request, may_repeat).await,
            Some(limit) => Box::pin(within(limit, upload.as_deref(), connection.send(request, may_repeat))).await?,
        };
        let SendError { failure, again } = match answer {
            Ok(response) => return Ok(response),
            Err(error) => *error,
        };
        request = again.filter(|_| is_first_try).ok_or(failure)?;
        is_first_try = false;
    }
}

async fn connect(app: &AppSettings, is_http2: bool) -> Result<Connection<RequestBody>, Failure> {
    Connection::open(dial::patiently(app).await?, is_http2).await
}

/// The time counts from the end of the request, so a slow upload is not the app's fault.
async fn within<T>(limit: Duration, upload: Option<&Upload>, answer: impl Future<Output = T>) -> Result<T, Failure> {
    let expiry = async {
        if let Some(upload) = upload {
            upload.ended().await;
        }
        tokio::time::sleep(limit).await;
    };
    tokio::select! {
        biased;
        answer = answer => Ok(answer),
        () = expiry => Err(Cause::ResponseTimeout.because(humantime::format_duration(limit))),
    }
}
