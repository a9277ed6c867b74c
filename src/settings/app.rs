//! One app's settings, and the rules between its keys.

use std::sync::Arc;
use std::time::Duration;

use super::keys::{KEYS, Key, Scope};
use super::reader::Reader;
use super::{Fault, Files, Listen, Target, UpstreamAddress, values};
use crate::policy::HttpRules;
use crate::policy::peers::NetSet;
use crate::tls::{self, TlsFiles};

#[derive(Debug)]
pub struct AppSettings {
    pub name: String,
    /// Never empty.
    pub listen: Vec<Listen>,
    pub upstream: UpstreamAddress,
    pub allow_remote_upstream: bool,
    pub mode: Mode,
    /// Replaces the top-level lists.
    pub allow: Option<Arc<NetSet>>,
    /// In `tcp` mode, only `public_urls` is set.
    pub http: HttpRules,
    pub proxy_protocol: bool,
    pub send_proxy_protocol: Option<ProxyVersion>,
    pub tls: Option<TlsFiles>,
    pub timeouts: Timeouts,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Http,
    Tcp,
}

impl Mode {
    pub fn as_str(self) -> &'static str {
        if self == Self::Http { "http" } else { "tcp" }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProxyVersion {
    V1,
    V2,
}

#[derive(Clone, Copy, Debug)]
pub struct Timeouts {
    pub connect: Duration,
    pub header: Duration,
    pub idle: Duration,
    pub response: Option<Duration>,
}

impl AppSettings {
    /// After a problem was recorded, a key may have a stand-in, so that clashes with other apps are found too.
    pub(super) fn read(reader: &mut Reader, name: String, has_shared_list: bool, files: Files) -> Self {
        require(reader, "listen", "eth0:9119");
        require(reader, "upstream", "127.0.0.1:9119");
        if !has_shared_list {
            require(reader, "allow", "192.0.2.0/28");
        }
        let listen = reader.list("listen", Listen::parse);
        if listen.as_ref().is_some_and(Vec::is_empty) {
            reader.reject("listen", Fault::new("the list is empty", "give an address such as eth0:9119"));
        }
        let upstream = reader.one("upstream", UpstreamAddress::parse);
        let allow_remote_upstream = reader.switch("allow_remote_upstream");
        if let Some(remote) = upstream.as_ref().filter(|upstream| upstream.is_remote() && !allow_remote_upstream) {
            let remedy = "point it at 127.0.0.1, or set allow_remote_upstream = true if that is meant";
            reader.reject("upstream", Fault::new(format!("{remote} is not on loopback"), remedy));
        }

        let mode = reader.one("mode", |text| values::keyword(text, [("http", Mode::Http), ("tcp", Mode::Tcp)]));
        let versions = [("v1", ProxyVersion::V1), ("v2", ProxyVersion::V2)];
        let send_proxy_protocol = reader.optional("send_proxy_protocol", |text| values::keyword(text, versions));
        match mode {
            Some(Mode::Tcp) => check_tcp_mode(reader, upstream.as_ref(), send_proxy_protocol),
            Some(Mode::Http) if send_proxy_protocol.is_some() => {
                let remedy = "remove it, since X-Forwarded-For names the client, or set mode = \"tcp\"";
                reader.reject("send_proxy_protocol", Fault::new("this key is only for tcp mode", remedy));
            }
            _ => {}
        }
        let timeouts = Timeouts {
            connect: reader.one("connect_timeout", values::timeout).unwrap_or_default(),
            header: reader.one("header_timeout", values::timeout).unwrap_or_default(),
            idle: reader.one("idle_timeout", values::timeout).unwrap_or_default(),
            response: reader.optional("response_timeout", values::timeout),
        };
        if !timeouts.idle.is_zero() && timeouts.idle <= Duration::from_secs(90) {
            let what = "Traefik keeps idle connections for 90 s, so a request may meet one that is closing";
            reader.warn("idle_timeout", Fault::new(what, "set it above 90s"));
        }
        Self {
            name,
            allow: reader.allow_list(),
            http: read_http_rules(reader, upstream.as_ref()),
            proxy_protocol: reader.switch("proxy_protocol"),
            tls: read_tls(reader, files),
            listen: listen.unwrap_or_default(),
            upstream: upstream.unwrap_or(UpstreamAddress { target: Target::Echo, is_h2c: false }),
            mode: mode.unwrap_or(Mode::Http),
            allow_remote_upstream,
            send_proxy_protocol,
            timeouts,
        }
    }
}

fn require(reader: &mut Reader, name: &str, example: &str) {
    if let Some(key) = Key::find(name).filter(|_| !reader.is_set(name)) {
        let remedy = format!("set {name} = \"{example}\" in the file, or pass --{} {example}", key.flag());
        reader.reject(name, Fault::new("this key is required", remedy));
    }
}

fn check_tcp_mode(reader: &mut Reader, upstream: Option<&UpstreamAddress>, sends: Option<ProxyVersion>) {
    let only_http = |what| Fault::new(format!("{what} does nothing in tcp mode"), "remove it, or set mode = \"http\"");
    for key in KEYS.iter().filter(|key| key.scope == Scope::Http) {
        if reader.is_set(key.name) {
            reader.reject(key.name, only_http("this key"));
        }
    }
    if upstream.is_some_and(|upstream| upstream.is_h2c) {
        reader.reject("upstream", only_http("h2c://"));
    }
    let what = "in tcp mode every caller looks like 127.0.0.1 to the app, and no header is cleaned";
    let remedy = match sends {
        Some(_) => "make sure that the app judges callers by the PROXY header, and asks for a password",
        None => "make sure that the app asks loopback callers for a password; Redis and PostgreSQL may not",
    };
    reader.warn("mode", Fault::new(what, remedy));
}

fn read_http_rules(reader: &mut Reader, upstream: Option<&UpstreamAddress>) -> HttpRules {
    let public_urls = reader.list("public_url", values::public_url);
    let rewrites_host = reader.one("host_header", |text| values::keyword(text, [("keep", false), ("upstream", true)]));
    let rules = HttpRules {
        upstream_site: upstream.filter(|_| rewrites_host == Some(true)).map(UpstreamAddress::site),
        allow_origins: reader.list("allow_origins", values::origin).unwrap_or_default(),
        pass_headers: reader.list("pass_headers", values::header_pattern).unwrap_or_default(),
        strip_headers: reader.list("strip_headers", values::header_pattern).unwrap_or_default(),
        emit_forwarded: reader.switch("emit_forwarded"),
        health_path: reader.optional("health_path", values::health_path),
        max_body_size: reader.optional("max_body_size", values::size),
        public_urls: public_urls.clone().unwrap_or_default(),
    };
    if rewrites_host == Some(true) {
        if !reader.is_set("public_url") || public_urls.is_some_and(|urls| urls.is_empty()) {
            let what = "\"upstream\" needs public_url, to tell the app's own pages from foreign ones";
            reader.reject("host_header", Fault::new(what, "set public_url to the URL that users type"));
        }
        let what = "the app will take every visitor for its local owner, and may skip its login";
        reader.warn("host_header", Fault::new(what, "run `doorstep doctor`, and put a login in front if it does"));
    } else if rewrites_host.is_some() && !rules.allow_origins.is_empty() {
        let what = "every Origin passes unless host_header is \"upstream\"";
        reader.reject("allow_origins", Fault::new(what, "remove this key"));
    }
    if !rules.pass_headers.is_empty() && !reader.is_set("tls.client_ca") {
        let remedy = "require Traefik's certificate with tls.client_ca; `doorstep pair` makes the files";
        reader.warn("pass_headers", Fault::new("any pod on an allowed node can send these headers", remedy));
    }
    rules
}

fn read_tls(reader: &mut Reader, files: Files) -> Option<TlsFiles> {
    for (name, needs) in [("tls.key", "tls.cert"), ("tls.client_ca", "tls.cert"), ("tls.client_names", "tls.client_ca")]
    {
        if reader.is_set(name) && !reader.is_set(needs) {
            reader
                .reject(name, Fault::new(format!("this key does nothing without {needs}"), format!("set {needs} too")));
        }
    }
    let client_names = reader.list("tls.client_names", |name| Ok(name.to_owned()));
    if client_names.as_ref().is_some_and(Vec::is_empty) {
        let remedy = "name the client, or remove the key to accept every certificate from the CA";
        reader.reject("tls.client_names", Fault::new("the list is empty", remedy));
    }
    let (key, client_ca) = (reader.path("tls.key"), reader.path("tls.client_ca"));
    let cert = reader.path("tls.cert")?;
    let key = key.unwrap_or_else(|| cert.clone());
    let named = TlsFiles { cert, key, client_ca, client_names: client_names.unwrap_or_default() };
    if files == Files::Check {
        for (name, fault) in tls::faults(&named) {
            reader.reject(if reader.is_set(name) { name } else { "tls.cert" }, fault);
        }
    }
    Some(named)
}
