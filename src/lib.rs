//! The code behind the `doorstep` and `kubectl-doorstep` binaries.
//!
//! This library is not an API. What stays stable is the command line, the settings, the JSON output and
//! the metric names.
#![doc(hidden)]

pub mod cli;
pub mod control;
pub mod kube_objects;
mod notice;
mod observe;
#[cfg(feature = "kube")]
pub mod plugin;
pub mod policy;
pub mod proxy;
pub mod settings;
mod sync;
mod sys;
pub mod text;
pub mod tls;
mod tools;
