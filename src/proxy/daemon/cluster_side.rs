//! What `status` can say of the cluster's side of a route, without asking the cluster.

use std::collections::HashMap;
use std::net::IpAddr;
use std::time::SystemTime;

use super::listener_runtime::ListenerRuntime;
use crate::control::status::{AddressSource, AppStatus, ClientCertificate, ClusterAddress, LastArrival};
use crate::observe::arrivals::Seen;
use crate::settings::Settings;
use crate::sys::interfaces;

/// `apps` are in the order of the settings, and have their `tls` already.
pub fn add_to(apps: &mut [AppStatus], settings: &Settings, served: &[ListenerRuntime]) {
    let mut seen = vec![Seen::default(); apps.len()];
    for (own, runtime) in settings.listeners.iter().zip(served) {
        let of_listener = runtime.listener.stats().arrivals.seen();
        own.apps.iter().for_each(|&index| seen[index] = seen[index].or_later(of_listener));
    }
    let mut tried = HashMap::new();
    let mut is_own = |address: IpAddr| *tried.entry(address).or_insert_with(|| interfaces::is_own(address).ok());
    for ((status, app), seen) in apps.iter_mut().zip(&settings.apps).zip(seen) {
        status.last_arrival =
            seen.arrival.map(|(at, address)| LastArrival { address, seconds_ago: at.elapsed().as_secs() });
        status.cluster_address = best_known(app.cluster.address_of_this_pi(), seen)
            .filter(|_| !app.is_address_followed())
            .and_then(|(address, source)| Some(ClusterAddress { address, source, is_missing: !is_own(address)? }));
        if let Some(tls) = status.tls.as_mut().filter(|tls| tls.client_ca_expires.is_some()) {
            tls.client_certificate = seen.client_certificate.map(|(at, peer, validity)| ClientCertificate {
                expires: validity.not_after,
                needs_renewal: validity.lags_or_ends(tls.certificate_expires, SystemTime::now()),
                peer: peer.ip(),
                seconds_ago: at.elapsed().as_secs(),
            });
        }
    }
}

fn best_known(stated: Option<IpAddr>, seen: Seen) -> Option<(IpAddr, AddressSource)> {
    [
        (stated, AddressSource::Settings),
        (seen.arrival.map(|(_, address)| address), AddressSource::LastArrival),
        (seen.former_address, AddressSource::FormerAddress),
    ]
    .into_iter()
    .find_map(|(address, source)| Some((address?, source)))
}
