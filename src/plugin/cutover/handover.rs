//! Compares the old and the new route while both are in the cluster. Traefik drops a route whose Service is gone, so
//! deleting the old Service hands every request to the new route, even though the old route is still there.

use std::collections::{BTreeMap, BTreeSet};

use crate::kube_objects::exposure::{self, LossKind, Route};
use crate::plugin::live_routes::LiveRoutes;
use crate::plugin::object::{ObjectRef, SERVICE, string};
use crate::plugin::workload::Workload;

pub const REMEDY: &str = "Fix the new route first. If you mean to lose that, add --allow-weaker.";

pub fn nothing_to_compare(workload: &ObjectRef) -> String {
    format!(
        "No route that can be read leads to {workload}, so there was none to compare with. A route of another kind, \
         or in Traefik's own configuration, may have a login that the new route lacks."
    )
}

/// Whether a route leads to the Pi, and none that can be read to the Services that the workload still has.
pub fn lacks_old_route(live: &LiveRoutes, to_pi: &ObjectRef, workload: &Workload) -> bool {
    let (home, old_services) = (to_pi.namespace.as_str(), live.services_of(workload));
    let routes = exposure::routes(&live.objects, home);
    !old_services.is_empty()
        && routes.iter().any(|route| route.leads_to(home, |service| is_of_app(service, &to_pi.name)))
        && !routes.iter().any(|route| route.leads_to(home, |service| old_services.contains_key(service)))
}

/// What the routes to the Pi lack, in sentences. `workload` is `None` once it is gone, and `name` is its name.
pub fn losses(live: &LiveRoutes, to_pi: &ObjectRef, name: &str, workload: Option<&Workload>) -> Vec<String> {
    if live.forbidden.iter().any(|kind| kind == SERVICE.1) {
        return Vec::new();
    }
    let home = to_pi.namespace.as_str();
    let services = live.objects.iter().filter(|object| object["kind"] == SERVICE.1);
    let has_selector: BTreeMap<_, _> =
        services.map(|it| (string(&it["metadata"]["name"]), !it["spec"]["selector"].is_null())).collect();
    let old_services = workload.map(|workload| live.services_of(workload)).unwrap_or_default();
    let routes = exposure::routes(&live.objects, home);

    let is_named = |route: &Route| route.leads_to(home, |service| is_of_app(service, &to_pi.name));
    let hosts: BTreeSet<_> = routes.iter().filter(|it| is_named(it)).flat_map(|it| it.rule.hosts()).collect();
    let shares_host = |route: &Route| hosts.iter().any(|host| route.rule.may_serve(host));
    let is_new = |route: &Route| {
        route.leads_to(home, |service| has_selector.get(service) == Some(&false))
            && (is_named(route) || !route.rule.hosts().is_disjoint(&hosts))
    };
    // Without its Service, only the host or the Service's name ties a route to the app.
    let is_old = |route: &Route| {
        let is_gone = |service: &str| !has_selector.contains_key(service) && !service.contains('@');
        route.leads_to(home, |service| {
            old_services.contains_key(service) || (is_gone(service) && (service == name || shares_host(route)))
        })
    };

    let before = side(&routes, is_old, is_new);
    let objects: BTreeSet<_> = before.iter().filter(|it| it.is_own).map(|it| it.object.to_string()).collect();
    if objects.is_empty() {
        return Vec::new();
    }
    let objects = crate::text::list(&objects);
    let losses = exposure::compare(&before, &side(&routes, is_new, is_old));
    let losses = losses.iter().filter(|loss| loss.kind != LossKind::CatchAll);
    losses.map(|loss| format!("With the new route in place of {objects}, {}", loss.explained())).collect()
}

fn side<'a>(
    routes: &[Route<'a>],
    is_own: impl Fn(&Route) -> bool,
    is_absent: impl Fn(&Route) -> bool,
) -> Vec<Route<'a>> {
    routes.iter().filter(|it| !is_absent(it)).map(|it| Route { is_own: is_own(it), ..it.clone() }).collect()
}

/// `import` can split a workload into several apps, whose Services are `notes-doorstep`, `notes-2-doorstep` and so on.
fn is_of_app(service: &str, to_pi: &str) -> bool {
    let number = || {
        let rest = service.strip_prefix(to_pi.strip_suffix("doorstep")?)?;
        rest.strip_suffix("-doorstep")?.parse::<u16>().ok()
    };
    service == to_pi || number().is_some()
}
