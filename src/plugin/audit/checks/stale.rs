//! `stale-pod-endpoints`: pods that stay behind a Service after it was pointed elsewhere.

use std::collections::HashMap;

use k8s_openapi::api::core::v1::Endpoints;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use serde_json::json;

use super::services::{MANAGED_BY, SLICE_CONTROLLER, ServiceView, SliceIndex, is_hand_written, views};
use super::{CheckResults, Kubectl, Snapshot};
use crate::plugin::managers;
use crate::plugin::object::{ENDPOINTS, Meta, SERVICE, SERVICE_NAME, all};
use crate::plugin::output::some_of;

pub fn check(snapshot: &Snapshot, kubectl: &Kubectl, out: &mut CheckResults) {
    let lists = (out.read(&snapshot.services), out.read(&snapshot.slices), out.read(&snapshot.endpoints));
    let (Some(services), Some(slices), Some(endpoints)) = lists else { return };
    let index = SliceIndex::new(slices);
    let with_pods = endpoints.iter().filter(|endpoints| lists_pods(endpoints));
    let with_pods: HashMap<_, _> = with_pods.map(|e| ((e.metadata.namespace(), e.metadata.name()), e)).collect();

    for service in views(services).filter(|service| !service.has_type("ExternalName")) {
        let slices = index.of(service);
        let hand_written = slices.iter().find(|slice| is_hand_written(slice));
        if service.selector().is_some() {
            if let Some(slice) = hand_written {
                selector_kept(service, slice, kubectl, out);
            }
            continue;
        }
        let stale_slice = slices
            .iter()
            .any(|slice| slice.metadata.label(MANAGED_BY) == Some(SLICE_CONTROLLER) && !slice.endpoints.is_empty());
        // Some operators, such as Patroni, list pods in Endpoints on purpose. They leave none of these signs.
        let stale_endpoints = with_pods.get(&service.key()).is_some_and(|endpoints| {
            let manager = endpoints.metadata.label("endpoints.kubernetes.io/managed-by");
            stale_slice || hand_written.is_some() || manager == Some("endpoint-controller")
        });
        if stale_slice || stale_endpoints {
            out.report(service.object(), "Its selector is gone, but the pods it matched are still endpoints.".into())
                .advise("Delete what the controllers left behind. Nothing else will.")
                .run(stale_endpoints.then(|| kubectl.delete(&ENDPOINTS.of(service.meta))))
                .run([delete_controller_slices(service, kubectl)]);
        }
    }
}

fn selector_kept(service: ServiceView, slice: &EndpointSlice, kubectl: &Kubectl, out: &mut CheckResults) {
    let problem = format!("It has both a selector and the hand-written EndpointSlice {}.", slice.metadata.name());
    let finding = out.report(service.object(), problem);
    finding.advise("If the slice is the real backend, remove the selector and then the endpoints that it made.");
    let owners = Vec::from_iter(managers::owners(service.meta, &["spec", "selector"]));
    if !owners.is_empty() {
        finding.advise(format!("The selector belongs to {}, so another's apply keeps it.", some_of(&owners)));
    }
    finding.edits(SERVICE, service.meta).run([
        kubectl.patch(&service.object(), &json!({"spec": {"selector": null}})),
        kubectl.delete(&ENDPOINTS.of(service.meta)),
        delete_controller_slices(service, kubectl),
    ]);
}

fn delete_controller_slices(service: ServiceView, kubectl: &Kubectl) -> String {
    let selector = format!("{SERVICE_NAME}={},{MANAGED_BY}={SLICE_CONTROLLER}", service.meta.name());
    kubectl.run(&["delete", "endpointslices"], service.meta.namespace(), &["-l", &selector])
}

fn lists_pods(endpoints: &Endpoints) -> bool {
    let subsets = all(&endpoints.subsets).iter();
    let addresses = subsets.flat_map(|subset| all(&subset.addresses).iter().chain(all(&subset.not_ready_addresses)));
    addresses.filter_map(|address| address.target_ref.as_ref()?.kind.as_deref()).any(|kind| kind == "Pod")
}
