//! A visitor's connection, and the request to send on it.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use http::Request;
use http::header::{self, HeaderMap};
use http::request::Parts;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::ClientConfig;

use super::facts::{Ends, Unreached};
use crate::kube_objects::names::PROBE_HEADER;
use crate::policy::fields::VERIFY_MARK;
use crate::policy::host::{Scheme, Site};
use crate::proxy::stream::Stream;
use crate::tls::Validity;
use crate::tls::client::{HandshakeError, server_name};

/// For connecting, and again for the TLS handshake.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_ADDRESSES: usize = 4;

/// Connects to the first address that accepts, with TLS if the site is `https`.
pub async fn connect(
    addresses: &[SocketAddr],
    site: Option<&Site>,
    tls: Option<&Arc<ClientConfig>>,
) -> Result<(Stream, Ends), Unreached> {
    let mut failures = Vec::new();
    for &remote in addresses.iter().take(MAX_ADDRESSES) {
        let connected =
            timeout(CONNECT_TIMEOUT, TcpStream::connect(remote)).await.unwrap_or_else(|late| Err(late.into()));
        match connected.and_then(|socket| Ok((socket.local_addr()?, socket))) {
            Ok((local, socket)) => {
                let mut stream = Stream::tcp(socket);
                if let Some(site) = site.filter(|site| site.scheme == Scheme::Https) {
                    stream = secure(stream, site, tls).await.map_err(|why| Unreached::NoHandshake(remote, why))?;
                }
                let validity = stream.peer_certificate().and_then(Validity::of);
                return Ok((stream, Ends { local, remote, validity }));
            }
            Err(error) => failures.push((remote, error.kind().to_string())),
        }
    }
    Err(Unreached::NoConnection(failures))
}

async fn secure(socket: Stream, site: &Site, tls: Option<&Arc<ClientConfig>>) -> Result<Stream, HandshakeError> {
    let name = server_name(&site.name).map_err(|fault| HandshakeError::Other(fault.what))?;
    let tls = tls.ok_or_else(|| HandshakeError::Other("no CA is trusted".into()))?;
    let stream = timeout(CONNECT_TIMEOUT, TlsConnector::from(tls.clone()).connect(name, socket)).await;
    let stream = stream.map_err(|_| HandshakeError::Other("it timed out".into()))?;
    stream.map(Stream::tls).map_err(|error| HandshakeError::from(&error))
}

pub struct Get<'a> {
    pub site: &'a Site,
    pub target: &'a str,
    pub mark: Option<&'a str>,
    /// The Service of one Pi of a failover pair.
    pub service: Option<&'a str>,
    pub credential: Option<&'a HeaderMap>,
}

impl Get<'_> {
    pub fn request(&self) -> Option<Parts> {
        let request = Request::get(self.target)
            .header(header::HOST, self.site.host())
            .header(header::USER_AGENT, concat!("doorstep-verify/", env!("CARGO_PKG_VERSION")))
            .header(header::ACCEPT, "text/html,*/*")
            .header(header::CACHE_CONTROL, "no-cache");
        let own = [(VERIFY_MARK.as_str(), self.mark), (PROBE_HEADER, self.service)];
        let own = own.into_iter().filter_map(|(name, value)| Some((name, value?)));
        let request = own.fold(request, |request, (name, value)| request.header(name, value));
        let (mut head, ()) = request.body(()).ok()?.into_parts();
        head.headers.extend(self.credential.cloned().unwrap_or_default());
        Some(head)
    }
}
