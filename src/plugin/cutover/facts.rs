//! What the cluster says about a workload. Anything that cannot be read is an error: a guess could lose data.

use super::args::Args;
use super::source::{Owners, SyncSource};
use super::swap::Swap;
use crate::plugin::Error;
use crate::plugin::api::Cluster;
use crate::plugin::gitops::helm;
use crate::plugin::object::{CLAIM, Live, Meta, Object, ObjectRef, POD, SECRET, find, string};
use crate::plugin::workload::Workload;

pub struct Facts {
    pub workload: Workload,
    pub claims: Vec<Live>,
    /// The other claims of the workload's Helm release, which go when it is uninstalled.
    pub release_claims: Vec<Live>,
    pub secrets: Vec<Live>,
    /// The workload's pods and any others that mount its claims, except the copying pod.
    pub pods: Vec<RunningPod>,
    pub copying_pod_exists: bool,
    /// The Flux HelmRelease that installed the workload, and whether it is suspended.
    pub helm_release: Option<(Live, bool)>,
    pub owners: Owners,
    pub source: SyncSource,
    pub swap: Swap,
}

pub struct RunningPod {
    pub pod: ObjectRef,
    pub claims: Vec<String>,
    /// Whether the pod belongs to the workload, and so ends when that is scaled down.
    pub is_own: bool,
}

impl Facts {
    /// `None` if there is no such workload.
    pub async fn fetch(cluster: &Cluster, object: &ObjectRef, args: &Args) -> Result<Option<Self>, Error> {
        let Some(found) = cluster.get(object).await? else { return Ok(None) };
        let workload = Workload::new(object, found);
        let namespace = object.namespace.as_str();

        let claims = cluster.list_metadata(CLAIM, Some(namespace), |_| true).await;
        let claims = claims.map_err(|error| error.during("list claims"))?.into_iter();
        let (claims, mut release_claims): (Vec<_>, _) =
            claims.partition(|claim| workload.uses_claim(&claim.object.name));
        let release = helm::release_of(&workload.live.meta);
        release_claims.retain(|claim| {
            release.is_some() && helm::release_of(&claim.meta) == release && claim.meta.deletion_timestamp.is_none()
        });
        let secrets =
            workload.secrets().into_iter().filter(|name| !args.saved_secret.iter().any(|saved| saved == name));
        let secrets = cluster.get_existing(secrets.map(|name| SECRET.named(namespace, name))).await?;
        let pods: Vec<Object> = cluster.list(POD, Some(namespace)).await.map_err(|error| error.during("list pods"))?;
        let (copying, others): (Vec<_>, Vec<_>) = pods.iter().partition(|pod| is_copying_pod(object, pod));

        let mut helm_release = None;
        if let Some(release) = helm::helm_release_of(&workload.live.meta)
            && let Some(found) = cluster.get(&release).await?
        {
            helm_release = Some((Live { object: release, meta: found.metadata }, found.spec["suspend"] == true));
        }
        // The object that Git holds: the HelmRelease if there is one, else the workload.
        let applied = helm_release.as_ref().map_or(&workload.live, |(release, _)| release);
        let owners = Owners::fetch(cluster, claims.iter().chain(&secrets).chain([applied])).await?;
        let source = SyncSource::fetch(cluster, &owners, applied).await?;

        let swap = Swap::fetch(cluster, &workload, applied, &source, args).await?;
        Ok(Some(Self {
            pods: others.into_iter().filter_map(|pod| RunningPod::new(&workload, pod)).collect(),
            copying_pod_exists: !copying.is_empty(),
            swap,
            workload,
            claims,
            release_claims,
            secrets,
            helm_release,
            owners,
            source,
        }))
    }

    pub fn object(&self) -> &ObjectRef {
        &self.workload.live.object
    }

    /// The claims that the workload names, but that do not exist.
    pub fn missing_claims(&self) -> impl Iterator<Item = &str> {
        let exists = |name: &str| self.claims.iter().any(|claim| claim.object.name == name);
        self.workload.named_claims().into_iter().filter(move |name| !exists(name))
    }

    /// The objects that must outlive the swap.
    pub fn data(&self) -> impl Iterator<Item = &Live> {
        self.claims.iter().chain(&self.release_claims).chain(&self.secrets)
    }
}

impl RunningPod {
    fn new(workload: &Workload, pod: &Object) -> Option<Self> {
        let mounted = find(&pod.spec, "volumes.persistentVolumeClaim.claimName").into_iter().map(string);
        let claims: Vec<_> = mounted.filter(|claim| workload.uses_claim(claim)).map(str::to_owned).collect();
        let is_own = workload.owns(&pod.metadata);
        let ended = matches!(string(&pod.status["phase"]), "Succeeded" | "Failed");
        (!ended && (is_own || !claims.is_empty())).then(|| Self { pod: POD.of(&pod.metadata), claims, is_own })
    }
}

/// The throwaway pod that copies the data out.
pub fn copying_pod(workload: &ObjectRef) -> ObjectRef {
    POD.named(&workload.namespace, &format!("{}-doorstep-copy", workload.name))
}

/// Whether this is our pod, and cannot change the data.
fn is_copying_pod(workload: &ObjectRef, pod: &Object) -> bool {
    let mounts = find(&pod.spec, "volumes.persistentVolumeClaim");
    pod.metadata.name() == copying_pod(workload).name && mounts.iter().all(|claim| claim["readOnly"] == true)
}
