//! Whether the swap has happened. A false positive would skip the copy, so a Service that points at the Pi must exist.

use super::args::Args;
use super::handover;
use super::leftovers::Leftovers;
use super::source::SyncSource;
use crate::plugin::Error;
use crate::plugin::api::Cluster;
use crate::plugin::gitops::helm;
use crate::plugin::live_routes::LiveRoutes;
use crate::plugin::object::{Live, Object, ObjectRef, SERVICE};
use crate::plugin::output::some_of;
use crate::plugin::workload::Workload;

pub enum Swap {
    Pending,
    /// The swap may have happened, but there is no proof. The message says what is missing.
    Unproven(String),
    /// The route to the Pi is in the cluster beside the old one, and has these losses.
    Weaker(Vec<String>),
    Done(Box<Leftovers>),
}

impl Swap {
    /// `applied` is the object that Git holds: the workload, or its HelmRelease.
    pub async fn fetch(
        cluster: &Cluster,
        workload: &Workload,
        applied: &Live,
        source: &SyncSource,
        args: &Args,
    ) -> Result<Self, Error> {
        let (object, given_service) = (&workload.live.object, args.service.as_deref());
        let is_release = applied.object != *object;
        let is_manual = matches!(source, SyncSource::Manual);
        let may_have_left = match source {
            // An owner in another cluster looks the same as one that the swap removed.
            SyncSource::Missing(_) => true,
            SyncSource::Manual => !is_release,
            _ => source.has_dropped(applied),
        };
        if workload.replicas() > 0 || !(may_have_left || is_release) {
            return Ok(Self::Pending);
        }
        let Some(service) = service_to_pi(cluster, object, given_service).await? else {
            if is_manual || !may_have_left {
                return Ok(Self::Pending);
            }
            return Ok(Self::Unproven(format!(
                "If you have merged the swap, no Service {} without a selector shows it. Let it sync, or give the \
                 Service that points at the Pi with --service.",
                expected_name(object, given_service),
            )));
        };
        if !may_have_left {
            let release = &applied.object;
            let hint = format!(
                "If you have merged a swap that keeps {release}, resume it now, so that its upgrade removes {object}."
            );
            return Self::unless_weaker(cluster, workload, &service.object, args, hint).await;
        }
        // With no Git to ask, the new Service may only have been applied early.
        if is_manual {
            let services = cluster.list::<Object>(SERVICE, Some(&object.namespace)).await;
            let services = services.map_err(|error| error.during("list Services"))?;
            let old = services.iter().filter(|service| workload.is_selected_by(&service.spec["selector"]));
            let old: Vec<_> = old.map(|service| SERVICE.of(&service.metadata)).collect();
            if !old.is_empty() {
                let old = some_of(&old);
                let hint = format!("If the app already runs on the Pi, delete {old} to end the swap.");
                return Self::unless_weaker(cluster, workload, &service.object, args, hint).await;
            }
        }
        let release = match source {
            SyncSource::Missing(owner) if owner.kind() == helm::HELM_RELEASE => Some(owner.clone()),
            _ => None,
        };
        Ok(Self::Done(Leftovers::of_release(cluster, &service.object, workload, release).await?.into()))
    }

    /// Following `hint` takes the old route out of service, so it is given only if the new one is as good.
    async fn unless_weaker(
        cluster: &Cluster,
        workload: &Workload,
        to_pi: &ObjectRef,
        args: &Args,
        hint: String,
    ) -> Result<Self, Error> {
        let live = LiveRoutes::fetch(cluster, &to_pi.namespace).await?;
        let mut losses = handover::losses(&live, to_pi, &workload.live.object.name, Some(workload));
        losses.extend(live.not_compared());
        if losses.is_empty() && handover::lacks_old_route(&live, to_pi, workload) {
            losses.push(handover::nothing_to_compare(&workload.live.object));
        }
        Ok(if losses.is_empty() || args.allow_weaker {
            losses.push(hint);
            Self::Unproven(losses.join(" "))
        } else {
            Self::Weaker(losses)
        })
    }
}

pub fn expected_name(workload: &ObjectRef, given: Option<&str>) -> String {
    given.map_or_else(|| format!("{}-doorstep", workload.name), str::to_owned)
}

/// The Service that took the workload's place: one that selects no pods.
pub async fn service_to_pi(
    cluster: &Cluster,
    workload: &ObjectRef,
    given: Option<&str>,
) -> Result<Option<Live>, Error> {
    let namesake = given.is_none().then(|| workload.name.clone());
    for name in [expected_name(workload, given)].into_iter().chain(namesake) {
        let object = SERVICE.named(&workload.namespace, &name);
        if let Some(found) = cluster.get(&object).await?.filter(|found| found.spec["selector"].is_null()) {
            return Ok(Some(Live { object, meta: found.metadata }));
        }
    }
    Ok(None)
}
