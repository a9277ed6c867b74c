//! The keys that apps have in common, which belong in `[defaults]` so that a change is one edit.

use std::hash::{BuildHasher, RandomState};

use super::draft::Draft;
use super::table::Table;
use crate::settings::keys::*;
use crate::settings::{Files, KeySpec};
use crate::tools::manifests;

/// The keys of a group are shared together or not at all.
fn groups(draft: &Draft) -> impl Iterator<Item = Vec<&'static KeySpec>> {
    // One app's fixed address must not keep the agent from following the Pi's for the others.
    let is_followed = draft.outline.provides(&CLUSTER_AGENT_NAMESPACES)
        && draft.others.iter().all(|app| app.cluster.standby.is_none());
    let groups: [Vec<&KeySpec>; 5] = [
        vec![&ALLOW],
        vec![&CLUSTER_DEVICE],
        vec![&CLUSTER_NAMESPACE],
        vec![&CLUSTER_ADDRESS],
        vec![&TLS_CERT, &TLS_KEY, &TLS_CLIENT_CA, &TLS_CLIENT_NAMES, &CLUSTER_SECRET, &CLUSTER_SERVER_NAME],
    ];
    groups.into_iter().filter(move |group| !is_followed || group[0].name != CLUSTER_ADDRESS.name)
}

/// A value for `cluster.device`. Stock Pis all have one host name, so it ends in random digits.
pub fn new_device_name() -> String {
    format!("pi-{:08x}", RandomState::new().hash_one(()) as u32)
}

/// Gives the new app what every other app states for itself, and a file's first app a device name.
pub fn inherit(draft: &Draft, table: &mut Table) {
    let is_open = |table: &Table, key: &KeySpec| !table.has(key) && !draft.outline.provides(key);
    let Some(first) = draft.others.first() else {
        if is_open(table, &CLUSTER_DEVICE) {
            table.set(&CLUSTER_DEVICE, new_device_name());
        }
        return;
    };
    for group in groups(draft) {
        let of_first = |key: &KeySpec| draft.outline.own_value(&first.name, key);
        let has_other_list = group[0].name == ALLOW.name && draft.outline.provides(&ALLOW_FILE);
        if !has_other_list
            && group.iter().all(|key| is_open(table, key) && all_state(draft, key, of_first(key).as_deref()))
        {
            group.iter().for_each(|key| of_first(key).into_iter().for_each(|value| table.copy(key, value)));
        }
    }
}

/// Moves to `[defaults]` each group of keys that this changes no other app's settings for.
pub fn share(draft: &Draft, mut table: Table) -> Table {
    for group in groups(draft) {
        let is_common = |key: &&KeySpec| match table.get(key) {
            _ if draft.outline.mentions(key) => false,
            Some(address) if key.name == CLUSTER_ADDRESS.name => all_have_address(draft, address),
            value => all_state(draft, key, value),
        };
        let goes_to_top = draft.goes_to_top_level(group[0]);
        let has_other_list = group[0].name == ALLOW.name && draft.outline.provides(&ALLOW_FILE);
        if table.is_on(group[0]) && !goes_to_top && !has_other_list && group.iter().all(is_common) {
            let mut shared = table.clone();
            group.iter().for_each(|key| shared.make_default(key));
            // TOML refuses the lines where `[defaults]` has that table inline, or under a header of its own.
            if draft.load(&shared, Files::Skip).is_ok() {
                table = shared;
            }
        }
    }
    table
}

fn all_state(draft: &Draft, key: &KeySpec, value: Option<&str>) -> bool {
    draft.others.iter().all(|app| draft.outline.own_value(&app.name, key).as_deref() == value)
}

fn all_have_address(draft: &Draft, address: &str) -> bool {
    let Some(settings) = &draft.settings else { return true };
    settings.apps.iter().all(|app| manifests::slice_address(settings, app).is_some_and(|it| it.to_string() == address))
}
