//! Parsers for the flags of `manifests`. clap shows a parser's error after the flag and its value.

use std::fmt;
use std::net::{IpAddr, SocketAddr};

use serde::Serialize;

use crate::kube_objects::names::{host, label, subdomain};
use crate::policy::host::is_plain_path;

/// Another object. With `@` in its name it belongs to one of Traefik's providers, and has no namespace.
#[derive(Clone, Serialize)]
pub struct Reference {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
}

impl Reference {
    /// `NAME` or `NAMESPACE/NAME`.
    pub fn object(text: &str) -> Result<Self, String> {
        let (namespace, name) = text.split_once('/').map_or((None, text), |(namespace, name)| (Some(namespace), name));
        Ok(Self { namespace: namespace.map(label).transpose()?, name: subdomain(name)? })
    }

    /// `NAME`, `NAMESPACE/NAME` or `NAME@PROVIDER`.
    pub fn parse(text: &str) -> Result<Self, String> {
        match text.split_once('@') {
            Some((name, provider)) => {
                Ok(Self { name: format!("{}@{}", token(name)?, label(provider)?), namespace: None })
            }
            None => Self::object(text),
        }
    }

    pub fn has_provider(&self) -> bool {
        self.name.contains('@')
    }

    /// The name as Traefik's annotations spell it, or `None` if the namespace is unknown.
    pub fn qualified(&self, own_namespace: Option<&str>) -> Option<String> {
        if self.has_provider() {
            return Some(self.name.clone());
        }
        Some(format!("{}-{}@kubernetescrd", self.namespace.as_deref().or(own_namespace)?, self.name))
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.namespace.iter().try_for_each(|namespace| write!(f, "{namespace}/"))?;
        f.write_str(&self.name)
    }
}

/// A DNS name or an address.
pub fn target(text: &str) -> Result<String, String> {
    let address = text.trim().parse::<IpAddr>().map(|address| address.to_string());
    address.or_else(|_| host(text)).map_err(|_| "write a DNS name or an IP address".into())
}

pub fn address(text: &str) -> Result<IpAddr, String> {
    let text = text.trim();
    if let Ok(both) = text.parse::<SocketAddr>() {
        return Err(format!("write --address {} --port {}", both.ip(), both.port()));
    }
    text.trim_matches(['[', ']']).parse().map_err(|_| "write an IP address; a DNS name goes in --external-name".into())
}

/// A name in Traefik's own configuration.
pub fn token(text: &str) -> Result<String, String> {
    made_of(text, "-_.").ok_or_else(|| "use letters, digits, `-`, `_` and `.`".into())
}

pub fn protocol(text: &str) -> Result<String, String> {
    made_of(text, "-_./").ok_or_else(|| "write an ALPN name, such as h2 or mqtt".into())
}

/// A path without its final slash, so the root is empty. It cannot end a string in Traefik's rules.
pub fn path(text: &str) -> Result<String, String> {
    let text = text.trim();
    let problem = "start with `/`, and use letters, digits and `/-._~@+=:`, with no `//` or `..`";
    is_plain_path(text.as_bytes()).then(|| text.trim_end_matches('/').to_owned()).ok_or_else(|| problem.into())
}

fn made_of(text: &str, marks: &str) -> Option<String> {
    let text = text.trim();
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c));
    (is_plain && (1..=253).contains(&text.len())).then(|| text.to_owned())
}
