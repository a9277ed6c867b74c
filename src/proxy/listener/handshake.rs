//! What may come before the first request: a PROXY header, and then TLS.

use std::future::poll_fn;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::pin::pin;
use std::task::Poll;

use tokio::time::{Instant, sleep, sleep_until};
use tokio_rustls::rustls::server::Acceptor;
use tokio_rustls::server::TlsStream;
use tokio_rustls::{LazyConfigAcceptor, rustls};
use tracing::debug;

use super::refused::{self, CLIENT_CERTIFICATE, PROXY_HEADER, TIMEOUT, TLS};
use crate::proxy::budget::cost;
use crate::proxy::connection_handle::{ConnectionHandle, GRACE};
use crate::proxy::proxy_header::{self, Ends, NoHeader};
use crate::proxy::snapshot::Listener;
use crate::proxy::stream::Stream;
use crate::sys::raw;
use crate::tls::ServerConfigs;

/// The PROXY header, if one is required, has been read.
struct Addressed {
    stream: Stream,
    proxied: Option<Ends>,
}

/// The TLS handshake, if one is required, is done.
pub struct Secured {
    pub stream: Stream,
    pub proxied: Option<Ends>,
}

enum Ended {
    Quietly,
    /// With the stream, if it holds an alert that the peer should get to read.
    Refused(&'static str, String, Option<Stream>),
}

pub async fn run(stream: Stream, handle: &ConnectionHandle, accepted: Instant) -> Option<Secured> {
    let listener = handle.listener();
    if !listener.proxy_protocol && listener.tls.is_none() {
        return Some(Secured { stream, proxied: None });
    }
    Box::pin(within_header_timeout(stream, &listener, handle, accepted)).await
}

async fn within_header_timeout(
    stream: Stream,
    listener: &Listener,
    handle: &ConnectionHandle,
    accepted: Instant,
) -> Option<Secured> {
    let drained = async {
        poll_fn(|_| if handle.shutdown().is_none() { Poll::Pending } else { Poll::Ready(()) }).await;
        sleep(GRACE * 2).await;
    };
    // `securing` owns the socket, and keeps it open until it is done.
    let (socket, mut charge) = (stream.as_fd().as_raw_fd(), handle.lease.charge());
    let mut securing = pin!(async { Addressed::read(stream, listener).await?.secure(listener).await });
    let charged = poll_fn(|cx| {
        let polled = securing.as_mut().poll(cx);
        // rustls does not say how much of a handshake it has collected.
        if let Some(info) = polled.is_pending().then(|| raw::tcp_info(socket)).flatten() {
            charge.resize_head(cost::unfinished_head(info.bytes_received as usize));
        }
        polled
    });
    let ended = tokio::select! {
        biased;
        secured = charged => match secured {
            Ok(secured) => return Some(secured),
            Err(ended) => ended,
        },
        () = sleep_until(accepted + listener.timeouts.header) => {
            Ended::Refused(TIMEOUT, "its PROXY header or TLS handshake took longer than header_timeout".into(), None)
        }
        () = drained => Ended::Quietly,
    };
    if let Ended::Refused(reason, why, stream) = ended {
        debug!("refused: {why}");
        refused::note(listener, handle.peer, reason, &why);
        // A caller without a certificate must not hold a place for long.
        let _ = tokio::time::timeout(GRACE * 2, stream?.linger()).await;
    }
    None
}

impl Addressed {
    async fn read(mut stream: Stream, listener: &Listener) -> Result<Self, Ended> {
        if !listener.proxy_protocol {
            return Ok(Self { stream, proxied: None });
        }
        match proxy_header::read(&mut stream).await {
            Ok(proxied) => {
                debug!(source = proxied.map(|ends| tracing::field::display(ends.source)), "read the PROXY header");
                Ok(Self { stream, proxied })
            }
            Err(NoHeader::Silent) => Err(Ended::Quietly),
            Err(NoHeader::Invalid) => {
                let why = "proxy_protocol is on, but it sent no valid PROXY header of at most 4 KiB";
                Err(Ended::Refused(PROXY_HEADER, why.into(), None))
            }
        }
    }

    async fn secure(self, listener: &Listener) -> Result<Secured, Ended> {
        let Self { stream, proxied } = self;
        let Some(tls) = &listener.tls else { return Ok(Secured { stream, proxied }) };
        match accept(stream, &tls.configs).await {
            Ok(stream) => {
                let session = stream.get_ref().1;
                let alpn = session.alpn_protocol().map(String::from_utf8_lossy);
                debug!(version = ?session.protocol_version(), alpn = alpn.as_deref(), "finished the TLS handshake");
                Ok(Secured { stream: Stream::tls(stream), proxied })
            }
            Err((error, stream)) => {
                // Anything but a TLS error is a peer that left, as a health check does.
                let error = error.get_ref().and_then(|inner| inner.downcast_ref()).ok_or(Ended::Quietly)?;
                let (reason, why) = explain(error);
                Err(Ended::Refused(reason, why, stream))
            }
        }
    }
}

/// An error comes with the stream, so that its alert can be delivered.
async fn accept(stream: Stream, configs: &ServerConfigs) -> Result<TlsStream<Stream>, (io::Error, Option<Stream>)> {
    let mut acceptor = LazyConfigAcceptor::new(Acceptor::default(), stream.carrying_tls());
    let hello = (&mut acceptor).await.map_err(|error| (error, acceptor.take_io()))?;
    let config = configs.for_client(&hello.client_hello());
    hello.into_stream(config).into_fallible().await.map_err(|(error, stream)| (error, Some(stream)))
}

fn explain(error: &rustls::Error) -> (&'static str, String) {
    use rustls::{CertificateError as Certificate, Error};
    let of_certificate = |why: &str| (CLIENT_CERTIFICATE, why.to_owned());
    match error {
        Error::NoCertificatesPresented => of_certificate("it showed no client certificate, and tls.client_ca is set"),
        Error::InvalidCertificate(Certificate::UnknownIssuer | Certificate::BadSignature) => {
            of_certificate("its client certificate is not from tls.client_ca")
        }
        Error::InvalidCertificate(Certificate::NotValidForName) => {
            of_certificate("its client certificate has none of tls.client_names")
        }
        Error::InvalidCertificate(why) => of_certificate(&format!("its client certificate is not valid: {why}")),
        Error::InvalidMessage(_) => (TLS, "it does not speak TLS; check Traefik's scheme and proxyProtocol".into()),
        Error::AlertReceived(alert) => {
            (TLS, format!("it broke off TLS with {alert:?}; does it trust our certificate?"))
        }
        other => (TLS, format!("the TLS handshake failed: {other}")),
    }
}
