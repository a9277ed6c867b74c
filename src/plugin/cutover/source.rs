//! What applies the workload, and so what a merge will act through.

use std::borrow::Cow;
use std::collections::BTreeSet;

use crate::plugin::Error;
use crate::plugin::api::{ApiError, Cluster};
use crate::plugin::gitops::{Owner, argocd, flux, helm};
use crate::plugin::object::{Live, Meta, Object, ObjectRef};

/// Tells who owns an object, also where that takes more than the object's own marks.
#[derive(Clone, Default)]
pub struct Owners {
    applications: Vec<Object>,
}

impl Owners {
    /// Fetches Argo CD's Applications, unless the marks on `objects` rule them out.
    pub async fn fetch(cluster: &Cluster, objects: impl IntoIterator<Item = &Live>) -> Result<Self, Error> {
        let maybe_argo = |live: &Live| match Owner::of(&live.object, &live.meta) {
            Some(Owner::Flux(_)) => false,
            Some(Owner::ArgoCd(_)) => true,
            Some(Owner::Helm(_)) | None => has_instance_label(live),
        };
        if !objects.into_iter().any(maybe_argo) {
            return Ok(Self::default());
        }
        let listed = Self::list(cluster).await;
        listed.map_err(|error| error.during("list Argo CD's Applications, one of which may prune the data"))
    }

    /// For objects besides those that [`Self::fetch`] was given, which may need the Applications that it skipped.
    pub async fn for_any_object(&self, cluster: &Cluster) -> Result<Cow<'_, Self>, ApiError> {
        if self.applications.is_empty() { Self::list(cluster).await.map(Cow::Owned) } else { Ok(Cow::Borrowed(self)) }
    }

    async fn list(cluster: &Cluster) -> Result<Self, ApiError> {
        match cluster.list(argocd::APPLICATION, None).await {
            Err(ApiError::NotInstalled) => Ok(Self::default()),
            listed => listed.map(|applications| Self { applications }),
        }
    }

    pub fn of(&self, live: &Live) -> Option<Owner> {
        let marked = Owner::of(&live.object, &live.meta);
        if matches!(marked, Some(Owner::Flux(_) | Owner::ArgoCd(_))) {
            return marked;
        }
        // Argo CD 2 tracks by a label that charts set too, so only the Application's own list tells.
        let tracking = self.tracking(&live.object).map(|app| &app.metadata);
        tracking.map(|app| Owner::ArgoCd(format!("{}_{}", app.namespace(), app.name()))).or(marked)
    }

    /// The owner as an object. An Application that is not in this cluster may have no known namespace.
    pub fn reference(&self, live: &Live) -> Option<ObjectRef> {
        Some(match self.of(live)? {
            Owner::Flux(kustomization) => kustomization,
            Owner::ArgoCd(name) => {
                let (namespace, bare) = name.split_once('_').unwrap_or(("", &name));
                let found = self.application(&name, &live.object);
                argocd::APPLICATION.named(found.map_or(namespace, |found| found.metadata.namespace()), bare)
            }
            Owner::Helm(name) => helm::helm_release_of(&live.meta).unwrap_or_else(|| {
                let namespace = live.meta.annotation("meta.helm.sh/release-namespace");
                helm::RELEASE.named(namespace.unwrap_or(&live.object.namespace), &name)
            }),
        })
    }

    fn tracking(&self, object: &ObjectRef) -> Option<&Object> {
        self.applications.iter().find(|application| argocd::tracked(application).contains(object))
    }

    /// The Application of that name. Where several namespaces have one, the one that tracks `object`.
    pub fn application(&self, name: &str, object: &ObjectRef) -> Option<&Object> {
        let named = |application: &&Object| argocd::is_named(application, name);
        self.tracking(object).filter(named).or_else(|| self.applications.iter().find(named))
    }
}

fn has_instance_label(live: &Live) -> bool {
    ["app.kubernetes.io/instance", "argocd.argoproj.io/instance"].iter().any(|key| live.meta.label(key).is_some())
}

pub enum SyncSource {
    Kustomization(Object),
    Application(Object),
    /// The marks name a Kustomization, Application or HelmRelease that this cluster does not have.
    Missing(ObjectRef),
    /// No controller syncs the workload: it was applied with Helm or kubectl by hand.
    Manual,
}

impl SyncSource {
    pub async fn fetch(cluster: &Cluster, owners: &Owners, applied: &Live) -> Result<Self, Error> {
        let (Some(owner), Some(reference)) = (owners.of(applied), owners.reference(applied)) else {
            return Ok(Self::Manual);
        };
        let found = match &owner {
            Owner::Flux(kustomization) => cluster.get(kustomization).await?.map(Self::Kustomization),
            Owner::ArgoCd(name) => owners.application(name, &applied.object).cloned().map(Self::Application),
            // A HelmRelease that this cluster has would itself be what is applied.
            Owner::Helm(_) => (reference.kind() == helm::RELEASE).then_some(Self::Manual),
        };
        Ok(found.unwrap_or(Self::Missing(reference)))
    }

    /// What the source would prune if Git were emptied, or `None` if it does not say.
    pub fn inventory(&self) -> Option<BTreeSet<ObjectRef>> {
        match self {
            Self::Kustomization(kustomization) => flux::inventory(kustomization),
            Self::Application(application) => Some(argocd::tracked(application)).filter(|all| !all.is_empty()),
            Self::Missing(_) | Self::Manual => None,
        }
    }

    /// Whether the source has seen `live` leave Git. What an operator made was never there, but its owner was.
    pub fn has_dropped(&self, live: &Live) -> bool {
        let Some(mut in_git) = self.inventory() else { return false };
        if let Self::Application(application) = self {
            in_git = &in_git - &argocd::awaiting_pruning(application);
        }
        !in_git.contains(&live.object) && !live.owners().any(|owner| in_git.contains(&owner))
    }
}
