//! The new app's place in the cluster: a URL and a name of its own, and the Pi's address.

use std::collections::BTreeSet;

use super::draft::Draft;
use super::table::Table;
use crate::kube_objects::names;
use crate::settings::{AppSettings, ClusterFlags, Fault, Invalid, Listen, Problem, Settings, keys};
use crate::tools::manifests;

/// What a name of 63 characters has room for, before `-doorstep`.
const MAX_STEM: usize = 54;

/// Completes the table with `cluster.address`, and with `cluster.name` if the app's name cannot name a Service.
pub fn with_cluster_keys(draft: &Draft, mut table: Table) -> Result<Table, Invalid> {
    let alone = draft.load_alone(&table)?;
    let app = &alone.apps[0];
    let is_open = !table.has(&keys::CLUSTER_ADDRESS) && app.cluster.address.is_none();
    if let Some(address) = manifests::slice_address(&alone, app).filter(|_| is_open) {
        table.set(&keys::CLUSTER_ADDRESS, address);
    }
    if app.cluster.name.is_none() && names::service(&manifests::object_name(app, &app.cluster)).is_err() {
        let plain = app.name.to_ascii_lowercase().replace('_', "-");
        let prefix = if plain.starts_with(|c: char| c.is_ascii_lowercase()) { "" } else { "app-" };
        let stem: String = prefix.chars().chain(plain.trim_start_matches('-').chars()).take(MAX_STEM).collect();
        table.set(&keys::CLUSTER_NAME, format!("{}-doorstep", stem.trim_end_matches('-')));
    }
    Ok(table)
}

/// Refuses a route that would take another app's visitors, and so lead them around its login.
pub fn check_route_is_free(alone: &Settings) -> Result<(), Fault> {
    let app = &alone.apps[0];
    let own = published_urls(app);
    for other in alone.hidden_apps() {
        if let Some(url) = published_urls(other).intersection(&own).next() {
            let what = format!("{url} is the URL of `{}` already", other.name);
            return Err(Fault::new(what, "give the new app another host name or path, or edit that app in the file"));
        }
    }
    manifests::clash_with_others(alone, app).map_or(Ok(()), Err)
}

/// Refuses an app for which `manifests` would fail, since that stops the run for every app. Returns the warnings.
pub fn check_route(alone: &Settings) -> Result<Vec<Problem>, Invalid> {
    let Err(Invalid(errors)) = manifests::generate(alone, &ClusterFlags::default()) else { return Ok(Vec::new()) };
    // An app on loopback alone is a trial that no cluster can call.
    let app = &alone.apps[0];
    let is_trial = app.listen.iter().all(|listen| matches!(listen, Listen::Address(own) if own.ip().is_loopback()));
    let excused = manifests::endpoint_fault(alone, app).filter(|_| is_trial);
    let (mut warnings, errors): (Vec<_>, Vec<_>) =
        errors.into_iter().partition(|error| excused.as_ref().is_some_and(|fault| fault.what == error.fault.what));
    warnings.iter_mut().for_each(|it| it.fault.what.insert_str(0, "`manifests` will refuse this app: "));
    if errors.is_empty() { Ok(warnings) } else { Err(Invalid(errors)) }
}

fn published_urls(app: &AppSettings) -> BTreeSet<String> {
    let mut urls = BTreeSet::new();
    for site in &app.http.public_urls {
        let prefixes = &app.cluster.path_prefix;
        let paths = prefixes.iter().chain(prefixes.is_empty().then_some(&site.path));
        urls.extend(paths.map(|path| format!("{}{path}", site.origin())));
    }
    urls
}
