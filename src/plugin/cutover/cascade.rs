//! The data that a plan does not prune itself, but that would go with something that it prunes.

use std::borrow::Cow;

use super::facts::Facts;
use super::plan::Pruning;
use super::protect::is_protected;
use super::source::{Owners, SyncSource};
use crate::plugin::Error;
use crate::plugin::api::{ApiError, Cluster};
use crate::plugin::data_owners::DataOwners;
use crate::plugin::gitops::{Owner, argocd, helm};
use crate::plugin::object::{CLAIM, Live, NAMESPACE, Object, ObjectRef, POD, all};
use crate::plugin::output::some_of;

pub async fn check(cluster: &Cluster, facts: &Facts, result: &mut Pruning) -> Result<(), Error> {
    if result.pruned.is_empty() {
        return Ok(());
    }
    let mut data: Vec<_> = facts.data().cloned().collect();
    data.extend(other_claims(cluster, facts, &mut result.warnings).await?);
    data.retain(|live| !result.pruned.contains(&live.object));
    let appliers = match facts.owners.for_any_object(cluster).await {
        Err(ApiError::Forbidden(_)) => {
            result.warnings.push("You may not list Argo CD's Applications, so one may take claims along.".into());
            Cow::default()
        }
        listed => listed.map_err(|error| error.during("list Argo CD's Applications"))?,
    };
    let owners = DataOwners::trace(cluster, data, |live| parents(&appliers, live)).await?;

    // A pruned Namespace has failed the plan already.
    for object in result.pruned.iter().filter(|object| object.kind() != NAMESPACE) {
        let lost = owners.taken_by(object);
        result.problems.extend(lost.map(|data| format!("{object} would be deleted, and take {data} along.")));
    }
    if !owners.forbidden.is_empty() {
        let unread = some_of(&owners.forbidden.iter().map(|(owner, _)| owner).collect::<Vec<_>>());
        result.warnings.push(format!("You may not read these owners of data, so the change may take them: {unread}."));
    }
    Ok(())
}

/// A claim can go with what made it, such as a database's release, though the workload never mounts it.
async fn other_claims(cluster: &Cluster, facts: &Facts, warnings: &mut Vec<String>) -> Result<Vec<Live>, Error> {
    let is_other = |claim: &Object| {
        // An ephemeral volume's claim goes with its pod anyway.
        let is_scratch = all(&claim.metadata.owner_references).iter().any(|owner| owner.kind == POD.1);
        !is_scratch && !facts.data().any(|own| own.object == CLAIM.of(&claim.metadata))
    };
    let home = facts.object().namespace.as_str();
    let scope = matches!(facts.source, SyncSource::Manual).then_some(home);
    let mut claims = cluster.list_metadata(CLAIM, scope, is_other).await;
    if matches!(claims, Err(ApiError::Forbidden(_))) {
        warnings.push(format!("You may not list claims outside {home}, so the change may take some along there."));
        claims = cluster.list_metadata(CLAIM, Some(home), is_other).await;
    }
    claims.map_err(|error| error.during("list claims"))
}

/// The objects whose deletion deletes `live`. Marks protect it only from what applies it.
fn parents(appliers: &Owners, live: &Live) -> Vec<ObjectRef> {
    let applier = appliers.of(live).filter(|owner| !is_protected(owner, live)).and_then(|owner| match owner {
        Owner::Flux(kustomization) => Some(kustomization),
        Owner::ArgoCd(name) => Some(argocd::APPLICATION.of(&appliers.application(&name, &live.object)?.metadata)),
        Owner::Helm(_) => helm::helm_release_of(&live.meta),
    });
    let namespace = (!live.object.namespace.is_empty()).then(|| NAMESPACE.named("", &live.object.namespace));
    applier.into_iter().chain(namespace).chain(live.owners()).collect()
}
