//! The commands that stand beside the proxy.

pub mod doctor;
pub mod manifests;
pub mod pair;
