//! `traefik-config`: Traefik lacks what a route from `manifests` needs.

use std::collections::{BTreeSet, HashSet};

use super::services::views;
use super::{CheckResults, Snapshot};
use crate::kube_objects::exposure::{self, Route};
use crate::kube_objects::names::is_generated;
use crate::plugin::audit::finding::Reason;
use crate::plugin::audit::traefik_instance::{TraefikInstance, provider_of};
use crate::plugin::live_routes::reference;
use crate::plugin::object::{Meta, Object, find};

/// What is wrong, and the remedy.
type Misconfiguration = (String, String);

pub fn check(snapshot: &Snapshot, out: &mut CheckResults) {
    let (Some(live), Some(services)) = (out.read_routes(snapshot), out.read(&snapshot.services)) else { return };
    let by_name: HashSet<_> = views(services).filter(|it| it.has_type("ExternalName")).map(|it| it.key()).collect();
    let routes = exposure::routes(&live.objects, "");
    let mut lacks = BTreeSet::new();
    for route in routes.iter().filter(|route| is_ours(snapshot, route)) {
        let object = reference(route.object.value);
        if route.object.kind == "Ingress"
            && let Some(controller) = out.read(&snapshot.ingress_classes).and_then(|all| other_controller(route, all))
        {
            lacks.extend(ignored_annotations(route, controller).map(|lack| (object, lack)));
            continue;
        }
        let Some(traefiks) = visible_traefiks(snapshot, out) else { continue };
        let is_external = route.backend.is_some_and(|to| by_name.contains(&(to.namespace, to.name)));
        // Of several Traefiks, one that has everything is enough.
        let of_each = traefiks.iter().map(|traefik| misconfigurations(traefik, route, is_external));
        let nearest = traefiks.iter().zip(of_each).min_by_key(|(it, lacks)| (!reads(it, route), lacks.len()));
        lacks.extend(nearest.into_iter().flat_map(|(_, lacks)| lacks).map(|lack| (object.clone(), lack)));
    }
    for (object, (problem, remedy)) in lacks {
        out.report(object, problem).advise(remedy);
    }
}

/// Whether `manifests` wrote the route, for Traefik's own providers.
pub fn is_ours(snapshot: &Snapshot, route: &Route) -> bool {
    let object = route.object;
    object.kind.starts_with("Ingress") && is_generated(object.value) && snapshot.is_in_scope(object.namespace)
}

pub fn reads(traefik: &TraefikInstance, route: &Route) -> bool {
    traefik.reads(route.object.kind, route.class.as_deref())
}

/// `None`, with a gap, unless every Traefik shows its options.
pub fn visible_traefiks<'a>(snapshot: &'a Snapshot, out: &mut CheckResults) -> Option<&'a [TraefikInstance]> {
    let traefiks = out.read(&snapshot.traefiks)?;
    match traefiks.iter().find(|traefik| !traefik.shows_options()) {
        Some(hidden) => out.gap(Reason::Absent, &hidden.object.to_string(), "its options are in a file"),
        None if traefiks.is_empty() => out.gap(Reason::Absent, "Traefik's Deployment or DaemonSet", "none was found"),
        None => return Some(traefiks),
    }
    None
}

fn other_controller<'a>(route: &Route, classes: &'a [Object]) -> Option<&'a str> {
    let is_default =
        |class: &Object| class.metadata.annotation("ingressclass.kubernetes.io/is-default-class") == Some("true");
    let is_chosen =
        |class: &&Object| route.class.as_ref().map_or(is_default(class), |name| class.metadata.name() == name);
    classes.iter().find(is_chosen)?.spec["controller"].as_str().filter(|controller| !controller.contains("traefik"))
}

fn ignored_annotations(route: &Route, controller: &str) -> Option<Misconfiguration> {
    let lost = route.guards.first().map(|guard| guard.label.as_str());
    let lost = lost.or((route.backend?.scheme == Some("https")).then_some("TLS to the Pi"))?;
    let remedy = "Name Traefik's class in cluster.ingress_class, and apply the manifests again.";
    Some((format!("Its class belongs to {controller}, which ignores {lost}."), remedy.into()))
}

fn misconfigurations(traefik: &TraefikInstance, route: &Route, is_external: bool) -> Vec<Misconfiguration> {
    let (name, provider) = (&traefik.object, provider_of(route.object.kind));
    if traefik.is_older_than([3, 1, 0]) {
        return vec![(format!("{name} is older than 3.1, and reads no EndpointSlices."), "Upgrade Traefik.".into())];
    }
    if !reads(traefik, route) {
        let remedy = match traefik.option(&format!("{provider}.ingressClass")) {
            _ if !traefik.has(provider) => format!("Start Traefik with --{provider}."),
            class => {
                format!("Set cluster.ingress_class = {:?}, and apply the manifests again.", class.unwrap_or("none"))
            }
        };
        return vec![(format!("{name} does not read routes of this kind and ingress class."), remedy)];
    }
    let mut lacks = Vec::new();
    for missing in route.entry_points.iter().filter(|it| !traefik.has(&format!("entryPoints.{it}"))) {
        let remedy =
            format!("Start Traefik with --entryPoints.{missing}.address=:PORT, or correct cluster.entrypoint.");
        lacks.push((format!("{name} has no entry point {missing}."), remedy));
    }
    let switch = format!("{provider}.allowExternalNameServices");
    if is_external && !traefik.is_on(&switch) {
        let problem = format!("It leads to an ExternalName Service, which {name} refuses.");
        lacks.push((problem, format!("Start Traefik with --{switch}.")));
    }
    let fails_over = find(route.object.spec(), "routes.services.kind").iter().any(|kind| *kind == "TraefikService");
    if fails_over && traefik.is_older_than([3, 7, 0]) {
        lacks.push((
            format!("It fails over to a standby, which {name} cannot do before 3.7."),
            "Upgrade Traefik and its CRDs.".into(),
        ));
    }
    lacks
}
