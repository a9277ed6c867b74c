//! An Ingress, with the annotations that Traefik reads.

use serde::Serialize;

use super::plan::Plan;
use super::sites::PathMatch;
use crate::kube_objects::document::{Document, Spec};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Ingress<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    ingress_class_name: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tls: Option<[Tls<'a>; 1]>,
    rules: Vec<Rule<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Tls<'a> {
    hosts: Vec<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    secret_name: Option<&'a str>,
}

#[derive(Serialize)]
struct Rule<'a> {
    host: &'a str,
    http: Paths<'a>,
}

#[derive(Serialize)]
struct Paths<'a> {
    paths: Vec<Path<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Path<'a> {
    path: String,
    path_type: &'static str,
    backend: Backend<'a>,
}

#[derive(Clone, Copy, Serialize)]
struct Backend<'a> {
    service: Service<'a>,
}

#[derive(Clone, Copy, Serialize)]
struct Service<'a> {
    name: &'a str,
    port: Port,
}

#[derive(Clone, Copy, Serialize)]
struct Port {
    number: u16,
}

pub fn route(plan: &Plan) -> Document {
    let (front, options) = (&plan.front, plan.options);
    let middlewares: Vec<_> =
        options.middleware.iter().filter_map(|middleware| middleware.qualified(options.namespace.as_deref())).collect();
    let annotations = [
        ("traefik.ingress.kubernetes.io/router.entrypoints", front.entry_points.join(",")),
        ("traefik.ingress.kubernetes.io/router.middlewares", middlewares.join(",")),
        ("traefik.ingress.kubernetes.io/router.tls", if front.has_tls { "true" } else { "" }.into()),
        ("traefik.ingress.kubernetes.io/router.tls.certresolver", options.cert_resolver.clone().unwrap_or_default()),
    ];
    let mut metadata = plan.route_metadata(0);
    metadata.annotations.extend(annotations.into_iter().filter(|(_, value)| !value.is_empty()));

    let backend = Backend { service: Service { name: &plan.name, port: Port { number: plan.endpoint.port } } };
    let path = |found| match found {
        PathMatch::Exact(path) => Path { path, path_type: "Exact", backend },
        PathMatch::Prefix(path) => Path { path, path_type: "Prefix", backend },
    };
    let rules = front.hosts.iter().map(|host| {
        let paths = host.matches().map(path).collect();
        Rule { host: &host.name, http: Paths { paths } }
    });
    let hosts = front.hosts.iter().map(|host| host.name.as_str()).collect();
    let spec = Ingress {
        ingress_class_name: options.ingress_class.as_deref(),
        tls: front.has_tls.then(|| [Tls { hosts, secret_name: options.cert_secret_name() }]),
        rules: rules.collect(),
    };
    Document::new("networking.k8s.io/v1", "Ingress", metadata, Spec { spec })
}
