//! The conventions of Helm, run by hand or by Flux's helm-controller.

use kube::core::ObjectMeta;

use crate::plugin::managers;
use crate::plugin::object::{Kind, Meta, ObjectRef};

pub const RESOURCE_POLICY: &str = "helm.sh/resource-policy";
pub const HELM_RELEASE: Kind = Kind("helm.toolkit.fluxcd.io", "HelmRelease");
/// Stands for a release in reports. The API has no such kind.
pub const RELEASE: Kind = Kind("helm.sh", "Release");

pub fn release_of(meta: &ObjectMeta) -> Option<String> {
    meta.annotation("meta.helm.sh/release-name").map(str::to_owned)
}

/// The Flux HelmRelease that installed the object.
pub fn helm_release_of(meta: &ObjectMeta) -> Option<ObjectRef> {
    let namespace = meta.label("helm.toolkit.fluxcd.io/namespace")?;
    Some(HELM_RELEASE.named(namespace, meta.label("helm.toolkit.fluxcd.io/name")?))
}

/// An uninstall reads the policy from the stored release, so only one that Helm itself wrote protects the object.
pub fn is_protected(meta: &ObjectMeta) -> bool {
    let writers = managers::owners(meta, &["metadata", "annotations", RESOURCE_POLICY]);
    meta.annotation(RESOURCE_POLICY) == Some("keep") && writers.iter().any(|writer| writer.starts_with("helm"))
}
