//! Parsers for the values of the `auth.*` keys.

use std::fmt;

use http::uri::PathAndQuery;

use super::address::UpstreamAddress;
use crate::policy::host::{Site, is_plain_path, split_url};
use crate::policy::login::entries::is_valid_name;
use crate::text::Fault;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ServiceUrl {
    pub site: Site,
    pub address: UpstreamAddress,
    pub target: PathAndQuery,
}

impl ServiceUrl {
    pub(super) fn parse(text: &str) -> Result<Self, Fault> {
        let url = split_url(text.as_bytes()).and_then(|(scheme, authority, rest)| {
            let rest = str::from_utf8(rest).ok().filter(|rest| is_url_text(rest))?;
            let target = format!("/{}", rest.strip_prefix('/').unwrap_or(rest)).parse().ok()?;
            let site = Site::new(scheme, authority, "");
            Some(Self { address: UpstreamAddress::parse(site.origin()).ok()?, site, target })
        });
        let remedy = "write one such as http://127.0.0.1:4180/oauth2/auth, with no user name or fragment";
        url.ok_or_else(|| Fault::new(format!("`{text}` is not a service's URL"), remedy))
    }
}

impl fmt::Display for ServiceUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.site, self.target)
    }
}

fn is_url_text(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_graphic() && !b"#\\\"<>".contains(&byte))
}

/// A whole URL, or a path on the app's own host.
pub(super) fn signin_url(text: &str) -> Result<String, Fault> {
    let is_path = text.starts_with('/') && !text.starts_with("//");
    if is_url_text(text) && (is_path || split_url(text.as_bytes()).is_some()) {
        return Ok(text.to_owned());
    }
    let remedy = "write one such as https://auth.example.org/oauth2/start, with no fragment";
    Err(Fault::new(format!("`{text}` is not a URL to send a browser to"), remedy))
}

pub(super) fn open_path(text: &str) -> Result<String, Fault> {
    match text.trim_end_matches('/') {
        "" if !text.is_empty() => Ok("/".to_owned()),
        path if is_plain_path(path.as_bytes()) => Ok(path.to_owned()),
        _ => {
            let remedy = "write one such as /api/webhook, with no query or wildcard; the paths below it are open too";
            Err(Fault::new(format!("`{text}` is not a plain path"), remedy))
        }
    }
}

pub(super) fn user_name(text: &str) -> Result<String, Fault> {
    let fault = || Fault::new(format!("`{text}` cannot be a user's name"), "write it as `doorstep user list` shows it");
    is_valid_name(text).then(|| text.to_owned()).ok_or_else(fault)
}
