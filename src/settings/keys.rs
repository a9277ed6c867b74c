//! Every key, declared once with its type.
//!
//! The flag, the variable, the default, the parsing, the hints for misspelt keys, `check --print` and the comparison of
//! two settings all follow from this list. Code names a key by its constant, so a misspelt one does not compile.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use tokio_rustls::rustls::pki_types::ServerName;
use tracing::level_filters::LevelFilter;

use super::address::{Listen, UpstreamAddress};
use super::auth_values::ServiceUrl;
use super::cluster_values::{self as cluster, Reference, RouteApi};
use super::key::Scope::{App, Both, Http, Top};
use super::key::{AnyKey, Key, KeySpec, key};
use super::keywords::{HostHeader, LogFormat, Login, Mode, ProxyVersion};
use super::types::*;
use crate::policy::fields::NamePattern;
use crate::policy::host::Site;
use crate::policy::peers::NetSet;
use crate::tls::Pin;

macro_rules! keys {
    ($($constant:ident: $type:ty = $key:expr;)+) => {
        $(pub static $constant: Key<$type> = $key;)+

        /// In the order of `--help` and `check --print`.
        pub static KEYS: [&dyn AnyKey; [$(stringify!($constant)),+].len()] = [$(&$constant),+];
    };
}

keys! {
    ALLOW: NetSet = key("allow", Both, NETWORKS,
        "Addresses and networks that may connect");
    ALLOW_FILE: PathBuf = key("allow_file", Top, FILE,
        "More entries, one a line; followed while running").or("none");
    TRUST_PEERS: NetSet = key("trust_peers", Top, NETWORKS,
        "Allowed peers whose forwarded headers are trusted [default: all]");
    TRUST_HOPS: NetSet = key("trust_hops", Top, NETWORKS,
        "Proxies further out to skip in X-Forwarded-For").or("none");
    THREADS: Option<usize> = key("threads", Top, THREAD_COUNT,
        "Worker threads").or("1");
    MAX_CONNECTIONS: usize = key("max_connections", Top, COUNT,
        "Most connections from peers at once").or("10000");
    MAX_MEMORY: u64 = key("max_memory", Top, MEMORY_SIZE,
        "Most resident memory, such as 64MiB [default: a quarter of the RAM or of the cgroup's limit]").or("none");
    DRAIN_TIMEOUT: Duration = key("drain_timeout", Top, DURATION,
        "How long a stop waits for work in flight").or("5s");
    CONTROL_SOCKET: PathBuf = key("control_socket", Top, SOCKET_PATH,
        "Unix socket for status, reload and health").or("none");
    STATE_DIR: PathBuf = key("state_dir", Top, FOLDER,
        "Where sign-ins are kept over a restart [default: systemd's StateDirectory]").or("none");
    AGENT_SOCKET: PathBuf = key("agent_socket", Top, SOCKET_PATH,
        "The agent's socket, so that status, doctor and the metrics report on it").or("none");
    METRICS_LISTEN: Vec<Listen> = key("metrics_listen", Top, LISTENERS,
        "Where to serve /metrics and /healthz").or("none");
    LOG_FORMAT: LogFormat = key("log_format", Top, keyword("FORMAT"),
        "auto, text, json or journald").or("auto");
    LOG_LEVEL: LevelFilter = key("log_level", Top, LEVEL,
        "off, error, warn, info, debug or trace").or("info");
    ACCESS_LOG: bool = key("access_log", Top, SWITCH,
        "Log a line for each request");
    LISTEN: Vec<Listen> = key("listen", App, LISTENERS,
        "IP:PORT, [IPv6]:PORT, INTERFACE:PORT or systemd:NAME");
    UPSTREAM: UpstreamAddress = key("upstream", App, TARGET,
        "The app: IP:PORT, localhost:PORT, https://IP:PORT, h2c://IP:PORT, unix:/path or echo").own();
    MODE: Mode = key("mode", App, keyword("MODE"),
        "http or tcp").or("http");
    PUBLIC_URL: Vec<Site> = key("public_url", App, URLS,
        "What users type; requests for other hosts are refused").or("none").own();
    LOGIN: Login = key("login", App, keyword("WHO"),
        "Who else asks for a login: app, traefik or none").own();
    STRIP_PREFIX: bool = key("strip_prefix", Http, SWITCH,
        "Remove the path of public_url from each request, and set X-Forwarded-Prefix");
    HOST_HEADER: HostHeader = key("host_header", Http, keyword("WHICH"),
        "keep, or upstream for apps that refuse any other Host").or("keep");
    ALLOW_ORIGINS: Vec<String> = key("allow_origins", Http, ORIGINS,
        "Foreign origins to pass under a login, or when host_header is upstream").or("none");
    PASS_HEADERS: Vec<NamePattern> = key("pass_headers", Http, HEADER_NAMES,
        "Normally stripped headers to pass from trusted peers").or("none");
    STRIP_HEADERS: Vec<NamePattern> = key("strip_headers", Http, HEADER_NAMES,
        "More headers to remove").or("none").guard();
    EMIT_FORWARDED: bool = key("emit_forwarded", Http, SWITCH,
        "Also write the Forwarded header of RFC 7239");
    HEALTH_PATH: String = key("health_path", Http, URL_PATH,
        "A path that the proxy answers, by whether the app is up").or("none");
    AUTH_USERS_FILE: PathBuf = key("auth.users_file", Http, FILE,
        "Ask for a password from this htpasswd file; followed while running").or("none").guard();
    AUTH_USERS: Vec<String> = key("auth.users", Http, USER_NAMES,
        "Who in that file may enter this app [default: everyone]").guard();
    AUTH_SESSION_LIFETIME: Duration = key("auth.session_lifetime", Http, TIMEOUT,
        "How long a sign-in lasts after its last use").or("30days");
    AUTH_PASS_PASSWORD: bool = key("auth.pass_password", Http, SWITCH,
        "Hand the user's Basic credentials on, to an app that has the same accounts");
    AUTH_TOKENS_FILE: PathBuf = key("auth.tokens_file", Http, FILE,
        "Admit the bearer tokens in this file; followed while running").or("none").guard();
    AUTH_FORWARD: ServiceUrl = key("auth.forward", Http, SERVICE_URL,
        "Ask this forward-auth service about each request").or("none").guard();
    AUTH_SIGNIN_URL: String = key("auth.signin_url", Http, SIGNIN_URL,
        "Where a browser goes after that service's 401").or("none");
    AUTH_FORWARD_CA: PathBuf = key("auth.forward_ca", Http, FILE,
        "The private CA of that service's certificate").or("none");
    AUTH_COPY_HEADERS: Vec<NamePattern> = key("auth.copy_headers", Http, HEADER_NAMES,
        "More headers that the app gets from that service, and never from the visitor").or("none");
    AUTH_TIMEOUT: Duration = key("auth.timeout", Http, TIMEOUT,
        "How long that service may take").or("5s");
    AUTH_OPEN_PATHS: Vec<String> = key("auth.open_paths", Http, OPEN_PATHS,
        "Paths that need no login, with all below them").or("none");
    AUTH_OPEN_UPGRADES: Vec<String> = key("auth.open_upgrades", Http, OPEN_PATHS,
        "Paths on which a WebSocket or another upgrade needs no login").or("none");
    PROXY_PROTOCOL: bool = key("proxy_protocol", App, SWITCH,
        "Require a PROXY header from the peer");
    SEND_PROXY_PROTOCOL: ProxyVersion = key("send_proxy_protocol", App, keyword("VERSION"),
        "Send the app a PROXY header, v1 or v2, in tcp mode").or("none");
    ALLOW_REMOTE_UPSTREAM: bool = key("allow_remote_upstream", App, SWITCH,
        "Permit an upstream that is not on loopback");
    SEPARATE_UPSTREAM: bool = key("separate_upstream", App, SWITCH,
        "The upstream is another program or virtual host than those of other apps with its port").own();
    MAX_UPSTREAM_CONNECTIONS: usize = key("max_upstream_connections", App, COUNT,
        "Most connections to the app at once; other requests wait their turn").or("none");
    CONNECT_TIMEOUT: Duration = key("connect_timeout", App, TIMEOUT,
        "How long to wait for an app that is starting").or("5s");
    HEADER_TIMEOUT: Duration = key("header_timeout", App, TIMEOUT,
        "How long a peer may take to send a request's headers").or("10s");
    IDLE_TIMEOUT: Duration = key("idle_timeout", Http, TIMEOUT,
        "How long a connection may be idle between requests").or("120s");
    RESPONSE_TIMEOUT: Duration = key("response_timeout", Http, TIMEOUT,
        "How long the app may take to start its response, or to take more of an upload").or("none");
    MAX_BODY_SIZE: u64 = key("max_body_size", Http, SIZE,
        "The largest request body, such as 100MiB").or("none").guard();
    TLS_CERT: PathBuf = key("tls.cert", App, FILE,
        "Serve TLS with this PEM certificate chain");
    TLS_KEY: PathBuf = key("tls.key", App, FILE,
        "Its PEM key [default: in the certificate's file]");
    TLS_CLIENT_CA: PathBuf = key("tls.client_ca", App, FILE,
        "Require a client certificate from this CA");
    TLS_CLIENT_NAMES: Vec<String> = key("tls.client_names", App, NAMES,
        "Require one of these names in the client certificate");
    CLUSTER_ROUTE: RouteApi = key("cluster.route", App, keyword("KIND"),
        "The kind of route: IngressRoute, Ingress, HTTPRoute, HTTPProxy, or one of your own").or("traefik");
    CLUSTER_DEVICE: String = key("cluster.device", App, cluster::LABEL,
        "A name that no other Pi has; it labels the objects, so that stale ones can be pruned").or("none");
    CLUSTER_NAMESPACE: String = key("cluster.namespace", App, cluster::LABEL,
        "The objects' namespace [default: left to kubectl or Kustomize]").or("none");
    CLUSTER_AGENT_NAMESPACES: Vec<String> = key("cluster.agent_namespaces", App, cluster::LABELS,
        "The namespaces in which the agent keeps the Pi's address and Traefik's Secret").or("none");
    CLUSTER_NAME: String = key("cluster.name", App, cluster::SERVICE_NAME,
        "The objects' name [default: APP-doorstep]").or("none").own();
    CLUSTER_ADDRESS: IpAddr = key("cluster.address", App, cluster::IP_ADDRESS,
        "The Pi's address, when this is another machine or `listen` does not tell").or("none");
    CLUSTER_PORT: u16 = key("cluster.port", App, cluster::PORT,
        "The Pi's port, when `listen` does not tell").or("none");
    CLUSTER_EXTERNAL_NAME: String = key("cluster.external_name", App, cluster::HOST_NAME,
        "Reach the Pi by this DNS name, with an ExternalName Service and no EndpointSlice").or("none");
    CLUSTER_STANDBY: IpAddr = key("cluster.standby", App, cluster::IP_ADDRESS,
        "The address of a second Pi, to which Traefik fails over").or("none");
    CLUSTER_SECRET: String = key("cluster.secret", App, cluster::OBJECT_NAME,
        "With tls.cert: the Secret from `doorstep pair` [default: doorstep-tls]").or("none");
    CLUSTER_STANDBY_SECRET: String = key("cluster.standby_secret", App, cluster::OBJECT_NAME,
        "With tls.cert: the Secret for the standby [default: the first Pi's]").or("none");
    CLUSTER_SERVER_NAME: String = key("cluster.server_name", App, cluster::HOST_NAME,
        "With tls.cert: the name in the Pi's certificate [default: doorstep.internal]").or("none");
    CLUSTER_ENTRYPOINT: Vec<String> = key("cluster.entrypoint", App, cluster::TOKENS,
        "Traefik's entry points, or the Gateway's listeners [default: websecure, or web for an http:// URL]");
    CLUSTER_MIDDLEWARE: Vec<Reference> = key("cluster.middleware", Http, cluster::REFERENCES,
        "Middlewares, such as the login in front: NAME, NAMESPACE/NAME or NAME@PROVIDER").guard();
    CLUSTER_TCP_MIDDLEWARE: Vec<Reference> = key("cluster.tcp_middleware", App, cluster::REFERENCES,
        "The same for an IngressRouteTCP, such as an IP allow-list");
    CLUSTER_NO_AUTH: bool = key("cluster.no_auth", App, SWITCH,
        "Publish with no login in front, despite pass_headers or host_header = \"upstream\"").own();
    CLUSTER_PATH_PREFIX: Vec<String> = key("cluster.path_prefix", Http, cluster::PREFIXES,
        "Publish only these paths and what lies below them").guard();
    CLUSTER_DNS_TARGET: Vec<String> = key("cluster.dns_target", App, cluster::DNS_TARGETS,
        "Where external-dns should point the host names");
    CLUSTER_CERT_SECRET: Reference = key("cluster.cert_secret", App, cluster::OBJECT,
        "The Secret with the certificate that visitors see [default: Traefik's own]").or("none");
    CLUSTER_CERT_RESOLVER: String = key("cluster.cert_resolver", App, cluster::TOKEN,
        "Traefik's resolver for that certificate").or("none");
    CLUSTER_PASSTHROUGH: bool = key("cluster.passthrough", App, SWITCH,
        "In tcp mode: leave the visitor's TLS to the app");
    CLUSTER_ALPN: Vec<String> = key("cluster.alpn", App, cluster::PROTOCOLS,
        "What an IngressRouteTCP offers visitors by ALPN [default: http/1.1, with postgresql or h2 where it fits]");
    CLUSTER_INGRESS_CLASS: String = key("cluster.ingress_class", App, cluster::OBJECT_NAME,
        "The route's ingress class [default: the cluster's]").or("none");
    CLUSTER_GATEWAY: Reference = key("cluster.gateway", App, cluster::OBJECT,
        "For an HTTPRoute: the Gateway, as NAME or NAMESPACE/NAME").or("none");
    UNAVAILABLE_PAGE: PathBuf = key("unavailable_page", Http, FILE,
        "An HTML page for browsers while the app cannot be reached").or("none");
    UPSTREAM_TLS_PIN: Vec<Pin> = key("upstream_tls.pin", Http, PINS,
        "Require this key of an https:// upstream, as sha256//BASE64").or("none");
    UPSTREAM_TLS_CA: PathBuf = key("upstream_tls.ca", Http, FILE,
        "Require a certificate from this CA of an https:// upstream").or("none");
    UPSTREAM_TLS_SERVER_NAME: ServerName<'static> = key("upstream_tls.server_name", Http, SERVER_NAME,
        "The name to ask it for, and to require with a CA [default: Host, or the upstream's host]").or("none");
}

pub fn specs() -> impl Iterator<Item = &'static KeySpec> {
    KEYS.into_iter().map(|key| &**key)
}

/// The keys of a nested table such as `tls`. There are none if no table has that name.
pub(super) fn in_table(table: &str) -> impl Iterator<Item = &'static KeySpec> {
    specs().filter(move |key| key.is_in_table(table))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::settings::input::Input;

    #[test]
    fn every_default_parses() {
        for key in KEYS.iter().filter(|key| !key.is_optional()) {
            let Some(default) = key.default else { continue };
            let mut input = Input::new(&default.into(), key.shape, None).unwrap();
            assert!(key.normalize(&mut input).is_some(), "{}", key.name);
        }
    }

    #[test]
    fn no_two_keys_share_a_flag_and_no_key_is_also_a_table() {
        assert_eq!(specs().map(KeySpec::flag).collect::<BTreeSet<_>>().len(), KEYS.len());
        assert!(specs().all(|key| in_table(key.name).next().is_none()));
    }
}
