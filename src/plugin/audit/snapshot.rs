//! Everything that the checks look at, fetched once.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::{Endpoints, Service};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::check_id::CheckId;
use super::traefik_instance::{self, TraefikInstance};
use crate::kube_objects::names::is_generated;
use crate::plugin::Error;
use crate::plugin::api::{ApiError, Cluster, NamespaceScope, Resource, concurrently};
use crate::plugin::data_owners::DataOwners;
use crate::plugin::gitops::{argocd, flux};
use crate::plugin::live_routes::LiveRoutes;
use crate::plugin::object::{
    ENDPOINTS, Kind, Live, NAMESPACE, Object, ObjectRef, SECRET, SERVICE, SLICE, TRANSPORT, string,
};
use crate::plugin::output::some_of;
use crate::plugin::routes::{self, RouteObject};

/// A list of objects, or the error from fetching it.
pub struct Listed<T> {
    subject: String,
    result: Result<Vec<T>, ApiError>,
}

impl<T> Listed<T> {
    fn new(subject: impl ToString, result: Result<Vec<T>, ApiError>) -> Self {
        Self { subject: subject.to_string(), result }
    }

    pub fn items(&self, on_failure: impl FnOnce(&str, &ApiError)) -> Option<&[T]> {
        self.result.as_deref().map_err(|error| on_failure(&self.subject, error)).ok()
    }
}

/// A list that no chosen check needs.
impl<T> Default for Listed<T> {
    fn default() -> Self {
        Self::new("a list", Err(ApiError::Failed("it was not fetched".into())))
    }
}

#[derive(Default)]
pub struct Snapshot {
    /// The audited namespace, or `None` for all.
    pub namespace: Option<String>,
    pub services: Listed<Service>,
    pub slices: Listed<EndpointSlice>,
    pub endpoints: Listed<Endpoints>,
    pub secrets: Listed<Live>,
    pub applications: Listed<Object>,
    /// One list for each kind of route.
    pub routes: Vec<Listed<RouteObject>>,
    /// The routes in Traefik 2's group, for each kind that is installed.
    pub traefik_2_routes: Vec<Listed<Live>>,
    pub transports: Listed<Object>,
    /// The routes of every namespace, with what they refer to. The list has one item.
    pub live_routes: Listed<LiveRoutes>,
    /// Traefik's Deployments and DaemonSets. They are fetched only if a route from `manifests` is in scope.
    pub traefiks: Listed<TraefikInstance>,
    /// They are fetched only if an Ingress from `manifests` is in scope.
    pub ingress_classes: Listed<Object>,
    /// The Services of other namespaces that routes point into.
    pub foreign_services: BTreeMap<String, Listed<Service>>,
    /// For each kind, the objects that carry Flux's marks.
    pub flux_objects: Vec<Listed<Live>>,
    /// The Kustomizations of each namespace that those marks name.
    pub kustomizations: BTreeMap<String, Listed<Object>>,
    /// The owners of claims. `None` if they could not be read, or if no object has Flux's labels.
    pub claim_owners: Option<DataOwners>,
    /// The orphans that a route's guards may depend on, each with a clause that says how.
    pub guarding: BTreeMap<ObjectRef, String>,
}

