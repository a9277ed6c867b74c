//! `duplicate-route` and `unlabelled-route`: what a rename or a removal leaves behind.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::services::views;
use super::{CheckResults, Snapshot};
use crate::kube_objects::exposure::rule::{Request, Verdict};
use crate::kube_objects::exposure::{self, LossKind, Route, VisitorTls};
use crate::kube_objects::names::{DEVICE_LABEL, device_of, is_generated};
use crate::plugin::live_routes::reference;
use crate::plugin::object::{Meta, SERVICE_NAME};

const PRUNE: &str = "A run of `doorstep manifests` without --app prints the command that deletes a Pi's stale objects.";

pub fn same_host_and_path(snapshot: &Snapshot, out: &mut CheckResults) {
    let Some(live) = out.read_routes(snapshot) else { return };
    let routes = exposure::routes(&live.objects, "");
    let mut by_place = BTreeMap::<_, Vec<&Route>>::new();
    for route in routes.iter().filter(|route| takes_every_request(route)) {
        for host in route.rule.hosts().into_iter().chain(route.is_tcp().then_some("")) {
            for path in places(route, host) {
                by_place.entry((host, path, route.is_tcp(), route.tls == VisitorTls::Off)).or_default().push(route);
            }
        }
    }
    let mut guarded = HashMap::<_, Vec<&Route>>::new();
    for route in routes.iter().filter(|it| it.object.kind == "IngressRoute" && middlewares(it).next().is_some()) {
        for key in route.rule.hosts().into_iter().filter_map(|host| listener_of(route, host)) {
            guarded.entry(key).or_default().push(route);
        }
    }
    let mut reported = BTreeSet::new();
    for ((host, (path, _), ..), competing) in by_place {
        for (index, later) in competing.iter().enumerate() {
            let twin = competing[..index].iter().find(|earlier| compete(earlier, later));
            let on_listener = listener_of(later, host).and_then(|key| guarded.get(&key));
            let bypassed = || on_listener?.iter().find(|guarded| bypasses(later, guarded, host, path));
            let Some(earlier) = twin.or_else(bypassed) else { continue };
            let mut pair = [*earlier, *later];
            // The one with fewer guards is the one to look at, unless it is in another namespace.
            pair.sort_by_key(|route| (!snapshot.is_in_scope(route.object.namespace), middlewares(route).count()));
            let [own, other] = pair;
            let objects = pair.map(|route| reference(route.object.value));
            if !snapshot.is_in_scope(own.object.namespace) || !reported.insert(objects.clone()) {
                continue;
            }
            let place = if host.is_empty() { "its entry point".into() } else { format!("{host}{path}") };
            let lacked = middlewares(other).find(|label| !middlewares(own).any(|kept| kept == *label));
            let lacked = lacked.map(|label| format!(", and only that has {label}")).unwrap_or_default();
            let finding = out.report(objects[0].clone(), format!("{} serves {place} too{lacked}.", other.object));
            finding.advise("Delete the one that is stale, in Git too if it is there.");
            if pair.iter().all(|route| device_of(route.object.value).is_some()) {
                finding.advise(PRUNE);
            }
        }
    }
}

/// A rule with a further condition shares a path on purpose. Those from `manifests` only pick the hop.
fn takes_every_request(route: &Route) -> bool {
    let is_canary = route.object.annotation("nginx.ingress.kubernetes.io/canary") == Some("true");
    !is_canary && (route.rule.other_matchers().is_empty() || is_generated(route.object.value))
}

/// Each path that the rule names and takes, with whether it takes what lies below too.
fn places<'a>(route: &'a Route, host: &str) -> BTreeSet<(&'a str, bool)> {
    let takes = |path: &str| route.rule.matches(&Request { host, path: Some(path), assumed: &[] }) != Verdict::No;
    let place = |path: &'a str| {
        let stem = path.trim_end_matches('/');
        if takes(&format!("{stem}/\0")) { Some((stem, true)) } else { takes(path).then_some((path, false)) }
    };
    route.rule.paths().into_iter().chain(["/"]).filter_map(place).collect()
}

fn compete(one: &Route, other: &Route) -> bool {
    let class = |route: &Route| route.class.clone().filter(|class| class != "traefik");
    let are_ours = is_generated(one.object.value) && is_generated(other.object.value);
    let on_all = one.entry_points.is_empty() || other.entry_points.is_empty();
    !std::ptr::eq(one.object.value, other.object.value)
        && (class(one) == class(other) || are_ours)
        && (on_all || one.entry_points.iter().any(|name| other.entry_points.contains(name)))
}

/// For a route from `manifests`: the host name with the Pi and the port that it leads to.
fn listener_of<'a>(route: &Route<'a>, host: &'a str) -> Option<(&'a str, &'a str, String)> {
    Some((host, device_of(route.object.value)?, route.backend?.port.to_string()))
}

/// Whether a route with a longer path or another scheme takes requests for the guarded app, without its middlewares.
/// An IngressRoute leaves out the paths of the other apps on its listener, so a path that it takes is its own app's.
fn bypasses(route: &Route, guarded: &Route, host: &str, path: &str) -> bool {
    let path = Some(if path.is_empty() { "/" } else { path });
    !std::ptr::eq(route.object.value, guarded.object.value)
        && middlewares(guarded).any(|label| !middlewares(route).any(|kept| kept == label))
        && guarded.rule.matches(&Request { host, path, assumed: &[] }) != Verdict::No
}

fn middlewares<'a>(route: &'a Route) -> impl Iterator<Item = &'a str> {
    route.guards.iter().filter(|guard| guard.kind == LossKind::Middleware).map(|guard| guard.label.as_str())
}

/// A route from `manifests` without the label, to a Pi whose other objects have one.
pub fn unlabelled(snapshot: &Snapshot, out: &mut CheckResults) {
    let lists = (out.read_routes(snapshot), out.read(&snapshot.services), out.read(&snapshot.slices));
    let (Some(live), Some(services), Some(slices)) = lists else { return };
    let of_slices = slices.iter().filter_map(|slice| {
        Some((&slice.metadata, slice.metadata.label(SERVICE_NAME)?, slice.endpoints.first()?.addresses.first()?))
    });
    let of_names = views(services).filter_map(|it| Some((it.meta, it.meta.name(), it.spec.external_name.as_ref()?)));
    let (mut addresses, mut devices) = (HashMap::new(), HashMap::new());
    for (meta, service, address) in of_slices.chain(of_names) {
        addresses.insert((meta.namespace(), service), address);
        devices.extend(meta.label(DEVICE_LABEL).map(|device| (address, device)));
    }
    let mut reported = BTreeSet::new();
    for route in exposure::routes(&live.objects, "") {
        let object = route.object.value;
        let device = route.backend.and_then(|to| devices.get(addresses.get(&(to.namespace, to.name))?));
        if let Some(device) = device.filter(|_| is_generated(object) && device_of(object).is_none())
            && reported.insert(reference(object))
        {
            out.report(reference(object), format!("It leads to the Pi {device}, but lacks the label {DEVICE_LABEL}."))
                .advise("If its app is still in the settings, apply the manifests again. Otherwise delete it.");
        }
    }
}
