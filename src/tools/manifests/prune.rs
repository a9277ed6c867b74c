//! The objects in the cluster that a Pi's settings no longer describe.
//!
//! `kubectl apply --prune` looks only in the namespaces that it applies to, and so misses an app that has moved.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use super::bundle::Bundle;
use super::weakening::{self, Comparison};
use crate::kube_objects::fields::{given, string};
use crate::kube_objects::names::{DEVICE_LABEL, device_of};
use crate::settings::Settings;
use crate::text::Fault;
use crate::tools::command;

/// Every kind that `manifests` writes, with its group. Routes come first, which is the order to delete them in.
const KINDS: [(&str, &str); 13] = [
    ("IngressRoute", "traefik.io"),
    ("IngressRouteTCP", "traefik.io"),
    ("Ingress", "networking.k8s.io"),
    ("HTTPRoute", "gateway.networking.k8s.io"),
    ("HTTPProxy", "projectcontour.io"),
    ("TraefikService", "traefik.io"),
    ("Middleware", "traefik.io"),
    ("TLSOption", "traefik.io"),
    ("ServersTransport", "traefik.io"),
    ("ServersTransportTCP", "traefik.io"),
    ("BackendTLSPolicy", "gateway.networking.k8s.io"),
    ("EndpointSlice", "discovery.k8s.io"),
    ("Service", ""),
];

/// The kinds in those groups that the cluster has, as a shell would find them. kubectl fails on any that it lacks.
pub const INSTALLED_KINDS: &str = "\"$(kubectl api-resources --namespaced -o name | \
    grep -E '^services$|(discovery|networking).k8s.io$|traefik.io$|projectcontour.io$' | paste -sd, -)\"";

/// How far the API server's clock may be ahead of ours.
const CLOCK_SKEW: Duration = Duration::from_secs(30);

/// The device that every app names.
pub fn device(settings: &Settings) -> Result<&str, Fault> {
    let devices = BTreeSet::from_iter(settings.apps.iter().map(|app| app.cluster.device.as_deref()));
    match Vec::from_iter(devices)[..] {
        [Some(device)] => Ok(device),
        _ => Err(Fault::new(
            "the apps do not all have one cluster.device, which tells this Pi's objects from another's",
            "set it in [defaults] to a name that no other Pi has, and apply the manifests again",
        )),
    }
}

pub fn command(device: &str, file: Option<&Path>) -> String {
    let manifests = command::for_file("manifests", file);
    format!(
        "kubectl get {INSTALLED_KINDS} -A -l {DEVICE_LABEL}={device} -o json | {manifests} --stale - | kubectl delete -f -"
    )
}

/// The kinds among `objects` as kubectl's argument, in the order to delete them in.
pub fn kinds_of(objects: &[Value]) -> String {
    let used = KINDS.iter().filter(|(kind, _)| objects.iter().any(|object| object["kind"] == *kind));
    let names = used.map(|(kind, group)| format!("{kind}.{group}").trim_end_matches('.').to_ascii_lowercase());
    names.collect::<Vec<_>>().join(",")
}

/// Such as `Service apps/notes-doorstep`.
pub fn describe(object: &Value) -> String {
    let namespace = namespace(object).map(|name| format!("{name}/")).unwrap_or_default();
    format!("{} {namespace}{}", string(&object["kind"]), string(&object["metadata"]["name"]))
}

fn namespace(object: &Value) -> Option<&str> {
    given(&object["metadata"]["namespace"])
}

fn kind_and_name(object: &Value) -> (&str, &str) {
    (string(&object["kind"]), string(&object["metadata"]["name"]))
}

fn rank(object: &Value) -> Option<usize> {
    let group = string(&object["apiVersion"]).rsplit_once('/').map_or("", |(group, _)| group);
    KINDS.iter().position(|&known| known == (string(&object["kind"]), group))
}

/// The device's objects among `live` that no bundle has, cut down to their names, and what deleting them would lose.
///
/// It fails unless the bundles are all applied, so that nothing goes before its successor is there. `saved` is when the
/// settings last changed: an old copy of them knows nothing of the apps that were added since.
pub fn stale(
    bundles: &[Bundle],
    device: &str,
    live: &[Value],
    saved: SystemTime,
) -> Result<(Vec<Value>, Comparison), Fault> {
    let mut left = HashMap::<_, Vec<&Value>>::new();
    for object in live.iter().filter(|object| device_of(object) == Some(device) && rank(object).is_some()) {
        left.entry(kind_and_name(object)).or_default().push(object);
    }
    let mut kept = Vec::new();
    for wanted in bundles.iter().flat_map(|bundle| &bundle.documents).map(|document| &document.json) {
        let namesakes = left.entry(kind_and_name(wanted)).or_default();
        let is_it = |found: &mut &Value| namespace(wanted).is_none_or(|own| namespace(found) == Some(own));
        match namesakes.extract_if(.., is_it).collect::<Vec<_>>()[..] {
            [found] if includes(&found["spec"], &wanted["spec"]) => kept.push(found.clone()),
            [] | [_] => {
                let what = format!("the cluster lacks {} as the settings describe it", describe(wanted));
                return Err(Fault::new(what, "apply the manifests first"));
            }
            _ => {
                let what = format!("{} is in several namespaces, and the settings name none", describe(wanted));
                return Err(Fault::new(what, "set cluster.namespace"));
            }
        }
    }
    let mut stale: Vec<Value> = left.into_values().flatten().cloned().collect();
    stale.sort_by_cached_key(|object| (rank(object), describe(object)));
    let created = |object: &Value| humantime::parse_rfc3339(string(&object["metadata"]["creationTimestamp"]));
    if let Some(newer) = stale.iter().find(|object| created(object).is_ok_and(|time| time > saved + CLOCK_SKEW)) {
        let what = format!("{} is newer than the settings file, which may be an old copy", describe(newer));
        return Err(Fault::new(what, "use the Pi's own settings; if these are current, `touch` the file"));
    }
    let comparison = weakening::of_pruning(&stale, &kept);
    let name_only = |object: &Value| {
        let metadata = json!({ "name": object["metadata"]["name"], "namespace": namespace(object) });
        json!({ "apiVersion": object["apiVersion"], "kind": object["kind"], "metadata": metadata })
    };
    Ok((stale.iter().map(name_only).collect(), comparison))
}

/// Whether `live` has all that `wanted` sets. The API server adds defaults.
fn includes(live: &Value, wanted: &Value) -> bool {
    match (live, wanted) {
        (_, Value::Object(fields)) => fields.iter().all(|(key, value)| includes(&live[key], value)),
        (Value::Array(live), Value::Array(wanted)) => {
            live.len() == wanted.len() && live.iter().zip(wanted).all(|(live, wanted)| includes(live, wanted))
        }
        _ => live == wanted,
    }
}
