//! The Gateway API's kinds.

use serde::Serialize;

use super::plan::AppPlan;
use super::sites::PublicHost;
use crate::kube_objects::document::{Document, Spec};
use crate::settings::Reference;

const API_VERSION: &str = "gateway.networking.k8s.io/v1";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct HttpRoute<'a> {
    parent_refs: Vec<Parent<'a>>,
    hostnames: Vec<&'a str>,
    rules: Vec<HttpRouteRule<'a>>,
}

/// Without a section, the route would be served by the Gateway's plain listeners too.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Parent<'a> {
    #[serde(flatten)]
    gateway: &'a Option<Reference>,
    section_name: &'a str,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct HttpRouteRule<'a> {
    matches: Vec<HttpRouteMatch<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    filters: Vec<Filter<'a>>,
    backend_refs: [HttpBackendRef<'a>; 1],
}

#[derive(Serialize)]
struct HttpRouteMatch<'a> {
    path: HttpPathMatch<'a>,
}

#[derive(Serialize)]
struct HttpPathMatch<'a> {
    r#type: &'static str,
    value: &'a str,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Filter<'a> {
    r#type: &'static str,
    extension_ref: LocalRef<'a>,
}

#[derive(Serialize)]
struct LocalRef<'a> {
    group: &'static str,
    kind: &'static str,
    name: &'a str,
}

#[derive(Serialize)]
struct HttpBackendRef<'a> {
    name: &'a str,
    port: u16,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct BackendTlsPolicy<'a> {
    target_refs: [LocalRef<'a>; 1],
    validation: PolicyValidation<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct PolicyValidation<'a> {
    hostname: &'a str,
    ca_certificate_refs: [LocalRef<'a>; 1],
}

/// An HTTPRoute's paths hold for all of its hosts, so hosts with other paths get another route.
pub fn documents(plan: &AppPlan) -> Vec<Document> {
    let groups = plan.frontend.hosts.chunk_by(|a, b| a.paths == b.paths);
    let routes = groups.enumerate().map(|(index, hosts)| route(plan, index, hosts));
    plan.app.tls.as_ref().map(|_| tls_policy(plan)).into_iter().chain(routes).collect()
}

fn route(plan: &AppPlan, index: usize, hosts: &[PublicHost]) -> Document {
    let rule = || {
        let matches = hosts[0].paths.iter().map(|path| {
            let value = if path.is_empty() { "/" } else { path };
            HttpRouteMatch { path: HttpPathMatch { r#type: "PathPrefix", value } }
        });
        let filters = plan.cluster.middleware.iter().map(|middleware| Filter {
            r#type: "ExtensionRef",
            extension_ref: LocalRef { group: "traefik.io", kind: "Middleware", name: &middleware.name },
        });
        let backend_refs = [HttpBackendRef { name: &plan.name, port: plan.endpoint.port }];
        HttpRouteRule { matches: matches.collect(), filters: filters.collect(), backend_refs }
    };
    let gateway = &plan.cluster.gateway;
    let spec = HttpRoute {
        parent_refs: plan.frontend.entry_points.iter().map(|section_name| Parent { gateway, section_name }).collect(),
        hostnames: hosts.iter().map(|host| host.name.as_str()).collect(),
        // An HTTPRoute has no priority, but Traefik ranks a rule higher for each one that follows it. So a route with
        // guards has its rule twice, and wins over a stale twin without them.
        rules: std::iter::repeat_with(rule).take(if plan.guard_rank() > 0 { 2 } else { 1 }).collect(),
    };
    Document::new(API_VERSION, "HTTPRoute", plan.route_metadata(index), Spec { spec })
}

fn tls_policy(plan: &AppPlan) -> Document {
    let spec = BackendTlsPolicy {
        target_refs: [LocalRef { group: "", kind: "Service", name: &plan.name }],
        validation: PolicyValidation {
            hostname: plan.cluster.server_name(),
            ca_certificate_refs: [LocalRef { group: "", kind: "Secret", name: plan.cluster.secret() }],
        },
    };
    Document::new(API_VERSION, "BackendTLSPolicy", plan.metadata(), Spec { spec })
}
