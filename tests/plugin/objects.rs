//! The objects of an app called `notes`, and the marks that tools leave on them.

use serde_json::{Value, json};

use crate::server::object;

/// A stopped Deployment that mounts the claim `data`.
pub fn deployment(parts: &[Value]) -> Value {
    let pod = json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]});
    let stopped = json!({"spec": {"replicas": 0, "template": {"metadata": {"labels": {"app": "notes"}}, "spec": pod}}});
    object("Deployment", "notes", &[&[stopped], parts].concat())
}

pub fn claim(name: &str, parts: &[Value]) -> Value {
    object("PersistentVolumeClaim", name, parts)
}

pub fn kustomization(ids: &[&str]) -> Value {
    let entries: Value = ids.iter().map(|id| json!({"id": format!("apps_{id}")})).collect();
    object("Kustomization", "apps", &[json!({"spec": {"prune": true}, "status": {"inventory": {"entries": entries}}})])
}

pub fn from_flux() -> Value {
    let labels = json!({"kustomize.toolkit.fluxcd.io/name": "apps", "kustomize.toolkit.fluxcd.io/namespace": "apps"});
    json!({"metadata": {"labels": labels}})
}

pub fn paused() -> Value {
    json!({"metadata": {"annotations": {"kustomize.toolkit.fluxcd.io/reconcile": "disabled"}}})
}

pub fn owned_by(owner: &Value) -> Value {
    let name = &owner["metadata"]["name"];
    let reference = json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name, "uid": "1"});
    json!({"metadata": {"ownerReferences": [reference]}})
}

/// Installed by the HelmRelease `notes`.
pub fn from_chart() -> Value {
    let labels = json!({"helm.toolkit.fluxcd.io/name": "notes", "helm.toolkit.fluxcd.io/namespace": "apps"});
    json!({"metadata": {"labels": labels, "annotations": {"meta.helm.sh/release-name": "notes"}}})
}

pub fn kept_by(manager: &str) -> Value {
    let fields = json!({"f:metadata": {"f:annotations": {"f:helm.sh/resource-policy": {}}}});
    let managed = json!([{"manager": manager, "fieldsV1": fields}]);
    json!({"metadata": {"annotations": {"helm.sh/resource-policy": "keep"}, "managedFields": managed}})
}

pub fn old_service(parts: &[Value]) -> Value {
    object("Service", "notes", &[&[json!({"spec": {"selector": {"app": "notes"}}})], parts].concat())
}

pub fn service_to_pi() -> Value {
    object("Service", "notes-doorstep", &[json!({"spec": {"ports": [{"name": "http", "port": 80}]}})])
}

pub fn ingress(name: &str, service: &str, parts: &[Value]) -> Value {
    let backend = json!({"spec": {"defaultBackend": {"service": {"name": service}}}});
    object("Ingress", name, &[&[backend], parts].concat())
}

/// An IngressRoute with TLS and one rule.
pub fn ingress_route(name: &str, rule: &str, middlewares: &[&str], service: &str, parts: &[Value]) -> Value {
    let middlewares: Value = middlewares.iter().map(|name| json!({"name": name})).collect();
    let routes = json!([{"match": rule, "middlewares": middlewares, "services": [{"name": service, "port": 80}]}]);
    let spec = json!({"spec": {"entryPoints": ["websecure"], "routes": routes, "tls": {"secretName": "site"}}});
    object("IngressRoute", name, &[&[spec], parts].concat())
}

pub fn login() -> Value {
    object("Middleware", "login", &[json!({"spec": {"basicAuth": {"secret": "users"}}})])
}

pub fn of_traefik_2() -> Value {
    json!({"apiVersion": "traefik.containo.us/v1alpha1"})
}
