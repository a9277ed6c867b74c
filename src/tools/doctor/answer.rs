//! What the app said to a GET, and the little of it that may be shown.

use http::StatusCode;
use http::header::{CONTENT_TYPE, HeaderMap};

use crate::text::printable;

#[derive(Debug, Default)]
pub struct Answer {
    /// The path that was asked for last, without its query, which may hold a token.
    pub path: String,
    pub was_redirected: bool,
    pub ending: Ending,
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// Its start.
    pub body: String,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub enum Ending {
    #[default]
    Answered,
    /// A redirect to this origin, which only the Pi itself could follow.
    ToLoopback(String),
    /// A redirect to this foreign origin.
    Away(String),
    /// A redirect to the `https` URL that the visitor had typed already.
    ToItself,
    /// The connection ended, or what came was not HTTP.
    Broken,
    TimedOut,
}

impl Answer {
    pub fn has_status(&self) -> bool {
        !matches!(self.ending, Ending::Broken | Ending::TimedOut)
    }

    /// Whether it could mean "not under that name" or "not through a proxy". A call for a login does not.
    pub fn is_rebuff(&self) -> bool {
        match self.ending {
            Ending::Answered => matches!(self.status.as_u16(), 400 | 403 | 404 | 406 | 421 | 500..),
            Ending::ToLoopback(_) | Ending::Broken => true,
            Ending::Away(_) | Ending::ToItself | Ending::TimedOut => false,
        }
    }

    pub fn is_accepted(&self) -> bool {
        self.has_status() && !self.is_rebuff()
    }

    /// Case does not matter. `needle` is in lower case.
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
        match &self.ending {
            Ending::ToLoopback(origin) | Ending::Away(origin) => format!("GET {path} redirects to {origin}"),
            Ending::ToItself => format!("GET {path} redirects to itself"),
            Ending::Broken => format!("GET {path} gets no HTTP answer"),
            Ending::TimedOut => format!("GET {path} gets no answer in time"),
            Ending::Answered => {
                let is_plain = self.headers.get(CONTENT_TYPE).is_none_or(|t| t.as_bytes().starts_with(b"text/plain"));
                let complaint = Some(self.body.trim()).filter(|body| is_plain && self.is_rebuff() && !body.is_empty());
                let words = self.title().filter(|_| self.status.is_success()).or(complaint);
                let words = words.map(|words| format!(" \"{}\"", excerpt(words))).unwrap_or_default();
                format!("GET {path} gets {status}{words}")
            }
        }
    }
}

/// The start of the first line of a stranger's text, safe to show.
pub fn excerpt(text: &str) -> String {
    const SHOWN: usize = 40;
    let line = text.lines().next().unwrap_or_default();
    let start: String = line.chars().take(SHOWN).collect();
    format!("{}{}", printable(&start), if start.len() < line.len() { "..." } else { "" })
}
