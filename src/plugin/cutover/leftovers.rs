//! The old Services and routes that remain after the swap. Flux does not uninstall a HelmRelease that is removed while
//! suspended, and Argo CD prunes only when asked.

use std::collections::BTreeMap;

use super::handover;
use super::todo::Todo;
use crate::kube_objects::exposure::Loss;
use crate::plugin::Error;
use crate::plugin::api::{ApiError, Cluster, concurrently};
use crate::plugin::data_owners::DataOwners;
use crate::plugin::gitops::{Owner, argocd, helm};
use crate::plugin::live_routes::LiveRoutes;
use crate::plugin::object::{Meta, Object, ObjectRef, SERVICE};
use crate::plugin::output::some_of;
use crate::plugin::routes::{self, RouteObject};
use crate::plugin::shell::Kubectl;
use crate::plugin::workload::Workload;

/// The Services and routes that HelmReleases installed in one namespace.
#[derive(Default)]
pub struct Installed {
    /// Each object with its HelmRelease. A Service is stored as a route with no backends.
    routes: Vec<(ObjectRef, RouteObject)>,
    forbidden_kinds: Vec<String>,
}

impl Installed {
    pub async fn fetch(cluster: &Cluster, namespace: &str) -> Result<Self, Error> {
        let kinds: Vec<_> = routes::KINDS.iter().copied().chain([(SERVICE, &[][..])]).collect();
        let lists = concurrently(&kinds, async |(kind, _)| cluster.list::<Object>(*kind, Some(namespace)).await).await;
        let mut installed = Self::default();
        for ((kind, paths), listed) in kinds.into_iter().zip(lists) {
            match listed {
                Ok(objects) => installed.routes.extend(objects.iter().filter_map(|object| {
                    let (route, meta) = (RouteObject::new(kind, paths, object), &object.metadata);
                    // Git may have taken the object over since.
                    let is_helms = matches!(Owner::of(&route.object, meta), Some(Owner::Helm(_)));
                    Some((helm::helm_release_of(meta).filter(|_| is_helms && !meta.is_dependent())?, route))
                })),
                Err(ApiError::NotInstalled) => {}
                Err(ApiError::Forbidden(_)) => installed.forbidden_kinds.push(kind.to_string()),
                Err(error) => return Err(error.during(format_args!("list each {kind}"))),
            }
        }
        Ok(installed)
    }

    pub fn by(&self, release: &ObjectRef) -> impl Iterator<Item = &RouteObject> {
        self.routes.iter().filter(move |(owner, _)| owner == release).map(|(_, route)| route)
    }
}

/// What is left to delete beside the workload, and what must not be.
pub struct Leftovers {
    to_pi: ObjectRef,
    release: Option<ObjectRef>,
    objects: Vec<ObjectRef>,
    forbidden_kinds: Vec<String>,
    pub claim_owners: DataOwners,
    live: LiveRoutes,
    /// What the new route lacks of an old one that is still in the cluster.
    losses: Vec<String>,
}

impl Leftovers {
    /// `release` is the workload's HelmRelease, if it had one and that is gone.
    pub async fn of_release(
        cluster: &Cluster,
        to_pi: &ObjectRef,
        workload: &Workload,
        release: Option<ObjectRef>,
    ) -> Result<Self, Error> {
        let installed = match release {
            Some(_) => Installed::fetch(cluster, &to_pi.namespace).await?,
            None => Installed::default(),
        };
        Self::new(cluster, to_pi, &workload.live.object.name, Some(workload), release, installed).await
    }

    /// With the workload gone, only a name ties a release to it. Charts give one name to a workload and its Service.
    pub async fn of_namesake(cluster: &Cluster, to_pi: &ObjectRef, workload: &ObjectRef) -> Result<Self, Error> {
        let installed = Installed::fetch(cluster, &to_pi.namespace).await?;
        let mut routes = installed.routes.iter();
        let namesake = routes.find(|(release, route)| [&release.name, &route.object.name].contains(&&workload.name));
        let release = match namesake {
            Some((release, _)) if cluster.get(release).await?.is_none() => Some(release.clone()),
            _ => None,
        };
        Self::new(cluster, to_pi, &workload.name, None, release, installed).await
    }

