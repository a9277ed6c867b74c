//! What each kind of route cannot express. No flag is ever ignored: it may be the one that guards the app.

use super::findings::Findings;
use super::frontend::Frontend;
use super::options::{Options, RouteApi};
use crate::kube_objects::names;
use crate::settings::{AppSettings, Mode};

#[derive(Clone, Copy, PartialEq, Eq)]
enum RouteKind {
    IngressRoute,
    IngressRouteTcp,
    Ingress,
    HttpRoute,
    HttpProxy,
    Absent,
}

use RouteKind::*;

impl RouteKind {
    fn name(self) -> &'static str {
        match self {
            IngressRoute => "an IngressRoute",
            IngressRouteTcp => "an IngressRouteTCP",
            Ingress => "an Ingress",
            HttpRoute => "an HTTPRoute",
            HttpProxy => "an HTTPProxy",
            Absent => "--route none",
        }
    }
}

pub fn check(app: &AppSettings, frontend: &Frontend, options: &Options, findings: &mut Findings) {
    let kind = match options.route {
        RouteApi::Traefik if frontend.is_tcp => IngressRouteTcp,
        RouteApi::Traefik => IngressRoute,
        RouteApi::Ingress => Ingress,
        RouteApi::Gateway => HttpRoute,
        RouteApi::Contour => HttpProxy,
        RouteApi::None => Absent,
    };
    if frontend.is_tcp && !matches!(kind, IngressRouteTcp | Absent) {
        let need = if app.mode == Mode::Tcp { "carry tcp mode" } else { "send the PROXY header of proxy_protocol" };
        return findings.reject(format!("{} cannot {need}", kind.name()), "use --route traefik or --route none");
    }
    check_flags(kind, frontend, options, findings);
    check_hosts(kind, app, frontend, findings);
    check_login(kind, app, options, findings);
    check_tls(kind, app, frontend, options, findings);
    match kind {
        IngressRouteTcp => check_tcp(app, frontend, options, findings),
        Ingress => check_ingress(app, options, findings),
        HttpRoute => check_gateway(frontend, options, findings),
        _ => {}
    }
}

fn check_flags(kind: RouteKind, frontend: &Frontend, options: &Options, findings: &mut Findings) {
    const LEAVE: &str = "leave it out, or use --app if it is meant for another app";
    let mut only = |flag: &str, is_given: bool, kinds: &[RouteKind], remedy: &str| {
        if is_given && !kinds.contains(&kind) {
            let remedy = if kind == Absent { "leave it out, and set this in your own route" } else { remedy };
            findings.reject(format!("{} cannot express {flag}", kind.name()), remedy);
        }
    };
    let (by_traefik, by_http) =
        ([IngressRoute, IngressRouteTcp, Ingress], [IngressRoute, Ingress, HttpRoute, HttpProxy]);
    let with_secret = [IngressRoute, IngressRouteTcp, Ingress, HttpProxy];
    let on_gateway = "set this on the Gateway instead";
    let unread = "a TCP route, which tcp mode and proxy_protocol need, does not read requests; leave it out";
    let no_login = if frontend.is_tcp { unread } else { "Middlewares are Traefik's; use --route traefik" };
    only("--middleware", !options.middleware.is_empty(), &[IngressRoute, Ingress, HttpRoute], no_login);
    only("--tcp-middleware", !options.tcp_middleware.is_empty(), &[IngressRouteTcp], "use --middleware for HTTP");
    only("--path-prefix", !options.path_prefix.is_empty(), &by_http, unread);
    only("--entrypoint", !options.entrypoint.is_empty(), &[IngressRoute, IngressRouteTcp, Ingress, HttpRoute], LEAVE);
    only("--dns-target", !options.dns_target.is_empty(), &with_secret, on_gateway);
    only("--cert-secret", options.cert_secret.is_some(), &with_secret, on_gateway);
    only("--cert-resolver", options.cert_resolver.is_some(), &by_traefik, "use --route traefik or --route ingress");
    only("--passthrough", options.passthrough, &[IngressRouteTcp], "set mode = \"tcp\", or leave it out");
    only("--alpn", !options.alpn.is_empty(), &[IngressRouteTcp], LEAVE);
    only("--ingress-class", options.ingress_class.is_some(), &[Ingress, HttpProxy], "add --route ingress");
    only("--gateway", options.gateway.is_some(), &[HttpRoute], "add --route gateway");
}

fn check_hosts(kind: RouteKind, app: &AppSettings, frontend: &Frontend, findings: &mut Findings) {
    if kind == Absent || frontend.takes_all() {
        return;
    }
    if app.http.public_urls.is_empty() {
        let remedy = "set public_url to the URL that users type, such as https://app.example.org";
        findings.reject(format!("{} needs a host name", kind.name()), remedy);
    }
    for host in frontend.hosts.iter().filter(|host| kind != IngressRoute && names::host(&host.name).is_err()) {
        let what = format!("{} cannot match the host {}", kind.name(), host.name);
        findings.reject(what, "put a DNS name of letters, digits and `-` in public_url");
    }
}

