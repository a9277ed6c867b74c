//! What merging a plan would delete. Pruning goes by the marks on the live objects, not by those in the plan.

use std::collections::{BTreeSet, HashSet};

use super::applied_names::AppliedNames;
use super::facts::Facts;
use super::leftovers::Installed;
use super::plan::{Plan, Pruning};
use super::source::SyncSource;
use super::{cascade, forcing};
use crate::plugin::Error;
use crate::plugin::api::Cluster;
use crate::plugin::gitops::{Owner, argocd, flux, helm};
use crate::plugin::object::{CLAIM, Live, NAMESPACE, ObjectRef, VOLUME};

pub async fn pruning(cluster: &Cluster, facts: &Facts, plan: &Plan) -> Result<Pruning, Error> {
    let inventory = match (&facts.source, facts.source.inventory()) {
        (_, Some(inventory)) => inventory,
        (SyncSource::Manual, None) => BTreeSet::new(),
        (source, None) => {
            let cause = match source {
                SyncSource::Missing(owner) => format!("{owner} is not in this cluster"),
                _ => "The workload's owner has not listed its objects yet".into(),
            };
            let problems = vec![format!("{cause}, so what a merge would prune is unknown.")];
            return Ok(Pruning { problems, ..Pruning::default() });
        }
    };
    let kept = AppliedNames::new(facts).all_names(plan);
    let dropped = cluster.get_existing(inventory.into_iter().filter(|object| !kept.contains(object))).await?;
    let installed = match &facts.helm_release {
        Some(_) => Installed::fetch(cluster, &facts.object().namespace).await?,
        None => Installed::default(),
    };
    let mut result = judge(facts, &kept, &dropped, &installed);
    cascade::check(cluster, facts, &mut result).await?;
    forcing::check(cluster, facts, plan, &mut result).await?;
    Ok(result)
}

fn judge(facts: &Facts, kept: &HashSet<ObjectRef>, dropped: &[Live], installed: &Installed) -> Pruning {
    let mut result = Pruning::default();
    let mut drop = |object: &ObjectRef, survives: bool| {
        if survives { &mut result.left_behind } else { &mut result.pruned }.push(object.clone());
    };
    for live in dropped {
        let survives = match &facts.source {
            SyncSource::Kustomization(owner) => owner.spec["prune"] == false || flux::is_protected(&live.meta),
            SyncSource::Application(owner) => argocd::blocks_pruning(Some(owner), &live.meta),
            _ => argocd::blocks_pruning(None, &live.meta),
        };
        drop(&live.object, survives);
    }
    // A release's own list of objects is in a Secret. We know only its workload, data, Services and routes.
    let release_stays = facts.helm_release.as_ref().is_some_and(|(release, _)| kept.contains(&release.object));
    let suspended = facts.helm_release.as_ref().filter(|(_, suspended)| *suspended).map(|(release, _)| &release.object);
    for live in facts.data().chain([&facts.workload.live]) {
        if matches!(facts.owners.of(live), Some(Owner::Helm(_))) && !release_stays && !kept.contains(&live.object) {
            // A suspended release does not count as protection for data, since Git can resume it at any time.
            let is_workload = live.object == *facts.object();
            drop(&live.object, helm::is_protected(&live.meta) || (is_workload && suspended.is_some()));
        }
    }
    if let Some((release, _)) = facts.helm_release.as_ref().filter(|_| !release_stays) {
        for route in installed.by(&release.object).filter(|route| !kept.contains(&route.object)) {
            drop(&route.object, suspended.is_some());
        }
    }

    result.problems = result.pruned.iter().filter_map(|object| loss(facts, object)).collect();
    for live in facts.data().filter(|live| result.left_behind.contains(&live.object)) {
        result
            .warnings
            .push(format!("{} leaves Git and survives only by its protection. Better keep it.", live.object));
    }
    let appliers = [flux::KUSTOMIZATION, argocd::APPLICATION, helm::HELM_RELEASE];
    for object in result.pruned.iter().filter(|object| appliers.contains(&object.kind())) {
        result.warnings.push(if suspended == Some(object) {
            format!(
                "{object} is suspended, so Flux will not uninstall it. An old route competes with the new one until \
                 you delete it: run this again right after the merge."
            )
        } else {
            format!("What {object} applied goes with it. Of that, only claims were looked at.")
        });
    }
    if let Some(release) = suspended.filter(|_| release_stays) {
        result.warnings.push(format!(
            "{release} stays and is suspended, so merging will not upgrade it. Check that its values leave out {} and \
             its route, and resume it after the merge.",
            facts.object(),
        ));
    } else if kept.contains(facts.object()) || release_stays {
        result.warnings.push(format!("The change still holds {}, which could start again.", facts.object()));
    }
    if matches!(facts.source, SyncSource::Manual) && facts.owners.of(&facts.workload.live).is_none() {
        result.warnings.push(
            "Flux, Argo CD and Helm do not own this workload. What other tools would delete was not checked.".into(),
        );
    }
    result
}

/// What is lost if `object` is pruned.
fn loss(facts: &Facts, object: &ObjectRef) -> Option<String> {
    if [CLAIM, VOLUME].contains(&object.kind()) || facts.data().any(|live| live.object == *object) {
        Some(format!("{object} would be deleted. Protection counts only once it is on the live object."))
    } else if object.kind() == NAMESPACE {
        Some(format!("{object} would be deleted, and every claim in it, protected or not."))
    } else {
        None
    }
}
