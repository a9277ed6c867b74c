//! Names and YAML of Kubernetes objects, shared by `manifests`, `pair` and the kubectl plugin.

pub mod agent;
pub mod document;
pub mod exposure;
pub mod fields;
pub mod names;
