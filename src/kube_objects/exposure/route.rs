//! One way from visitors to one Service, whichever kind of object defines it.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::loss::LossKind;
use super::objects::{Objects, Resource, full_name, traefik_name};
use super::rule::Rule;
use crate::kube_objects::fields::{find, string};

#[derive(Clone)]
pub struct Route<'a> {
    pub object: Resource<'a>,
    pub rule: Rule,
    /// Of the routes that match a request, the highest gets it.
    pub priority: i64,
    /// Traefik's entry points or a Gateway's listeners. An empty list means all of them.
    pub entry_points: Vec<&'a str>,
    /// The ingress class, or the Gateway as `NAMESPACE/NAME`.
    pub class: Option<String>,
    pub tls: VisitorTls,
    /// The middlewares among them are in their order.
    pub guards: Vec<Guard>,
    /// `None` if the route leads to no Service, as a redirect does.
    pub backend: Option<Backend<'a>>,
    /// Whether the route leads to the app in question. Other routes matter only for the requests that they take away.
    pub is_own: bool,
}

#[derive(Clone, Copy)]
pub struct Backend<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
    /// A number or a name.
    pub port: &'a Value,
    /// What the route says that the Service speaks, such as `h2c`.
    pub scheme: Option<&'a str>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum VisitorTls {
    Off,
    /// The entry point or the listener decides, and the objects do not show how.
    Unknown,
    On,
}

/// Something that protects a route.
#[derive(Clone)]
pub struct Guard {
    pub kind: LossKind,
    /// Words that can follow "loses".
    pub label: String,
    /// For a Middleware of Traefik's, its name as `manifests` takes it.
    pub middleware: Option<String>,
    /// The spec of a Middleware that is among the objects, or null.
    pub definition: Value,
    /// Whether it is a Middleware object that is not among the objects.
    pub is_missing: bool,
    /// Equal for two guards that do the same. It can hold secrets from an annotation, so it is never shown.
    pub(super) identity: String,
}

/// The spec of the Middleware that keeps a query that is not UTF-8 off an HTTP/2 hop. It guards the hop, not the app.
///
/// Go's patterns read such a byte as U+FFFD. The replacement is no URL, so Traefik answers 500 and does not redirect.
pub fn query_filter() -> Value {
    json!({"redirectRegex": {"regex": r"^[^?]*\?.*\x{FFFD}.*$", "replacement": ":not-utf8"}})
}

impl<'a> Route<'a> {
    /// A route on every entry point, with no TLS, no guard and no backend.
    pub(super) fn new(object: Resource<'a>, rule: Rule) -> Self {
        Self {
            object,
            rule,
            priority: 0,
            entry_points: Vec::new(),
            class: object.ingress_class().map(str::to_owned),
            tls: VisitorTls::Off,
            guards: Vec::new(),
            backend: None,
            is_own: true,
        }
    }

    /// Stands for a part of an object that makes no sense, and so may publish anything.
    pub(super) fn unreadable(object: Resource<'a>) -> Self {
        let guard = Guard::setting(LossKind::Unknown, format!("what {object} sets"), object.spec());
        Self { guards: vec![guard], ..Self::new(object, Rule::Other(format!("the rules of {object}"))) }
    }

    pub fn is_tcp(&self) -> bool {
        self.object.kind == "IngressRouteTCP"
    }

    pub fn leads_to(&self, namespace: &str, is_named: impl Fn(&str) -> bool) -> bool {
        self.backend.is_some_and(|to| to.namespace == namespace && is_named(to.name))
    }

    pub fn has_backend_tls(&self) -> bool {
        self.guards.iter().any(|guard| guard.kind == LossKind::Tls)
    }

    /// Traefik's Helm chart turns TLS on for all of `websecure`, whatever a route says.
    pub(super) fn set_traefik_tls(&mut self, asks_for_tls: bool) {
        self.tls = match asks_for_tls {
            true => VisitorTls::On,
            false if self.entry_points == ["websecure"] && !self.is_tcp() => VisitorTls::Unknown,
            false => VisitorTls::Off,
        };
    }
}

impl Guard {
    pub(super) fn new(kind: LossKind, label: impl Into<String>) -> Self {
        let label = label.into();
        Self { kind, identity: label.clone(), label, middleware: None, definition: Value::Null, is_missing: false }
    }

    /// A guard that is kept only if its value stays the same.
    pub(super) fn setting(kind: LossKind, label: String, value: &Value) -> Self {
        Self { identity: format!("{label} {value}"), ..Self::new(kind, label) }
    }

    /// A Middleware, and after it those in its chain. Each is kept only if its definition stays the same.
    pub(super) fn middleware<'a>(is_tcp: bool, namespace: &'a str, name: &'a str, objects: &Objects<'a>) -> Vec<Self> {
        let (kind, noun) = if is_tcp { ("MiddlewareTCP", "TCP middleware") } else { ("Middleware", "middleware") };
        let (mut guards, mut open, mut seen) = (Vec::new(), vec![(namespace, name)], HashSet::new());
        while let Some((namespace, name)) = open.pop() {
            let (known_as, found) = (traefik_name(namespace, name), objects.traefik(kind, namespace, name));
            if !seen.insert(known_as.clone()) {
                continue;
            }
            let definition = found.map(|found| found.spec().clone()).unwrap_or_default();
            if definition == query_filter() {
                continue;
            }
            guards.push(Self {
                kind: LossKind::Middleware,
                label: format!("the {noun} {}", full_name(namespace, name)),
                middleware: guards.is_empty().then(|| full_name(namespace, name)),
                is_missing: found.is_none() && known_as.ends_with("@kubernetescrd"),
                identity: format!("{noun} {known_as} {definition}"),
                definition,
            });
            if let Some(chain) = found {
                let members = find(chain.spec(), "chain.middlewares").into_iter();
                open.extend(members.map(|member| (chain.namespace_of(member), string(&member["name"]))));
            }
        }
        guards
    }

    /// A guard for each field of `parent` that is not among the `known` ones. `place` says where the fields are.
    pub(super) fn other_fields(parent: &Value, known: &[&str], place: &str) -> Vec<Self> {
        let fields = parent.as_object().into_iter().flatten();
        let others = fields.filter(|(key, value)| !known.contains(&key.as_str()) && !value.is_null());
        others.map(|(key, value)| Self::setting(LossKind::Unknown, format!("`{key}` of {place}"), value)).collect()
    }
}
