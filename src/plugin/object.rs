//! Names of Kubernetes objects, and objects of kinds that we have no type for.

use std::collections::BTreeMap;
use std::fmt;

use kube::core::ObjectMeta;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use crate::kube_objects::fields::{find, string};

/// An API group and a kind in it. The version is whichever the cluster prefers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Kind<'a>(pub &'a str, pub &'a str);

pub const CLAIM: Kind = Kind("", "PersistentVolumeClaim");
pub const DEPLOYMENT: Kind = Kind("apps", "Deployment");
pub const ENDPOINTS: Kind = Kind("", "Endpoints");
pub const NAMESPACE: Kind = Kind("", "Namespace");
pub const POD: Kind = Kind("", "Pod");
pub const SECRET: Kind = Kind("", "Secret");
pub const SERVICE: Kind = Kind("", "Service");
pub const SLICE: Kind = Kind("discovery.k8s.io", "EndpointSlice");
pub const STATEFUL_SET: Kind = Kind("apps", "StatefulSet");
pub const TRANSPORT: Kind = Kind("traefik.io", "ServersTransport");
pub const VOLUME: Kind = Kind("", "PersistentVolume");

/// The label that ties an EndpointSlice to its Service.
pub const SERVICE_NAME: &str = "kubernetes.io/service-name";

impl<'a> Kind<'a> {
    pub fn from_api_version(api_version: &'a str, kind: &'a str) -> Self {
        Self(api_version.split_once('/').map_or("", |(group, _)| group), kind)
    }

    pub fn named(self, namespace: &str, name: &str) -> ObjectRef {
        ObjectRef { namespace: namespace.into(), name: name.into(), group: self.0.into(), kind: self.1.into() }
    }

    pub fn of(self, meta: &ObjectMeta) -> ObjectRef {
        self.named(meta.namespace(), meta.name())
    }
}

impl fmt::Display for Kind<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Kind("", kind) => f.write_str(kind),
            Kind(group, kind) => write!(f, "{kind}.{group}"),
        }
    }
}

/// Names one object. The core group and a cluster-wide object's namespace are empty.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct ObjectRef {
    pub namespace: String,
    pub name: String,
    pub group: String,
    pub kind: String,
}

impl ObjectRef {
    pub fn kind(&self) -> Kind<'_> {
        Kind(&self.group, &self.kind)
    }

    /// Whether the object may hold data, judged by its kind alone. A custom kind might be a database.
    pub fn may_hold_data(&self) -> bool {
        let plain_groups = [
            "",
            "apps",
            "batch",
            "autoscaling",
            "policy",
            "traefik.io",
            "discovery.k8s.io",
            "rbac.authorization.k8s.io",
        ];
        let is_plain = plain_groups.contains(&self.group.as_str()) || self.group.ends_with("networking.k8s.io");
        !is_plain || [CLAIM, VOLUME, NAMESPACE, SECRET, STATEFUL_SET].contains(&self.kind())
    }

    /// The object as kubectl's `TYPE/NAME` argument.
    pub fn argument(&self) -> String {
        format!("{}/{}", self.kind().to_string().to_lowercase(), self.name)
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{} {}{separator}{}", self.kind, self.namespace, self.name)
    }
}

/// An object of any kind.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Object {
    pub metadata: ObjectMeta,
    pub spec: Value,
    pub status: Value,
}

/// An object's name and metadata, which is all that ownership and protection depend on.
#[derive(Clone, Debug)]
pub struct Live {
    pub object: ObjectRef,
    pub meta: ObjectMeta,
}

impl Live {
    pub fn new(kind: Kind, meta: ObjectMeta) -> Self {
        Self { object: kind.of(&meta), meta }
    }

    /// What the owner references may mean: they do not say whether their kind has a namespace.
    pub fn owners(&self) -> impl Iterator<Item = ObjectRef> {
        all(&self.meta.owner_references).iter().flat_map(|owner| {
            let kind = Kind::from_api_version(&owner.api_version, &owner.kind);
            [kind.named(&self.object.namespace, &owner.name), kind.named("", &owner.name)]
        })
    }
}

pub trait Meta {
    fn name(&self) -> &str;
    fn namespace(&self) -> &str;
    fn label(&self, key: &str) -> Option<&str>;
    fn annotation(&self, key: &str) -> Option<&str>;
    /// Whether another object made this one, and will take it along when it goes.
    fn is_dependent(&self) -> bool;
}

impl Meta for ObjectMeta {
    fn name(&self) -> &str {
        self.name.as_deref().unwrap_or_default()
    }

    fn namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or_default()
    }

    fn label(&self, key: &str) -> Option<&str> {
        entry(&self.labels, key)
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        entry(&self.annotations, key)
    }

    fn is_dependent(&self) -> bool {
        !all(&self.owner_references).is_empty()
    }
}

pub fn entry<'a>(map: &'a Option<BTreeMap<String, String>>, key: &str) -> Option<&'a str> {
    map.as_ref()?.get(key).map(String::as_str)
}

/// The items of a list that the API may leave out.
pub fn all<T>(list: &Option<Vec<T>>) -> &[T] {
    list.as_deref().unwrap_or_default()
}
