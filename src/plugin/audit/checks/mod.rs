//! The checks. Each is a pure function of the snapshot, in time close to linear in its size.

mod argocd;
mod backends;
mod contested;
mod flux;
mod load_balancers;
mod secrets;
mod services;
mod stale;
mod wiring;

use super::check_id::Check;
use super::finding::Outcome;
use super::snapshot::Snapshot;
use crate::plugin::shell::Kubectl;

pub fn run(check: Check, snapshot: &Snapshot, kubectl: &Kubectl) -> Outcome {
    let mut outcome = Outcome::new(check);
    let out = &mut outcome;
    match check {
        Check::EndpointWiring => {
            wiring::check(snapshot, kubectl, out);
            backends::check(snapshot, out);
        }
        Check::StalePodEndpoints => stale::check(snapshot, kubectl, out),
        Check::ClientAddressLost => load_balancers::client_address(snapshot, kubectl, out),
        Check::FluxOrphan => flux::orphans(snapshot, kubectl, out),
        Check::FluxPaused => flux::paused(snapshot, kubectl, out),
        Check::ArgocdExcludedSlice => argocd::check(snapshot, out),
        Check::LoadbalancerNodePorts => load_balancers::node_ports(snapshot, kubectl, out),
        Check::ContestedService => contested::check(snapshot, kubectl, out),
        Check::LoadbalancerPending => load_balancers::pending(snapshot, kubectl, out),
        Check::SharedSecret => secrets::check(snapshot, out),
    }
    outcome
}
