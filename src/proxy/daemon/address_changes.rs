//! Notices when an interface trades one address for another.

use tracing::warn;

use super::desired::{BindTarget, DesiredListener};
use crate::settings::Listen;

/// The latest addresses of each interface entry. They are kept while it has none, to tell a change of address from an outage.
#[derive(Default)]
pub struct AddressChanges(Vec<DesiredListener>);

impl AddressChanges {
    pub fn observe<'a>(&mut self, served: impl Iterator<Item = &'a DesiredListener>) {
        let is_interface =
            |desired: &&DesiredListener| matches!(desired.listen, Listen::Interface { .. }) && desired.owner.is_some();
        let now: Vec<_> = served.filter(is_interface).cloned().collect();
        // An interface may get its IPv6 address back long before its IPv4 one.
        let is_ipv4 =
            |desired: &DesiredListener| matches!(desired.target, BindTarget::Address(address) if address.is_ipv4());
        self.0.retain(|old| {
            let is_alike = |new: &&DesiredListener| {
                new.owner == old.owner && new.listen == old.listen && is_ipv4(new) == is_ipv4(old)
            };
            let Some(new) = now.iter().find(is_alike) else { return true };
            if let (BindTarget::Address(was), BindTarget::Address(is), false) =
                (&old.target, &new.target, now.contains(old))
            {
                let advice = "the cluster's EndpointSlice is stale; apply `doorstep manifests` again";
                warn!(app = old.owner, "{} moved from {was} to {is}, so {advice}", old.listen);
            }
            false
        });
        self.0.extend(now);
    }
}
