//! Reads IngressRoute, IngressRouteTCP and IngressRouteUDP.

use serde_json::Value;

use super::backend;
use super::loss::LossKind;
use super::objects::{Objects, Resource, full_name, traefik_name};
use super::route::{Backend, Guard, Route};
use super::rule::Rule;
use crate::kube_objects::fields::{find, given, string};
use crate::kube_objects::names::PROBE_HEADER;

const SPEC_FIELDS: [&str; 4] = ["entryPoints", "ingressClassName", "routes", "tls"];
const RULE_FIELDS: [&str; 7] = ["kind", "match", "middlewares", "observability", "priority", "services", "syntax"];
/// Where a TraefikService names the services behind it.
const NESTED: [&str; 6] = [
    "weighted.services",
    "highestRandomWeight.services",
    "mirroring",
    "mirroring.mirrors",
    "failover.service",
    "failover.fallback",
];
/// TraefikServices can refer to each other in a circle.
const MAX_NESTED: usize = 64;

pub fn routes<'a>(object: Resource<'a>, objects: &Objects<'a>) -> Vec<Route<'a>> {
    let (spec, tls) = (object.spec(), &object.spec()["tls"]);
    if !spec["routes"].is_array() {
        return vec![Route::unreadable(object)];
    }
    let mut base = Route::new(object, Rule::ALWAYS);
    base.entry_points = find(spec, "entryPoints").into_iter().map(string).collect();
    base.set_traefik_tls(tls.is_object());
    base.guards = Guard::other_fields(spec, &SPEC_FIELDS, "the route");
    if tls["passthrough"] == true {
        base.guards.push(backend::tls());
    } else if tls.is_object() {
        let option = &tls["options"];
        base.guards.extend(visitor_certificate(object.namespace_of(option), given(&option["name"]), objects));
    }

    let mut routes = Vec::new();
    for entry in find(spec, "routes") {
        let text = given(&entry["match"]);
        let rule = text.map_or_else(|| Rule::Other(format!("what {object} matches")), Rule::parse);
        // Such a rule only lets `verify` reach the health path of each Pi, which doorstep answers by itself.
        if rule.other_matchers().iter().any(|matcher| matcher.starts_with(&format!("Header(`{PROBE_HEADER}`"))) {
            continue;
        }
        let length = if rule.may_serve("") && base.is_tcp() { -1 } else { text.unwrap_or_default().len() as i64 };
        let priority = entry["priority"].as_i64().filter(|set| *set != 0).unwrap_or(length);
        let mut route = Route { rule, priority, ..base.clone() };
        route.guards.extend(middlewares(object, entry, route.is_tcp(), objects));
        route.guards.extend(Guard::other_fields(entry, &RULE_FIELDS, "the rule"));
        routes.extend(to_services(route, find(entry, "services"), objects));
    }
    routes
}

fn middlewares<'a>(object: Resource<'a>, parent: &'a Value, is_tcp: bool, objects: &Objects<'a>) -> Vec<Guard> {
    let guard = |it: &'a Value| Guard::middleware(is_tcp, object.namespace_of(it), string(&it["name"]), objects);
    find(parent, "middlewares").into_iter().flat_map(guard).collect()
}

/// One route for each Service that the references lead to, through any TraefikServices.
fn to_services<'a>(route: Route<'a>, references: Vec<&'a Value>, objects: &Objects<'a>) -> Vec<Route<'a>> {
    let mut open: Vec<_> = references.into_iter().map(|reference| (route.object, reference, route.clone())).collect();
    let (mut routes, mut nested) = (Vec::new(), 0);
    while let Some((holder, reference, mut route)) = open.pop() {
        let (namespace, name) = (holder.namespace_of(reference), string(&reference["name"]));
        route.guards.extend(middlewares(holder, reference, false, objects));
        if reference["kind"] != "TraefikService" {
            let backend = Backend { namespace, name, port: &reference["port"], scheme: given(&reference["scheme"]) };
            route.guards.extend(hop(route.is_tcp(), &backend, reference, objects));
            routes.push(Route { backend: Some(backend), ..route });
        } else if let Some(service) = objects.traefik("TraefikService", namespace, name).filter(|_| nested < MAX_NESTED)
        {
            nested += 1;
            let inner = NESTED.iter().flat_map(|path| find(service.spec(), path));
            open.extend(inner.map(|reference| (service, reference, route.clone())));
        } else {
            let label = format!("whatever the service {} sets", full_name(namespace, name));
            route.guards.push(Guard::new(LossKind::Unknown, label));
            routes.push(route);
        }
    }
    if routes.is_empty() { vec![route] } else { routes }
}

fn hop<'a>(is_tcp: bool, backend: &Backend<'a>, reference: &Value, objects: &Objects<'a>) -> Vec<Guard> {
    let transport = given(&reference["serversTransport"]);
    let (kind, has_tls) = match given(&reference["scheme"]) {
        _ if is_tcp => ("ServersTransportTCP", reference["tls"] == true),
        Some(scheme) => ("ServersTransport", scheme == "https"),
        None => ("ServersTransport", backend::looks_like_https(backend, objects)),
    };
    if has_tls { backend::over_tls(kind, backend.namespace, transport, objects) } else { Vec::new() }
}

/// The demand for a visitor's certificate that a TLSOption makes, or may make if it is not among the objects.
pub fn visitor_certificate(namespace: &str, option: Option<&str>, objects: &Objects) -> Option<Guard> {
    let found = match option.filter(|name| *name != "default") {
        None => objects.of_kind("TLSOption").find(|option| option.name == "default")?,
        Some(name) => match objects.traefik("TLSOption", namespace, name) {
            Some(found) => found,
            None => {
                let label =
                    format!("TLSOption {}, which may demand a visitor's certificate", full_name(namespace, name));
                let identity = traefik_name(namespace, name);
                return Some(Guard { identity, ..Guard::new(LossKind::ClientCertificate, label) });
            }
        },
    };
    let demand = &found.spec()["clientAuth"];
    given(&demand["clientAuthType"]).filter(|kind| *kind != "NoClientCert")?;
    let guard = Guard::new(LossKind::ClientCertificate, format!("the visitor's certificate that {found} asks for"));
    Some(Guard { identity: format!("{} {demand}", found.namespace), ..guard })
}
