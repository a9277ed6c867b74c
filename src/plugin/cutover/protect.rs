//! Step 1: nothing may delete the data, and nothing may start the app again.

use serde_json::json;

use super::source::SyncSource;
use super::steps::Guide;
use super::todo::Todo;
use crate::plugin::gitops::flux::{self, NO_PRUNE, NO_RECONCILE};
use crate::plugin::gitops::{Owner, argocd, helm};
use crate::plugin::object::{Live, Meta, ObjectRef, SECRET, all};
use crate::plugin::output::some_of;
use crate::text::shell_word;

/// Whether `owner` would leave the object alone if it left Git.
pub fn is_protected(owner: &Owner, live: &Live) -> bool {
    match owner {
        Owner::Flux(_) => flux::is_protected(&live.meta),
        Owner::ArgoCd(_) => argocd::is_protected(&live.meta),
        Owner::Helm(_) => helm::is_protected(&live.meta),
    }
}

impl Guide<'_> {
    pub fn protect(&self) -> Todo {
        let mut todo = Todo::default();
        for name in self.facts.missing_claims() {
            todo.problem(format!("The claim {name} does not exist. Restore it before you go on."));
        }
        self.facts.data().for_each(|live| self.protect_from_pruning(live, &mut todo));
        self.advise_on_chart(&mut todo);
        // Pausing comes before the retention policy is edited, or the edit would be undone.
        self.pause(&mut todo);
        self.retain_claims(&mut todo);
        todo
    }

    pub fn protect_from_pruning(&self, live: &Live, todo: &mut Todo) {
        let object = &live.object;
        if live.meta.deletion_timestamp.is_some() {
            todo.problem(format!("{object} is being deleted, and will go when the last pod lets go of it."));
            todo.advise("Do not scale down. Set the volume's persistentVolumeReclaimPolicy to Retain first.");
        }
        let Some(owner) = self.facts.owners.of(live).filter(|owner| !is_protected(owner, live)) else { return };
        if matches!(owner, Owner::Flux(_)) && NO_PRUNE.is_on(&live.meta) {
            todo.problem(format!("{object} was protected by plain kubectl, which Flux undoes on its next run."));
        } else if matches!(owner, Owner::Flux(_)) && flux::IGNORE.is_on(&live.meta) {
            todo.problem(format!(
                "{object} has `ssa: Ignore`, which does not stop every version of Flux from pruning."
            ));
        } else {
            todo.problem(format!("{object} is not protected from pruning by {owner}."));
        }
        match owner {
            Owner::Flux(_) => {
                // Writing the same value again would not change the field's manager.
                todo.commands.extend(NO_PRUNE.remove(self.kubectl, live));
                todo.run(NO_PRUNE.set(self.kubectl, object));
            }
            Owner::ArgoCd(_) => {
                let options = format!("{}={}", argocd::SYNC_OPTIONS, argocd::protected_options(&live.meta));
                todo.run(self.kubectl.on("annotate", object, &["--overwrite", &options]));
            }
            // The annotation counts only if Helm wrote it, so remove the one that kubectl added.
            Owner::Helm(_) if live.meta.annotation(helm::RESOURCE_POLICY).is_some() => {
                todo.run(self.kubectl.on("annotate", object, &[&format!("{}-", helm::RESOURCE_POLICY)]));
            }
            Owner::Helm(_) => {}
        }
    }

    /// The data that only an upgrade of its release can protect.
    fn awaiting_upgrade(&self) -> impl Iterator<Item = &Live> {
        let is_helms = |live: &Live| matches!(self.facts.owners.of(live), Some(Owner::Helm(_)));
        self.facts.data().filter(move |live| is_helms(live) && !helm::is_protected(&live.meta))
    }

    fn advise_on_chart(&self, todo: &mut Todo) {
        let objects: Vec<_> = self.awaiting_upgrade().map(|live| &live.object).collect();
        if objects.is_empty() {
            return;
        }
        let renderer =
            if self.facts.helm_release.is_some() { "a patch in `spec.postRenderers`" } else { "--post-renderer" };
        todo.advise(format!(
            "Upgrade the release so that it annotates {} with `{}: keep`, through the chart's values or {renderer}. \
             An uninstall ignores an annotation that kubectl added.",
            some_of(&objects),
            helm::RESOURCE_POLICY,
        ));
        for secret in objects.iter().filter(|object| object.kind() == SECRET) {
            let name = shell_word(&secret.name);
            todo.advise(format!(
                "Or save the values of {secret} elsewhere, and pass --saved-secret {name} from now on."
            ));
        }
    }

    /// A suspended release is never upgraded, so the protection has to land first.
    fn pause_release(&self, release: &ObjectRef, suspended: bool, todo: &mut Todo) {
        let own_release = helm::release_of(&self.facts.workload.live.meta);
        let must_upgrade = self.awaiting_upgrade().any(|live| helm::release_of(&live.meta) == own_release);
        let set = |suspend: bool| {
            let patch = self.kubectl.patch(release, &json!({"spec": {"suspend": suspend}}));
            format!("{patch} {}", flux::LASTING_MANAGER)
        };
        match (must_upgrade, suspended) {
            (true, true) => {
                todo.advise(format!("{release} is suspended. Resume it for the upgrade, which may start the app."));
                todo.run(set(false));
            }
            (true, false) => todo.advise(format!("Do not suspend {release} before the upgrade has happened.")),
            (false, false) => {
                todo.problem(format!("{release} is not suspended, so it could start the app again."));
                todo.run(set(true));
            }
            (false, true) => {}
        }
    }

    fn pause(&self, todo: &mut Todo) {
        let (workload, object) = (&self.facts.workload.live, self.facts.object());
        if let Some((release, suspended)) = &self.facts.helm_release {
            return self.pause_release(&release.object, *suspended, todo);
        }
        match &self.facts.source {
            SyncSource::Kustomization(kustomization) if kustomization.spec["suspend"] == true => {}
            _ if flux::kustomization_of(&workload.meta).is_some() && !flux::is_paused(&workload.meta) => {
                todo.problem(format!("Flux still reconciles {object}, so it would start the app again."));
                todo.run(NO_RECONCILE.set(self.kubectl, object));
            }
            SyncSource::Application(application) if argocd::syncs_automatically(application) => {
                let application = argocd::APPLICATION.of(&application.metadata);
                todo.problem(format!("{application} syncs automatically, so it would start the app again."));
                todo.advise(
                    "Before Argo CD 3.1, remove `syncPolicy.automated` instead. If an ApplicationSet or another \
                     Application manages this one, make the change there.",
                );
                let off = json!({"spec": {"syncPolicy": {"automated": {"enabled": false}}}});
                todo.run(self.kubectl.patch(&application, &off));
            }
            _ => {}
        }
    }

    /// Kubernetes itself deletes claims in two cases, whatever marks they carry.
    pub fn retain_claims(&self, todo: &mut Todo) {
        let object = self.facts.object();
        if self.facts.workload.deletes_claims() {
            todo.problem(format!("{object} deletes its claims when it is scaled down or deleted."));
            let retain = json!({"whenScaled": "Retain", "whenDeleted": "Retain"});
            todo.run(self.kubectl.patch(object, &json!({"spec": {"persistentVolumeClaimRetentionPolicy": retain}})));
            return;
        }
        for claim in &self.facts.claims {
            if let Some(owner) = all(&claim.meta.owner_references).first() {
                todo.problem(format!("{} would be deleted along with {} {}.", claim.object, owner.kind, owner.name));
                todo.run(self.kubectl.patch(&claim.object, &json!({"metadata": {"ownerReferences": null}})));
            }
        }
    }
}