impl Snapshot {
    pub async fn fetch(cluster: &Cluster, scope: NamespaceScope<'_>, checks: &[CheckId]) -> Result<Self, Error> {
        use CheckId::*;
        // A misspelt namespace would look clean. Someone who may not read namespaces has to go without this guard.
        if let Some(namespace) = scope
            && let Ok(None) = cluster.get(&NAMESPACE.named("", namespace)).await
        {
            return Err(Error::Failed(format!("there is no namespace {namespace}")));
        }

        let wanted = |users: &[CheckId]| users.iter().any(|check| checks.contains(check));
        let mut snapshot = Self { namespace: scope.map(str::to_owned), ..Self::default() };
        if checks.iter().any(|check| {
            !matches!(check, FluxOrphan | FluxPaused | ArgocdExcludedSlice | SharedSecret | OutdatedTransport)
        }) {
            snapshot.services = list(cluster, SERVICE, scope).await;
        }
        if wanted(&[EndpointWiring, StalePodEndpoints, UnlabelledRoute]) {
            snapshot.slices = list(cluster, SLICE, scope).await;
        }
        if wanted(&[StalePodEndpoints]) {
            snapshot.endpoints = list(cluster, ENDPOINTS, scope).await;
        }
        if wanted(&[SharedSecret, MissingReference]) {
            snapshot.secrets = Listed::new(SECRET, cluster.list_metadata(SECRET, scope, |_| true).await);
        }
        if wanted(&[ArgocdExcludedSlice]) {
            // Applications live in Argo CD's namespace, not in the one that they fill.
            snapshot.applications = list(cluster, argocd::APPLICATION, None).await;
        }
        if wanted(&[EndpointWiring]) {
            snapshot.fetch_routes(cluster, scope).await;
        }
        if wanted(&[OutdatedTransport]) {
            snapshot.transports = list(cluster, TRANSPORT, scope).await;
        }
        if wanted(&[DuplicateRoute, UnlabelledRoute, MissingReference, TraefikConfig, HarmfulSetting]) {
            snapshot.fetch_live_routes(cluster, wanted(&[TraefikConfig, HarmfulSetting])).await;
        }
        if wanted(&[FluxOrphan, FluxPaused]) {
            snapshot.fetch_flux(cluster, scope).await;
        }
        Ok(snapshot)
    }

    pub fn is_in_scope(&self, namespace: &str) -> bool {
        self.namespace.as_deref().is_none_or(|audited| audited == namespace)
    }

    async fn fetch_live_routes(&mut self, cluster: &Cluster, with_controllers: bool) {
        let live = match LiveRoutes::fetch(cluster, cluster.namespace()).await {
            Ok(live) if live.forbidden.is_empty() => live,
            Ok(live) => {
                let error = ApiError::Forbidden("you may not list these kinds".into());
                return self.live_routes = Listed::new(some_of(&live.forbidden), Err(error));
            }
            Err(Error::Failed(why) | Error::Usage(why)) => {
                return self.live_routes = Listed::new("the routes", Err(ApiError::Failed(why)));
            }
        };
        let is_ours = |it: &&Value| {
            with_controllers && is_generated(it) && self.is_in_scope(string(&it["metadata"]["namespace"]))
        };
        let kinds: BTreeSet<_> = live.objects.iter().filter(is_ours).map(|object| string(&object["kind"])).collect();
        if !kinds.is_empty() {
            self.traefiks = Listed::new("Traefik's Deployment or DaemonSet", traefik_instance::fetch(cluster).await);
        }
        if kinds.contains("Ingress") {
            self.ingress_classes = list(cluster, Kind("networking.k8s.io", "IngressClass"), None).await;
        }
        self.live_routes = Listed::new("the routes", Ok(vec![live]));
    }

    /// Reads the routes in full only if one of them is among the orphans.
    pub async fn find_guarding(&mut self, cluster: &Cluster, mut orphans: BTreeSet<ObjectRef>) {
        // Without these two, a route goes on serving with less. Without anything else that it names, it stops.
        let is_implied =
            |it: &&ObjectRef| it.kind == "BackendTLSPolicy" || (it.kind == "TLSOption" && it.name == "default");
        let implied = orphans.iter().filter(is_implied);
        self.guarding = implied.map(|it| (it.clone(), "routes may lose TLS or a client certificate".into())).collect();
        orphans.retain(|orphan| routes::KINDS.iter().any(|(kind, _)| *kind == orphan.kind()));
        let Some(first) = orphans.first() else { return };
        let live = LiveRoutes::fetch(cluster, &first.namespace).await;
        match live.and_then(|live| live.not_compared().map_or(Ok(live), |why| Err(Error::Failed(why)))) {
            Ok(live) => {
                let guarding = live.guarding(&orphans).into_iter();
                self.guarding.extend(guarding.map(|(route, loss)| (route, format!("without it {loss}"))));
            }
            Err(Error::Failed(why) | Error::Usage(why)) => {
                self.guarding.extend(orphans.into_iter().map(|route| (route, format!("it may guard an app ({why})"))));
            }
        }
    }

