//! Whether the plan's route, Service and slice still lead to the Pi. Kustomize can silently break those links.
//! What is miswired fails the plan. What is absent is only a warning, as it may be applied from elsewhere.

use serde_json::Value;

use super::applied_names::AppliedNames;
use super::facts::Facts;
use super::plan::{Plan, Planned, Pruning};
use super::swap::expected_name;
use crate::kube_objects::names::PRODUCT_LABEL;
use crate::plugin::object::{Kind, Object, SERVICE, SERVICE_NAME, SLICE, find, string};
use crate::plugin::routes::{self, RouteObject};

const RENAMED: &str = "Kustomize's namePrefix and nameSuffix do not rename this reference.";
/// What a Traefik route refers to beside Services, and where.
const TRAEFIK_REFERENCES: [(&str, &str); 5] = [
    ("ServersTransport", "failover.service.serversTransport"),
    ("ServersTransport", "failover.fallback.serversTransport"),
    ("ServersTransport", "routes.services.serversTransport"),
    ("ServersTransportTCP", "routes.services.serversTransport"),
    ("TLSOption", "tls.options.name"),
];

/// Returns the plan's Services to a Pi.
pub fn check<'a>(plan: &'a Plan, facts: &Facts, given: Option<&str>, result: &mut Pruning) -> Vec<&'a Planned> {
    let (applied_names, workload) = (&AppliedNames::new(facts), facts.object());
    let objects = plan.0.iter().filter(|planned| applied_names.namespace(&planned.object) == workload.namespace);
    let wiring = Wiring { objects: objects.collect(), applied_names };
    let is_new = |service: &&Planned| match given {
        Some(name) => service.object.name == name || wiring.name(service) == name,
        None => {
            let selects_nothing = service.spec["selector"].is_null();
            service.labels[PRODUCT_LABEL] == "doorstep"
                || service.object.name.contains("-doorstep")
                || (selects_nothing && wiring.name(service) == workload.name)
        }
    };
    let services: Vec<_> = wiring.of_kind(SERVICE).filter(is_new).collect();
    // An app that moved earlier has such a Service too.
    let applied = facts.source.inventory().unwrap_or_default();
    let is_this_apps = |service: &&Planned| {
        let name = wiring.name(service);
        given.is_some()
            || [&expected_name(workload, None), &workload.name].contains(&&service.object.name)
            || !applied.contains(&SERVICE.named(&workload.namespace, &name))
    };
    if !services.iter().any(is_this_apps) {
        result.warnings.push("The change has no Service to the Pi. If it has, name that with --service.".into());
    }
    for service in &services {
        wiring.check_endpoints(service, result);
        wiring.check_routes(service, result);
    }
    services
}

/// The plan's objects in the workload's namespace.
struct Wiring<'a, 'names> {
    objects: Vec<&'a Planned>,
    applied_names: &'names AppliedNames<'names>,
}

impl<'a> Wiring<'a, '_> {
    fn of_kind(&self, kind: Kind) -> impl Iterator<Item = &'a Planned> {
        self.objects.iter().copied().filter(move |planned| planned.object.kind() == kind)
    }

    fn name(&self, planned: &Planned) -> String {
        self.applied_names.name(planned)
    }

    /// The new name, if `name` is no longer that of an object but only a part of it.
    fn renamed(&self, kind: Kind, name: &str) -> Option<String> {
        let names: Vec<_> = self.of_kind(kind).map(|planned| self.name(planned)).collect();
        if names.iter().any(|found| found == name) {
            None
        } else {
            names.into_iter().find(|found| found.contains(name))
        }
    }

    fn check_endpoints(&self, service: &Planned, result: &mut Pruning) {
        let name = self.name(service);
        if service.spec["type"] == "ExternalName" {
            return;
        }
        if service.spec["selector"].as_object().is_some_and(|selector| !selector.is_empty()) {
            result.problems.push(format!(
                "Service {name} has a selector, so it would lead to pods. Kustomize's commonLabels adds one, and \
                 `labels` does not."
            ));
        }
        let slices: Vec<_> = self.of_kind(SLICE).filter(|slice| slice.labels[SERVICE_NAME] == *name).collect();
        if slices.is_empty() {
            let unlabelled = format!("No EndpointSlice in the change is labelled {SERVICE_NAME}={name}.");
            if self.of_kind(SLICE).any(|slice| slice.object.name == service.object.name) {
                result.problems.push(format!("{unlabelled} {RENAMED}"));
            } else {
                result.warnings.push(unlabelled);
            }
            return;
        }
        let offered = || slices.iter().filter_map(|slice| slice.ports.as_array()).flatten();
        for port in find(&service.spec, "ports").into_iter().map(|port| string(&port["name"])) {
            if !offered().any(|other| string(&other["name"]) == port) {
                result.problems.push(format!("Service {name} has a port named {port:?}, and its EndpointSlice none."));
            }
        }
    }

    fn check_routes(&self, service: &Planned, result: &mut Pruning) {
        let (name, mut is_routed) = (self.name(service), false);
        for (kind, paths) in routes::KINDS {
            for planned in self.of_kind(*kind) {
                let route = RouteObject::new(*kind, paths, &Object { spec: planned.spec.clone(), ..Object::default() });
                let home = self.applied_names.namespace(&planned.object);
                let local = route.backends.iter().filter(|to| ["", home].contains(&to.service.namespace.as_str()));
                let described = format!("{} {}", kind.1, self.name(planned));
                for target in local.map(|to| &to.service.name) {
                    // Of all routes, Kustomize knows only the Ingress.
                    if *target == name || (kind.1 == "Ingress" && *target == service.object.name) {
                        is_routed = true;
                        self.check_references(&described, &planned.spec, result);
                    } else if planned.object.name == service.object.name && self.renamed(SERVICE, target).is_some() {
                        is_routed = true;
                        result.problems.push(format!("{described} points at Service {target}, not {name}. {RENAMED}"));
                    }
                }
            }
        }
        if !is_routed {
            result.warnings.push(format!("No route in the change leads to Service {name}."));
        }
    }

    fn check_references(&self, route: &str, spec: &Value, result: &mut Pruning) {
        for (kind, path) in TRAEFIK_REFERENCES {
            for target in find(spec, path).into_iter().filter_map(Value::as_str) {
                if let Some(name) = self.renamed(Kind("traefik.io", kind), target) {
                    result.problems.push(format!("{route} points at {kind} {target}, not {name}. {RENAMED}"));
                }
            }
        }
    }
}
