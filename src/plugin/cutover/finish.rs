//! Step 6: after the swap.

use serde_json::json;

use super::args::Args;
use super::leftovers::Leftovers;
use super::plan::Pruning;
use super::protect::is_protected;
use super::report::CutoverReport;
use super::source::{Owners, SyncSource};
use super::steps::Guide;
use super::swap::{expected_name, service_to_pi};
use super::todo::Todo;
use super::verify::Verification;
use crate::plugin::Error;
use crate::plugin::api::Cluster;
use crate::plugin::gitops::{Owner, argocd};
use crate::plugin::object::{CLAIM, DEPLOYMENT, Live, Object, ObjectRef, SECRET, STATEFUL_SET};
use crate::plugin::output::some_of;
use crate::plugin::shell::Kubectl;

const REMOVE_LATER: &str = "When the app has proved itself on the Pi and has a backup, lift their protection, and \
    then remove them from Git in a change of its own.";

impl Guide<'_> {
    pub fn finish(&self, leftovers: &Leftovers, verification: Option<&Verification>, next: Option<&Pruning>) -> Todo {
        let mut todo = if verification.is_some_and(|verification| !verification.passed()) {
            let mut todo = self.verify(verification);
            todo.advise("If you know the data on the Pi to be good, run this without --verify instead.");
            todo
        } else if next.is_some_and(|next| !next.passed()) {
            self.swap(next, &[])
        } else {
            self.clean_up(leftovers, verification)
        };
        let being_deleted = self.facts.claims.iter().filter(|claim| claim.meta.deletion_timestamp.is_some());
        for claim in self.facts.missing_claims().chain(being_deleted.map(|claim| claim.object.name.as_str())) {
            todo.problem(format!(
                "The claim {claim} has been deleted, so there is no way back unless its volume was retained. The copy \
                 may be the only one: back it up now."
            ));
        }
        todo
    }

    fn clean_up(&self, leftovers: &Leftovers, verification: Option<&Verification>) -> Todo {
        let mut todo = Todo::default();
        let object = self.facts.object();
        self.retain_claims(&mut todo);
        let application = if let SyncSource::Application(found) = &self.facts.source { Some(found) } else { None };
        if let Some(application) = application {
            let leaving = argocd::awaiting_pruning(application);
            for live in self.facts.data().filter(|live| leaving.contains(&live.object)) {
                self.protect_from_pruning(live, &mut todo);
            }
        }
        // Deleting the workload, or the next sync, would take the data along. Only another run can show that it is
        // safe.
        if !todo.problems.is_empty() {
            todo.advise(format!("Fix this before you delete {object} or let anything sync."));
            return todo;
        }
        todo.problem(format!("{object} is still in the cluster, paused. Nothing will delete it for you."));
        if verification.is_none() && !self.facts.claims.is_empty() {
            todo.advise("This run did not check the copy. Go on only if the app has all its data on the Pi.");
        }
        // The workload goes last, as only its labels say for sure which release the leftovers are from.
        if !leftovers.remove(application, self.args.allow_weaker, self.kubectl, &mut todo) {
            return todo;
        }
        leftovers.delete(object, self.kubectl, &mut todo);
        if let Some(application) = application {
            let data: Vec<_> = self.facts.data().cloned().collect();
            resume_sync(application, object, &data, leftovers, self.kubectl, &mut todo);
        }
        let data: Vec<_> = self.facts.data().map(|live| &live.object).collect();
        if !data.is_empty() {
            todo.advise(format!("These stay, as your way back: {}. {REMOVE_LATER}", some_of(&data)));
        }
        todo
    }
}

/// Undoes step 1's pause, unless the sync that follows could prune data.
fn resume_sync(
    application: &Object,
    workload: &ObjectRef,
    data: &[Live],
    leftovers: &Leftovers,
    kubectl: &Kubectl,
    todo: &mut Todo,
) {
    if argocd::syncs_automatically(application) {
        return;
    }
    let name = argocd::APPLICATION.of(&application.metadata);
    todo.advise(format!("{name} does not sync automatically. If you turned that off for this move, turn it on again."));
    let is_safe = |object: &ObjectRef| {
        data.iter().any(|it| it.object == *object && argocd::blocks_pruning(Some(application), &it.meta))
    };
    let holds_data = |object: &ObjectRef| {
        (object.may_hold_data() && object != workload) || leftovers.claim_owners.taken_by(object).next().is_some()
    };
    if let Some(object) = argocd::awaiting_pruning(application).iter().find(|it| holds_data(it) && !is_safe(it)) {
        todo.advise(format!(
            "First protect or delete {object}, which has left Git: a sync may delete it, and data with it."
        ));
    } else if application.spec["syncPolicy"]["automated"]["enabled"] == false {
        todo.run(kubectl.patch(&name, &json!({"spec": {"syncPolicy": {"automated": {"enabled": true}}}})));
    }
}

/// A workload that is gone has either finished moving or was misspelt. Only the first may exit 0.
pub async fn without_workload(
    cluster: &Cluster,
    kubectl: &Kubectl,
    workload: ObjectRef,
    args: &Args,
) -> Result<CutoverReport, Error> {
    let service = args.service.as_deref();
    for namesake in [DEPLOYMENT, STATEFUL_SET].map(|kind| kind.named(&workload.namespace, &workload.name)) {
        if namesake != workload && cluster.get(&namesake).await?.is_some() {
            return Err(Error::Failed(format!("{workload} does not exist, but {namesake} does; name that one")));
        }
    }
    let Some(service) = service_to_pi(cluster, &workload, service).await? else {
        let expected = expected_name(&workload, service);
        return Err(Error::Failed(format!(
            "{workload} does not exist, and no Service {expected} without a selector shows that it has moved; \
             check the name and -n, or give the Service that points at the Pi with --service"
        )));
    };
    let mut data = Vec::new();
    for kind in [CLAIM, SECRET] {
        let listed = cluster.list_metadata(kind, Some(&workload.namespace), |_| true).await;
        data.extend(listed.map_err(|error| error.during(format_args!("list each {kind}")))?);
    }
    // The Application that was paused holds the new Service, or else what step 1 protected.
    let candidates: Vec<_> =
        [&service].into_iter().chain(data.iter().filter(|it| argocd::is_protected(&it.meta))).collect();
    let owners = Owners::fetch(cluster, candidates.iter().copied()).await?;
    let application = candidates.iter().find_map(|live| match owners.of(live)? {
        Owner::ArgoCd(name) => owners.application(&name, &live.object),
        _ => None,
    });

    let mut todo = Todo::default();
    let leftovers = Leftovers::of_namesake(cluster, &service.object, &workload).await?;
    let old_route_may_go = leftovers.remove(application, args.allow_weaker, kubectl, &mut todo);
    if todo.problems.is_empty() {
        let done = format!("The move is complete: {workload} is gone, and {} has taken its place.", service.object);
        todo.advice.insert(0, done);
    }
    // A sync could prune a route that still guards the app.
    if let Some(application) = application.filter(|_| old_route_may_go) {
        resume_sync(application, &workload, &data, &leftovers, kubectl, &mut todo);
    }

    data.retain(|live| owners.of(live).is_some_and(|owner| is_protected(&owner, live)));
    if !data.is_empty() {
        let names = some_of(&data.iter().map(|live| &live.object).collect::<Vec<_>>());
        todo.advise(format!("Still protected in this namespace, perhaps for other apps: {names}. {REMOVE_LATER}"));
    }
    Ok(CutoverReport::without_workload(workload, todo))
}
