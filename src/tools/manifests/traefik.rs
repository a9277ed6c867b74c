//! Traefik's IngressRoute and IngressRouteTCP.

use serde::Serialize;

use super::plan::{AppPlan, Hop, Pi};
use super::sites::PublicHost;
use super::standby;
use crate::kube_objects::document::{Document, Metadata, Spec};
use crate::kube_objects::exposure::query_filter;
use crate::kube_objects::names::PROBE_HEADER;
use crate::settings::{Mode, Reference};

/// The methods that go over HTTP/2. No matcher can ask whether a method is valid, and an invalid one such as `G(T`
/// would end the connection for every visitor.
const USUAL_METHODS: [&str; 7] = ["POST", "GET", "HEAD", "PUT", "PATCH", "DELETE", "OPTIONS"];

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct IngressRoute<'a> {
    entry_points: &'a [String],
    routes: Vec<TraefikRule>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tls: Option<PublicTls<'a>>,
}

#[derive(Serialize)]
struct TraefikRule {
    #[serde(skip_serializing_if = "Option::is_none")]
    kind: Option<&'static str>,
    r#match: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    priority: Option<usize>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    middlewares: Vec<Reference>,
    services: [Target; 1],
}

#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
enum Target {
    Service {
        name: String,
        port: u16,
        /// Without it, Traefik guesses from the port's number and name.
        #[serde(skip_serializing_if = "Option::is_none")]
        scheme: Option<&'static str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        tls: Option<bool>,
        servers_transport: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        health_check: Option<HealthCheck>,
    },
    Failover {
        name: String,
        kind: &'static str,
    },
}

#[derive(Serialize)]
struct HealthCheck {
    hostname: String,
    path: String,
    interval: &'static str,
    timeout: &'static str,
}

#[derive(Serialize)]
struct TraefikService {
    failover: Failover,
}

#[derive(Serialize)]
struct Failover {
    service: Target,
    fallback: Target,
    /// Required, and empty: for a status in here, Traefik would send the request to the standby as well.
    errors: serde_json::Map<String, serde_json::Value>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct PublicTls<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    secret_name: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cert_resolver: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    options: Option<Reference>,
    #[serde(skip_serializing_if = "Option::is_none")]
    passthrough: Option<bool>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct TlsOption<'a> {
    alpn_protocols: Vec<&'a str>,
}

fn document(kind: &'static str, metadata: Metadata, spec: impl Serialize) -> Document {
    Document::new("traefik.io/v1alpha1", kind, metadata, Spec { spec })
}

pub fn route(plan: &AppPlan) -> Vec<Document> {
    let (frontend, cluster) = (&plan.frontend, &plan.cluster);
    let (kind, routes) = if frontend.is_tcp {
        ("IngressRouteTCP", vec![tcp_rule(plan)])
    } else {
        // Traefik ranks rules by their length, so a rule for each host lets another app have a path on it.
        let rules = frontend.hosts.iter().flat_map(|host| http_rules(plan, host));
        ("IngressRoute", rules.chain(probe_rules(plan)).collect())
    };
    let tls_option = (frontend.is_tcp && frontend.has_tls && !cluster.passthrough).then(|| tls_option(plan));
    let tls = frontend.has_tls.then(|| PublicTls {
        secret_name: cluster.cert_secret_name(),
        cert_resolver: cluster.cert_resolver.as_deref(),
        options: tls_option.as_ref().map(|_| Reference { name: plan.name.clone(), namespace: None }),
        passthrough: cluster.passthrough.then_some(true),
    });
    let mut metadata = plan.route_metadata(0);
    // The field `ingressClassName` needs the CRDs of Traefik 3.7, and every version reads the annotation.
    metadata.annotations.extend(cluster.ingress_class.clone().map(|class| ("kubernetes.io/ingress.class", class)));
    let route = document(kind, metadata, IngressRoute { entry_points: &frontend.entry_points, routes, tls });
    let filter = (!frontend.is_tcp && plan.hop().is_http2)
        .then(|| document("Middleware", plan.metadata_named(query_filter_name(plan)), query_filter()));
    tls_option.into_iter().chain(filter).chain(failovers(plan)).chain([route]).collect()
}

fn service(plan: &AppPlan, pi: &Pi, hop: &Hop, health_check: Option<HealthCheck>) -> Target {
    let is_tcp = plan.frontend.is_tcp;
    Target::Service {
        name: pi.service.clone(),
        port: plan.endpoint.port,
        scheme: (!is_tcp).then_some(hop.scheme),
        tls: (is_tcp && plan.app.tls.is_some()).then_some(true),
        servers_transport: pi.transport(hop),
        health_check,
    }
}

fn target(plan: &AppPlan, hop: &Hop) -> Target {
    match &plan.pis()[..] {
        [only] => service(plan, only, hop, None),
        _ => Target::Failover { name: format!("{}{}", plan.name, hop.suffix), kind: "TraefikService" },
    }
}

