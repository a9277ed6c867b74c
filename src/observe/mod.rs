//! Logs, counts, and the reports made from them.

pub mod arrivals;
pub mod log;
mod log_fields;
mod log_line;
mod log_queue;
pub mod metrics;
mod refused_peers;
pub mod stats;
pub mod throttle;
