//! Notices when an interface trades one address for another.

use tracing::warn;

use super::wanted::{Spot, Want};
use crate::settings::Listen;

/// The latest addresses of each interface entry. They are kept while it has none, to tell a move from a pause.
#[derive(Default)]
pub struct Moves(Vec<Want>);

impl Moves {
    pub fn observe<'a>(&mut self, served: impl Iterator<Item = &'a Want>) {
        let is_interface = |want: &&Want| matches!(want.listen, Listen::Interface { .. }) && want.owner.is_some();
        let now: Vec<_> = served.filter(is_interface).cloned().collect();
        // An interface may get its IPv6 address back long before its IPv4 one.
        let is_ipv4 = |want: &Want| matches!(want.spot, Spot::Address(address) if address.is_ipv4());
        self.0.retain(|old| {
            let is_alike =
                |new: &&Want| new.owner == old.owner && new.listen == old.listen && is_ipv4(new) == is_ipv4(old);
            let Some(new) = now.iter().find(is_alike) else { return true };
            if let (Spot::Address(was), Spot::Address(is), false) = (&old.spot, &new.spot, now.contains(old)) {
                let advice = "the cluster's EndpointSlice is stale; apply `doorstep manifests` again";
                warn!(app = old.owner, "{} moved from {was} to {is}, so {advice}", old.listen);
            }
            false
        });
        self.0.extend(now);
    }
}
