//! The types of the `cluster.*` keys. A parser's error says what to write instead.

use std::fmt;
use std::net::{IpAddr, SocketAddr};

use serde::Serialize;
use serde_json::json;

use super::input::Input;
use super::input::Shape::{Count, List, Text};
use super::keywords::Keyword;
use super::types::{ValueType, of, text, texts};
use crate::kube_objects::names::{host, label, service, subdomain};
use crate::policy::host::is_plain_path;
use crate::text::Fault;

pub const LABEL: ValueType<String> = of(Text, "NAME", |input| one(input, label), text);
pub const SERVICE_NAME: ValueType<String> = of(Text, "NAME", |input| one(input, service), text);
pub const OBJECT_NAME: ValueType<String> = of(Text, "NAME", |input| one(input, subdomain), text);
pub const HOST_NAME: ValueType<String> = of(Text, "HOST", |input| one(input, host), text);
pub const IP_ADDRESS: ValueType<IpAddr> = of(Text, "IP", |input| one(input, address), text);
pub const PORT: ValueType<u16> = of(Count, "PORT", |input| one(input, port), |port| json!(port));
pub const TOKEN: ValueType<String> = of(Text, "NAME", |input| one(input, token), text);
pub const OBJECT: ValueType<Reference> = of(Text, "NAME", |input| one(input, Reference::object), text);

pub const LABELS: ValueType<Vec<String>> = of(List, "NAME", |input| list(input, label), |all| texts(all));
pub const TOKENS: ValueType<Vec<String>> = of(List, "NAME", |input| list(input, token), |all| texts(all));
pub const DNS_TARGETS: ValueType<Vec<String>> = of(List, "HOST|IP", |input| list(input, target), |all| texts(all));
pub const PROTOCOLS: ValueType<Vec<String>> = of(List, "PROTOCOL", |input| list(input, protocol), |all| texts(all));
pub const REFERENCES: ValueType<Vec<Reference>> =
    of(List, "NAME", |input| list(input, Reference::parse), |all| texts(all));
pub const PREFIXES: ValueType<Vec<String>> = of(
    List,
    "PATH",
    |input| list(input, path),
    |all| all.iter().map(|path| if path.is_empty() { "/" } else { path }).collect(),
);

type Parser<T> = fn(&str) -> Result<T, String>;

fn list<T>(input: &mut Input<'_>, parse: Parser<T>) -> Option<Vec<T>> {
    input.list(|text| parse(text).map_err(|remedy| Fault::new(format!("`{text}` is not valid here"), remedy)))
}

fn one<T>(input: &mut Input<'_>, parse: Parser<T>) -> Option<T> {
    list(input, parse)?.pop()
}

/// Whose kinds describe the route.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RouteApi {
    /// IngressRoute, or IngressRouteTCP for tcp mode and the PROXY protocol.
    #[default]
    Traefik,
    Ingress,
    Gateway,
    Contour,
    /// The user writes the route.
    None,
}

impl Keyword for RouteApi {
    const WORDS: &[(&str, Self)] = &[
        ("traefik", Self::Traefik),
        ("ingress", Self::Ingress),
        ("gateway", Self::Gateway),
        ("contour", Self::Contour),
        ("none", Self::None),
    ];
}

impl RouteApi {
    pub fn words() -> impl Iterator<Item = &'static str> {
        Self::WORDS.iter().map(|&(word, _)| word)
    }
}

/// Another object. With `@` in its name it belongs to one of Traefik's providers, and has no namespace.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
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
fn target(text: &str) -> Result<String, String> {
    let address = text.trim().parse::<IpAddr>().map(|address| address.to_string());
    address.or_else(|_| host(text)).map_err(|_| "write a DNS name or an IP address".into())
}

fn address(text: &str) -> Result<IpAddr, String> {
    let text = text.trim();
    if let Ok(both) = text.parse::<SocketAddr>() {
        return Err(format!(
            "write --address {} --port {}, or set cluster.address and cluster.port",
            both.ip(),
            both.port()
        ));
    }
    let remedy = "write an IP address; a DNS name goes in cluster.external_name or --external-name";
    text.trim_matches(['[', ']']).parse().map_err(|_| remedy.into())
}

fn port(text: &str) -> Result<u16, String> {
    text.parse().ok().filter(|&port| port != 0).ok_or_else(|| "write a port from 1 to 65535".into())
}

/// A name in Traefik's own configuration.
fn token(text: &str) -> Result<String, String> {
    made_of(text, "-_.").ok_or_else(|| "use letters, digits, `-`, `_` and `.`".into())
}

fn protocol(text: &str) -> Result<String, String> {
    made_of(text, "-_./").ok_or_else(|| "write an ALPN name, such as h2 or mqtt".into())
}

/// A path without its final slash, so the root is empty. It cannot end a string in Traefik's rules.
fn path(text: &str) -> Result<String, String> {
    let text = text.trim();
    let problem = "start with `/`, and use letters, digits and `/-._~@+=:`, with no `//` or `..`";
    is_plain_path(text.as_bytes()).then(|| text.trim_end_matches('/').to_owned()).ok_or_else(|| problem.into())
}

fn made_of(text: &str, marks: &str) -> Option<String> {
    let text = text.trim();
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c));
    (is_plain && (1..=253).contains(&text.len())).then(|| text.to_owned())
}
