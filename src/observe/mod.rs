//! Logs, counts, and the reports made from them.

pub mod log;
pub mod metrics;
mod sink;
pub mod stats;
mod strangers;
pub mod throttle;
