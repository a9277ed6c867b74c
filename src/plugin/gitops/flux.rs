//! The conventions of Flux's kustomize-controller.

use std::collections::BTreeSet;

use kube::core::ObjectMeta;

use crate::plugin::managers;
use crate::plugin::object::{Kind, Live, Meta, Object, ObjectRef, find, string};
use crate::plugin::shell::Kubectl;

pub const KUSTOMIZATION: Kind = Kind("kustomize.toolkit.fluxcd.io", "Kustomization");
pub const OWNER_NAME: &str = "kustomize.toolkit.fluxcd.io/name";
pub const OWNER_NAMESPACE: &str = "kustomize.toolkit.fluxcd.io/namespace";
pub const MANAGER: &str = "kustomize-controller";

/// The flag that makes Flux leave a write by kubectl alone.
pub const LASTING_MANAGER: &str = "--field-manager=flux-client-side-apply";

pub const NO_PRUNE: Mark = Mark { key: "kustomize.toolkit.fluxcd.io/prune", value: "disabled" };
pub const NO_RECONCILE: Mark = Mark { key: "kustomize.toolkit.fluxcd.io/reconcile", value: "disabled" };
pub const IGNORE: Mark = Mark { key: "kustomize.toolkit.fluxcd.io/ssa", value: "ignore" };
const ONLY_CREATE: Mark = Mark { key: "kustomize.toolkit.fluxcd.io/ssa", value: "IfNotPresent" };
const FORCE: Mark = Mark { key: "kustomize.toolkit.fluxcd.io/force", value: "enabled" };

/// An instruction to Flux. It counts as a label or an annotation, with the value in any letter case.
pub struct Mark {
    key: &'static str,
    value: &'static str,
}

impl Mark {
    /// Where the object carries the mark: the field of its metadata, and the kubectl verb that edits that field.
    fn places(&self, meta: &ObjectMeta) -> impl Iterator<Item = (&'static str, &'static str)> {
        [(meta.label(self.key), ("labels", "label")), (meta.annotation(self.key), ("annotations", "annotate"))]
            .into_iter()
            .filter(|(value, _)| value.is_some_and(|value| value.eq_ignore_ascii_case(self.value)))
            .map(|(_, place)| place)
    }

    pub fn is_on(&self, meta: &ObjectMeta) -> bool {
        self.places(meta).next().is_some()
    }

    /// Whether the mark will outlive Flux's next run, which undoes what managers named `kubectl*` wrote.
    pub fn lasts_on(&self, meta: &ObjectMeta) -> bool {
        self.places(meta).any(|(field, _)| {
            let writers = managers::owners(meta, &["metadata", field, self.key]);
            writers.is_empty() || writers.iter().any(|writer| !writer.starts_with("kubectl"))
        })
    }

    /// The command that sets the mark for good.
    pub fn set(&self, kubectl: &Kubectl, object: &ObjectRef) -> String {
        let mark = format!("{}={}", self.key, self.value);
        kubectl.on("annotate", object, &["--overwrite", LASTING_MANAGER, &mark])
    }

    pub fn remove(&self, kubectl: &Kubectl, live: &Live) -> Vec<String> {
        self.places(&live.meta).map(|(_, verb)| kubectl.on(verb, &live.object, &[&format!("{}-", self.key)])).collect()
    }
}

pub fn kustomization_of(meta: &ObjectMeta) -> Option<ObjectRef> {
    Some(KUSTOMIZATION.named(meta.label(OWNER_NAMESPACE)?, meta.label(OWNER_NAME)?))
}

/// Whether Flux leaves the object as it is, as long as it is in Git.
pub fn is_paused(meta: &ObjectMeta) -> bool {
    NO_RECONCILE.is_on(meta) || IGNORE.is_on(meta)
}

/// Whether the object would survive its removal from Git, also after Flux has run again in between.
///
/// `ssa: Ignore` does not count: before version 1.8.5, kustomize-controller prunes in spite of it.
pub fn is_protected(meta: &ObjectMeta) -> bool {
    NO_RECONCILE.is_on(meta) || NO_PRUNE.lasts_on(meta)
}

/// Whether Flux deletes the object and creates it anew when the API refuses an update.
pub fn forces(kustomization: &Object, in_git: &ObjectMeta, live: &ObjectMeta) -> bool {
    let is_skipped = is_paused(in_git) || is_paused(live) || ONLY_CREATE.is_on(in_git);
    !is_skipped && (kustomization.spec["force"] == true || FORCE.is_on(in_git) || FORCE.is_on(live))
}

/// What a Kustomization last applied, or `None` if it has not yet applied anything.
pub fn inventory(kustomization: &Object) -> Option<BTreeSet<ObjectRef>> {
    let inventory = kustomization.status.get("inventory")?;
    Some(find(inventory, "entries.id").into_iter().filter_map(|id| parse_id(string(id))).collect())
}

/// Reads `<namespace>_<name>_<group>_<kind>`, where `__` in the name stands for a colon.
fn parse_id(id: &str) -> Option<ObjectRef> {
    let (namespace, rest) = id.split_once('_')?;
    let (rest, kind) = rest.rsplit_once('_')?;
    let (name, group) = rest.rsplit_once('_')?;
    Some(Kind(group, kind).named(namespace, &name.replace("__", ":")))
}
