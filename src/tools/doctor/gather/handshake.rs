//! Anonymous handshakes with PostgreSQL, Redis and MQTT. None sends a password, or reads or changes any data.

use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, Take};
use tokio::time::timeout;

use super::protocol_probe;
use super::request::PROBE_TIMEOUT;
use crate::proxy::stream::Stream;
use crate::proxy::upstream::connector;
use crate::settings::AppSettings;
use crate::text::shorten;
use crate::tools::doctor::access::{Access, LoginTest, Service};
use crate::tools::doctor::facts::{Probe, Protocol};
use crate::tools::doctor::known_apps;
use crate::tools::probe::excerpt;

/// An app that left a GET unanswered is most likely none of the three, and should not hold up the report again.
const SILENT_APP_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_REPLY: u64 = 16 << 10;

/// Finds what an app in `tcp` mode speaks, and whether it lets an anonymous visitor in.
pub async fn probe_tcp_app(app: &AppSettings, probe: &mut Probe) {
    let mut found = match probe.known.map(|known| &known.login_test) {
        // A known program is not sent the GET, which it would log as an error.
        Some(LoginTest::Handshake(service)) => attempt(app, *service, PROBE_TIMEOUT).await,
        _ => None,
    };
    if found.is_none() {
        let protocol = probe.protocol.insert(protocol_probe::of_tcp_app(app).await);
        found = match protocol {
            Protocol::Other(error) if error.starts_with('-') => attempt(app, Service::Redis, PROBE_TIMEOUT).await,
            Protocol::Other(error) if error.starts_with('E') => attempt(app, Service::Postgres, PROBE_TIMEOUT).await,
            Protocol::Closes => attempt_each(app, PROBE_TIMEOUT).await,
            Protocol::Silent => attempt_each(app, SILENT_APP_TIMEOUT).await,
            _ => None,
        };
    }
    if let Some((service, access)) = found {
        let is_named = probe.known.is_some_and(|known| known.speaks(service));
        probe.known = if is_named { probe.known } else { known_apps::by_service(service) };
        (probe.protocol, probe.handshake) = (Some(Protocol::Other(format!("{service:?}"))), Some(access));
    }
}

/// A server may wait for ever for the rest of another protocol's opening, so all are tried at once.
async fn attempt_each(app: &AppSettings, limit: Duration) -> Option<(Service, Access)> {
    tokio::select! {
        Some(found) = attempt(app, Service::Postgres, limit) => Some(found),
        Some(found) = attempt(app, Service::Redis, limit) => Some(found),
        Some(found) = attempt(app, Service::Mqtt, limit) => Some(found),
        else => None,
    }
}

/// `None` if the app does not answer in this protocol.
async fn attempt(app: &AppSettings, service: Service, limit: Duration) -> Option<(Service, Access)> {
    let handshake = async {
        match service {
            Service::Postgres => postgres(app).await,
            Service::Redis => redis(app).await,
            Service::Mqtt => mqtt(app).await,
        }
    };
    Some((service, timeout(limit, handshake).await.ok()??))
}

async fn open(app: &AppSettings, opening: &[u8]) -> Option<Take<Stream>> {
    let mut stream = connector::once(app).await.ok()?;
    stream.write_all(&[&protocol_probe::proxy_header(app), opening].concat()).await.ok()?;
    Some(stream.take(MAX_REPLY))
}

async fn redis(app: &AppSettings) -> Option<Access> {
    let mut reply = String::new();
    BufReader::new(open(app, b"*1\r\n$4\r\nPING\r\n").await?).read_line(&mut reply).await.ok()?;
    Some(match reply.split_whitespace().next()? {
        "+PONG" => Access::Open("answers a PING without a password".into()),
        "-NOAUTH" => Access::Closed("refuses a PING without a password".into()),
        error if error.starts_with('-') => Access::Unclear(format!("answers a PING with \"{}\"", excerpt(&reply))),
        _ => return None,
    })
}

