//! The six steps, each a pure function from the facts to what is left to do. The longer ones have their own files.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use super::args::Args;
use super::coverage::Unverified;
use super::facts::Facts;
use super::plan::Pruning;
use super::source::SyncSource;
use super::todo::Todo;
use super::verify::Verification;
use crate::plugin::object::all;
use crate::plugin::output::some_of;
use crate::plugin::shell::Kubectl;
use crate::text::{counted, list, shell_word};

pub const TITLES: [&str; 6] = [
    "Protect the data and pause reconciliation",
    "Stop the app",
    "Copy the data out",
    "Verify the copy",
    "Start the app on the Pi and merge the swap",
    "Delete the old workload",
];

pub struct Guide<'a> {
    pub facts: &'a Facts,
    pub args: &'a Args,
    pub kubectl: &'a Kubectl,
}

impl Guide<'_> {
    pub fn stop(&self, plan_failed: bool) -> Todo {
        let mut todo = Todo::default();
        let (object, replicas) = (self.facts.object(), self.facts.workload.replicas());
        if replicas > 0 {
            todo.problem(format!("{object} is scaled to {replicas}."));
            if plan_failed {
                todo.advise("Leave the app running until --next passes.");
                return todo;
            }
            todo.run(self.kubectl.on("scale", object, &["--replicas=0"]));
            self.warn_before_stopping(&mut todo);
        }
        for holder in &self.facts.pods {
            let pod = &holder.pod;
            todo.problem(match holder.claims.as_slice() {
                [] => format!("{pod} is still there."),
                claims => format!("{pod} still mounts {}.", some_of(claims)),
            });
            if holder.is_own {
                todo.run(self.kubectl.on("wait", pod, &["--for=delete", "--timeout=5m"]));
            } else {
                todo.advise(format!("{pod} is not part of {object}, so stop it yourself."));
            }
        }
        todo.advise("The app is down from here until the swap. Files that are in use, such as SQLite's, copy badly.");
        todo
    }

    /// Warns of the risks that step 1 can neither check nor fix.
    fn warn_before_stopping(&self, todo: &mut Todo) {
        let workload = &self.facts.workload;
        let ephemeral = workload.ephemeral_volumes();
        if !ephemeral.is_empty() {
            todo.advise(format!(
                "These volumes go with the pod, so copy what you need first: {}.",
                some_of(&ephemeral)
            ));
        }
        for OwnerReference { kind, name, .. } in all(&workload.live.meta.owner_references) {
            todo.advise(format!("{kind} {name} owns the workload. Pause its operator first, or the app will return."));
        }
        if let SyncSource::Missing(owner) = &self.facts.source {
            todo.advise(format!("{owner} is not in this cluster. If it is in another, check that it is paused there."));
        }
    }

    pub fn has_data_to_copy(&self) -> bool {
        !self.facts.claims.is_empty() || !self.facts.workload.host_paths().is_empty()
    }

    pub fn verify(&self, verification: Option<&Verification>) -> Todo {
        let mut todo = Todo::default();
        match verification {
            Some(verification) if !verification.passed() => {
                todo.problems.clone_from(&verification.problems);
                if verification.faults() > 0 {
                    todo.problem(format!("The copy does not match: {}.", counted(verification.faults(), "file")));
                    todo.advise("If the app has already run on the copy, its own writes are the difference.");
                }
                todo.advise("To start over, copy the data again, into a new folder.");
                self.copy_commands(&mut todo);
            }
            None if self.has_data_to_copy() => todo.problem("The copy has not been verified."),
            _ => {}
        }
        todo
    }

    pub fn swap(&self, pruning: Option<&Pruning>, unverified: &[Unverified]) -> Todo {
        let mut todo = Todo::default();
        match pruning {
            None => {
                todo.problem("The swap has not been checked with --next.");
                todo.advise(format!(
                    "Prepare one change that adds the output of `doorstep manifests` and removes {} with its old \
                     Service and route. Keep claims and Secrets in it. Do not start the app on the copy yet, as that \
                     would change the files.",
                    self.facts.object(),
                ));
                todo.advise(format!("Save the result as next.yaml ({}), and run:", self.how_to_render()));
                todo.run(self.again(&["--next", "next.yaml"]));
            }
            Some(pruning) if !pruning.passed() => {
                todo.problem("Merging this change could lose data, weaken the route or cut the app off.");
                self.advise_on_failed_plan(pruning, &mut todo);
            }
            Some(_) => {
                if !unverified.is_empty() {
                    todo.advise(format!("Not verified, so copy any data in them yourself: {}.", list(unverified)));
                }
                if let Some(sentence) = self.after_merging() {
                    todo.advise(sentence);
                }
                todo.advise("On the Pi, start the app on the copy. Merge the change when this finds nothing wrong:");
                todo.run("sudo doorstep doctor".into());
            }
        }
        todo
    }

    /// The remedy for a plan that failed.
    pub fn advise_on_failed_plan(&self, pruning: &Pruning, todo: &mut Todo) {
        let losses = if self.args.allow_weaker { 0 } else { pruning.losses.len() };
        if losses > pruning.bare_paths {
            todo.advise(
                "`kubectl doorstep import` prints the settings that come nearest to the live route. What it names as \
                 not carried over, add to the new route by hand. If you mean to lose what is named above, add \
                 --allow-weaker.",
            );
        } else if losses > 0 {
            todo.advise(
                "cluster.path_prefix always includes the bare path, without the slash. If the app may get requests \
                 for that path, add --allow-weaker.",
            );
        }
        if pruning.problems.len() > losses {
            todo.advise("Fix what --next found. Whatever holds data stays in this change, and goes in a later one.");
        }
    }

    /// What the user must still do after the merge, if anything.
    fn after_merging(&self) -> Option<String> {
        match &self.facts.source {
            SyncSource::Kustomization(owner) if owner.spec["suspend"] == true => {
                Some("The Kustomization is suspended, so resume it after the merge.".into())
            }
            SyncSource::Application(_) => {
                Some("Automatic sync is off, so after the merge sync the Application, with pruning.".into())
            }
            SyncSource::Manual => {
                let applied =
                    self.facts.helm_release.as_ref().map_or(self.facts.object(), |(release, _)| &release.object);
                Some(format!("Nothing syncs this app: apply the change, and remove {applied}, yourself."))
            }
            _ => None,
        }
    }

    fn how_to_render(&self) -> String {
        match &self.facts.source {
            SyncSource::Kustomization(kustomization) => {
                let path = shell_word(kustomization.spec["path"].as_str().unwrap_or("."));
                format!("in the repository: `kustomize build {path} > next.yaml`")
            }
            _ => "from `kustomize build` or `helm template`".into(),
        }
    }

    /// This same command, with the copy's paths if there is a copy, and with `more`.
    pub fn again(&self, more: &[&str]) -> String {
        let object = self.facts.object();
        let (dir, sums) = self.args.copy_paths(object);
        let mut flags = if self.has_data_to_copy() { vec!["--verify", &dir, "--sums", &sums] } else { Vec::new() };
        flags.extend(self.args.service.iter().flat_map(|name| ["--service", name]));
        flags.extend(self.args.saved_secret.iter().flat_map(|name| ["--saved-secret", name]));
        self.kubectl.run(&["doorstep", "cutover", &object.argument()], &object.namespace, &[&flags, more].concat())
    }
}
