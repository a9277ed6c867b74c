//! `shared-secret`. The keys' names come from `managedFields`, so no value is needed.

use std::collections::{BTreeMap, BTreeSet};

use kube::core::ObjectMeta;

use super::{CheckResults, Snapshot};
use crate::plugin::managers;
use crate::plugin::output::some_of;

pub fn check(snapshot: &Snapshot, out: &mut CheckResults) {
    for secret in out.read(&snapshot.secrets).unwrap_or_default() {
        let keys = keys_by_manager(&secret.meta);
        // Managers that all write the same keys have nothing to lose to each other.
        if keys.values().collect::<BTreeSet<_>>().len() < 2 {
            continue;
        }
        let shares = keys.iter().map(|(manager, keys)| format!("{manager} writes {}", some_of(&Vec::from_iter(keys))));
        let shares = shares.collect::<Vec<_>>().join("; ");
        out.report(secret.object.clone(), format!("Its keys have several managers: {shares}."))
            .advise("Give each manager a Secret of its own, or see that each one patches its keys and never replaces.");
    }
}

fn keys_by_manager(meta: &ObjectMeta) -> BTreeMap<&str, BTreeSet<&str>> {
    let mut keys: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for (manager, share) in ["data", "stringData"].into_iter().flat_map(|field| managers::shares(meta, &[field])) {
        for key in share.as_object().into_iter().flatten().filter_map(|(field, _)| field.strip_prefix("f:")) {
            keys.entry(manager).or_default().insert(key);
        }
    }
    keys
}
