//! The commands that stand beside the proxy.

pub mod add;
pub mod command;
pub mod doctor;
mod folder;
pub mod join;
pub mod manifests;
pub mod pair;
mod probe;
pub mod remove;
pub mod report;
pub mod users;
pub mod verify;
