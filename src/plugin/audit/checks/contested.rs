//! `contested-service` and `shared-secret`: objects that several managers write, as `managedFields` shows.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use k8s_openapi::api::core::v1::ServicePort;
use kube::core::ObjectMeta;
use serde_json::{Value, json};

use super::services::{ServiceView, views};
use super::{CheckResults, Kubectl, Snapshot};
use crate::plugin::managers;
use crate::plugin::object::Meta;
use crate::plugin::output::some_of;

pub fn check(snapshot: &Snapshot, kubectl: &Kubectl, out: &mut CheckResults) {
    let services = out.read(&snapshot.services).unwrap_or_default();
    let names: HashSet<_> = views(services).map(ServiceView::key).collect();
    // Pods that also have an undisputed LoadBalancer do not depend on the disputed one.
    let safely_served: HashSet<_> = views(services)
        .filter(|service| service.has_type("LoadBalancer") && contest(*service).is_none())
        .filter_map(|service| Some((service.meta.namespace(), service.selector()?)))
        .collect();

    for service in views(services) {
        let Some(problem) = contest(service) else { continue };
        let namespace = service.meta.namespace();
        if service.selector().is_some_and(|selector| safely_served.contains(&(namespace, selector))) {
            continue;
        }
        let finding = out.report(service.object(), problem);
        finding
            .advise("Leave it to its owner, put a LoadBalancer of your own before the same pods, and move DNS there.");
        let name = format!("{:.60}-lb", service.meta.name());
        if service.selector().is_some() && !names.contains(&(namespace, name.as_str())) {
            finding
                .advise("This copy has the same ports but no annotations; check both first.")
                .run([kubectl.create(namespace, &copy(service, &name))]);
        }
    }
}

fn contest(service: ServiceView) -> Option<String> {
    let owners = |field| managers::owners(service.meta, &["spec", field]);
    let type_owners = owners("type");
    if service.has_type("ClusterIP") {
        let loser = *owners("allocateLoadBalancerNodePorts").difference(&type_owners).next()?;
        return Some(format!("{loser} made it a LoadBalancer, and another manager has turned it back to ClusterIP."));
    }
    // Two managers can own a field only by agreeing on its value.
    let (true, [changer]) = (service.has_type("LoadBalancer"), &Vec::from_iter(type_owners)[..]) else { return None };
    // Whoever wrote both selector and type made the Service; someone who then adds a port contests nothing.
    let selector_owners = owners("selector");
    let made_by_changer = selector_owners == BTreeSet::from([*changer]);
    let owner = owners("ports").into_iter().find(|owner| owner != changer && !made_by_changer)?;
    Some(format!("{owner} manages its ports, but {changer} made it a LoadBalancer."))
}

fn copy(service: ServiceView, name: &str) -> Value {
    let ports: Vec<_> = service.ports().iter().map(|port| ServicePort { node_port: None, ..port.clone() }).collect();
    let mut spec = json!({"type": "LoadBalancer", "selector": service.selector(), "ports": ports});
    // The copy must not be open to more clients than the original.
    if let Some(ranges) = &service.spec.load_balancer_source_ranges {
        spec["loadBalancerSourceRanges"] = json!(ranges);
    }
    if let Some(policy) = &service.spec.external_traffic_policy {
        spec["externalTrafficPolicy"] = json!(policy);
    }
    json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec})
}

pub fn shared_secrets(snapshot: &Snapshot, out: &mut CheckResults) {
    for secret in out.read(&snapshot.secrets).unwrap_or_default() {
        let keys = keys_by_manager(&secret.meta);
        // Managers that all write the same keys have nothing to lose to each other.
        if keys.values().collect::<BTreeSet<_>>().len() < 2 {
            continue;
        }
        let shares = keys.iter().map(|(manager, keys)| format!("{manager} writes {}", some_of(&Vec::from_iter(keys))));
        let shares = shares.collect::<Vec<_>>().join("; ");
        out.report(secret.object.clone(), format!("Its keys have several managers: {shares}.")).advise(
            "Give each manager a Secret of its own, or make sure that each one patches its keys and never replaces.",
        );
    }
}

fn keys_by_manager(meta: &ObjectMeta) -> BTreeMap<&str, BTreeSet<&str>> {
    let mut keys: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for (manager, share) in ["data", "stringData"].into_iter().flat_map(|field| managers::shares(meta, &[field])) {
        for key in share.as_object().into_iter().flatten().filter_map(|(field, _)| field.strip_prefix("f:")) {
            keys.entry(manager).or_default().insert(key);
        }
    }
    keys
}
