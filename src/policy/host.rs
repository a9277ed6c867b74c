//! Host names, and the sites that they stand for.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheme {
    Http,
    Https,
}

impl Scheme {
    /// Takes the WebSocket schemes too, which Traefik sends and some apps ignore.
    pub fn parse(text: &[u8]) -> Option<Self> {
        [("https", Self::Https), ("http", Self::Http), ("wss", Self::Https), ("ws", Self::Http)]
            .into_iter()
            .find_map(|(name, scheme)| text.eq_ignore_ascii_case(name.as_bytes()).then_some(scheme))
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Http => "http",
            Self::Https => "https",
        }
    }

    pub fn default_port(self) -> u16 {
        match self {
            Self::Http => 80,
            Self::Https => 443,
        }
    }
}

/// A well-formed `name[:port]`.
#[derive(Clone, Copy, Debug)]
pub struct Authority<'a> {
    /// As it was written.
    pub text: &'a str,
    /// Without a final dot. An IPv6 address keeps its brackets.
    pub name: &'a str,
    pub port: Option<u16>,
}

impl<'a> Authority<'a> {
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let text = str::from_utf8(bytes).ok()?;
        let name_length = if text.starts_with('[') {
            let end = text.find(']')?;
            text[1..end].parse::<Ipv6Addr>().ok()?;
            end + 1
        } else {
            bytes.iter().take_while(|&&b| b.is_ascii_alphanumeric() || matches!(b, b'-' | b'.' | b'_')).count()
        };
        let (name, rest) = text.split_at(name_length);
        let port = if rest.is_empty() { None } else { Some(parse_port(rest.strip_prefix(':')?.as_bytes())?) };
        let name = name.trim_end_matches('.');
        (1..=253).contains(&name.len()).then_some(Self { text, name, port })
    }

    pub fn ip(&self) -> Option<IpAddr> {
        self.name.trim_matches(['[', ']']).parse::<IpAddr>().ok().map(|address| address.to_canonical())
    }

    /// Whether an app could take this for its own machine.
    pub fn is_local(&self) -> bool {
        if let Some(address) = self.ip() {
            return address.is_loopback() || address.is_unspecified();
        }
        let last_label = self.name.rsplit('.').next().unwrap_or_default();
        // Resolvers read `127.1` and `0x7f000001` as addresses. No real name ends in a number.
        let is_odd_address = self.name.parse::<Ipv4Addr>().is_err()
            && (last_label.bytes().all(|b| b.is_ascii_digit())
                || matches!(last_label.as_bytes(), [b'0', b'x' | b'X', ..]));
        is_odd_address
            || last_label.eq_ignore_ascii_case("localhost")
            || ["localhost.localdomain", "ip6-localhost", "ip6-loopback"]
                .iter()
                .any(|n| n.eq_ignore_ascii_case(self.name))
    }
}

pub fn parse_port(digits: &[u8]) -> Option<u16> {
    let add = |port: u16, digit: &u8| port.checked_mul(10)?.checked_add(char::from(*digit).to_digit(10)? as u16);
    digits.iter().try_fold(0, add).filter(|&port| port != 0 && digits.len() <= 5)
}

/// A scheme, host and port, with the header values for it made once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Site {
    pub scheme: Scheme,
    /// In lower case.
    pub name: String,
    pub port: u16,
    /// Empty, or the prefix that Traefik publishes the app under, with no final slash.
    pub path: String,
    host: String,
    origin: String,
}

impl Site {
    pub fn new(scheme: Scheme, authority: Authority<'_>, path: &str) -> Self {
        let name = authority.name.to_ascii_lowercase();
        let port = authority.port.unwrap_or(scheme.default_port());
        let host = if port == scheme.default_port() { name.clone() } else { format!("{name}:{port}") };
        let origin = format!("{}://{host}", scheme.as_str());
        Self { scheme, name, port, path: path.trim_end_matches('/').to_owned(), host, origin }
    }

    /// For a probe of an app that has no `public_url`. The name appears only in headers.
    pub fn example() -> Self {
        let name = "app.example.org";
        Self::new(Scheme::Https, Authority { text: name, name, port: None }, "")
    }

    /// The value for `Host`.
    pub fn host(&self) -> &str {
        &self.host
    }

    pub fn authority(&self) -> Authority<'_> {
        let port = (self.port != self.scheme.default_port()).then_some(self.port);
        Authority { text: &self.host, name: &self.name, port }
    }

    /// Whether a Host differs from ours only in letter case, or in writing the default port.
    pub fn is_spelling_of_host(&self, host: Authority<'_>) -> bool {
        let has_final_dot = host.text[host.name.len()..].starts_with('.');
        self.has(host, self.scheme) && !has_final_dot
    }

    /// The value for `Origin`.
    pub fn origin(&self) -> &str {
        &self.origin
    }

    /// What follows the origin in a URL on this site.
    pub fn rest_of<'a>(&self, url: &'a [u8]) -> Option<&'a [u8]> {
        let (scheme, authority, rest) = split_url(url)?;
        (scheme == self.scheme && self.has(authority, scheme)).then_some(rest)
    }

    fn has(&self, authority: Authority<'_>, scheme: Scheme) -> bool {
        self.name.eq_ignore_ascii_case(authority.name) && self.port == authority.port.unwrap_or(scheme.default_port())
    }

    /// Only the name must match, as in Traefik's Host rule. Port and scheme choose among sites of one name.
    pub fn pick<'a>(sites: &'a [Site], authority: Authority<'_>, scheme: Option<Scheme>) -> Option<&'a Site> {
        if let [only] = sites {
            return (only.host == authority.text || only.name.eq_ignore_ascii_case(authority.name)).then_some(only);
        }
        sites
            .iter()
            .filter(|site| site.name.eq_ignore_ascii_case(authority.name))
            .min_by_key(|site| (!site.has(authority, site.scheme), scheme != Some(site.scheme)))
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.origin, self.path)
    }
}

/// Splits an `http` or `https` URL into its scheme, its authority and the rest.
pub fn split_url(url: &[u8]) -> Option<(Scheme, Authority<'_>, &[u8])> {
    let (scheme, rest) = url.split_at(url.iter().position(|&byte| byte == b':')?);
    let scheme = Scheme::parse(scheme).filter(|known| known.as_str().len() == scheme.len())?;
    let rest = rest.strip_prefix(b"://")?;
    let (authority, rest) = rest.split_at(rest.iter().take_while(|byte| !b"/?#".contains(byte)).count());
    Some((scheme, Authority::parse(authority)?, rest))
}

/// Whether a path is absolute and holds nothing that a browser or a template could read as more than a path.
pub fn is_plain_path(path: &[u8]) -> bool {
    path.starts_with(b"/")
        && path.iter().all(|byte| byte.is_ascii_alphanumeric() || b"/-._~@+=:".contains(byte))
        && !path.windows(2).any(|pair| pair == b"//")
        && !path.split(|&byte| byte == b'/').any(|segment| matches!(segment, b"." | b".."))
}
