//! The Services that each kind of route points at.

use std::collections::BTreeSet;
use std::fmt;

use serde_json::Value;

use crate::plugin::object::{Kind, Meta, Object, ObjectRef, SERVICE, find, string};

const GATEWAY: &str = "gateway.networking.k8s.io";
const TRAEFIK: &str = "traefik.io";

/// Each kind, and where its spec names Services.
pub const KINDS: &[(Kind, &[&str])] = &[
    (Kind("networking.k8s.io", "Ingress"), &["defaultBackend.service", "rules.http.paths.backend.service"]),
    (Kind(TRAEFIK, "IngressRoute"), &["routes.services"]),
    (Kind(TRAEFIK, "IngressRouteTCP"), &["routes.services"]),
    (Kind(TRAEFIK, "IngressRouteUDP"), &["routes.services"]),
    (
        Kind(TRAEFIK, "TraefikService"),
        &["weighted.services", "mirroring", "mirroring.mirrors", "failover.service", "failover.fallback"],
    ),
    (Kind(GATEWAY, "HTTPRoute"), &["rules.backendRefs"]),
    (Kind(GATEWAY, "GRPCRoute"), &["rules.backendRefs"]),
    (Kind("projectcontour.io", "HTTPProxy"), &["routes.services", "tcpproxy.services"]),
];

/// The kinds of route in Traefik 2's group. Traefik 3 ignores them, and nothing here shows which version runs.
pub const TRAEFIK_2_KINDS: [Kind; 3] = [
    Kind("traefik.containo.us", "IngressRoute"),
    Kind("traefik.containo.us", "IngressRouteTCP"),
    Kind("traefik.containo.us", "IngressRouteUDP"),
];
pub const TRAEFIK_2_REMEDY: &str =
    "doorstep needs Traefik 3. Move such routes to the group traefik.io, and delete the old objects.";

pub struct RouteObject {
    pub object: ObjectRef,
    pub backends: BTreeSet<BackendRef>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct BackendRef {
    pub service: ObjectRef,
    pub port: Option<BackendPort>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum BackendPort {
    Number(i64),
    Name(String),
}

impl RouteObject {
    pub fn new(kind: Kind, paths: &[&str], route: &Object) -> Self {
        let references = paths.iter().flat_map(|path| find(&route.spec, path));
        let backends = references.filter_map(|reference| BackendRef::new(reference, route.metadata.namespace()));
        Self { object: kind.of(&route.metadata), backends: backends.collect() }
    }
}

impl BackendRef {
    /// `None` if the reference is not to a Kubernetes Service.
    fn new(reference: &Value, route_namespace: &str) -> Option<Self> {
        let name = reference["name"].as_str()?;
        let port = BackendPort::new(&reference["port"]);
        let other_kind =
            !matches!(string(&reference["kind"]), "" | "Service") || !string(&reference["group"]).is_empty();
        // Traefik's `api@internal`, and the AWS controller's actions.
        let pseudo_service =
            name.contains('@') || matches!(&port, Some(BackendPort::Name(name)) if name == "use-annotation");
        let namespace = reference["namespace"].as_str().filter(|given| !given.is_empty()).unwrap_or(route_namespace);
        (!other_kind && !pseudo_service).then(|| Self { service: SERVICE.named(namespace, name), port })
    }
}

impl BackendPort {
    fn new(port: &Value) -> Option<Self> {
        match port {
            Value::Number(number) => number.as_i64().map(Self::Number),
            Value::String(name) => Some(Self::Name(name.clone())),
            Value::Object(_) => Self::new(&port["number"]).or_else(|| Self::new(&port["name"])),
            _ => None,
        }
    }
}

impl fmt::Display for BackendPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => write!(f, "{number}"),
            Self::Name(name) => write!(f, "{name:?}"),
        }
    }
}
