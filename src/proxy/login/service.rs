//! The client of a forward-auth service.

use std::future::poll_fn;
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::{Duration, Instant};

use http::header::{CONTENT_LENGTH, HeaderMap};
use http::response::Parts;
use http::{StatusCode, Version};
use tokio::time::timeout;

use super::service_probe::Endpoint;
use crate::policy::MAX_HEAD_BYTES;
use crate::policy::refusal::Refusal;
use crate::proxy::budget::{Charge, Cost, Share, cost};
use crate::proxy::upstream::{Cause, Connection, ConnectionKind, Failure, Pool, Retry};
use crate::settings::{AppSettings, ForwardAuth, Target};
use crate::sync::lock;
use crate::tls::client::ServerTrust;

/// How long one check of Traefik's trust covers new connections, so that a burst of them needs only one.
const TRUST_CHECK_LIFETIME: Duration = Duration::from_secs(1);
/// Room for a login page. A refusal is held whole, so that a service which stalls never leaves half an answer.
const MAX_BODY_BYTES: usize = 256 << 10;

pub struct Service {
    pub settings: ForwardAuth,
    pub pool: Arc<Pool>,
    app: Arc<AppSettings>,
    endpoint: Endpoint,
    /// When Traefik's trust was last checked, and whether it was found missing.
    trust_check: tokio::sync::Mutex<Option<(Instant, bool)>>,
    share: Arc<Share>,
    /// Why the latest question got no usable answer, if it did not.
    last_error: Mutex<Option<String>>,
}

pub struct Answer {
    pub head: Parts,
    pub body: Vec<u8>,
}

pub enum ServiceError {
    /// The service is behind a Traefik that does not trust this machine.
    Untrusted,
    Failed(Failure),
}

impl From<Failure> for ServiceError {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl Service {
    /// `trust` is `Some` for an `https://` service.
    pub fn new(
        settings: &ForwardAuth,
        app: &Arc<AppSettings>,
        trust: Option<ServerTrust>,
        share: &Arc<Share>,
    ) -> Result<Self, String> {
        Ok(Self {
            settings: settings.clone(),
            pool: Pool::new(share),
            app: app.clone(),
            endpoint: Endpoint::new(&settings.url, trust).map_err(|fault| fault.to_string())?,
            trust_check: None.into(),
            share: share.clone(),
            last_error: Mutex::default(),
        })
    }

    pub fn connection_cost(&self) -> Cost {
        cost::app_connection(None, self.settings.url.address.is_tls) + cost::DOWNLOAD
    }

    /// `held` grows with the answer. `auth.timeout` covers all of it.
    pub async fn ask(&self, headers: HeaderMap, held: &mut Charge) -> Result<Answer, ServiceError> {
        let limit = self.settings.timeout;
        let late = |_| Cause::ResponseTimeout.because(format!("no answer in {}", humantime::format_duration(limit)));
        let answer = timeout(limit, self.exchange(headers, held)).await.unwrap_or_else(|error| Err(late(error).into()));
        *lock(&self.last_error) = match &answer {
            Ok(Answer { head, .. }) => head.status.is_server_error().then(|| format!("it answered {}", head.status)),
            Err(ServiceError::Untrusted) => Some(Refusal::AuthUntrusted.explanation().text.into()),
            Err(ServiceError::Failed(failure)) => Some(failure.detail.clone()),
        };
        answer
    }

    pub fn last_error(&self) -> Option<String> {
        lock(&self.last_error).clone()
    }

    async fn exchange(&self, headers: HeaderMap, held: &mut Charge) -> Result<Answer, ServiceError> {
        let (request, ()) = self.endpoint.request(headers).into_parts();
        let mut pooled = self.pool.take(&ConnectionKind::default(), true, Instant::now());
        let (mut connection, mut head) = loop {
            let is_pooled = pooled.is_some();
            let mut connection = if let Some(connection) = pooled.take() { connection } else { self.connect().await? };
            match connection.send(&request).await {
                Ok(head) => break (connection, head),
                // The service may be closing an idle connection just now.
                Err(error) if is_pooled && error.retry != Retry::Never => {}
                Err(error) => return Err(error.failure.into()),
            }
        };
        let head_bytes: usize = head.headers.iter().map(|(name, value)| name.as_str().len() + value.len()).sum();
        if head.status.is_informational() {
            return Err(Cause::Protocol.because("a 101 that nobody asked for").into());
        } else if head_bytes > MAX_HEAD_BYTES {
            return Err(Cause::Protocol.because("the head of its answer is over 64 KiB").into());
        }
        let (mut body, head_cost) = (Vec::new(), Cost::bytes(2 * head_bytes as u64));
        held.resize(head_cost);
        if head.status.is_success() {
            // The head has decided. The connection is kept only if the whole body has come with it.
            let mut length = 0;
            while length <= MAX_BODY_BYTES {
                match poll_fn(|cx| Poll::Ready(connection.poll_frame(cx))).await {
                    Poll::Ready(Some(Ok(frame))) => length += frame.data_ref().map_or(0, |data| data.len()),
                    Poll::Ready(None) => {
                        self.pool.put(connection, Instant::now());
                        break;
                    }
                    _ => break,
                }
            }
            return Ok(Answer { head, body });
        }
        while let Some(frame) = poll_fn(|cx| connection.poll_frame(cx)).await {
            let data = frame.map_err(|error| Cause::BodyCut.with_error(&*error))?.into_data().unwrap_or_default();
            if body.len() + data.len() > MAX_BODY_BYTES {
                return Err(Cause::Protocol.because("the body of its answer is over 256 KiB").into());
            }
            body.extend_from_slice(&data);
            held.resize(head_cost + Cost::bytes(body.capacity() as u64));
        }
        self.pool.put(connection, Instant::now());
        head.version = Version::HTTP_11;
        head.headers.remove(CONTENT_LENGTH);
        if !matches!(head.status, StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED) {
            head.headers.insert(CONTENT_LENGTH, body.len().into());
        }
        Ok(Answer { head, body })
    }

    /// Traefik's trust can change only with a restart or with our address, so it holds for as long as a connection does.
    async fn connect(&self) -> Result<Box<Connection>, ServiceError> {
        let mut check = self.trust_check.lock().await;
        let is_direct = matches!(self.settings.url.address.target, Target::Address(at) if at.ip().is_loopback());
        if !is_direct && check.is_none_or(|(time, _)| time.elapsed() > TRUST_CHECK_LIFETIME) {
            let is_untrusted = Box::pin(self.endpoint.is_trusted(&self.app)).await? == Some(false);
            *check = Some((Instant::now(), is_untrusted));
        }
        if check.is_some_and(|(_, is_untrusted)| is_untrusted) {
            return Err(ServiceError::Untrusted);
        }
        drop(check);
        Ok(Connection::open(self.endpoint.connect().await?, false, Some(self.share.clone())).await?)
    }
}
