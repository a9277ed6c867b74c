//! The cluster's routes as whole objects, with all that they refer to.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::Value;

use super::api::{ApiError, Cluster, concurrently};
use super::object::{Kind, ObjectRef, SERVICE, string};
use super::output::some_of;
use super::workload::Workload;
use super::{Error, routes};
use crate::kube_objects::exposure::{self, Loss, Route};

/// What routes refer to, beside Services and each other.
const REFERENCED: [Kind; 7] = [
    Kind("traefik.io", "Middleware"),
    Kind("traefik.io", "MiddlewareTCP"),
    Kind("traefik.io", "ServersTransport"),
    Kind("traefik.io", "ServersTransportTCP"),
    Kind("traefik.io", "TLSOption"),
    Kind("gateway.networking.k8s.io", "BackendTLSPolicy"),
    Kind("gateway.networking.k8s.io", "Gateway"),
];

#[derive(Default)]
pub struct LiveRoutes {
    pub objects: Vec<Value>,
    /// The kinds that the user may list only in the given namespace.
    pub only_here: Vec<String>,
    /// The kinds that the user may not list at all.
    pub forbidden: Vec<String>,
    /// The routes in Traefik 2's group, which are not among `objects`.
    pub of_traefik_2: Vec<ObjectRef>,
}

impl LiveRoutes {
    /// A route can be in any namespace. Services are read only from the given one.
    pub async fn fetch(cluster: &Cluster, namespace: &str) -> Result<Self, Error> {
        let list = async |kind: Kind<'static>| match cluster.list(kind, (kind == SERVICE).then_some(namespace)).await {
            Err(ApiError::Forbidden(_)) => (kind, false, cluster.list::<Value>(kind, Some(namespace)).await),
            listed => (kind, true, listed),
        };
        let kinds = routes::KINDS.iter().map(|(kind, _)| *kind).chain(REFERENCED).chain([SERVICE]);
        let kinds = kinds.chain(routes::TRAEFIK_2_KINDS);
        let mut live = Self::default();
        for (kind, is_whole, listed) in concurrently(kinds, list).await {
            match listed {
                Ok(objects) => {
                    let objects = objects.into_iter().filter(Value::is_object).map(|it| with_kind(kind, it));
                    if routes::TRAEFIK_2_KINDS.contains(&kind) {
                        live.of_traefik_2.extend(objects.map(|object| reference(&object)));
                    } else {
                        live.objects.extend(objects);
                    }
                    live.only_here.extend((!is_whole).then(|| kind.1.to_owned()));
                }
                Err(ApiError::NotInstalled) => {}
                Err(ApiError::Forbidden(_)) => live.forbidden.push(kind.1.to_owned()),
                Err(error) => return Err(error.during(format_args!("list each {kind}"))),
            }
        }
        Ok(live)
    }

    /// Says which routes could not be read, if there are any. Each may guard the app.
    pub fn not_compared(&self) -> Option<String> {
        if !self.forbidden.is_empty() {
            let kinds = some_of(&self.forbidden);
            return Some(format!("You may not list these kinds, so the routes could not be compared: {kinds}."));
        }
        (!self.of_traefik_2.is_empty()).then(|| {
            format!(
                "Routes in Traefik 2's group traefik.containo.us cannot be read, and may guard the app: {}. {}",
                some_of(&self.of_traefik_2),
                routes::TRAEFIK_2_REMEDY,
            )
        })
    }

    /// The Services that select the workload's pods, by name.
    pub fn services_of(&self, workload: &Workload) -> BTreeMap<&str, &Value> {
        let selects = |it: &&Value| it["kind"] == SERVICE.1 && workload.is_selected_by(&it["spec"]["selector"]);
        self.objects.iter().filter(selects).map(|service| (string(&service["metadata"]["name"]), service)).collect()
    }

    /// Those of `doomed` whose deletion would hand their requests to a weaker route, each with the first loss.
    pub fn guarding(&self, doomed: &BTreeSet<ObjectRef>) -> BTreeMap<ObjectRef, Loss> {
        let routes = exposure::routes(&self.objects, "");
        let (mut leaving, mut staying) = (BTreeMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
        for route in &routes {
            let object = reference(route.object.value);
            if doomed.contains(&object) {
                leaving.entry(object).or_default().push(route);
            } else {
                host_keys(route).into_iter().for_each(|host| staying.entry(host).or_default().push(route));
            }
        }
        let first_loss = |own: Vec<&Route>| {
            let hosts: BTreeSet<_> = own.iter().flat_map(|route| host_keys(route)).collect();
            let rivals = hosts.iter().filter_map(|host| staying.get(host)).flatten();
            let all = rivals.chain(&own).map(|route| Route { is_own: route.backend.is_some(), ..(*route).clone() });
            let before: Vec<_> = all.collect();
            exposure::compare(&before, &before[..before.len() - own.len()]).into_iter().find(Loss::weakens)
        };
        leaving.into_iter().filter_map(|(object, own)| Some((object, first_loss(own)?))).collect()
    }
}

/// The hosts that a route names, or "" if it names none.
fn host_keys<'a>(route: &'a Route) -> BTreeSet<&'a str> {
    Some(route.rule.hosts()).filter(|hosts| !hosts.is_empty()).unwrap_or_else(|| [""].into())
}

/// The items of a list do not say what they are.
pub fn with_kind(Kind(group, kind): Kind, mut object: Value) -> Value {
    object["apiVersion"] = if group.is_empty() { "v1".into() } else { format!("{group}/v1").into() };
    object["kind"] = kind.into();
    object
}

pub fn reference(object: &Value) -> ObjectRef {
    let kind = Kind::from_api_version(string(&object["apiVersion"]), string(&object["kind"]));
    kind.named(string(&object["metadata"]["namespace"]), string(&object["metadata"]["name"]))
}

/// Marks as own the routes that lead to one of the named Services.
pub fn mark_own(routes: &mut [Route], namespace: &str, is_named: impl Fn(&str) -> bool) {
    for route in routes {
        route.is_own = route.leads_to(namespace, &is_named);
    }
}
