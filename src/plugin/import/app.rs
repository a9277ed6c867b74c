//! The keys that one live route turns into.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::kube_objects::exposure::rule::covers;
use crate::kube_objects::exposure::{Route, VisitorTls};
use crate::kube_objects::fields::{find, given, string};
use crate::plugin::workload::Workload;
use crate::settings::keys;

/// Values by the name of their key.
pub type Keys = BTreeMap<&'static str, Value>;

pub const DNS_TARGET: [&str; 2] = ["external-dns.alpha.kubernetes.io/target", "external-dns.kubernetes.io/target"];
const LOGINS: [&str; 3] = ["basicAuth", "digestAuth", "forwardAuth"];

/// The port that the pod listens on, and the URL scheme that it speaks there if that is not plain HTTP.
pub fn upstream(route: &Route, service: &Value, workload: &Workload) -> Option<(u16, &'static str)> {
    let backend = route.backend?;
    let ports = find(service, "spec.ports");
    let port = ports.iter().find(|port| port["port"] == *backend.port || port["name"] == *backend.port)?;
    let number = match &port["targetPort"] {
        Value::Null => &port["port"],
        Value::String(name) => {
            &find(workload.pod_spec(), "containers.ports").into_iter().find(|port| port["name"] == **name)?["containerPort"]
        }
        number => number,
    };
    let is_h2c = backend.scheme == Some("h2c") || port["appProtocol"] == "kubernetes.io/h2c";
    let scheme = match route.has_backend_tls() {
        _ if route.is_tcp() => "",
        true => "https://",
        false if is_h2c => "h2c://",
        false => "",
    };
    Some((number.as_u64()?.try_into().ok()?, scheme))
}

/// All but the keys for hosts, paths, entry points and ports. `home` is the workload's namespace.
pub fn route_keys(route: &Route, host: &str, home: &str) -> Keys {
    let (object, tls) = (route.object, &route.object.spec()["tls"]);
    let from_home = |name: &str| name.strip_prefix(home).and_then(|it| it.strip_prefix('/')).unwrap_or(name).to_owned();
    let middlewares = route.guards.iter().filter_map(|guard| guard.middleware.as_deref()).map(from_home);
    let middleware_key = if route.is_tcp() { keys::CLUSTER_TCP_MIDDLEWARE.name } else { keys::CLUSTER_MIDDLEWARE.name };
    let (kind, class_key) = match object.kind {
        "Ingress" => (Some("ingress"), keys::CLUSTER_INGRESS_CLASS.name),
        "HTTPRoute" => (Some("gateway"), keys::CLUSTER_GATEWAY.name),
        "HTTPProxy" => (Some("contour"), keys::CLUSTER_INGRESS_CLASS.name),
        _ => (None, keys::CLUSTER_INGRESS_CLASS.name),
    };
    let resolver =
        given(&tls["certResolver"]).or(object.annotation("traefik.ingress.kubernetes.io/router.tls.certresolver"));
    let secret = certificate(route, host).filter(|_| object.namespace == home && resolver.is_none());
    let targets = DNS_TARGET.iter().find_map(|key| object.annotation(key)).filter(|_| kind != Some("gateway"));
    let has_login = route.guards.iter().any(|guard| LOGINS.iter().any(|kind| guard.definition.get(kind).is_some()));
    let is_passed_through = tls["passthrough"] == true;
    let ends_tls = route.tls != VisitorTls::Off && !is_passed_through;

    let values = [
        (keys::MODE.name, json!(route.is_tcp().then_some("tcp"))),
        (keys::LOGIN.name, json!(has_login.then_some("traefik"))),
        (keys::CLUSTER_ROUTE.name, json!(kind)),
        (keys::CLUSTER_NAMESPACE.name, json!(home)),
        (middleware_key, middlewares.collect()),
        (keys::CLUSTER_DNS_TARGET.name, targets.iter().flat_map(|list| list.split(',')).map(str::trim).collect()),
        (keys::CLUSTER_CERT_SECRET.name, json!(secret.filter(|_| ends_tls))),
        (keys::CLUSTER_CERT_RESOLVER.name, json!(resolver.filter(|_| ends_tls))),
        (keys::CLUSTER_PASSTHROUGH.name, json!(is_passed_through.then_some(true))),
    ];
    values.into_iter().chain([(class_key, json!(route.class))]).collect()
}

/// The Secret with the certificate that visitors of `host` see.
pub fn certificate<'a>(route: &Route<'a>, host: &str) -> Option<&'a str> {
    let spec = route.object.spec();
    let is_for_host = |tls: &&Value| {
        let names = find(tls, "hosts");
        names.is_empty() || names.iter().any(|name| covers(string(name), host))
    };
    let mut sections = find(spec, "tls").into_iter().chain(find(spec, "virtualhost.tls")).filter(is_for_host);
    sections.find_map(|tls| given(&tls["secretName"]))
}
