//! Traefik's IngressRoute and IngressRouteTCP.

use serde::Serialize;

use super::plan::{AppPlan, Hop};
use super::sites::PublicHost;
use crate::kube_objects::document::{Document, Metadata, Spec};
use crate::kube_objects::exposure::query_filter;
use crate::settings::{Mode, Reference};

/// The methods that go over HTTP/2. No matcher can ask whether a method is valid, and an invalid one such as `G(T`
/// would end the connection for every visitor.
const USUAL_METHODS: [&str; 7] = ["POST", "GET", "HEAD", "PUT", "PATCH", "DELETE", "OPTIONS"];

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct IngressRoute<'a> {
    entry_points: &'a [String],
    routes: Vec<TraefikRule<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tls: Option<PublicTls<'a>>,
}

#[derive(Serialize)]
struct TraefikRule<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    kind: Option<&'static str>,
    r#match: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    priority: Option<usize>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    middlewares: Vec<Reference>,
    services: [TraefikService<'a>; 1],
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct TraefikService<'a> {
    name: &'a str,
    port: u16,
    /// Without it, Traefik guesses from the port's number and name.
    #[serde(skip_serializing_if = "Option::is_none")]
    scheme: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tls: Option<bool>,
    servers_transport: String,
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
        ("IngressRoute", frontend.hosts.iter().flat_map(|host| http_rules(plan, host)).collect())
    };
    let tls_option = (frontend.is_tcp && frontend.has_tls && !cluster.passthrough).then(|| tls_option(plan));
    let tls = frontend.has_tls.then(|| PublicTls {
        secret_name: cluster.cert_secret_name(),
        cert_resolver: cluster.cert_resolver.as_deref(),
        options: tls_option.as_ref().map(|_| Reference { name: plan.name.clone(), namespace: None }),
        passthrough: cluster.passthrough.then_some(true),
    });
    let route =
        document(kind, plan.route_metadata(0), IngressRoute { entry_points: &frontend.entry_points, routes, tls });
    let filter = (!frontend.is_tcp && plan.hop().is_http2)
        .then(|| document("Middleware", Metadata { name: query_filter_name(plan), ..plan.metadata() }, query_filter()));
    tls_option.into_iter().chain(filter).chain([route]).collect()
}

fn service<'a>(plan: &'a AppPlan, hop: Hop) -> TraefikService<'a> {
    let is_tcp = plan.frontend.is_tcp;
    TraefikService {
        name: &plan.name,
        port: plan.endpoint.port,
        scheme: (!is_tcp).then_some(hop.scheme),
        tls: (is_tcp && plan.app.tls.is_some()).then_some(true),
        servers_transport: hop.transport,
    }
}

fn tcp_rule<'a>(plan: &'a AppPlan) -> TraefikRule<'a> {
    let names = plan.frontend.hosts.iter().map(|host| host.name.as_str());
    let names: Vec<_> = if plan.frontend.takes_all() { vec!["*"] } else { names.collect() };
    TraefikRule {
        kind: None,
        r#match: any_of(names.iter().map(|name| format!("HostSNI(`{name}`)"))),
        priority: None,
        middlewares: plan.cluster.tcp_middleware.clone(),
        services: [service(plan, plan.hop())],
    }
}

fn http_rules<'a>(plan: &'a AppPlan, host: &PublicHost) -> Vec<TraefikRule<'a>> {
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
            let priority = (r#match.len() != site.len()).then_some(site.len());
            let services = [service(plan, hop)];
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
