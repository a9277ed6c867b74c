//! Values that are one of a few words.

use tracing::level_filters::LevelFilter;

use crate::text::{self, Fault};

pub trait Keyword: Copy + PartialEq + 'static {
    /// Every value, with the word for it.
    const WORDS: &[(&str, Self)];

    fn parse(text: &str) -> Result<Self, Fault> {
        let found = Self::WORDS.iter().find(|(word, _)| word.eq_ignore_ascii_case(text));
        found.map(|&(_, value)| value).ok_or_else(|| {
            let words = text::list(Self::WORDS.iter().map(|(word, _)| word));
            Fault::new(format!("`{text}` is not a known value"), format!("write one of: {words}"))
        })
    }

    fn word(self) -> &'static str {
        Self::WORDS.iter().find(|(_, value)| *value == self).map_or("", |(word, _)| word)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Http,
    Tcp,
}

impl Keyword for Mode {
    const WORDS: &[(&str, Self)] = &[("http", Self::Http), ("tcp", Self::Tcp)];
}

impl Mode {
    pub fn as_str(self) -> &'static str {
        self.word()
    }
}

/// A version of the PROXY protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProxyVersion {
    V1,
    V2,
}

impl Keyword for ProxyVersion {
    const WORDS: &[(&str, Self)] = &[("v1", Self::V1), ("v2", Self::V2)];
}

/// Which `Host` the app receives: the visitor's, or its own address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HostHeader {
    Keep,
    Upstream,
}

impl Keyword for HostHeader {
    const WORDS: &[(&str, Self)] = &[("keep", Self::Keep), ("upstream", Self::Upstream)];
}

/// Who asks for a login besides doorstep. It is the user's statement, which the proxy cannot check.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Login {
    App,
    Traefik,
    /// The app is meant for everyone.
    Nobody,
}

impl Keyword for Login {
    const WORDS: &[(&str, Self)] = &[("app", Self::App), ("traefik", Self::Traefik), ("none", Self::Nobody)];
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LogFormat {
    #[default]
    Auto,
    Text,
    Json,
    Journald,
}

impl Keyword for LogFormat {
    const WORDS: &[(&str, Self)] =
        &[("auto", Self::Auto), ("text", Self::Text), ("json", Self::Json), ("journald", Self::Journald)];
}

impl Keyword for LevelFilter {
    const WORDS: &[(&str, Self)] = &[
        ("off", Self::OFF),
        ("error", Self::ERROR),
        ("warn", Self::WARN),
        ("info", Self::INFO),
        ("debug", Self::DEBUG),
        ("trace", Self::TRACE),
    ];
}