    async fn new(
        cluster: &Cluster,
        to_pi: &ObjectRef,
        name: &str,
        workload: Option<&Workload>,
        release: Option<ObjectRef>,
        installed: Installed,
    ) -> Result<Self, Error> {
        let in_use =
            |route: &RouteObject| route.object == *to_pi || route.backends.iter().any(|to| to.service == *to_pi);
        let old = release.iter().flat_map(|release| installed.by(release)).filter(|route| !in_use(route));
        let objects = old.map(|route| route.object.clone()).collect();
        let claim_owners = DataOwners::of_claims(cluster, Some(&to_pi.namespace)).await?;
        let live = LiveRoutes::fetch(cluster, &to_pi.namespace).await?;
        Ok(Self {
            to_pi: to_pi.clone(),
            losses: handover::losses(&live, to_pi, name, workload),
            live,
            release,
            objects,
            forbidden_kinds: installed.forbidden_kinds,
            claim_owners,
        })
    }

    /// The old routes that guard what the new one does not. `application` is Argo CD's, if that owns the app.
    fn guarding(&self, application: Option<&Object>) -> BTreeMap<ObjectRef, Loss> {
        let mut to_be_deleted = application.map(argocd::awaiting_pruning).unwrap_or_default();
        to_be_deleted.extend(self.objects.iter().cloned());
        self.live.guarding(&to_be_deleted)
    }

    /// Returns false, and prints no command, while the new route is weaker than an old one.
    pub fn remove(&self, application: Option<&Object>, allow_weaker: bool, kubectl: &Kubectl, todo: &mut Todo) -> bool {
        let may_go = self.check_routes(application, allow_weaker, todo);
        if may_go {
            self.remove_objects(application, kubectl, todo);
        }
        may_go
    }

    fn check_routes(&self, application: Option<&Object>, allow_weaker: bool, todo: &mut Todo) -> bool {
        let guarding = self.guarding(application);
        let mut losses: Vec<_> = guarding
            .iter()
            .map(|(object, loss)| format!("{object} is to go, but without it {}", loss.explained()))
            .collect();
        if losses.is_empty() {
            losses.clone_from(&self.losses);
        }
        losses.extend(self.live.not_compared());
        // Without its Service, Traefik would drop the old route too, so no deletion is safe.
        if losses.is_empty() || allow_weaker {
            todo.advice.extend(losses);
            return true;
        }
        todo.problems.extend(losses);
        todo.advise(handover::REMEDY);
        false
    }

    fn remove_objects(&self, application: Option<&Object>, kubectl: &Kubectl, todo: &mut Todo) {
        for object in application.map(argocd::awaiting_pruning).unwrap_or_default() {
            let carries_requests =
                object.kind() == SERVICE || routes::KINDS.iter().any(|(kind, _)| *kind == object.kind());
            if carries_requests && object.namespace == self.to_pi.namespace && object != self.to_pi {
                todo.problem(format!("{object} has left Git but was not pruned, and may compete with the new route."));
                self.delete(&object, kubectl, todo);
            }
        }
        if !self.forbidden_kinds.is_empty() {
            todo.advise(format!(
                "You may not list these, so an old one may be left: {}.",
                some_of(&self.forbidden_kinds)
            ));
        }
        let Some(release) = &self.release else { return };
        for object in &self.objects {
            todo.problem(format!("{object} is left over from {release}."));
            self.delete(object, kubectl, todo);
        }
        if !self.objects.is_empty() {
            todo.advise(format!(
                "An old route competes with the new one, so do this now, unless {release} lives on in another cluster."
            ));
        }
        todo.advise(format!(
            "The release's other objects stay too, with the label helm.toolkit.fluxcd.io/name={}. Remove those that \
             hold no data.",
            release.name,
        ));
    }

    /// Prints the command that deletes `object`, unless a claim would go with it.
    pub fn delete(&self, object: &ObjectRef, kubectl: &Kubectl, todo: &mut Todo) {
        match self.claim_owners.taken_by(object).next() {
            Some(claim) => {
                todo.problem(format!("{object} would take {claim} along. Remove its owner reference first."))
            }
            None => todo.run(kubectl.delete(object)),
        }
    }
}
