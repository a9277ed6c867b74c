//! A visitor's connection, and one GET on it. It never follows a redirect.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::Request;
use http::header::{self, HeaderMap};
use http_body_util::{BodyExt, Empty};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::ClientConfig;

use super::facts::{Ends, Unreached};
use crate::kube_objects::names::PROBE_HEADER;
use crate::policy::fields::VERIFY_MARK;
use crate::policy::host::{Scheme, Site};
use crate::tls::Validity;
use crate::tls::client::{HandshakeError, server_name};
use crate::tools::doctor::{ProbeResponse, ResponseKind};

/// For each of a connection, a handshake and the start of a body.
const STEP_TIME: Duration = Duration::from_secs(5);
const MAX_ADDRESSES: usize = 4;
const MAX_BODY: usize = 256 << 10;

pub trait Io: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}

/// Connects to the first address that accepts, with TLS if the site is `https`.
pub async fn connect(
    addresses: &[SocketAddr],
    site: Option<&Site>,
    tls: Option<&Arc<ClientConfig>>,
) -> Result<(Box<dyn Io>, Ends), Unreached> {
    let mut failures = Vec::new();
    for &remote in addresses.iter().take(MAX_ADDRESSES) {
        let connected = timeout(STEP_TIME, TcpStream::connect(remote)).await.unwrap_or_else(|late| Err(late.into()));
        match connected.and_then(|socket| Ok((socket.local_addr()?, socket))) {
            Ok((local, socket)) => {
                let (stream, validity) = match site.filter(|site| site.scheme == Scheme::Https) {
                    Some(site) => secure(socket, site, tls).await.map_err(|why| Unreached::NoHandshake(remote, why))?,
                    None => (Box::new(socket) as Box<dyn Io>, None),
                };
                return Ok((stream, Ends { local, remote, validity }));
            }
            Err(error) => failures.push((remote, error.kind().to_string())),
        }
    }
    Err(Unreached::NoConnection(failures))
}

async fn secure(
    socket: TcpStream,
    site: &Site,
    tls: Option<&Arc<ClientConfig>>,
) -> Result<(Box<dyn Io>, Option<Validity>), HandshakeError> {
    let name = server_name(&site.name).map_err(|fault| HandshakeError::Other(fault.what))?;
    let tls = tls.ok_or_else(|| HandshakeError::Other("no CA is trusted".into()))?;
    let stream = timeout(STEP_TIME, TlsConnector::from(tls.clone()).connect(name, socket)).await;
    let stream = stream.map_err(|_| HandshakeError::Other("it gave no answer in time".into()))?;
    let stream = stream.map_err(|error| HandshakeError::from(&error))?;
    let validity = stream.get_ref().1.peer_certificates().and_then(|chain| Validity::of(chain.first()?));
    Ok((Box::new(stream), validity))
}

pub struct Get<'a> {
    pub site: &'a Site,
    pub target: &'a str,
    pub mark: Option<&'a str>,
    /// The Service of one Pi of a failover pair.
    pub service: Option<&'a str>,
    pub credential: Option<&'a HeaderMap>,
    /// How long to wait for the response's head.
    pub patience: Duration,
}

impl Get<'_> {
    /// Without a stream, the response is that of a broken connection.
    pub async fn send(self, stream: Option<Box<dyn Io>>) -> ProbeResponse {
        let path = self.target.split('?').next().unwrap_or_default().to_owned();
        let mut response = ProbeResponse { path, kind: ResponseKind::Broken, ..ProbeResponse::default() };
        if let Some(stream) = stream {
            self.exchange(stream, &mut response).await;
        }
        response
    }

    async fn exchange(&self, stream: Box<dyn Io>, response: &mut ProbeResponse) -> Option<()> {
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await.ok()?;
        tokio::spawn(connection);
        let Ok(sent) = timeout(self.patience, sender.send_request(self.request()?)).await else {
            response.kind = ResponseKind::TimedOut;
            return None;
        };
        let (head, mut body) = sent.ok()?.into_parts();
        (response.kind, response.status, response.headers) = (ResponseKind::Answered, head.status, head.headers);
        // A streamed body never ends, so what has come in time is enough.
        let read = async {
            while response.body.len() < MAX_BODY {
                response.body += &String::from_utf8_lossy(body.frame().await?.ok()?.data_ref()?);
            }
            Some(())
        };
        timeout(STEP_TIME, read).await.ok()?
    }

    fn request(&self) -> Option<Request<Empty<Bytes>>> {
        let request = Request::get(self.target)
            .header(header::HOST, self.site.host())
            .header(header::USER_AGENT, concat!("doorstep-verify/", env!("CARGO_PKG_VERSION")))
            .header(header::ACCEPT, "text/html,*/*")
            .header(header::CACHE_CONTROL, "no-cache");
        let own = [(VERIFY_MARK.as_str(), self.mark), (PROBE_HEADER, self.service)];
        let own = own.into_iter().filter_map(|(name, value)| Some((name, value?)));
        let request = own.fold(request, |request, (name, value)| request.header(name, value));
        let mut request = request.body(Empty::new()).ok()?;
        request.headers_mut().extend(self.credential.cloned().unwrap_or_default());
        Some(request)
    }
}