async fn mqtt(app: &AppSettings) -> Option<Access> {
    const DISCONNECT: &[u8] = b"\xe0\0";
    // A broker drops the client that had this id before, so it must be nobody else's. 23 bytes is the portable limit.
    let id = format!("doorstepdoctor{:09}", std::process::id() % 1_000_000_000);
    // CONNECT in MQTT 3.1.1 with a clean session, so that the broker keeps nothing.
    let connect = [b"\x10\x23\0\x04MQTT\x04\x02\0\x0a\0\x17", id.as_bytes()].concat();
    let (mut stream, mut reply) = (open(app, &connect).await?, [0; 4]);
    stream.read_exact(&mut reply).await.ok()?;
    let [0x20, 2, _, code] = reply else { return None };
    Some(match code {
        0 => {
            let _ = stream.get_mut().write_all(DISCONNECT).await;
            Access::Open("accepts a client with no user name or password".into())
        }
        4 | 5 => Access::Closed("refuses a client with no user name or password".into()),
        _ => Access::Unclear(format!("answers an anonymous client with the code {code}")),
    })
}

/// How PostgreSQL met a session for the user `postgres`.
enum Admission {
    Superuser,
    /// No password was asked for. That holds even if the user or the database then turns out not to exist.
    Trusted,
    AskedForPassword,
    Refused(String),
}

async fn postgres(app: &AppSettings) -> Option<Access> {
    Some(match postgres_session(app, "database\0postgres\0").await? {
        Admission::Superuser => Access::Open("makes a caller its superuser, with no password".into()),
        Admission::Trusted => Access::Open("lets a caller log in as any user, with no password".into()),
        Admission::Refused(why) => Access::Unclear(format!("rejects the user postgres (\"{why}\")")),
        // Replication has its own lines in pg_hba.conf, which initdb also sets to `trust`.
        Admission::AskedForPassword => match postgres_session(app, "replication\0true\0").await {
            Some(Admission::Superuser | Admission::Trusted) => {
                Access::Open("allows replication, which copies every database, with no password".into())
            }
            Some(_) => Access::Closed("asks the user postgres for a password; other users were not tried".into()),
            None => Access::Unclear("asks for a password, but did not answer a request for replication".into()),
        },
    })
}

/// `parameters` are names and values, each with a final zero byte.
async fn postgres_session(app: &AppSettings, parameters: &str) -> Option<Admission> {
    const VERSION_3: &str = "\0\x03\0\0";
    const TERMINATE: &[u8] = b"X\0\0\0\x04";
    let startup = format!("{VERSION_3}user\0postgres\0application_name\0doorstep-doctor\0{parameters}\0");
    let length = u32::try_from(startup.len() + 4).ok()?.to_be_bytes();
    let mut stream = open(app, &[&length, startup.as_bytes()].concat()).await?;
    let mut admission = None;
    while let Some((kind, body)) = postgres_message(&mut stream).await {
        match (kind, &body[..], &admission) {
            (b'R', [0, 0, 0, 0], None) => admission = Some(Admission::Trusted),
            (b'R', [0, 0, 0, _, ..], None) => return Some(Admission::AskedForPassword),
            (b'E', _, None) => {
                let message = body.split(|&byte| byte == 0).find_map(|field| field.strip_prefix(b"M"))?;
                return Some(Admission::Refused(shorten(&String::from_utf8_lossy(message), 120).into()));
            }
            (_, _, None) => return None,
            (b'S', b"is_superuser\0on\0", _) => admission = Some(Admission::Superuser),
            // The server is ready for a query, or has ended the session.
            (b'Z' | b'E', ..) => break,
            _ => {}
        }
    }
    let _ = stream.get_mut().write_all(TERMINATE).await;
    admission
}

async fn postgres_message(stream: &mut Take<Stream>) -> Option<(u8, Vec<u8>)> {
    let (kind, length) = (stream.read_u8().await.ok()?, stream.read_u32().await.ok()?.checked_sub(4)?);
    let mut body = vec![0; (u64::from(length) <= stream.limit()).then_some(length as usize)?];
    stream.read_exact(&mut body).await.ok()?;
    Some((kind, body))
}
