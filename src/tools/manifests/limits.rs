//! What each kind of route needs, and what it cannot match.

use super::findings::Findings;
use super::frontend::Frontend;
use super::kind::RouteKind::{self, *};
use super::kind::needs_tcp;
use super::login;
use super::siblings::Siblings;
use crate::kube_objects::names;
use crate::settings::{AppSettings, ClusterSettings};

pub fn check(
    kind: RouteKind,
    app: &AppSettings,
    frontend: &Frontend,
    cluster: &ClusterSettings,
    findings: &mut Findings,
) {
    check_hosts(kind, app, frontend, findings);
    login::check(kind, app, cluster, findings);
    check_tls(kind, app, frontend, cluster, findings);
    match kind {
        IngressRouteTcp => check_tcp(frontend, findings),
        Ingress => check_ingress(app, cluster, findings),
        HttpRoute => check_gateway(frontend, cluster, findings),
        _ => {}
    }
}

/// Warns where visitors share an HTTP/2 connection to the Pi, and the route cannot stop the requests that end it.
pub fn check_shared_connection(kind: RouteKind, app: &AppSettings, siblings: &Siblings, findings: &mut Findings) {
    const RISK: &str = "so one visitor's malformed request can end every transfer on that connection";
    if kind == IngressRoute || needs_tcp(app) {
        return;
    }
    if app.upstream.is_h2c {
        let what = format!("{} cannot filter what goes over HTTP/2 to an h2c app, {RISK}", kind.name());
        findings.warn(what, "use cluster.route = \"traefik\"");
    } else if let Some(other) = siblings.h2c_neighbour(app).filter(|_| kind == HttpRoute && app.tls.is_some()) {
        let what = format!("an HTTPRoute cannot turn off HTTP/2, which this listener prefers for {other}, {RISK}");
        findings.warn(what, format!("give {other} a port of its own, or use cluster.route = \"traefik\""));
    }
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

fn check_tls(
    kind: RouteKind,
    app: &AppSettings,
    frontend: &Frontend,
    cluster: &ClusterSettings,
    findings: &mut Findings,
) {
    if matches!(kind, HttpRoute | HttpProxy) && app.tls.as_ref().is_some_and(|tls| tls.client_ca.is_some()) {
        let what = format!("{} cannot present the client certificate that tls.client_ca asks for", kind.name());
        findings.reject(what, "set cluster.route (--route) to traefik or ingress");
    }
    match &cluster.cert_secret {
        None if kind == HttpProxy && frontend.has_tls => {
            let remedy =
                "name its Secret in cluster.cert_secret (--cert-secret), as NAME, or NAMESPACE/NAME if it is delegated";
            findings.reject("an HTTPProxy has no default certificate to show visitors", remedy);
        }
        Some(secret) if kind != HttpProxy && cluster.is_foreign(secret) => {
            let what = format!("{} cannot use {secret}, a Secret of another namespace", kind.name());
            findings.reject(what, "copy it, or make it Traefik's default certificate and name no Secret here");
        }
        _ => {}
    }
}

fn check_tcp(frontend: &Frontend, findings: &mut Findings) {
    if !frontend.takes_all() {
        if let Some(host) = frontend.hosts.iter().find(|host| !host.is_whole()) {
            let what = format!("an IngressRouteTCP would publish all of {}, not only {}", host.name, host.paths[0]);
            findings.reject(what, "take the path out of public_url");
        }
        return;
    }
    if frontend.entry_points.is_empty() {
        let remedy = "give it a port of its own in Traefik and name that in cluster.entrypoint (--entrypoint), or set an https:// public_url";
        findings.reject("a TCP route without TLS cannot be told apart by host name", remedy);
    }
    for shared in frontend.entry_points.iter().filter(|name| matches!(name.as_str(), "web" | "websecure" | "traefik")) {
        let what = format!("a TCP route without TLS would take the plain connections of every site on {shared}");
        findings.reject(what, "give it an entry point of its own");
    }
}

fn check_ingress(app: &AppSettings, cluster: &ClusterSettings, findings: &mut Findings) {
    let is_unplaced = cluster.middleware.iter().any(|middleware| middleware.qualified(None).is_none());
    if cluster.namespace.is_none() && (is_unplaced || app.tls.is_some()) {
        findings.reject(
            "an Ingress names Middlewares and ServersTransports by their namespace",
            "set cluster.namespace, or pass --namespace",
        );
    }
    // Traefik's annotations mean nothing to another controller.
    let lost = match (cluster.middleware.is_empty(), &app.tls) {
        (false, _) => "serve this Ingress without its middlewares",
        (true, Some(_)) => "speak plain HTTP to the Pi, which expects TLS",
        (true, None) => return,
    };
    let remedy = "name Traefik's class in cluster.ingress_class or with --ingress-class";
    match cluster.ingress_class.as_deref() {
        Some(class) if class.contains("traefik") => {}
        Some(class) if names::is_foreign_class(class) => {
            findings.reject(format!("the controller of the class {class} would {lost}"), remedy);
        }
        _ => findings.warn(format!("any controller but Traefik would {lost}"), remedy),
    }
}

fn check_gateway(frontend: &Frontend, cluster: &ClusterSettings, findings: &mut Findings) {
    if cluster.gateway.is_none() {
        let remedy = "set cluster.gateway, or pass --gateway NAMESPACE/NAME; `kubectl get gateways -A` lists them";
        findings.reject("an HTTPRoute needs a Gateway to attach to", remedy);
    }
    if cluster.external_name.is_some() {
        findings
            .reject("an HTTPRoute cannot lead to an ExternalName Service", "give cluster.address (--address) instead");
    }
    for middleware in cluster.middleware.iter().filter(|it| it.has_provider() || cluster.is_foreign(it)) {
        let what = format!("an HTTPRoute cannot use {middleware}, which is outside its namespace");
        findings.reject(what, "name a Middleware in the route's namespace; a chain there can include others");
    }
    for listener in frontend.entry_points.iter().filter(|name| names::subdomain(name).is_err()) {
        findings.reject(
            format!("`{listener}` cannot name a Gateway's listener"),
            "check cluster.entrypoint (--entrypoint)",
        );
    }
}
