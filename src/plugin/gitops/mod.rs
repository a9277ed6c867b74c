//! Which tool applies an object, read from the marks that the tool leaves on it.

pub mod argocd;
pub mod flux;
pub mod helm;

use std::fmt;

use kube::core::ObjectMeta;

use super::object::ObjectRef;

#[derive(Clone, Debug, PartialEq)]
pub enum Owner {
    /// A Flux Kustomization.
    Flux(ObjectRef),
    /// An Argo CD Application, as `name` or `namespace_name`.
    ArgoCd(String),
    /// A Helm release, by name.
    Helm(String),
}

impl Owner {
    pub fn of(object: &ObjectRef, meta: &ObjectMeta) -> Option<Self> {
        flux::kustomization_of(meta)
            .map(Self::Flux)
            .or_else(|| argocd::application_of(object, meta).map(Self::ArgoCd))
            .or_else(|| helm::release_of(meta).map(Self::Helm))
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Flux(kustomization) => write!(f, "Flux {kustomization}"),
            Self::ArgoCd(application) => write!(f, "Argo CD Application {}", application.replace('_', "/")),
            Self::Helm(release) => write!(f, "Helm release {release}"),
        }
    }
}
