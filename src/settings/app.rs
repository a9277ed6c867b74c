//! One app's settings, and the rules between its keys.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::address::{Listen, Target, UpstreamAddress};
use super::auth::AuthSettings;
use super::cluster::ClusterSettings;
use super::key::{KeySpec, Scope};
use super::keys;
use super::keywords::{HostHeader, Login, Mode, ProxyVersion};
use super::reader::{PrintedValues, Reader};
use super::upstream_tls::UpstreamTls;
use crate::policy::HttpRules;
use crate::policy::host::Site;
use crate::policy::path::is_under;
use crate::policy::peers::NetSet;
use crate::policy::sites::Sites;
use crate::text::Fault;
use crate::tls::{self, TlsFile, TlsFiles};

#[derive(Debug)]
pub struct AppSettings {
    pub name: String,
    /// At least one address.
    pub listen: Vec<Listen>,
    pub upstream: UpstreamAddress,
    /// Set if the upstream is `https://`.
    pub upstream_tls: Option<UpstreamTls>,
    pub allow_remote_upstream: bool,
    /// The user says that no other app leads to this program.
    pub(super) has_separate_upstream: bool,
    pub mode: Mode,
    /// The app's own allow-list, which replaces the top-level `allow` and `allow_file`.
    pub allow: Option<Arc<NetSet>>,
    /// In `tcp` mode, only `public_urls` is set.
    pub http: HttpRules,
    /// `Some` if doorstep itself asks for a login, by one of the three methods.
    pub auth: Option<AuthSettings>,
    /// `auth.open_upgrades`, which also applies to an app with no login if another app guards its upstream.
    pub open_upgrades: Vec<String>,
    /// `None` if the user has not said, which differs from `login = "none"`.
    pub login: Option<Login>,
    /// `public_url` has an error, so its absence is not reported as a second error.
    pub(super) has_bad_public_url: bool,
    pub proxy_protocol: bool,
    pub send_proxy_protocol: Option<ProxyVersion>,
    pub tls: Option<TlsFiles>,
    pub max_upstream_connections: Option<usize>,
    pub timeouts: Timeouts,
    pub unavailable_page: Option<PathBuf>,
    pub cluster: ClusterSettings,
    pub(super) printed: PrintedValues,
}

/// Whether to open the files that the settings name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Files {
    Check,
    /// For commands that may run on another machine, or as a user who cannot read the private keys.
    Skip,
}

#[derive(Clone, Copy, Debug)]
pub struct Timeouts {
    pub connect: Duration,
    pub header: Duration,
    pub idle: Duration,
    pub response: Option<Duration>,
}

impl AppSettings {
    /// Whether the agent keeps the address in the app's EndpointSlice.
    pub fn is_address_followed(&self) -> bool {
        self.cluster.followed_interface(&self.listen).is_some()
    }

