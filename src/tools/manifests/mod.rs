//! The cluster's objects for the configured apps.
//!
//! [`plan`] checks settings and flags against each other. What comes after it only writes objects, and cannot fail.

mod bundle;
mod clashes;
mod contour;
mod endpoint;
mod findings;
mod fit;
mod frontend;
mod gateway;
mod guards;
mod ingress;
mod kind;
pub mod kustomize;
mod limits;
mod login;
mod paths;
mod plan;
pub mod prune;
mod service;
mod siblings;
mod sites;
pub mod standby;
mod traefik;
mod transport;
pub mod weakening;

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;

pub use bundle::{Bundle, file_name};
use clashes::{Claims, Unwritten};
#[cfg(feature = "kube")]
pub use endpoint::refusal as address_refusal;
use findings::Findings;
use plan::AppPlan;
pub use plan::object_name;
use siblings::Siblings;

use crate::settings::{AppSettings, ClusterFlags, Invalid, Problem, Settings, allow_file, keys};
use crate::text::Fault;

pub struct Generated {
    pub bundles: Vec<Bundle>,
    pub warnings: Vec<Problem>,
    /// The file names of the apps that `--app` leaves out.
    pub other_apps: BTreeSet<String>,
}

pub fn generate(settings: &Settings, flags: &ClusterFlags) -> Result<Generated, Invalid> {
    if flags.given.contains_key(keys::CLUSTER_NAME.name) && settings.apps.len() > 1 {
        let fault = Fault::new("one name cannot serve several apps", "pick one with --app");
        return Err(Invalid(vec![Problem::unplaced("--name", fault)]));
    }
    let peers_of = peers(settings);
    let (mut plans, mut errors, mut warnings) = (Vec::<AppPlan>::new(), Vec::new(), Vec::new());
    let (mut claims, siblings) = (Claims::default(), Siblings::new(settings, flags));
    let unwritten = Unwritten::new(settings, flags, &siblings);
    for app in &settings.apps {
        let mut findings = Findings::default();
        let peers = peers_of(app);
        let mut cluster = flags.over(app);
        // A second route from `--name` is in no file, so it must not be pruned as stale.
        if settings.file.is_some() && object_name(app, &cluster) != object_name(app, &app.cluster) {
            cluster.switch_off(&keys::CLUSTER_DEVICE);
        }
        if let Some(plan) = AppPlan::new(app, &peers, &siblings, cluster, &mut findings) {
            match claims.clash(app, &plan.name, &plan.frontend) {
                Some((_, fault)) => findings.errors.push(fault),
                None => unwritten.check(app, &plan.name, &plan.frontend, &mut findings),
            }
            claims.add(app, &plan.name, &plan.frontend);
            plans.push(plan);
        }
        let place = |fault| Problem::unplaced(&format!("apps.{}", app.name), fault);
        errors.extend(findings.errors.into_iter().map(place));
        warnings.extend(findings.warnings.into_iter().map(place));
    }
    if !errors.is_empty() {
        return Err(Invalid(errors));
    }
    let other_apps = settings.hidden_apps().iter().map(|app| bundle::file_name(&object_name(app, &app.cluster)));
    let bundles: Vec<_> = plans.iter().map(Bundle::new).collect();
    check_names(&bundles).map_err(|fault| Invalid(vec![Problem::unplaced(keys::CLUSTER_NAME.name, fault)]))?;
    Ok(Generated { bundles, warnings, other_apps: other_apps.collect() })
}

/// An app's further objects have a suffix, such as `-standby`, with which another app's name may end.
fn check_names(bundles: &[Bundle]) -> Result<(), Fault> {
    let mut seen = BTreeSet::new();
    let mut objects = bundles.iter().flat_map(|bundle| &bundle.documents).map(|it| prune::describe(&it.json));
    let twice = objects.find(|object| !seen.insert(object.clone()));
    twice.map_or(Ok(()), |object| Err(Fault::new(format!("two apps would write {object}"), "rename one of them")))
}

/// Why the cluster could not call the app, whatever its route.
pub fn endpoint_fault(settings: &Settings, app: &AppSettings) -> Option<Fault> {
    endpoint::choose(app, &peers(settings)(app), &app.cluster, &mut Findings::default()).err()
}

/// How the app's route would get in the way of one that `--app` leaves out, whatever else is wrong with either.
pub fn clash_with_others(settings: &Settings, app: &AppSettings) -> Option<Fault> {
    let flags = ClusterFlags::default();
    let siblings = Siblings::new(settings, &flags);
    Unwritten::new(settings, &flags, &siblings).clash_with_any(app, &siblings)
}

/// The address that the app's EndpointSlice would get, if it has one.
pub fn slice_address(settings: &Settings, app: &AppSettings) -> Option<IpAddr> {
    match endpoint::choose(app, &peers(settings)(app), &app.cluster, &mut Findings::default()).ok()?.host {
        endpoint::Host::Address(address) => Some(address),
        endpoint::Host::Name(_) | endpoint::Host::Followed { .. } => None,
    }
}

/// Reads `allow_file` once for all apps. On another machine than the Pi it is missing, which is no error.
fn peers(settings: &Settings) -> impl Fn(&AppSettings) -> endpoint::Peers {
    let from_file = settings.allow_file.as_deref().and_then(|path| allow_file::read(path).ok());
    let from_file = Arc::new(from_file.unwrap_or_default());
    move |app| endpoint::Peers {
        list: settings.allow_list(app, &from_file),
        is_complete: app.allow.is_some() || settings.allow_file.is_none() || !from_file.nets().is_empty(),
    }
}