/// With a standby, a TraefikService for each hop.
fn failovers(plan: &AppPlan) -> Vec<Document> {
    let ([first, second], Some((site, path))) = (&plan.pis()[..], standby::health_url(plan.app)) else {
        return Vec::new();
    };
    let of_hop = |hop: &Hop| {
        let check = || HealthCheck { hostname: site.name.clone(), path: path.clone(), interval: "1s", timeout: "1s" };
        let [service, fallback] = [first, second].map(|pi| service(plan, pi, hop, Some(check())));
        let spec = TraefikService { failover: Failover { service, fallback, errors: Default::default() } };
        document("TraefikService", plan.metadata_named(format!("{}{}", plan.name, hop.suffix)), spec)
    };
    plan.hops().iter().map(of_hop).collect()
}

/// A failover hides which Pi answers. These rules lead `verify` to the health path of each, and to nothing else.
fn probe_rules(plan: &AppPlan) -> Vec<TraefikRule> {
    const ABOVE_OTHER_RULES: usize = 1_000_000;
    let Some((site, path)) = standby::health_url(plan.app).filter(|_| plan.cluster.standby.is_some()) else {
        return Vec::new();
    };
    // The last hop is HTTP/1.1, which needs no filter.
    let hop = plan.hops().pop().unwrap_or_else(|| plan.hop());
    let rule = |pi: &Pi| TraefikRule {
        kind: Some("Rule"),
        r#match: format!("Host(`{}`) && Path(`{path}`) && Header(`{PROBE_HEADER}`, `{}`)", site.name, pi.service),
        priority: Some(ABOVE_OTHER_RULES),
        middlewares: plan.cluster.middleware.clone(),
        services: [service(plan, pi, &hop, None)],
    };
    plan.pis().iter().map(rule).collect()
}

fn tcp_rule(plan: &AppPlan) -> TraefikRule {
    let names = plan.frontend.hosts.iter().map(|host| host.name.as_str());
    let names: Vec<_> = if plan.frontend.takes_all() { vec!["*"] } else { names.collect() };
    let r#match = any_of(names.iter().map(|name| format!("HostSNI(`{name}`)")));
    TraefikRule {
        kind: None,
        priority: (plan.guard_rank() > 0).then(|| r#match.len() + plan.guard_rank()),
        r#match,
        middlewares: plan.cluster.tcp_middleware.clone(),
        services: [target(plan, &plan.hop())],
    }
}

fn http_rules(plan: &AppPlan, host: &PublicHost) -> Vec<TraefikRule> {
    let subtree = |path: &str| format!("(Path(`{path}`) || PathPrefix(`{path}/`))");
    let usual_methods = any_of(USUAL_METHODS.iter().map(|method| format!("Method(`{method}`)")));
    let mut rules = Vec::new();
    for path in &host.paths {
        let mut site = format!("Host(`{}`)", host.name);
        site.extend((!path.is_empty()).then(|| format!(" && {}", subtree(path))));
        let exclusions: String = host.excluded[path].iter().map(|path| format!(" && !{}", subtree(path))).collect();
        for hop in plan.hops() {
            let mut r#match = format!("{site}{exclusions}");
            let mut middlewares = plan.cluster.middleware.clone();
            if hop.is_http2 {
                r#match += &format!(" && ({usual_methods})");
                middlewares.push(Reference { name: query_filter_name(plan), namespace: None });
            } else if plan.hop().is_http2 {
                r#match += &format!(" && !({usual_methods})");
            }
            // The additions would make the rule outrank others on this host, which may be the ones with a login.
            let priority = Some(site.len() + plan.guard_rank()).filter(|priority| *priority != r#match.len());
            let services = [target(plan, &hop)];
            rules.push(TraefikRule { kind: Some("Rule"), r#match, priority, middlewares, services });
        }
    }
    rules
}

fn query_filter_name(plan: &AppPlan) -> String {
    format!("{}-utf8-query", plan.name)
}

fn any_of(rules: impl Iterator<Item = String>) -> String {
    rules.collect::<Vec<_>>().join(" || ")
}

/// Left alone, Traefik agrees on HTTP/2 with a browser and passes those bytes on, whatever the app speaks.
fn tls_option(plan: &AppPlan) -> Document {
    let alpn_protocols = match &plan.cluster.alpn[..] {
        [] if plan.app.upstream.is_h2c => vec!["h2", "http/1.1"],
        // psql asks for this name from version 17 on, and gives up without it. No other client is affected.
        [] if plan.app.mode == Mode::Tcp => vec!["http/1.1", "postgresql"],
        [] => vec!["http/1.1"],
        chosen => chosen.iter().map(String::as_str).collect(),
    };
    document("TLSOption", plan.metadata(), TlsOption { alpn_protocols })
}
