//! One budget for memory, descriptors and connections, and each app's share of it.
//!
//! Whatever holds something for a peer has a `Lease`, which says what it costs and whether it has stalled. When a
//! newcomer does not fit, the `Ledger` picks stalled leases to shed, or refuses the newcomer.

pub mod cost;
mod lease;
mod ledger;
mod memory_limit;
mod read_size;
mod shed_signal;
mod total;
mod until_shed;

pub use cost::Cost;
pub use lease::{Charge, Direction, Extra, Lease, Share};
pub use ledger::{Shortage, Stall};
pub use read_size::ReadSize;
pub use total::{Budget, Limits};
pub use until_shed::UntilShed;
