//! `endpoint-wiring`, from a route to its Services.

use std::collections::{HashMap, HashSet};

use super::services::{ServiceView, views};
use super::{CheckResults, Snapshot};
use crate::plugin::output::some_of;
use crate::plugin::routes::{BackendPort, BackendRef};

pub fn check(snapshot: &Snapshot, out: &mut CheckResults) {
    for listed in &snapshot.traefik_2_routes {
        for route in out.read(listed).unwrap_or_default() {
            out.gap_for_traefik_2(&route.object);
        }
    }
    let Some(audited) = out.read(&snapshot.services) else { return };
    let mut services: HashMap<_, _> = views(audited).map(|service| (service.key(), service)).collect();
    let mut unseen_namespaces = HashSet::new();
    for (namespace, listed) in &snapshot.foreign_services {
        if let Some(foreign) = out.read(listed) {
            services.extend(views(foreign).map(|service| (service.key(), service)));
        } else {
            unseen_namespaces.insert(namespace);
        }
    }

    for listed in &snapshot.routes {
        for route in out.read(listed).unwrap_or_default() {
            for BackendRef { service: target, port } in &route.backends {
                match (services.get(&(target.namespace.as_str(), target.name.as_str())), port) {
                    (None, _) if !unseen_namespaces.contains(&target.namespace) => {
                        out.report(route.object.clone(), format!("It points at {target}, which does not exist."))
                            .advise("Create the Service, or correct its name in the route.");
                    }
                    (Some(&service), Some(port)) if !offers(service, port) => {
                        out.report(route.object.clone(), format!("It points at port {port}, which {target} lacks."))
                            .advise(format!("In the route, use a port of the Service: {}.", describe_ports(service)));
                    }
                    _ => {}
                }
            }
        }
    }
}

fn offers(service: ServiceView, wanted: &BackendPort) -> bool {
    let mut ports = service.ports().iter();
    match wanted {
        // An ExternalName Service need not declare its ports.
        BackendPort::Number(number) => {
            service.has_type("ExternalName") || ports.any(|port| i64::from(port.port) == *number)
        }
        BackendPort::Name(name) => ports.any(|port| port.name.as_ref() == Some(name)),
    }
}

fn describe_ports(service: ServiceView) -> String {
    let ports = service.ports().iter().map(|port| match &port.name {
        Some(name) => format!("{} ({name})", port.port),
        None => port.port.to_string(),
    });
    if service.ports().is_empty() { "it has none yet".into() } else { some_of(&ports.collect::<Vec<_>>()) }
}