    /// A key that has an error gets a placeholder, so that conflicts with other apps are found in the same run.
    pub(super) fn read(reader: &mut Reader, name: String, has_shared_list: bool, files: Files) -> Self {
        require(reader, &keys::LISTEN, "eth0:9119");
        require(reader, &keys::UPSTREAM, "127.0.0.1:9119");
        if !has_shared_list {
            require(reader, &keys::ALLOW, "192.0.2.0/28");
        }
        let listen = reader.get(&keys::LISTEN);
        if listen.as_ref().is_some_and(Vec::is_empty) {
            reader.reject(&keys::LISTEN, Fault::new("the list is empty", "give an address such as eth0:9119"));
        }
        let upstream = reader.get(&keys::UPSTREAM);
        let allow_remote_upstream = reader.get(&keys::ALLOW_REMOTE_UPSTREAM).unwrap_or_default();
        if let Some(remote) = upstream.as_ref().filter(|upstream| upstream.is_remote() && !allow_remote_upstream) {
            let remedy = "point it at 127.0.0.1, or set allow_remote_upstream = true if that is meant";
            reader.reject(&keys::UPSTREAM, Fault::new(format!("{remote} is not on loopback"), remedy));
        }

        let mode = reader.get(&keys::MODE);
        let send_proxy_protocol = reader.get(&keys::SEND_PROXY_PROTOCOL);
        match mode {
            Some(Mode::Tcp) => check_tcp_mode(reader, upstream.as_ref(), send_proxy_protocol),
            Some(Mode::Http) if send_proxy_protocol.is_some() => {
                let remedy = "remove it, since X-Forwarded-For names the client, or set mode = \"tcp\"";
                reader.reject(&keys::SEND_PROXY_PROTOCOL, Fault::new("this key is only for tcp mode", remedy));
            }
            _ => {}
        }
        let timeouts = Timeouts {
            connect: reader.get(&keys::CONNECT_TIMEOUT).unwrap_or_default(),
            header: reader.get(&keys::HEADER_TIMEOUT).unwrap_or_default(),
            idle: reader.get(&keys::IDLE_TIMEOUT).unwrap_or_default(),
            response: reader.get(&keys::RESPONSE_TIMEOUT),
        };
        if !timeouts.idle.is_zero() && timeouts.idle <= Duration::from_secs(90) {
            let what = "Traefik keeps idle connections for 90 s, so it may send a request on one that is closing";
            reader.warn(&keys::IDLE_TIMEOUT, Fault::new(what, "set it above 90s"));
        }
        let open_upgrades = reader.get(&keys::AUTH_OPEN_UPGRADES).unwrap_or_default();
        let auth = AuthSettings::read(reader, &name, &open_upgrades);
        let mut http = read_http_rules(reader, upstream.as_ref(), auth.is_some());
        http.strip_headers.extend(auth.iter().flat_map(|auth| auth.rules.copy_headers.clone()));
        let login = reader.get(&keys::LOGIN);
        if let Some(auth) = &auth {
            if login == Some(Login::Nobody) {
                let what = "\"none\" conflicts with this app's auth.* keys, so doorstep still asks for a login";
                reader.warn(&keys::LOGIN, Fault::new(what, "remove this key, or open the app with auth = \"none\""));
            }
            auth.check_rules(reader, &http, &open_upgrades);
            if files == Files::Check {
                auth.check_files(reader);
            }
        }
        Self {
            name,
            allow: reader.allow_list(),
            auth,
            open_upgrades,
            login,
            has_bad_public_url: reader.has_failed(&keys::PUBLIC_URL),
            proxy_protocol: reader.get(&keys::PROXY_PROTOCOL).unwrap_or_default(),
            tls: read_tls(reader, files),
            upstream_tls: UpstreamTls::read(
                reader,
                upstream.as_ref().filter(|_| mode != Some(Mode::Tcp)),
                &http,
                files == Files::Check,
            ),
            http,
            listen: listen.unwrap_or_default(),
            upstream: upstream.unwrap_or(UpstreamAddress { target: Target::Echo, is_h2c: false, is_tls: false }),
            mode: mode.unwrap_or(Mode::Http),
            allow_remote_upstream,
            has_separate_upstream: reader.get(&keys::SEPARATE_UPSTREAM).unwrap_or_default(),
            send_proxy_protocol,
            max_upstream_connections: reader.get(&keys::MAX_UPSTREAM_CONNECTIONS),
            timeouts,
            unavailable_page: super::unavailable_page::read(reader, files == Files::Check),
            cluster: ClusterSettings::read(reader),
            printed: reader.finish(),
        }
    }

    /// The paths under this entry of `public_url` that the app's route leads to.
    pub fn published_paths<'a>(&'a self, site: &'a Site) -> Vec<&'a str> {
        match &self.cluster.path_prefix[..] {
            [] => vec![&site.path],
            paths => paths.iter().map(String::as_str).filter(|path| is_under(path, &site.path)).collect(),
        }
    }

