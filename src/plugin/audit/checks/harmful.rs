//! `harmful-setting` and `outdated-transport`: settings of Traefik's that hurt on the way to a Pi.

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;

use super::services::{ServiceKey, ServiceView, views};
use super::traefik_config::{is_ours, reads, visible_traefiks};
use super::{CheckResults, Snapshot};
use crate::kube_objects::exposure::{self, LossKind, Route, VisitorTls};
use crate::kube_objects::names::{PRODUCT_LABEL, SERVER_NAME};
use crate::plugin::audit::traefik_instance::{TraefikInstance, provider_of};
use crate::plugin::live_routes::reference;
use crate::plugin::object::{Meta, ObjectRef, TRANSPORT, find, string};

/// Where Traefik's objects name a Service.
const REFERENCES: [&str; 4] = ["routes.services", "weighted.services", "failover.service", "failover.fallback"];

/// The object, what is wrong, and the remedy.
type Problems = BTreeSet<(ObjectRef, String, String)>;

pub fn check(snapshot: &Snapshot, out: &mut CheckResults) {
    let (Some(live), Some(services)) = (out.read_routes(snapshot), out.read(&snapshot.services)) else { return };
    let to_pis = views(services).filter(|service| service.meta.label(PRODUCT_LABEL) == Some("doorstep"));
    let to_pis: HashMap<_, _> = to_pis.map(|service| (service.key(), service)).collect();
    let mut problems = Problems::new();
    live.objects.iter().for_each(|object| on_services(object, &to_pis, &mut problems));

    let routes = exposure::routes(&live.objects, "");
    let ours: Vec<_> = routes.iter().filter(|route| is_ours(snapshot, route)).collect();
    let has_middleware = |route: &&&Route| route.guards.iter().any(|guard| guard.kind == LossKind::Middleware);
    let shielding = live.guarding(&ours.iter().filter(has_middleware).map(|it| reference(it.object.value)).collect());
    for route in ours {
        let object = reference(route.object.value);
        let mut add = |problem: String, remedy: String| _ = problems.insert((object.clone(), problem, remedy));
        let is_h2c = route.backend.is_some_and(|to| to.scheme == Some("h2c"));
        // Only the rules for an h2c app have conditions.
        let uses_http2 = is_h2c || !route.rule.other_matchers().is_empty();
        if let Some(retry) = route.guards.iter().find(|guard| uses_http2 && guard.definition.get("retry").is_some()) {
            let problem = format!("Over HTTP/2, {} retries, and then gives some visitors an empty 200.", retry.label);
            add(problem, "Take it out of cluster.middleware.".into());
        }
        for traefik in visible_traefiks(snapshot, out).into_iter().flatten().filter(|it| reads(it, route)) {
            let switch = format!("{}.allowEmptyServices", provider_of(route.object.kind));
            if let Some(loss) = shielding.get(&object).filter(|_| !traefik.is_on(&switch)) {
                let problem = format!("Traefik drops it while its Service has no endpoint, and then {loss}.");
                add(problem, format!("Start Traefik with --{switch}."));
            }
            if is_h2c && traefik.is_older_than([3, 7, 6]) {
                let problem =
                    format!("{} dials h2c without a time-out, so visitors wait long for a dead Pi.", traefik.object);
                add(problem, "Upgrade Traefik past 3.7.5, or use TLS to the Pi.".into());
            }
            if let Some(other_route) = tls_router_beside(route, &routes, traefik) {
                let problem = format!(
                    "{} puts TLS on its entry point, so Traefik waits for the client's first bytes, and an app that speaks \
                     first hangs.",
                    other_route.object
                );
                add(problem, "Give that route entryPoints of its own, or set asDefault on web and websecure.".into());
            }
        }
    }
    for (object, problem, remedy) in problems {
        out.report(object, problem).advise(remedy);
    }
}

/// The settings with which an IngressRoute or a TraefikService names a Service to a Pi.
fn on_services(object: &Value, to_pis: &HashMap<ServiceKey, ServiceView>, problems: &mut Problems) {
    let (spec, home) = (&object["spec"], string(&object["metadata"]["namespace"]));
    for (path, target) in REFERENCES.iter().flat_map(|path| find(spec, path).into_iter().map(move |it| (*path, it))) {
        let Some(service) = to_pis.get(&(target["namespace"].as_str().unwrap_or(home), string(&target["name"]))) else {
            continue;
        };
        let has_check = target["healthCheck"].is_object();
        let cases = [
            (
                has_check && !service.has_type("ExternalName"),
                "It has a healthCheck on a Service that is no ExternalName, so Traefik drops the route.",
                "Remove the healthCheck. For a second Pi, set cluster.standby.",
            ),
            (
                has_check && path == "weighted.services",
                "A weighted service does not move traffic off a Pi that fails its healthCheck.",
                "Set cluster.standby, which writes a failover.",
            ),
            (
                target["passiveHealthCheck"].is_object(),
                "With passiveHealthCheck, one 500 from the app gives everybody 503 for 10 s.",
                "Remove the passiveHealthCheck.",
            ),
            (
                !find(spec, "failover.errors.status").is_empty(),
                "It fails over on a status, so a POST can run on both Pis.",
                "Leave `errors` empty.",
            ),
        ];
        let found = cases.into_iter().filter(|case| case.0);
        problems.extend(found.map(|(_, problem, remedy)| (reference(object), problem.into(), remedy.into())));
    }
}

/// A route with TLS on the entry point of a TCP route without.
fn tls_router_beside<'a>(route: &Route, all: &'a [Route<'a>], traefik: &TraefikInstance) -> Option<&'a Route<'a>> {
    let is_on = |other: &Route, name: &&str| match other.entry_points[..] {
        [] => traefik.is_default_entry_point(name),
        _ => other.entry_points.contains(name),
    };
    let conflicts = |other: &&Route| {
        other.tls == VisitorTls::On
            && other.object.kind.starts_with("Ingress")
            && reads(traefik, other)
            && route.entry_points.iter().any(|name| is_on(other, name))
    };
    (route.is_tcp() && route.tls == VisitorTls::Off).then(|| all.iter().find(conflicts))?
}

pub fn outdated_transports(snapshot: &Snapshot, out: &mut CheckResults) {
    for transport in out.read(&snapshot.transports).unwrap_or_default() {
        let (meta, spec) = (&transport.metadata, &transport.spec);
        let leads_to_pi = meta.label(PRODUCT_LABEL) == Some("doorstep") || spec["serverName"] == SERVER_NAME;
        // `manifests` gives every transport a limit for idle connections, also that of an h2c app.
        if leads_to_pi && spec["forwardingTimeouts"]["idleConnTimeout"].is_null() {
            out.report(TRANSPORT.of(meta), "It relies on HTTP/2's pings, and keeps idle connections for 90 s.".into())
                .advise("Apply the output of `doorstep manifests` again.")
                .edits(TRANSPORT, meta);
        }
    }
}
