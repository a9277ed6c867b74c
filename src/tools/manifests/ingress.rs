//! An Ingress, with the annotations that Traefik reads.

use serde::Serialize;

use super::plan::AppPlan;
use super::sites::PathMatch;
use crate::kube_objects::document::{Document, Spec};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Ingress<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    ingress_class_name: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tls: Option<[IngressTls<'a>; 1]>,
    rules: Vec<IngressRule<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct IngressTls<'a> {
    hosts: Vec<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    secret_name: Option<&'a str>,
}

#[derive(Serialize)]
struct IngressRule<'a> {
    host: &'a str,
    http: Paths<'a>,
}

#[derive(Serialize)]
struct Paths<'a> {
    paths: Vec<IngressPath<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct IngressPath<'a> {
    path: String,
    path_type: &'static str,
    backend: IngressBackend<'a>,
}

#[derive(Clone, Copy, Serialize)]
struct IngressBackend<'a> {
    service: IngressService<'a>,
}

#[derive(Clone, Copy, Serialize)]
struct IngressService<'a> {
    name: &'a str,
    port: IngressPort,
}

#[derive(Clone, Copy, Serialize)]
struct IngressPort {
    number: u16,
}

/// One above Traefik's own for a route with guards, so that it wins over a stale twin that has none.
///
/// An Ingress has one priority for all its rules, so it gets none if they differ in rank.
fn priority(plan: &AppPlan) -> Option<usize> {
    let rules = plan.frontend.hosts.iter().flat_map(|host| host.paths.iter().map(|path| (&host.name, path)));
    let mut lengths = rules.map(|(host, path)| format!("Host(`{host}`) && PathPrefix(`{path}/`)").len());
    let first = lengths.next()?;
    (plan.guard_rank() > 0 && lengths.all(|length| length == first)).then_some(first + 1)
}

pub fn route(plan: &AppPlan) -> Document {
    let (frontend, cluster) = (&plan.frontend, &plan.cluster);
    let middlewares: Vec<_> =
        cluster.middleware.iter().filter_map(|middleware| middleware.qualified(cluster.namespace.as_deref())).collect();
    let annotations = [
        ("traefik.ingress.kubernetes.io/router.entrypoints", frontend.entry_points.join(",")),
        ("traefik.ingress.kubernetes.io/router.middlewares", middlewares.join(",")),
        ("traefik.ingress.kubernetes.io/router.priority", priority(plan).map(|it| it.to_string()).unwrap_or_default()),
        ("traefik.ingress.kubernetes.io/router.tls", if frontend.has_tls { "true" } else { "" }.into()),
        ("traefik.ingress.kubernetes.io/router.tls.certresolver", cluster.cert_resolver.clone().unwrap_or_default()),
    ];
    let mut metadata = plan.route_metadata(0);
    metadata.annotations.extend(annotations.into_iter().filter(|(_, value)| !value.is_empty()));

    let backend = IngressBackend {
        service: IngressService { name: &plan.name, port: IngressPort { number: plan.endpoint.port } },
    };
    let path = |found| match found {
        PathMatch::Exact(path) => IngressPath { path, path_type: "Exact", backend },
        PathMatch::Prefix(path) => IngressPath { path, path_type: "Prefix", backend },
    };
    let rules = frontend.hosts.iter().map(|host| {
        let paths = host.matches().map(path).collect();
        IngressRule { host: &host.name, http: Paths { paths } }
    });
    let hosts = frontend.hosts.iter().map(|host| host.name.as_str()).collect();
    let spec = Ingress {
        ingress_class_name: cluster.ingress_class.as_deref(),
        tls: frontend.has_tls.then(|| [IngressTls { hosts, secret_name: cluster.cert_secret_name() }]),
        rules: rules.collect(),
    };
    Document::new("networking.k8s.io/v1", "Ingress", metadata, Spec { spec })
}