    /// The first of those paths.
    pub fn front_path<'a>(&'a self, site: &'a Site) -> &'a str {
        self.published_paths(site).first().copied().unwrap_or(&site.path)
    }

    /// Says how the app is limited because another app guards its upstream, if it is.
    pub fn describe_confinement(&self) -> Option<String> {
        let other = &self.http.confinement()?.because_of;
        let upgrades = if self.open_upgrades.is_empty() { ", with no WebSockets" } else { "" };
        Some(format!("`{other}` guards its upstream, so it serves only its own paths, as open paths{upgrades}"))
    }

    /// Whether the key has a value that does something for this app.
    pub(super) fn uses(&self, key: &KeySpec) -> bool {
        let fits = match key.name {
            name if name == keys::CLUSTER_TCP_MIDDLEWARE.name => self.mode == Mode::Tcp || self.proxy_protocol,
            _ => key.scope != Scope::Http || self.mode == Mode::Http,
        };
        fits && self.printed.get(key.name).is_some_and(|value| !value.is_null())
    }
}

fn require(reader: &mut Reader, key: &KeySpec, example: &str) {
    if !reader.is_set(key) {
        let remedy = format!("set {} = \"{example}\" in the file, or pass --{} {example}", key.name, key.flag());
        reader.reject(key, Fault::new("this key is required", remedy));
    }
}

fn check_tcp_mode(reader: &mut Reader, upstream: Option<&UpstreamAddress>, proxy_header: Option<ProxyVersion>) {
    let only_http = |what| Fault::new(format!("{what} does nothing in tcp mode"), "remove it, or set mode = \"http\"");
    for key in keys::specs().filter(|key| key.scope == Scope::Http) {
        if reader.is_inherited(key) {
            let what = "this default guards HTTP apps, and cannot guard an app in tcp mode";
            reader.reject(key, Fault::new(what, ""));
        } else if reader.is_set(key) {
            reader.reject(key, only_http("this key"));
        }
    }
    if upstream.is_some_and(|upstream| upstream.is_h2c) {
        reader.reject(&keys::UPSTREAM, only_http("h2c://"));
    }
    if upstream.is_some_and(|upstream| upstream.is_tls) {
        let remedy = "set mode = \"http\", or remove https:// to pass the peer's own TLS to the app unchanged";
        reader.reject(&keys::UPSTREAM, Fault::new("in tcp mode doorstep speaks no TLS to the app", remedy));
    }
    let what = "in tcp mode every caller looks like 127.0.0.1 to the app, and no header is cleaned";
    let remedy = match proxy_header {
        Some(_) => "make sure that the app judges callers by the PROXY header, and asks for a password",
        None => "make sure that the app asks loopback callers for a password; Redis and PostgreSQL may not",
    };
    reader.warn(&keys::MODE, Fault::new(what, remedy));
}

