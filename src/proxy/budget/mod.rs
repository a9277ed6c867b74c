//! One budget for memory, descriptors and connections, and each app's share of it.
//!
//! Whatever holds something for a peer has a `Lease`, which says what it costs and whether it makes progress. The
//! `Ledger` admits a request with all that it may need, or makes it wait.

pub mod cost;
mod lease;
mod ledger;
mod memory_limit;
mod progress;
mod read_size;
mod total;

pub use cost::Cost;
pub use lease::{Charge, Extra, Lease, Share};
pub use ledger::{ShedKind, Shortage};
pub use progress::Direction;
pub use read_size::ReadSize;
pub use total::{Budget, Limits};
