//! Which protocol the app speaks, when it is not plainly the expected one.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

use super::request::VISITOR;
use crate::proxy::io::proxy_header::{self, Ends};
use crate::proxy::upstream::dial;
use crate::settings::{AppSettings, ProxyVersion};
use crate::tools::doctor::answer::{Answer, Ending, excerpt};
use crate::tools::doctor::facts::{Speech, Survey};

const WAIT_FOR_GREETING: Duration = Duration::from_millis(500);
const WAIT_FOR_REPLY: Duration = Duration::from_secs(3);

/// It has no Host, which Redis would log as an attack.
const GET: &[u8] = b"GET / HTTP/1.0\r\n\r\n";
/// The preface, and empty settings.
const HTTP2_HELLO: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0";
/// The shortest ClientHello. A server's alert says as much as its ServerHello would, so no TLS client is needed.
const TLS_HELLO: &[u8] =
    b"\x16\x03\x01\0\x2d\x01\0\0\x29\x03\x03doorstep doctor: do you use TLS?\0\0\x02\xc0\x2f\x01\0";

pub async fn of_http_app(app: &AppSettings, surveys: &[Survey]) -> Speech {
    let expected = Speech::expected_of(&app.upstream);
    let mut answers = surveys.iter().flat_map(|survey| survey.front.answers());
    if answers.clone().any(Answer::has_status) {
        // Some TLS servers answer plain HTTP with an error or a redirect of their own.
        let hints_at_tls = answers.any(|a| a.ending == Ending::ToItself || a.status == 400 && names_tls(&a.body));
        let is_tls = hints_at_tls && say(app, TLS_HELLO, WAIT_FOR_REPLY).await == Speech::Tls;
        return if is_tls { Speech::Tls } else { expected };
    }
    let heard = say(app, GET, WAIT_FOR_REPLY).await;
    if matches!(heard, Speech::Closes | Speech::Silent) {
        for (hello, speech) in [(TLS_HELLO, Speech::Tls), (HTTP2_HELLO, Speech::Http2)] {
            if say(app, hello, WAIT_FOR_REPLY).await == speech {
                return speech;
            }
        }
    }
    heard
}

/// An app that speaks first is sent nothing.
pub async fn of_tcp_app(app: &AppSettings) -> Speech {
    match say(app, b"", WAIT_FOR_GREETING).await {
        Speech::Silent => say(app, GET, WAIT_FOR_REPLY).await,
        greeting => greeting,
    }
}

fn names_tls(text: &str) -> bool {
    ["HTTPS", "SSL", "TLS"].iter().any(|name| text.contains(name))
}

async fn say(app: &AppSettings, words: &[u8], limit: Duration) -> Speech {
    let mut heard = Vec::new();
    let exchange = async {
        let mut stream = dial::once(app).await.ok()?;
        let ends = Ends::new(SocketAddr::new(VISITOR, 40_000), (Ipv4Addr::LOCALHOST, 443).into());
        let header = app.send_proxy_protocol.map(|version| proxy_header::encode(ends, version == ProxyVersion::V2));
        // An app that has answered and closed fails the write, but can still be read.
        let _ = stream.write_all(&[&header.unwrap_or_default(), words].concat()).await;
        let mut buffer = [0; 1024];
        while heard.len() < 9 && !heard.contains(&b'\n') {
            let count = stream.read(&mut buffer).await.ok().filter(|&count| count > 0)?;
            heard.extend_from_slice(&buffer[..count]);
        }
        Some(())
    };
    let has_timed_out = timeout(limit, exchange).await.is_err();
    let text = String::from_utf8_lossy(&heard);
    match heard[..] {
        [] if has_timed_out => Speech::Silent,
        [] => Speech::Closes,
        // An alert, or a handshake.
        [0x15 | 0x16, 3, ..] => Speech::Tls,
        // SETTINGS or GOAWAY, on stream 0.
        [0, _, _, 4 | 7, _, 0, 0, 0, 0, ..] => Speech::Http2,
        _ if text.starts_with("HTTP/1.") && text.get(9..12) == Some("400") && names_tls(&text) => Speech::Tls,
        _ if text.starts_with("HTTP/1.") => Speech::Http1,
        _ => Speech::Other(excerpt(&text)),
    }
}