fn check_login(kind: RouteKind, app: &AppSettings, options: &Options, findings: &mut Findings) {
    let risk = match (app.http.pass_headers.is_empty(), &app.http.upstream_site) {
        (false, _) => "with pass_headers, any visitor can send those headers and pose as a user",
        (true, Some(_)) => "with host_header = \"upstream\", the app may let any visitor in as its local owner",
        (true, None) => return,
    };
    let remedy = match kind {
        IngressRoute | Ingress | HttpRoute => {
            "name the login in front with --middleware, or accept that with --no-auth"
        }
        Absent => "put a login in your own route, then confirm with --no-auth that none is written here",
        IngressRouteTcp => "a TCP route holds no login: turn proxy_protocol off, or accept that with --no-auth",
        HttpProxy => "add Contour's authorization to the output, then confirm with --no-auth that none is written here",
    };
    if options.middleware.is_empty() && !options.no_auth {
        findings.reject(risk, remedy);
    }
}

fn check_tls(kind: RouteKind, app: &AppSettings, frontend: &Frontend, options: &Options, findings: &mut Findings) {
    for (flag, value) in [("--secret", &options.secret), ("--server-name", &options.server_name)] {
        if value.is_some() && app.tls.is_none() {
            findings.reject(format!("{flag} does nothing without tls.cert"), "`doorstep pair` shows what to set");
        }
    }
    if matches!(kind, HttpRoute | HttpProxy) && app.tls.as_ref().is_some_and(|tls| tls.client_ca.is_some()) {
        let what = format!("{} cannot present the client certificate that tls.client_ca asks for", kind.name());
        findings.reject(what, "use --route traefik or --route ingress");
    }
    let public_tls = [
        ("--cert-secret", options.cert_secret.is_some()),
        ("--cert-resolver", options.cert_resolver.is_some()),
        ("--passthrough", options.passthrough),
        ("--alpn", !options.alpn.is_empty()),
    ];
    for (flag, _) in public_tls.iter().filter(|(_, is_given)| *is_given && !frontend.has_tls && kind != Absent) {
        findings.reject(format!("{flag} does nothing without TLS for visitors"), "set public_url to an https:// URL");
    }
    match &options.cert_secret {
        None if kind == HttpProxy && frontend.has_tls => {
            let remedy = "name its Secret with --cert-secret NAME, or NAMESPACE/NAME if it is delegated";
            findings.reject("an HTTPProxy has no default certificate to show visitors", remedy);
        }
        Some(secret) if kind != HttpProxy && options.is_foreign(secret) => {
            let what = format!("{} cannot use {secret}, a Secret of another namespace", kind.name());
            findings.reject(what, "copy it, or make it Traefik's default certificate and leave --cert-secret out");
        }
        _ => {}
    }
}

fn check_tcp(app: &AppSettings, frontend: &Frontend, options: &Options, findings: &mut Findings) {
    if options.passthrough && (app.mode != Mode::Tcp || app.tls.is_some()) {
        let remedy = "use it only with mode = \"tcp\" and no tls.cert";
        findings.reject("--passthrough leaves TLS to the app, but doorstep is set to read the connection", remedy);
    }
    if !frontend.takes_all() {
        if let Some(host) = frontend.hosts.iter().find(|host| !host.is_whole()) {
            let what = format!("an IngressRouteTCP would publish all of {}, not only {}", host.name, host.paths[0]);
            findings.reject(what, "take the path out of public_url");
        }
        return;
    }
    if frontend.entry_points.is_empty() {
        let remedy = "give it a port of its own in Traefik and pass --entrypoint, or set an https:// public_url";
        findings.reject("a TCP route without TLS cannot be told apart by host name", remedy);
    }
    for shared in frontend.entry_points.iter().filter(|name| matches!(name.as_str(), "web" | "websecure" | "traefik")) {
        let what = format!("a TCP route without TLS would take the plain connections of every site on {shared}");
        findings.reject(what, "give it an entry point of its own");
    }
    if !options.dns_target.is_empty() {
        findings.reject("a TCP route without TLS has no host name for --dns-target", "make the DNS record yourself");
    }
}

fn check_ingress(app: &AppSettings, options: &Options, findings: &mut Findings) {
    let is_unplaced = options.middleware.iter().any(|middleware| middleware.qualified(None).is_none());
    if options.namespace.is_none() && (is_unplaced || app.tls.is_some()) {
        findings.reject("an Ingress names Middlewares and ServersTransports by their namespace", "pass --namespace");
    }
    if !options.middleware.is_empty() && !options.ingress_class.as_ref().is_some_and(|class| class.contains("traefik"))
    {
        let what = "any controller but Traefik would serve this Ingress without its middlewares";
        findings.warn(what, "name Traefik's class with --ingress-class");
    }
}

fn check_gateway(frontend: &Frontend, options: &Options, findings: &mut Findings) {
    if options.gateway.is_none() {
        let remedy = "pass --gateway NAMESPACE/NAME; `kubectl get gateways -A` lists them";
        findings.reject("an HTTPRoute needs a Gateway to attach to", remedy);
    }
    if options.external_name.is_some() {
        findings.reject("an HTTPRoute cannot lead to an ExternalName Service", "pass --address instead");
    }
    for middleware in options.middleware.iter().filter(|it| it.has_provider() || options.is_foreign(it)) {
        let what = format!("an HTTPRoute cannot use {middleware}, which is outside its namespace");
        findings.reject(what, "name a Middleware in the route's namespace; a chain there can include others");
    }
    for listener in frontend.entry_points.iter().filter(|name| names::subdomain(name).is_err()) {
        findings.reject(format!("`{listener}` cannot name a Gateway's listener"), "check --entrypoint");
    }
}
