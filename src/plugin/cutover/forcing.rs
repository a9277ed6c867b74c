//! The claims that a plan keeps, but that a forced apply would delete and create anew. Protection from pruning does
//! not stop that.

use std::collections::BTreeSet;

use serde_json::Value;

use super::applied_names::AppliedNames;
use super::facts::Facts;
use super::plan::{Plan, Planned, Pruning};
use super::source::SyncSource;
use crate::plugin::api::{ApiError, Cluster, concurrently};
use crate::plugin::gitops::{argocd, flux};
use crate::plugin::object::{CLAIM, Meta, Object};
use crate::plugin::{Error, managers};
use crate::text::list;

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
const SIZE: &str = "/resources/requests/storage";

pub async fn check(cluster: &Cluster, facts: &Facts, plan: &Plan, result: &mut Pruning) -> Result<(), Error> {
    if !matches!(facts.source, SyncSource::Kustomization(_) | SyncSource::Application(_)) {
        return Ok(());
    }
    let applied_names = AppliedNames::new(facts);
    let claims = plan.0.iter().filter(|planned| planned.object.kind() == CLAIM);
    let claims =
        claims.map(|claim| (claim, CLAIM.named(applied_names.namespace(&claim.object), &applied_names.name(claim))));
    for (read, planned, claim) in
        concurrently(claims, async |(planned, claim)| (cluster.try_get(&claim).await, planned, claim)).await
    {
        match read {
            Ok(live) => {
                let cause = live.and_then(|live| why_recreated(&facts.source, planned, &live));
                result.problems.extend(cause.map(|cause| format!("{claim} could be deleted and recreated: {cause}")));
            }
            Err(ApiError::Forbidden(_)) => {
                result.warnings.push(format!("You may not read {claim}, so a forced apply may recreate it."));
            }
            Err(error) => return Err(error.during(format_args!("read {claim}"))),
        }
    }
    Ok(())
}

fn why_recreated(source: &SyncSource, planned: &Planned, live: &Object) -> Option<String> {
    let (in_git, meta) = (&planned.marks(), &live.metadata);
    let is_set_by = |manager, key: &str| managers::owners(meta, &["spec", key]) == [manager].into();
    let (tool, fields) = match source {
        SyncSource::Kustomization(owner) if flux::forces(owner, in_git, meta) => {
            ("Flux", changed_fields(&planned.spec, &live.spec, |key| is_set_by(flux::MANAGER, key)))
        }
        SyncSource::Application(owner) if argocd::forces(owner, in_git, meta) => {
            if argocd::replaces(owner, in_git, meta) {
                let remedy = "Take one of them out of Git and off the live claim first.";
                return Some(format!("Argo CD does so at every sync under Force=true and Replace=true. {remedy}"));
            }
            // A client-side apply removes what the last one set, whoever made that.
            let last: Value = meta.annotation(LAST_APPLIED).and_then(|json| json.parse().ok()).unwrap_or_default();
            let was_applied = |key: &str| is_set_by(argocd::MANAGER, key) || !last["spec"][key].is_null();
            ("Argo CD", changed_fields(&planned.spec, &live.spec, was_applied))
        }
        _ => return None,
    };
    let remedy = if planned.spec.to_string().contains("${") {
        "It holds a variable, so give the output of `flux build kustomization`."
    } else {
        "Write the claim as the cluster has it, or turn force off first."
    };
    (!fields.is_empty())
        .then(|| format!("{tool} applies it by force, and the change alters {}. {remedy}", list(fields)))
}

/// What the plan sets differently, or leaves out although it `was_applied`. A claim may grow, and that is all.
fn changed_fields(planned: &Value, live: &Value, was_applied: impl Fn(&str) -> bool) -> Vec<String> {
    let mut planned = planned.clone();
    if let Some((wanted, held)) = planned.pointer_mut(SIZE).zip(live.pointer(SIZE))
        && bytes(wanted).zip(bytes(held)).is_some_and(|(wanted, held)| wanted >= held)
    {
        wanted.clone_from(held);
    }
    let is_changed = |key: &&str| match (&planned[key], &live[key]) {
        (Value::Null, held) => !held.is_null() && was_applied(key) && !(*key == "volumeMode" && held == "Filesystem"),
        (wanted, held) => !is_same(wanted, held),
    };
    keys_of(&planned, live).into_iter().filter(is_changed).map(|key| format!("spec.{key}")).collect()
}

fn keys_of<'a>(one: &'a Value, other: &'a Value) -> BTreeSet<&'a str> {
    [one, other].into_iter().filter_map(Value::as_object).flatten().map(|(key, _)| key.as_str()).collect()
}

/// A null is the same as no field.
fn is_same(one: &Value, other: &Value) -> bool {
    if one.is_object() && other.is_object() {
        keys_of(one, other).into_iter().all(|key| is_same(&one[key], &other[key]))
    } else {
        one == other
    }
}

/// The API server rewrites a size such as 1.5Gi as 1536Mi.
fn bytes(size: &Value) -> Option<f64> {
    let Some(text) = size.as_str() else { return size.as_f64() };
    let units = (1..).zip(["k", "M", "G", "T", "P"]).flat_map(|(power, unit)| {
        [(unit.to_owned(), 1000f64.powi(power)), (format!("{}i", unit.to_uppercase()), 1024f64.powi(power))]
    });
    let mut units = units.chain([("m".to_owned(), 0.001), (String::new(), 1.0)]);
    units.find_map(|(unit, factor)| Some((text.strip_suffix(&unit)?.parse::<f64>().ok()? * factor).ceil()))
}
