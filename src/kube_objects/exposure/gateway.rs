//! Reads the Gateway API's HTTPRoute and GRPCRoute.

use serde_json::Value;

use super::backend;
use super::loss::LossKind;
use super::objects::{Objects, Resource, full_name};
use super::route::{Backend, Guard, Route, VisitorTls};
use super::rule::Rule;
use crate::kube_objects::fields::{find, given, string};

const RULE_FIELDS: [&str; 7] = ["backendRefs", "filters", "matches", "name", "retry", "sessionPersistence", "timeouts"];

pub fn routes<'a>(object: Resource<'a>, objects: &Objects<'a>) -> Vec<Route<'a>> {
    let spec = object.spec();
    if !spec["rules"].is_array() {
        return vec![Route::unreadable(object)];
    }
    let hosts: Vec<_> = find(spec, "hostnames").into_iter().map(|name| Rule::host(string(name))).collect();
    let hosts = if hosts.is_empty() { Rule::ALWAYS } else { Rule::Any(hosts) };
    let listeners = find(spec, "parentRefs").into_iter().flat_map(|parent| on_listeners(object, parent, objects));
    let mut routes = Vec::new();
    for base in listeners {
        let rules = find(spec, "rules");
        for (index, entry) in rules.iter().copied().enumerate() {
            for found in or_null(find(entry, "matches")) {
                let (rule, priority) = matching(found);
                let rule = Rule::All(vec![base.rule.clone(), hosts.clone(), rule]);
                // Traefik adds the length of the longest host name, and lets an earlier rule win over a later one.
                let names = Some(hosts.hosts()).filter(|names| !names.is_empty()).unwrap_or_else(|| base.rule.hosts());
                let longest = names.iter().map(|name| name.len()).max().unwrap_or_default();
                let priority = (priority + longest + rules.len() - index) as i64;
                let mut route = Route { rule, priority, ..base.clone() };
                route.guards.extend(filters(object, entry, objects).chain(Guard::other_fields(
                    entry,
                    &RULE_FIELDS,
                    "the rule",
                )));
                routes
                    .extend(or_null(find(entry, "backendRefs")).into_iter().map(|to| leading_to(&route, to, objects)));
            }
        }
    }
    routes
}

/// A rule with no matches takes every request, and one with no backend still answers it.
fn or_null(items: Vec<&Value>) -> Vec<&Value> {
    if items.is_empty() { vec![&Value::Null] } else { items }
}

/// A route for each listener that `parent` attaches to.
fn on_listeners<'a>(object: Resource<'a>, parent: &'a Value, objects: &Objects<'a>) -> Vec<Route<'a>> {
    let (namespace, name) = (object.namespace_of(parent), string(&parent["name"]));
    let section = given(&parent["sectionName"]);
    let base = Route { class: Some(full_name(namespace, name)), ..Route::new(object, Rule::ALWAYS) };
    let gateway = objects.get("Gateway", namespace, name);
    let listeners = gateway.into_iter().flat_map(|gateway| find(gateway.spec(), "listeners")).filter(|listener| {
        string(&listener["protocol"]).starts_with("HTTP")
            && section.is_none_or(|name| listener["name"] == name)
            && parent.get("port").is_none_or(|port| listener["port"] == *port)
    });
    let route = |listener: &'a Value| Route {
        rule: Rule::host(string(&listener["hostname"])),
        entry_points: vec![string(&listener["name"])],
        tls: if listener["protocol"] == "HTTPS" { VisitorTls::On } else { VisitorTls::Off },
        ..base.clone()
    };
    let routes: Vec<_> = listeners.map(route).collect();
    if routes.is_empty() {
        return vec![Route { entry_points: Vec::from_iter(section), tls: VisitorTls::Unknown, ..base }];
    }
    routes
}

/// The rule, and its priority as Traefik counts it, since such a route competes with Traefik's other kinds.
fn matching(found: &Value) -> (Rule, usize) {
    let path = given(&found["path"]["value"]).unwrap_or("/");
    let by_length = 10_000 + 100 * path.len();
    let (rule, of_path) = match string(&found["path"]["type"]) {
        "" | "PathPrefix" => (Rule::subtree(path), if path == "/" { 1 } else { by_length }),
        "Exact" => (Rule::Path(path.to_owned()), 100_000),
        _ => (Rule::Other(format!("PathRegexp(`{path}`)")), by_length),
    };
    let weights = [("method", 1000), ("headers", 100), ("queryParams", 10)];
    let of_others: usize = weights.iter().map(|(key, weight)| weight * find(found, key).len()).sum();
    let others = found.as_object().into_iter().flatten().filter(|(key, _)| *key != "path");
    let rules = others.map(|(key, value)| Rule::Other(format!("{key} {value}"))).chain([rule]);
    (Rule::All(rules.collect()), of_path + of_others)
}

fn filters<'a>(object: Resource<'a>, parent: &'a Value, objects: &Objects<'a>) -> impl Iterator<Item = Guard> {
    find(parent, "filters").into_iter().flat_map(move |filter| match &filter["extensionRef"] {
        reference if reference["kind"] == "Middleware" => {
            Guard::middleware(false, object.namespace, string(&reference["name"]), objects)
        }
        _ => vec![Guard::setting(LossKind::Middleware, format!("the filter {}", string(&filter["type"])), filter)],
    })
}

fn leading_to<'a>(route: &Route<'a>, reference: &'a Value, objects: &Objects<'a>) -> Route<'a> {
    let mut route = route.clone();
    route.guards.extend(filters(route.object, reference, objects));
    let Some(name) = given(&reference["name"]).filter(|_| matches!(string(&reference["kind"]), "" | "Service")) else {
        return route;
    };
    let namespace = route.object.namespace_of(reference);
    let mut policies = objects.of_kind("BackendTLSPolicy").filter(|policy| policy.namespace == namespace);
    if policies.any(|policy| find(policy.spec(), "targetRefs.name").iter().any(|target| *target == name)) {
        route.guards.extend([backend::tls(), backend::verification()]);
    }
    Route { backend: Some(Backend { namespace, name, port: &reference["port"], scheme: None }), ..route }
}
