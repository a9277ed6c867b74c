//! What may come before the first request: a PROXY header, and then TLS.

use std::future::poll_fn;
use std::task::Poll;

use tokio::time::{Instant, sleep, sleep_until};
use tokio_rustls::{TlsAcceptor, rustls};

use super::refused::{self, CLIENT_CERTIFICATE, PROXY_HEADER, TIMEOUT, TLS};
use crate::proxy::forward::{GRACE, Link, Order, Route};
use crate::proxy::io::Stream;
use crate::proxy::io::proxy_header::{self, Ends, NoHeader};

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

pub async fn run(stream: Stream, link: &Link, accepted: Instant) -> Option<Secured> {
    let route = link.route();
    if !route.app.proxy_protocol && route.tls.is_none() {
        return Some(Secured { stream, proxied: None });
    }
    Box::pin(in_time(stream, &route, link, accepted)).await
}

async fn in_time(stream: Stream, route: &Route, link: &Link, accepted: Instant) -> Option<Secured> {
    let drained = async {
        poll_fn(|cx| if link.follow_order(cx) == Order::Serve { Poll::Pending } else { Poll::Ready(()) }).await;
        sleep(GRACE * 2).await;
    };
    let ended = tokio::select! {
        biased;
        secured = async { Addressed::read(stream, route).await?.secure(route).await } => match secured {
            Ok(secured) => return Some(secured),
            Err(ended) => ended,
        },
        () = sleep_until(accepted + route.app.timeouts.header) => {
            Ended::Refused(TIMEOUT, "its PROXY header or TLS handshake took longer than header_timeout".into(), None)
        }
        () = drained => Ended::Quietly,
    };
    if let Ended::Refused(reason, why, stream) = ended {
        refused::note(route, link.peer, reason, &why);
        // A caller without a certificate must not hold a place for long.
        let _ = tokio::time::timeout(GRACE * 2, stream?.linger()).await;
    }
    None
}

impl Addressed {
    async fn read(mut stream: Stream, route: &Route) -> Result<Self, Ended> {
        if !route.app.proxy_protocol {
            return Ok(Self { stream, proxied: None });
        }
        match proxy_header::read(&mut stream).await {
            Ok(proxied) => Ok(Self { stream, proxied }),
            Err(NoHeader::Silent) => Err(Ended::Quietly),
            Err(NoHeader::Invalid) => {
                let why = "proxy_protocol is on, but it sent no valid PROXY header of at most 4 KiB";
                Err(Ended::Refused(PROXY_HEADER, why.into(), None))
            }
        }
    }

    async fn secure(self, route: &Route) -> Result<Secured, Ended> {
        let Self { stream, proxied } = self;
        let Some(tls) = &route.tls else { return Ok(Secured { stream, proxied }) };
        match TlsAcceptor::from(tls.config.clone()).accept(stream).into_fallible().await {
            Ok(stream) => Ok(Secured { stream: Stream::tls(stream), proxied }),
            Err((error, stream)) => {
                // Anything but a TLS error is a peer that left, as a health check does.
                let error = error.get_ref().and_then(|inner| inner.downcast_ref()).ok_or(Ended::Quietly)?;
                let (reason, why) = explain(error);
                Err(Ended::Refused(reason, why, Some(stream)))
            }
        }
    }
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
