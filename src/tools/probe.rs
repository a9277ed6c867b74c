//! The GET that `doctor` and `verify` send, its response, and the excerpt of it that a report may show.

use std::future::poll_fn;
use std::time::Duration;

use http::StatusCode;
use http::header::{CONTENT_TYPE, HeaderMap};
use http::request::Parts;
use tokio::time::{Instant, timeout_at};

use crate::proxy::stream::Stream;
use crate::proxy::upstream::Connection;
use crate::text::printable;

const MAX_BODY: usize = 256 << 10;
const BODY_TIMEOUT: Duration = Duration::from_secs(5);

/// Sends `request`, which asks for `target`. Without a stream or a request, the response is that of a broken
/// connection.
pub async fn get(
    connect: impl Future<Output = Option<Stream>>,
    is_http2: bool,
    target: &str,
    request: Option<Parts>,
    deadline: Instant,
) -> ProbeResponse {
    let path = target.split('?').next().unwrap_or_default().to_owned();
    let send = async {
        let request = request?;
        let mut connection = Connection::open(connect.await?, is_http2, None).await.ok()?;
        Some((connection.send(&request).await.ok()?, connection))
    };
    let (head, mut connection) = match timeout_at(deadline, send).await {
        Ok(Some(sent)) => sent,
        Ok(None) => return ProbeResponse { path, kind: ResponseKind::Broken, ..ProbeResponse::default() },
        Err(_) => return ProbeResponse { path, kind: ResponseKind::TimedOut, ..ProbeResponse::default() },
    };
    let mut body = String::new();
    let read = async {
        while body.len() < MAX_BODY {
            body += &String::from_utf8_lossy(poll_fn(|cx| connection.poll_frame(cx)).await?.ok()?.data_ref()?);
        }
        Some(())
    };
    // A streamed body never ends, so what has come in time is enough.
    let _ = timeout_at(deadline.min(Instant::now() + BODY_TIMEOUT), read).await;
    ProbeResponse { path, status: head.status, headers: head.headers, body, ..ProbeResponse::default() }
}

#[derive(Debug, Default)]
pub struct ProbeResponse {
    /// The path of the last request, without its query, which may hold a token.
    pub path: String,
    pub was_redirected: bool,
    pub kind: ResponseKind,
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// The start of the body.
    pub body: String,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub enum ResponseKind {
    #[default]
    Answered,
    /// A redirect to this origin, which only the Pi itself could follow.
    ToLoopback(String),
    /// A redirect to this foreign origin.
    ToOtherSite(String),
    /// A redirect to a path of this host that the proxy gives to another app, or to none.
    ToOtherPath {
        path: String,
        has_app: bool,
    },
    /// A redirect to the `https` URL that the visitor had typed already.
    ToItself,
    /// The connection closed, or the response was not HTTP.
    Broken,
    TimedOut,
}

impl ProbeResponse {
    pub fn has_status(&self) -> bool {
        !matches!(self.kind, ResponseKind::Broken | ResponseKind::TimedOut)
    }

    /// Whether the app may have rejected the Host or the forwarded headers. A 401 only asks for a login.
    pub fn is_rejection(&self) -> bool {
        match self.kind {
            ResponseKind::Answered => matches!(self.status.as_u16(), 400 | 403 | 404 | 406 | 421 | 500..),
            ResponseKind::ToLoopback(_) | ResponseKind::Broken => true,
            ResponseKind::ToOtherSite(_)
            | ResponseKind::ToOtherPath { .. }
            | ResponseKind::ToItself
            | ResponseKind::TimedOut => false,
        }
    }

    pub fn is_accepted(&self) -> bool {
        self.has_status() && !self.is_rejection()
    }

    /// Whether the body contains `needle`, ignoring case. `needle` must be in lower case.
    pub fn mentions(&self, needle: &str) -> bool {
        self.body.to_ascii_lowercase().contains(needle)
    }

    pub fn has_password_field(&self) -> bool {
        ["type=\"password\"", "type='password'", "type=password"].iter().any(|field| self.mentions(field))
    }

    pub fn title(&self) -> Option<&str> {
        let start = self.body.to_ascii_lowercase().find("<title")?;
        let (_, rest) = self.body[start..].split_once('>')?;
        Some(rest.split_once('<')?.0.trim()).filter(|title| !title.is_empty())
    }

    /// Such as `GET / gets 403 "Host check error"`. Of a page that was served, only the title is shown.
    pub fn describe(&self) -> String {
        let (path, status) = (excerpt(&self.path), self.status.as_u16());
        match &self.kind {
            ResponseKind::ToLoopback(origin) | ResponseKind::ToOtherSite(origin) => {
                format!("GET {path} redirects to {origin}")
            }
            ResponseKind::ToOtherPath { path: other, .. } => format!("GET {path} redirects to {}", excerpt(other)),
            ResponseKind::ToItself => format!("GET {path} redirects to itself"),
            ResponseKind::Broken => format!("GET {path} gets no HTTP response"),
            ResponseKind::TimedOut => format!("GET {path} times out"),
            ResponseKind::Answered => {
                let is_plain = self.headers.get(CONTENT_TYPE).is_none_or(|t| t.as_bytes().starts_with(b"text/plain"));
                let complaint =
                    Some(self.body.trim()).filter(|body| is_plain && self.is_rejection() && !body.is_empty());
                let words = self.title().filter(|_| self.status.is_success()).or(complaint);
                let words = words.map(|words| format!(" \"{}\"", excerpt(words))).unwrap_or_default();
                format!("GET {path} gets {status}{words}")
            }
        }
    }
}

/// The start of the first line of untrusted text, safe to show.
pub fn excerpt(text: &str) -> String {
    const SHOWN: usize = 40;
    let line = text.lines().next().unwrap_or_default();
    let start: String = line.chars().take(SHOWN).collect();
    format!("{}{}", printable(&start), if start.len() < line.len() { "..." } else { "" })
}
