//! Detects the app's protocol (HTTP/1, HTTP/2, TLS or another), and tries the TLS handshake with it.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

use super::request::{PROBE_TIMEOUT, VISITOR, app_tls, connect, response_timeout};
use crate::proxy::proxy_header::{self, Ends};
use crate::proxy::stream::Stream;
use crate::proxy::upstream::{AppTls, Cause, Failure, NO_HANDSHAKE, connector};
use crate::settings::{AppSettings, ProxyVersion};
use crate::tls::Pin;
use crate::tls::client::{ServerTrust, server_name};
use crate::tools::doctor::facts::{Handshake, HostProbe, Protocol, TlsProbe};
use crate::tools::probe::{ProbeResponse, ResponseKind, excerpt};

const GREETING_TIMEOUT: Duration = Duration::from_millis(500);
const REPLY_TIMEOUT: Duration = Duration::from_secs(3);

/// This request has no Host header, because Redis logs one as an attack.
const GET: &[u8] = b"GET / HTTP/1.0\r\n\r\n";
/// The HTTP/2 connection preface, and an empty SETTINGS frame.
const HTTP2_HELLO: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0";
/// The shortest ClientHello. A server's alert says as much as its ServerHello would, so no TLS client is needed.
const TLS_HELLO: &[u8] =
    b"\x16\x03\x01\0\x2d\x01\0\0\x29\x03\x03doorstep doctor: do you use TLS?\0\0\x02\xc0\x2f\x01\0";

pub async fn of_http_app(app: &AppSettings, host_probes: &[HostProbe]) -> Protocol {
    let expected = Protocol::expected_of(&app.upstream);
    let mut responses = host_probes.iter().flat_map(|host_probe| host_probe.front.responses());
    let has_responded = responses.clone().any(ProbeResponse::has_status);
    if app.upstream.is_tls {
        return if has_responded { expected } else { within_tls(app).await };
    }
    if has_responded {
        // Some TLS servers answer plain HTTP with an error or a redirect of their own.
        let hints_at_tls = responses.any(|a| a.kind == ResponseKind::ToItself || a.status == 400 && names_tls(&a.body));
        return if hints_at_tls && answers_in_tls(app).await { Protocol::Tls } else { expected };
    }
    without_tls(app).await
}

/// [`Protocol::Tls`] if the proxy would not get past the handshake.
async fn within_tls(app: &AppSettings) -> Protocol {
    match timeout(PROBE_TIMEOUT, connect(app)).await {
        Ok(Some(stream)) => exchange(async { Some(stream) }, GET, REPLY_TIMEOUT).await,
        _ => Protocol::Tls,
    }
}

async fn answers_in_tls(app: &AppSettings) -> bool {
    send_probe(app, TLS_HELLO, REPLY_TIMEOUT).await == Protocol::Tls
}

/// What the app speaks on a bare connection.
async fn without_tls(app: &AppSettings) -> Protocol {
    let received = send_probe(app, GET, REPLY_TIMEOUT).await;
    if matches!(received, Protocol::Closes | Protocol::Silent) {
        for (hello, protocol) in [(TLS_HELLO, Protocol::Tls), (HTTP2_HELLO, Protocol::Http2)] {
            if send_probe(app, hello, REPLY_TIMEOUT).await == protocol {
                return protocol;
            }
        }
    }
    received
}

/// Waits for a greeting first, and sends a GET only if none comes.
pub async fn of_tcp_app(app: &AppSettings) -> Protocol {
    match send_probe(app, b"", GREETING_TIMEOUT).await {
        Protocol::Silent => send_probe(app, GET, REPLY_TIMEOUT).await,
        greeting => greeting,
    }
}

/// What the proxy would send before a visitor's bytes.
pub fn proxy_header(app: &AppSettings) -> Vec<u8> {
    let ends = Ends::new(SocketAddr::new(VISITOR, 40_000), (Ipv4Addr::LOCALHOST, 443).into());
    app.send_proxy_protocol.map(|version| proxy_header::encode(ends, version == ProxyVersion::V2)).unwrap_or_default()
}

