//! Where the proxy listens, and where the app is.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;

use crate::policy::host::{Authority, Scheme, Site, parse_port};
use crate::text::Fault;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Listen {
    Address(SocketAddr),
    Interface {
        name: String,
        port: u16,
    },
    /// A socket that systemd passes, by its `FileDescriptorName`.
    Systemd(String),
}

fn strip_keyword<'a>(text: &'a str, keyword: &str) -> Option<&'a str> {
    text.split_at_checked(keyword.len()).filter(|(start, _)| start.eq_ignore_ascii_case(keyword)).map(|(_, rest)| rest)
}

impl Listen {
    pub fn parse(text: &str) -> Result<Self, Fault> {
        let fault = |remedy: &str| Fault::new(format!("cannot listen on `{text}`"), remedy);
        if let Some(name) = strip_keyword(text, "systemd:") {
            let is_valid = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_graphic() && byte != b':');
            return is_valid
                .then(|| Self::Systemd(name.into()))
                .ok_or_else(|| fault("give the socket's FileDescriptorName"));
        }
        let forms = "write INTERFACE:PORT, IP:PORT or [IPv6]:PORT, such as eth0:9119";
        let (host, port) = text.rsplit_once(':').ok_or_else(|| fault(forms))?;
        let port = parse_port(port.as_bytes()).ok_or_else(|| fault("end it with a port from 1 to 65535"))?;
        if let Ok(mut address) = text.parse::<SocketAddr>() {
            address.set_ip(address.ip().to_canonical());
            return Ok(Self::Address(address));
        }
        if host.eq_ignore_ascii_case("localhost") {
            return Err(fault(&format!("write 127.0.0.1:{port} or [::1]:{port}")));
        }
        // `eth0.10` is a VLAN, but `pi.local` is a host name and `192.0.2.300` a mistyped address.
        let is_interface = host.len() < 16
            && host.starts_with(|c: char| c.is_ascii_alphabetic())
            && host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
            && host.split('.').skip(1).all(|vlan| vlan.parse::<u16>().is_ok());
        is_interface.then(|| Self::Interface { name: host.into(), port }).ok_or_else(|| fault(forms))
    }

    pub fn port(&self) -> Option<u16> {
        match self {
            Self::Address(address) => Some(address.port()),
            Self::Interface { port, .. } => Some(*port),
            Self::Systemd(_) => None,
        }
    }

    /// Whether this listener would accept a connection to `other`, a local address. Interfaces are not looked up.
    pub fn covers(&self, other: SocketAddr) -> bool {
        self.port() == Some(other.port())
            && match self {
                Self::Address(own) if own.ip().is_unspecified() => own.is_ipv6() || other.is_ipv4(),
                Self::Address(own) => own.ip() == other.ip(),
                Self::Interface { name, .. } => name == "lo" && LOOPBACKS.contains(&other.ip()),
                Self::Systemd(_) => false,
            }
    }
}

impl fmt::Display for Listen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Address(address) => address.fmt(f),
            Self::Interface { name, port } => write!(f, "{name}:{port}"),
            Self::Systemd(name) => write!(f, "systemd:{name}"),
        }
    }
}

const LOOPBACKS: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UpstreamAddress {
    pub target: Target,
    /// The app speaks HTTP/2 without TLS.
    pub is_h2c: bool,
    /// The app speaks HTTP/1 in TLS.
    pub is_tls: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    Address(SocketAddr),
    /// A port on `127.0.0.1` or else `::1`, with no DNS look-up.
    Localhost(u16),
    Named(String, u16),
    Unix(PathBuf),
    Echo,
}

impl UpstreamAddress {
    pub fn parse(text: &str) -> Result<Self, Fault> {
        let fault = |remedy: &str| Fault::new(format!("`{text}` is not an upstream"), remedy);
        let (is_h2c, rest) = strip_keyword(text, "h2c://").map_or((false, text), |rest| (true, rest));
        if text.eq_ignore_ascii_case("echo") {
            return Ok(Self { target: Target::Echo, is_h2c, is_tls: false });
        }
        if let Some(path) = strip_keyword(rest, "unix:") {
            let path = path.strip_prefix("//").filter(|path| path.starts_with('/')).unwrap_or(path);
            if !path.starts_with('/') || path.len() > 107 || path.contains('\0') {
                return Err(fault("after `unix:`, write an absolute path of at most 107 bytes"));
            }
            return Ok(Self { target: Target::Unix(path.into()), is_h2c, is_tls: false });
        }
        let secure_url = strip_keyword(text, "https://");
        let (is_tls, url) = (secure_url.is_some(), secure_url.or_else(|| strip_keyword(text, "http://")));
        let rest = url.unwrap_or(rest).trim_end_matches('/');
        let forms = "write IP:PORT, localhost:PORT, https://IP:PORT, h2c://IP:PORT, unix:/path or echo, with no path after \
                     the port";
        let authority = Authority::parse(rest.as_bytes()).ok_or_else(|| fault(forms))?;
        let default_port = (url.is_some() || is_h2c).then_some(if is_tls { 443 } else { 80 });
        let port = authority.port.or(default_port).ok_or_else(|| fault(forms))?;
        let target = match authority.ip() {
            Some(ip) if !ip.is_unspecified() => Target::Address(SocketAddr::new(ip, port)),
            None if authority.name.eq_ignore_ascii_case("localhost") => Target::Localhost(port),
            _ if authority.is_local() => return Err(fault(&format!("for this machine, write 127.0.0.1:{port}"))),
            _ => Target::Named(authority.name.to_ascii_lowercase(), port),
        };
        Ok(Self { target, is_h2c, is_tls })
    }

    /// What is written before the target.
    pub fn prefix(&self) -> &'static str {
        match (self.is_tls, self.is_h2c) {
            (true, _) => "https://",
            (_, true) => "h2c://",
            _ => "",
        }
    }

    pub fn is_remote(&self) -> bool {
        matches!(self.target, Target::Named(..)) || self.addresses().iter().any(|address| !address.ip().is_loopback())
    }

    /// The TCP addresses that are known without DNS, in the order to try.
    pub fn addresses(&self) -> Vec<SocketAddr> {
        match self.target {
            Target::Address(address) => vec![address],
            Target::Localhost(port) => LOOPBACKS.map(|ip| SocketAddr::new(ip, port)).to_vec(),
            _ => Vec::new(),
        }
    }

    /// The host and origin that the app expects in a request from its own machine.
    pub fn site(&self) -> Site {
        let host = self.target.to_string();
        let localhost = Authority { text: "localhost", name: "localhost", port: None };
        let authority = Authority::parse(host.as_bytes()).filter(|authority| authority.port.is_some());
        Site::new(if self.is_tls { Scheme::Https } else { Scheme::Http }, authority.unwrap_or(localhost), "")
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Address(address) => address.fmt(f),
            Self::Localhost(port) => write!(f, "localhost:{port}"),
            Self::Named(name, port) => write!(f, "{name}:{port}"),
            Self::Unix(path) => write!(f, "unix:{}", path.display()),
            Self::Echo => f.write_str("echo"),
        }
    }
}

impl fmt::Display for UpstreamAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.prefix(), self.target)
    }
}