    async fn fetch_routes(&mut self, cluster: &Cluster, scope: NamespaceScope<'_>) {
        self.routes = concurrently(routes::KINDS, async |(kind, paths)| {
            let read =
                |objects: Vec<Object>| objects.iter().map(|object| RouteObject::new(*kind, paths, object)).collect();
            Listed::new(kind, cluster.list(*kind, scope).await.map(read))
        })
        .await;
        for kind in routes::TRAEFIK_2_KINDS.into_iter().filter(|kind| cluster.catalog.find(*kind).is_ok()) {
            self.traefik_2_routes.push(Listed::new(kind, cluster.list_metadata(kind, scope, |_| true).await));
        }
        let targets = fetched(&self.routes).flat_map(|route| &route.backends).map(|to| to.service.namespace.clone());
        let foreign = targets.filter(|namespace| scope.is_some_and(|audited| audited != namespace));
        self.foreign_services = list_in_each(cluster, SERVICE, foreign.collect()).await;
    }

    /// Flux can apply any kind, so this reads the metadata of them all.
    async fn fetch_flux(&mut self, cluster: &Cluster, scope: NamespaceScope<'_>) {
        if let Err(error) = cluster.catalog.find(flux::KUSTOMIZATION) {
            self.flux_objects = vec![Listed::new(flux::KUSTOMIZATION, Err(error))];
            return;
        }
        // Endpoints inherit their Service's labels, and have no owner reference to show it.
        let relevant = |resource: &&Resource| {
            let in_scope = resource.namespaced || scope.is_none();
            resource.stored && in_scope && resource.kind != "Event" && resource.kind() != ENDPOINTS
        };
        let marked = |object: &Object| {
            flux::kustomization_of(&object.metadata).is_some() || flux::NO_RECONCILE.is_on(&object.metadata)
        };
        self.flux_objects = concurrently(cluster.catalog.resources().filter(relevant), async |resource| {
            Listed::new(resource.kind(), cluster.list_metadata(resource.kind(), scope, marked).await)
        })
        .await;
        for group in &cluster.catalog.unavailable_groups {
            self.flux_objects.push(Listed::new(group, Err(ApiError::Failed("its extension server is down".into()))));
        }
        let owners = fetched(&self.flux_objects).filter_map(|live| flux::kustomization_of(&live.meta));
        let namespaces = owners.map(|owner| owner.namespace).collect();
        self.kustomizations = list_in_each(cluster, flux::KUSTOMIZATION, namespaces).await;
        if fetched(&self.flux_objects).next().is_some() {
            self.claim_owners = DataOwners::of_claims(cluster, scope).await.ok();
        }
    }
}

fn fetched<T>(lists: &[Listed<T>]) -> impl Iterator<Item = &T> {
    lists.iter().flat_map(|listed| listed.result.iter().flatten())
}

async fn list<T: DeserializeOwned>(cluster: &Cluster, kind: Kind<'_>, scope: NamespaceScope<'_>) -> Listed<T> {
    Listed::new(kind, cluster.list(kind, scope).await)
}

async fn list_in_each<T: DeserializeOwned>(
    cluster: &Cluster,
    kind: Kind<'_>,
    namespaces: BTreeSet<String>,
) -> BTreeMap<String, Listed<T>> {
    let fetch = async |namespace: String| {
        let listed = Listed::new(format!("{kind} in {namespace}"), cluster.list(kind, Some(&namespace)).await);
        (namespace, listed)
    };
    concurrently(namespaces, fetch).await.into_iter().collect()
}
