//! Logs, counts, and the reports made from them.

pub mod log;
pub mod metrics;
mod refused_peers;
mod sink;
pub mod stats;
pub mod throttle;
