//! The checks. Each is a pure function of the snapshot, in time close to linear in its size.

mod backends;
mod contested;
mod duplicates;
mod gitops;
mod harmful;
mod load_balancers;
mod references;
mod services;
mod stale;
mod traefik_config;
mod wiring;

pub use gitops::orphan_objects;

use super::check_id::CheckId;
use super::finding::CheckResults;
use super::snapshot::Snapshot;
use crate::plugin::shell::Kubectl;

pub fn run(check: CheckId, snapshot: &Snapshot, kubectl: &Kubectl) -> CheckResults {
    let mut results = CheckResults::new(check);
    let out = &mut results;
    match check {
        CheckId::EndpointWiring => {
            wiring::check(snapshot, kubectl, out);
            backends::check(snapshot, out);
        }
        CheckId::StalePodEndpoints => stale::check(snapshot, kubectl, out),
        CheckId::ClientAddressLost => load_balancers::client_address(snapshot, kubectl, out),
        CheckId::FluxOrphan => gitops::orphans(snapshot, kubectl, out),
        CheckId::FluxPaused => gitops::paused(snapshot, kubectl, out),
        CheckId::ArgocdExcludedSlice => gitops::argocd_excluded_slices(snapshot, out),
        CheckId::LoadbalancerNodePorts => load_balancers::node_ports(snapshot, kubectl, out),
        CheckId::ContestedService => contested::check(snapshot, kubectl, out),
        CheckId::LoadbalancerPending => load_balancers::pending(snapshot, kubectl, out),
        CheckId::SharedSecret => contested::shared_secrets(snapshot, out),
        CheckId::DuplicateRoute => duplicates::same_host_and_path(snapshot, out),
        CheckId::UnlabelledRoute => duplicates::unlabelled(snapshot, out),
        CheckId::MissingReference => references::check(snapshot, out),
        CheckId::TraefikConfig => traefik_config::check(snapshot, out),
        CheckId::HarmfulSetting => harmful::check(snapshot, out),
        CheckId::OutdatedTransport => harmful::outdated_transports(snapshot, out),
    }
    results
}
