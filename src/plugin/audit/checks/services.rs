//! Views of Services and their EndpointSlices that several checks share.

use std::collections::{BTreeMap, HashMap};

use k8s_openapi::api::core::v1::{Service, ServicePort, ServiceSpec};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::core::ObjectMeta;

use crate::plugin::object::{Meta, ObjectRef, SERVICE, SERVICE_NAME, all};

pub const MANAGED_BY: &str = "endpointslice.kubernetes.io/managed-by";
pub const SLICE_CONTROLLER: &str = "endpointslice-controller.k8s.io";
const MIRRORING_CONTROLLER: &str = "endpointslicemirroring-controller.k8s.io";

/// A namespace and a name.
pub type ServiceKey<'a> = (&'a str, &'a str);

#[derive(Clone, Copy)]
pub struct ServiceView<'a> {
    pub meta: &'a ObjectMeta,
    pub spec: &'a ServiceSpec,
    pub has_address: bool,
}

pub fn views(services: &[Service]) -> impl Iterator<Item = ServiceView<'_>> {
    services.iter().filter_map(|service| {
        let balancer = service.status.as_ref().and_then(|status| status.load_balancer.as_ref());
        let has_address = balancer.is_some_and(|balancer| !all(&balancer.ingress).is_empty());
        Some(ServiceView { meta: &service.metadata, spec: service.spec.as_ref()?, has_address })
    })
}

impl<'a> ServiceView<'a> {
    pub fn key(self) -> ServiceKey<'a> {
        (self.meta.namespace(), self.meta.name())
    }

    pub fn object(self) -> ObjectRef {
        SERVICE.of(self.meta)
    }

    pub fn has_type(self, wanted: &str) -> bool {
        self.spec.type_.as_deref().unwrap_or("ClusterIP") == wanted
    }

    pub fn selector(self) -> Option<&'a BTreeMap<String, String>> {
        self.spec.selector.as_ref().filter(|selector| !selector.is_empty())
    }

    pub fn ports(self) -> &'a [ServicePort] {
        all(&self.spec.ports)
    }
}

/// Slices, by the Service that their label names.
pub struct SliceIndex<'a>(HashMap<ServiceKey<'a>, Vec<&'a EndpointSlice>>);

impl<'a> SliceIndex<'a> {
    pub fn new(slices: &'a [EndpointSlice]) -> Self {
        let mut index: HashMap<_, Vec<_>> = HashMap::new();
        for slice in slices {
            if let Some(service) = slice.metadata.label(SERVICE_NAME) {
                index.entry((slice.metadata.namespace(), service)).or_default().push(slice);
            }
        }
        Self(index)
    }

    pub fn of(&self, service: ServiceView<'a>) -> &[&'a EndpointSlice] {
        self.0.get(&service.key()).map_or(&[], Vec::as_slice)
    }
}

/// Whether someone applied the slice, as opposed to a controller making it.
pub fn is_hand_written(slice: &EndpointSlice) -> bool {
    let built_in = matches!(slice.metadata.label(MANAGED_BY), Some(SLICE_CONTROLLER | MIRRORING_CONTROLLER));
    !built_in && !slice.metadata.is_dependent()
}
