//! `flux-orphan`, `flux-paused` and `argocd-excluded-slice`.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::{CheckId, CheckResults, Kubectl, Snapshot};
use crate::plugin::audit::finding::Reason;
use crate::plugin::gitops::argocd::APPLICATION;
use crate::plugin::gitops::flux::{self, KUSTOMIZATION, NO_RECONCILE, OWNER_NAME, OWNER_NAMESPACE};
use crate::plugin::object::{Live, Meta, Object, ObjectRef, find, string};

pub fn orphans(snapshot: &Snapshot, kubectl: &Kubectl, out: &mut CheckResults) {
    for (live, problem) in find_orphans(snapshot, out) {
        let finding = out.report(live.object.clone(), problem);
        if may_hold_data(snapshot, &live.object) {
            let labels = [OWNER_NAME, OWNER_NAMESPACE].map(|label| format!("{label}-"));
            finding
                .advise("Deleting it may lose data, so do that yourself once nothing needs it.")
                .advise("To keep it, put it back in Git, or take Flux's labels off:")
                .run([kubectl.on("label", &live.object, &[&labels[0], &labels[1]])]);
        } else if let Some(loss) = snapshot.guarding.get(&live.object) {
            finding.advise(format!("Put it back in Git, or fix this before you delete it: {loss}."));
        } else {
            finding.advise("Put it back in Git, or delete it:").run([kubectl.delete(&live.object)]);
        }
    }
}

pub fn paused(snapshot: &Snapshot, kubectl: &Kubectl, out: &mut CheckResults) {
    let orphans = orphan_objects(snapshot);
    for live in marked(snapshot, out).into_iter().filter(|live| NO_RECONCILE.is_on(&live.meta)) {
        let finding = out.report(live.object.clone(), "It is still marked `reconcile: disabled`.".into());
        let is_needed = may_hold_data(snapshot, &live.object) || snapshot.guarding.contains_key(&live.object);
        if orphans.contains(&live.object) && !is_needed {
            finding
                .advise("It has left Git, so lifting the mark would not get it pruned. Delete it:")
                .run([kubectl.delete(&live.object)]);
        } else {
            finding
                .advise("Lift the mark, in Git too if it is there.")
                .advise("Not in the middle of a cutover: Flux would start the old app again.")
                .run(NO_RECONCILE.remove(kubectl, live));
        }
    }
}

/// Knowing the orphans only improves a remedy, so a failure to list them is not reported here.
pub fn orphan_objects(snapshot: &Snapshot) -> BTreeSet<ObjectRef> {
    let orphans = find_orphans(snapshot, &mut CheckResults::new(CheckId::FluxOrphan));
    orphans.into_iter().map(|(live, _)| live.object.clone()).collect()
}

/// Controllers copy labels and annotations to the objects that they make, so those are left out.
fn marked<'a>(snapshot: &'a Snapshot, out: &mut CheckResults) -> Vec<&'a Live> {
    let objects = snapshot.flux_objects.iter().flat_map(|listed| out.read(listed).unwrap_or_default());
    objects.filter(|live| !live.meta.is_dependent() && live.meta.deletion_timestamp.is_none()).collect()
}

fn find_orphans<'a>(snapshot: &'a Snapshot, out: &mut CheckResults) -> Vec<(&'a Live, String)> {
    let mut seen_namespaces = HashSet::new();
    let mut inventories: HashMap<ObjectRef, Option<BTreeSet<ObjectRef>>> = HashMap::new();
    for (namespace, listed) in &snapshot.kustomizations {
        if let Some(kustomizations) = out.read(listed) {
            seen_namespaces.insert(namespace);
            inventories.extend(kustomizations.iter().map(|k| (KUSTOMIZATION.of(&k.metadata), flux::inventory(k))));
        }
    }

    let mut orphans = Vec::new();
    for live in marked(snapshot, out) {
        let Some(owner) = flux::kustomization_of(&live.meta) else { continue };
        match inventories.get(&owner) {
            Some(Some(inventory)) if !inventory.contains(&live.object) => {
                orphans.push((live, format!("It has the labels of {owner}, but is not in its inventory.")));
            }
            None if seen_namespaces.contains(&owner.namespace) => {
                orphans.push((live, format!("It has the labels of {owner}, which this cluster does not have.")));
            }
            Some(None) => out.gap(Reason::Absent, &owner.to_string(), "no inventory yet"),
            _ => {}
        }
    }
    orphans
}

/// Whether the object holds data or takes it along when deleted.
fn may_hold_data(snapshot: &Snapshot, object: &ObjectRef) -> bool {
    object.may_hold_data()
        || snapshot.claim_owners.as_ref().is_none_or(|owners| owners.taken_by(object).next().is_some())
}

pub fn argocd_excluded_slices(snapshot: &Snapshot, out: &mut CheckResults) {
    let in_scope = |application: &&Object| snapshot.namespace.as_ref().is_none_or(|name| touches(application, name));
    for application in out.read(&snapshot.applications).unwrap_or_default().iter().filter(in_scope) {
        for condition in find(&application.status, "conditions") {
            let message = string(&condition["message"]);
            if condition["type"] == "ExcludedResourceWarning" && message.contains("/EndpointSlice ") {
                out.report(APPLICATION.of(&application.metadata), format!("Argo CD skips its slice: {message}."))
                    .advise("Take EndpointSlice out of `resource.exclusions` in the ConfigMap argocd-cm.")
                    .advise("Or do without a slice: set cluster.external_name in doorstep's settings, and write the manifests again with --out, which refuses a weaker route.");
            }
        }
    }
}

fn touches(application: &Object, namespace: &str) -> bool {
    application.metadata.namespace() == namespace
        || application.spec["destination"]["namespace"] == namespace
        || find(&application.status, "resources.namespace").into_iter().any(|used| used == namespace)
}
