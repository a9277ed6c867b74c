//! Notices when an interface trades one address for another.

use std::collections::{HashMap, HashSet};
use std::net::IpAddr;

use tracing::warn;

use super::desired::{BindTarget, DesiredListener, Owner, describe};
use crate::settings::Listen;

/// The latest addresses of each interface entry. They are kept while it has none, to tell a change of address from an outage.
#[derive(Default)]
pub struct AddressChanges(Vec<DesiredListener>);

impl AddressChanges {
    /// Returns the addresses that were given up, each with the apps that listened there.
    pub fn observe<'a>(&mut self, served: impl Iterator<Item = &'a DesiredListener>) -> Vec<(Owner, IpAddr)> {
        let mut former = Vec::new();
        let is_interface =
            |desired: &&DesiredListener| matches!(desired.listen, Listen::Interface { .. }) && desired.owner.is_some();
        let now: Vec<_> = served.filter(is_interface).cloned().collect();
        // An interface may get its IPv6 address back long before its IPv4 one.
        fn kind(desired: &DesiredListener) -> (&Listen, bool) {
            let is_ipv4 = matches!(desired.target, BindTarget::Address(address) if address.is_ipv4());
            (&desired.listen, is_ipv4)
        }
        let first_of_kind: HashMap<_, _> = now.iter().rev().map(|new| (kind(new), &new.target)).collect();
        let current: HashSet<_> = now.iter().map(|new| &new.target).collect();
        self.0.retain(|old| {
            let Some(&new) = first_of_kind.get(&kind(old)) else { return true };
            if let (BindTarget::Address(was), BindTarget::Address(is), false) =
                (&old.target, new, current.contains(&old.target))
            {
                let advice =
                    "the cluster's EndpointSlice is stale; without the agent, apply only the slice from `doorstep manifests` again";
                warn!(app = describe(&old.owner), "{} moved from {was} to {is}, so {advice}", old.listen);
                former.push((old.owner.clone(), was.ip()));
            }
            false
        });
        self.0.extend(now);
        former
    }
}
