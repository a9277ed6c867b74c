//! The agent's service account, its roles, and the Secrets. None of them holds a secret.

use serde_json::{Value, json};

use super::policies::{self, Scope};
use crate::kube_objects::agent::{anchor_name, object_name, probe_name};
use crate::kube_objects::names::DEVICE_LABEL;

/// These two are on the ClusterRoleBinding, where `enroll --token` finds them by the device's name alone.
pub const NAMESPACES_ANNOTATION: &str = "doorstep.internal/namespaces";
pub const LAN_ANNOTATION: &str = "doorstep.internal/lan";

const RBAC: &str = "rbac.authorization.k8s.io";

/// The policies come first, so that an apply which stops halfway leaves no right without its limits.
pub fn all(scope: &Scope) -> Vec<Value> {
    let (name, home) = (object_name(scope.device), Some(scope.home()));
    let mut objects = policies::all(scope);
    objects.push(scope.object("v1", "ServiceAccount", &name, home, json!({"automountServiceAccountToken": false})));
    objects.push(scope.object("v1", "Secret", &anchor_name(scope.device), home, json!({"type": "Opaque"})));
    objects.push(probe(scope));

    let [role, mut binding] = role_and_binding(scope, None, vec![rule("", "nodes", &["list", "watch"], None)]);
    let lan = Vec::from_iter(scope.lan.iter().map(ToString::to_string)).join(",");
    binding["metadata"]["annotations"] =
        json!({NAMESPACES_ANNOTATION: scope.namespaces.join(","), LAN_ANNOTATION: lan});
    objects.extend([role, binding]);

    for namespace in scope.namespaces.iter().map(|namespace| Some(namespace.as_str())) {
        // It declares no data, so that a GitOps tool restores no blanks. The type kubernetes.io/tls would need some.
        objects.push(scope.object("v1", "Secret", &name, namespace, json!({"type": "Opaque"})));
        let mut rules = vec![
            rule("", "secrets", &["get", "list", "watch", "patch"], Some(&name)),
            // A later app's slice has a name that is not known yet, so a policy picks the slices.
            rule("discovery.k8s.io", "endpointslices", &["get", "list", "watch", "patch"], None),
        ];
        rules.extend((namespace == home).then(|| rule("", "serviceaccounts/token", &["create"], Some(&name))));
        objects.extend(role_and_binding(scope, namespace, rules));
    }
    objects
}

/// It belongs to no Service, so no traffic ever follows it.
fn probe(scope: &Scope) -> Value {
    let body = json!({"endpoints": [], "addressType": if scope.lan[0].addr().is_ipv4() { "IPv4" } else { "IPv6" }});
    let mut slice =
        scope.object("discovery.k8s.io/v1", "EndpointSlice", &probe_name(scope.device), Some(scope.home()), body);
    slice["metadata"]["labels"][DEVICE_LABEL] = scope.device.into();
    slice
}

fn rule(group: &str, resource: &str, verbs: &[&str], only: Option<&str>) -> Value {
    let mut rule = json!({"apiGroups": [group], "resources": [resource], "verbs": verbs});
    if let Some(name) = only {
        rule["resourceNames"] = json!([name]);
    }
    rule
}

fn role_and_binding(scope: &Scope, namespace: Option<&str>, rules: Vec<Value>) -> [Value; 2] {
    let (name, version) = (object_name(scope.device), format!("{RBAC}/v1"));
    let kind = if namespace.is_some() { "Role" } else { "ClusterRole" };
    let binding = json!({
        "roleRef": {"apiGroup": RBAC, "kind": kind, "name": name},
        "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": scope.home()}],
    });
    [
        scope.object(&version, kind, &name, namespace, json!({"rules": rules})),
        scope.object(&version, &format!("{kind}Binding"), &name, namespace, binding),
    ]
}
