//! `endpoint-wiring`, from a Service with no selector to its EndpointSlices.

use std::collections::{HashMap, HashSet};

use k8s_openapi::api::core::v1::ServicePort;
use k8s_openapi::api::discovery::v1::{EndpointPort, EndpointSlice};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde_json::{Value, json};

use super::services::{ServiceKey, ServiceView, SliceIndex, is_hand_written, views};
use super::{CheckResults, Kubectl, Snapshot};
use crate::plugin::object::{Meta, SERVICE_NAME, SLICE, all};

pub fn check(snapshot: &Snapshot, kubectl: &Kubectl, out: &mut CheckResults) {
    let (Some(services), Some(slices)) = (out.read(&snapshot.services), out.read(&snapshot.slices)) else { return };
    let index = SliceIndex::new(slices);
    let strays = strays(slices, &views(services).map(ServiceView::key).collect());
    for service in views(services) {
        if service.selector().is_some() || service.has_type("ExternalName") || service.ports().is_empty() {
            continue;
        }
        let slices = index.of(service);
        if slices.is_empty() {
            no_slice(service, strays.get(&service.key()).map_or(&[], Vec::as_slice), kubectl, out);
            continue;
        }
        // The right port name is of no use on a slice that takes no traffic.
        let ready: Vec<_> = slices.iter().copied().filter(|slice| has_ready_endpoint(slice)).collect();
        for port in service.ports() {
            port_name(service, port, if ready.is_empty() { slices } else { &ready }, kubectl, out);
        }
        if ready.is_empty() {
            none_ready(service, slices, kubectl, out);
        }
    }
}

/// Slices that belong to no Service, by the Service that their name suggests: `web` or `web-1` suggests `web`.
fn strays<'a>(
    slices: &'a [EndpointSlice],
    services: &HashSet<ServiceKey>,
) -> HashMap<ServiceKey<'a>, Vec<&'a EndpointSlice>> {
    let mut strays: HashMap<_, Vec<_>> = HashMap::new();
    for slice in slices.iter().filter(|slice| is_hand_written(slice)) {
        let (namespace, name) = (slice.metadata.namespace(), slice.metadata.name());
        let exists = |service: &&str| services.contains(&(namespace, *service));
        if slice.metadata.label(SERVICE_NAME).filter(exists).is_none()
            && let Some(service) = Some(name).filter(exists).or_else(|| Some(name.rsplit_once('-')?.0))
        {
            strays.entry((namespace, service)).or_default().push(slice);
        }
    }
    strays
}

fn no_slice(service: ServiceView, strays: &[&EndpointSlice], kubectl: &Kubectl, out: &mut CheckResults) {
    let label = format!("{SERVICE_NAME}={}", service.meta.name());
    let finding =
        out.report(service.object(), format!("It has no selector, and no EndpointSlice is labelled {label}."));
    if let [stray] = strays {
        finding
            .advise(format!("Label EndpointSlice {}, which belongs to no Service.", stray.metadata.name()))
            .edits(SLICE, &stray.metadata)
            .run([kubectl.on("label", &SLICE.of(&stray.metadata), &["--overwrite", &label])]);
    } else {
        finding.advise("Apply a slice with that label. `doorstep manifests` prints one; take only the slice, so that the route stays as it is.");
    }
}

fn port_name(
    service: ServiceView,
    port: &ServicePort,
    slices: &[&EndpointSlice],
    kubectl: &Kubectl,
    out: &mut CheckResults,
) {
    let name = name_of(&port.name);
    if slices.iter().flat_map(|slice| all(&slice.ports)).any(|offered| name_of(&offered.name) == name) {
        return;
    }
    let called = if name.is_empty() { "has no name".into() } else { format!("is named {name:?}") };
    let problem = format!("Its port {} {called}, unlike every port of its EndpointSlices.", port.port);
    let finding = out.report(service.object(), problem);
    finding.advise("Give the slice's port the same name: ports are matched by name, not by number.");
    for slice in slices.iter().filter(|slice| is_hand_written(slice)) {
        if let Some(index) = misnamed_port(service, port, all(&slice.ports)) {
            let patch = json!([{"op": "add", "path": format!("/ports/{index}/name"), "value": name}]);
            finding.edits(SLICE, &slice.metadata).run([kubectl.patch(&SLICE.of(&slice.metadata), &patch)]);
        }
    }
}

/// Which of a slice's ports was meant for `port`, if that is beyond doubt.
fn misnamed_port(service: ServiceView, port: &ServicePort, offered: &[EndpointPort]) -> Option<usize> {
    if let ([_], [_]) = (service.ports(), offered) {
        return Some(0);
    }
    let target = if let Some(IntOrString::Int(number)) = port.target_port { number } else { port.port };
    offered.iter().position(|candidate| {
        let in_use = service.ports().iter().any(|other| name_of(&other.name) == name_of(&candidate.name));
        !in_use && candidate.port == Some(target) && candidate.protocol == port.protocol
    })
}

fn name_of(name: &Option<String>) -> &str {
    name.as_deref().unwrap_or_default()
}

/// Kubernetes reads a missing `ready` as true, but some of Traefik's providers read it as false. An IngressRoute and an
/// Ingress go by `serving` instead.
fn has_ready_endpoint(slice: &EndpointSlice) -> bool {
    let mut states = slice.endpoints.iter().filter_map(|endpoint| endpoint.conditions.as_ref());
    states.any(|state| state.ready == Some(true) && state.serving != Some(false))
}

fn none_ready(service: ServiceView, slices: &[&EndpointSlice], kubectl: &Kubectl, out: &mut CheckResults) {
    let finding = out.report(service.object(), "None of its endpoints says `ready: true` and is serving.".into());
    finding.advise("List the backend's address in the slice and mark it ready; nothing does that for you.");
    for slice in slices.iter().filter(|slice| is_hand_written(slice) && !slice.endpoints.is_empty()) {
        let ready = json!({"ready": true, "serving": true, "terminating": false});
        let patch: Value = (0..slice.endpoints.len())
            .map(|index| json!({"op": "add", "path": format!("/endpoints/{index}/conditions"), "value": ready}))
            .collect();
        finding.edits(SLICE, &slice.metadata).run([kubectl.patch(&SLICE.of(&slice.metadata), &patch)]);
    }
}
