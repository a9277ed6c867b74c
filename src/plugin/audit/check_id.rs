//! The list of checks, with the severity of each.

use std::fmt;

use clap::ValueEnum;
use serde::Serialize;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    /// Something is broken now.
    Fault,
    /// It works today, but may break or expose something.
    Risk,
}

/// A check. Its name in kebab case is the id that users see.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum CheckId {
    EndpointWiring,
    StalePodEndpoints,
    ClientAddressLost,
    FluxOrphan,
    FluxPaused,
    ArgocdExcludedSlice,
    LoadbalancerNodePorts,
    ContestedService,
    LoadbalancerPending,
    SharedSecret,
    OutdatedTransport,
    DuplicateRoute,
    UnlabelledRoute,
    MissingReference,
    TraefikConfig,
    HarmfulSetting,
}

impl CheckId {
    /// How much a finding matters, and why.
    pub fn impact(self) -> (Severity, &'static str) {
        use Severity::{Fault, Risk};
        match self {
            Self::EndpointWiring => {
                (Fault, "The API server accepts this without an error, but visitors get 404 or 503.")
            }
            Self::StalePodEndpoints => {
                (Fault, "Traefik balances over every endpoint, so a share of the requests goes to the old pods.")
            }
            Self::ClientAddressLost => {
                (Fault, "Apps see a cluster address for every visitor, which defeats their logs, limits and bans.")
            }
            Self::FluxOrphan => (Fault, "Flux will never update or delete it, and Git no longer shows that it exists."),
            Self::FluxPaused => (Risk, "Flux neither updates nor prunes it, so changes in Git have no effect."),
            Self::ArgocdExcludedSlice => {
                (Fault, "The Application counts as synced, but its Service is left without an endpoint.")
            }
            Self::LoadbalancerNodePorts => {
                (Risk, "Whoever can reach a node can reach the Service there, past the load balancer and its rules.")
            }
            Self::ContestedService => {
                (Risk, "Each write by the owner can make it a ClusterIP again, which gives up its public address.")
            }
            Self::LoadbalancerPending => (Fault, "Nothing outside can reach it, and DNS has no address to publish."),
            Self::SharedSecret => (Risk, "A manager that replaces the whole Secret wipes out the keys of the others."),
            Self::DuplicateRoute => (Fault, "Either route may get a request, so a login on only one does not hold."),
            Self::UnlabelledRoute => (Risk, "No command prunes it, so it outlives a removal or a rename of its app."),
            Self::MissingReference => {
                (Fault, "Traefik drops the route, or serves it with errors or a wrong certificate.")
            }
            Self::TraefikConfig => (Fault, "The API server accepts the route, but visitors do not reach the Pi."),
            Self::HarmfulSetting => (Risk, "The route works in a quick test, and fails under a fault or under load."),
            Self::OutdatedTransport => (
                Risk,
                "HTTP/1.1 has no pings, so visitors can wait 15 minutes for a dead Pi. On HTTP/2, one can cut the others off.",
            ),
        }
    }
}

impl fmt::Display for CheckId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_possible_value().map_or(Ok(()), |value| f.write_str(value.get_name()))
    }
}