fn names_tls(text: &str) -> bool {
    ["HTTPS", "SSL", "TLS"].iter().any(|name| text.contains(name))
}

async fn send_probe(app: &AppSettings, payload: &[u8], limit: Duration) -> Protocol {
    let limit = response_timeout(app, limit);
    exchange(async { connector::once(app).await.ok() }, &[&proxy_header(app), payload].concat(), limit).await
}

async fn exchange(connect: impl Future<Output = Option<Stream>>, payload: &[u8], limit: Duration) -> Protocol {
    let mut received = Vec::new();
    let exchange = async {
        let mut stream = connect.await?;
        // An app that has answered and closed fails the write, but can still be read.
        let _ = stream.write_all(payload).await;
        let mut buffer = [0; 1024];
        while received.len() < 9 && !received.contains(&b'\n') {
            let count = stream.read(&mut buffer).await.ok().filter(|&count| count > 0)?;
            received.extend_from_slice(&buffer[..count]);
        }
        Some(())
    };
    let has_timed_out = timeout(limit, exchange).await.is_err();
    let text = String::from_utf8_lossy(&received);
    match received[..] {
        [] if has_timed_out => Protocol::Silent,
        [] => Protocol::Closes,
        // An alert, or a handshake.
        [0x15 | 0x16, 3, ..] => Protocol::Tls,
        // SETTINGS or GOAWAY, on stream 0.
        [0, _, _, 4 | 7, _, 0, 0, 0, 0, ..] => Protocol::Http2,
        _ if text.starts_with("HTTP/1.") && text.get(9..12) == Some("400") && names_tls(&text) => Protocol::Tls,
        _ if text.starts_with("HTTP/1.") => Protocol::Http1,
        _ => Protocol::Other(excerpt(&text)),
    }
}

/// `None` if there is no TLS to speak of.
pub async fn tls_handshake(app: &AppSettings, protocol: &Protocol) -> Option<TlsProbe> {
    if !app.upstream.is_tls && *protocol != Protocol::Tls {
        return None;
    }
    let name = app.upstream_tls.as_ref().map(|tls| tls.server_name.clone());
    let trusting = AppTls::new(ServerTrust::anything(), name.or_else(|| server_name(&app.upstream.site().name).ok())?);
    let pin = connect_tls(app, &trusting).await.map(|stream| stream.peer_certificate().and_then(Pin::of));
    let handshake = match (&pin, app_tls(app)) {
        (Err(failure), _) => match without_tls(app).await {
            plain @ (Protocol::Http1 | Protocol::Http2 | Protocol::Other(_)) if app.upstream.is_tls => {
                // Some TLS servers answer plain HTTP too, so a refusal in TLS counts for more.
                if answers_in_tls(app).await {
                    Handshake::Failed(failure.detail.clone())
                } else {
                    Handshake::SpeaksInstead(plain)
                }
            }
            _ => Handshake::Failed(failure.detail.clone()),
        },
        (Ok(_), Err(fault)) => Handshake::NoCa(fault),
        (Ok(_), Ok(None)) => Handshake::Done,
        (Ok(_), Ok(Some(strict))) => match connect_tls(app, &strict).await {
            Ok(_) => Handshake::Done,
            Err(failure) if failure.cause == Cause::Certificate => Handshake::Untrusted(failure.detail),
            Err(failure) => Handshake::Failed(failure.detail),
        },
    };
    Some(TlsProbe { pin: pin.ok().flatten(), handshake })
}

async fn connect_tls(app: &AppSettings, tls: &AppTls) -> Result<Stream, Failure> {
    let attempt = timeout(PROBE_TIMEOUT, async { tls.secure(connector::once(app).await?).await });
    attempt.await.unwrap_or_else(|_| Err(Cause::ConnectTimeout.because(NO_HANDSHAKE)))
}