fn read_http_rules(reader: &mut Reader, upstream: Option<&UpstreamAddress>, has_auth: bool) -> HttpRules {
    let public_urls = reader.get(&keys::PUBLIC_URL);
    let rewrites_host = reader.get(&keys::HOST_HEADER).map(|host| host == HostHeader::Upstream);
    let rules = HttpRules {
        stripped_sites: read_strip_prefix(reader, public_urls.as_deref()),
        upstream_site: upstream.filter(|_| rewrites_host == Some(true)).map(UpstreamAddress::site),
        allow_origins: reader.get(&keys::ALLOW_ORIGINS).unwrap_or_default(),
        pass_headers: reader.get(&keys::PASS_HEADERS).unwrap_or_default(),
        strip_headers: reader.get(&keys::STRIP_HEADERS).unwrap_or_default(),
        emit_forwarded: reader.get(&keys::EMIT_FORWARDED).unwrap_or_default(),
        health_path: reader.get(&keys::HEALTH_PATH),
        more_health_paths: Vec::new(),
        max_body_size: reader.get(&keys::MAX_BODY_SIZE),
        shared_upstream: None,
        public_urls: public_urls.clone().unwrap_or_default(),
    };
    if rewrites_host == Some(true) {
        if public_urls.is_some_and(|urls| urls.is_empty()) {
            let what = "\"upstream\" needs public_url, to tell the app's own pages from foreign ones";
            reader.reject(&keys::HOST_HEADER, Fault::new(what, "set public_url to the URL that users type"));
        }
        let what = "the app will take every visitor for its local owner, and may skip its login";
        if !has_auth {
            let remedy = "run `doorstep doctor`, and put a login in front if it does";
            reader.warn(&keys::HOST_HEADER, Fault::new(what, remedy));
        }
    } else if rewrites_host.is_some()
        && !has_auth
        && !rules.allow_origins.is_empty()
        && !reader.is_inherited(&keys::ALLOW_ORIGINS)
    {
        let what = "every Origin passes unless host_header is \"upstream\" or an auth.* key sets a login";
        reader.reject(&keys::ALLOW_ORIGINS, Fault::new(what, "remove this key"));
    }
    if rules.passable_headers(has_auth).next().is_some() && !reader.is_set(&keys::TLS_CLIENT_CA) {
        let remedy = "require Traefik's certificate with tls.client_ca; `doorstep pair` makes the files";
        reader.warn(&keys::PASS_HEADERS, Fault::new("any pod on an allowed node can send these headers", remedy));
    }
    rules
}

fn read_strip_prefix(reader: &mut Reader, urls: Option<&[Site]>) -> Option<Sites> {
    let is_on = reader.get(&keys::STRIP_PREFIX)?;
    let urls = urls.filter(|_| is_on)?;
    if urls.iter().any(|site| !site.path.is_empty()) {
        return Some(urls.iter().zip(0..).collect());
    }
    if !reader.is_inherited(&keys::STRIP_PREFIX) {
        let remedy = "add the path to public_url, as in https://example.org/wiki, or remove this key";
        reader.reject(&keys::STRIP_PREFIX, Fault::new("public_url has no path to strip", remedy));
    }
    None
}

fn read_tls(reader: &mut Reader, files: Files) -> Option<TlsFiles> {
    let dependencies: [(&KeySpec, &KeySpec); _] = [
        (&keys::TLS_KEY, &keys::TLS_CERT),
        (&keys::TLS_CLIENT_CA, &keys::TLS_CERT),
        (&keys::TLS_CLIENT_NAMES, &keys::TLS_CLIENT_CA),
    ];
    for (key, needed) in dependencies {
        if reader.is_set(key) && !reader.is_set(needed) {
            let what = format!("this key does nothing without {}", needed.name);
            reader.reject(key, Fault::new(what, format!("set {} too", needed.name)));
        }
    }
    let client_names = reader.get(&keys::TLS_CLIENT_NAMES);
    if client_names.as_ref().is_some_and(Vec::is_empty) {
        let remedy = "name the client, or remove the key to accept every certificate from the CA";
        reader.reject(&keys::TLS_CLIENT_NAMES, Fault::new("the list is empty", remedy));
    }
    let (key, client_ca) = (reader.get(&keys::TLS_KEY), reader.get(&keys::TLS_CLIENT_CA));
    let cert = reader.get(&keys::TLS_CERT)?;
    let key = key.unwrap_or_else(|| cert.clone());
    reader.print_as(&keys::TLS_KEY, &key);
    let named = TlsFiles { cert, key, client_ca, client_names: client_names.unwrap_or_default() };
    if files == Files::Check {
        for (file, fault) in tls::faults(&named) {
            let key = match file {
                TlsFile::Key if reader.is_set(&keys::TLS_KEY) => &keys::TLS_KEY,
                TlsFile::Cert | TlsFile::Key => &keys::TLS_CERT,
                TlsFile::ClientCa => &keys::TLS_CLIENT_CA,
            };
            reader.reject_value(key, fault);
        }
    }
    Some(named)
}
