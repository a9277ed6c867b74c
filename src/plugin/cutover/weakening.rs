//! Compares the routes that lead to the workload with those that would lead to the Pi after the merge.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::applied_names::AppliedNames;
use super::args::Args;
use super::facts::Facts;
use super::handover;
use super::plan::{Plan, Planned, Pruning};
use super::swap::expected_name;
use crate::kube_objects::exposure::{self, LossKind, Route};
use crate::plugin::live_routes::{LiveRoutes, mark_own, reference, with_kind};
use crate::plugin::object::SERVICE;
use crate::plugin::output::some_of;

/// `to_pi` are the plan's Services that may be this app's.
pub fn check(live: &LiveRoutes, plan: &Plan, to_pi: &[&Planned], facts: &Facts, args: &Args, result: &mut Pruning) {
    let (names, home) = (AppliedNames::new(facts), facts.object().namespace.as_str());
    let old_services = live.services_of(&facts.workload);
    let mut old = exposure::routes(&live.objects, home);
    mark_own(&mut old, home, |name| old_services.contains_key(name));

    let planned: Vec<_> = plan.0.iter().map(|planned| as_applied(planned, &names)).collect();
    let new_services = new_services(live, &planned, to_pi, &old, facts, args);
    let is_new = |name: &str| new_services.contains(name);
    // An old route that is not pruned has to go all the same, so it must not hide what the new one lacks.
    let is_replaced = |route: &&Route| route.is_own && route.backend.is_some_and(|to| !is_new(to.name));
    let mut gone: BTreeSet<_> = old.iter().filter(is_replaced).map(|route| reference(route.object.value)).collect();
    gone.extend(result.pruned.iter().cloned());
    let staying = live.objects.iter().filter(|object| !gone.contains(&reference(object)));
    let mut new = exposure::routes(staying.chain(&planned), home);
    new.retain(|route| !route.leads_to(home, |name| old_services.contains_key(name) && !is_new(name)));
    mark_own(&mut new, home, is_new);

    let has_old_route = old.iter().any(|route| route.is_own);
    if has_old_route {
        // A route to the Pi that was applied early is no measure of what the app had.
        old.retain(|route| route.is_own || !route.leads_to(home, is_new));
    } else {
        mark_own(&mut old, home, is_new);
    }
    compare(&old, &new, result);
    if !old_services.is_empty() && !has_old_route {
        let publishes = new.iter().any(|route| route.is_own);
        let list = if publishes { &mut result.losses } else { &mut result.warnings };
        list.push(handover::nothing_to_compare(facts.object()));
    }
    result.losses.extend(live.not_compared());
    if !live.only_here.is_empty() {
        let kinds = some_of(&live.only_here);
        result.warnings.push(format!("You may not list these outside {home}, so none there was compared: {kinds}."));
    }
    let list = if args.allow_weaker { &mut result.warnings } else { &mut result.problems };
    list.extend(result.losses.iter().cloned());
}

fn compare(old: &[Route], new: &[Route], result: &mut Pruning) {
    // A host that another Service has today may reach the app through it, as with a login proxy.
    let taken = hosts(new.iter().filter(|route| route.is_own));
    if !old.iter().any(|route| route.is_own || !route.rule.hosts().is_disjoint(&taken)) {
        return;
    }
    for loss in exposure::compare(old, new) {
        let list = if loss.kind == LossKind::CatchAll { &mut result.warnings } else { &mut result.losses };
        list.push(format!("After the merge, {}", loss.explained()));
        result.bare_paths += usize::from(loss.bare_path.is_some());
    }
    let kept = &hosts(old.iter().filter(|route| route.is_own)) & &taken;
    for gain in exposure::compare(new, old).iter().filter(|it| it.kind == LossKind::Paths && kept.contains(&*it.host)) {
        result.warnings.push(format!("After the merge, fewer paths at {} reach the app.", gain.place));
    }
    let policies_may_attach = |route: &&Route| route.is_own && route.object.kind == "HTTPRoute";
    if let Some(route) = old.iter().find(policies_may_attach) {
        result.warnings.push(format!("A policy that attaches to {} by name was not compared.", route.object));
    }
}

fn hosts<'a>(routes: impl Iterator<Item = &'a Route<'a>>) -> BTreeSet<&'a str> {
    routes.flat_map(|route| route.rule.hosts()).collect()
}

fn as_applied(planned: &Planned, names: &AppliedNames) -> Value {
    let (name, namespace) = (names.name(planned), names.namespace(&planned.object));
    let metadata = json!({"name": name, "namespace": namespace, "annotations": planned.annotations});
    with_kind(planned.object.kind(), json!({"metadata": metadata, "spec": planned.spec}))
}

/// The names of this app's Services to the Pi, as the plan has them and as they would be applied.
///
/// The plan can hold those of other apps too. Beside the Service with the expected name, one counts only if it takes
/// over a host of this app's. Without such a Service, one counts if the cluster does not have it yet.
fn new_services(
    live: &LiveRoutes,
    planned: &[Value],
    to_pi: &[&Planned],
    old: &[Route],
    facts: &Facts,
    args: &Args,
) -> BTreeSet<String> {
    let (names, workload) = (AppliedNames::new(facts), facts.object());
    let expected = expected_name(workload, args.service.as_deref());
    let is_expected = |service: &Planned| [&expected, &workload.name].contains(&&service.object.name);
    let has_expected = to_pi.iter().any(|service| is_expected(service));
    let (routes, old_hosts) = (exposure::routes(planned, ""), hosts(old.iter().filter(|route| route.is_own)));
    let mut found = BTreeSet::from([expected.clone()]);
    for service in to_pi {
        let both = [service.object.name.clone(), names.name(service)];
        let own =
            routes.iter().filter(|route| route.leads_to(&workload.namespace, |name| both.iter().any(|it| it == name)));
        let is_live =
            live.objects.iter().any(|object| reference(object) == SERVICE.named(&workload.namespace, &both[1]));
        if is_expected(service) || !hosts(own).is_disjoint(&old_hosts) || !(has_expected || is_live) {
            found.extend(both);
        }
    }
    found
}
