//! The Service with no selector, and the EndpointSlice that leads it to the Pi.

use std::net::IpAddr;

use serde::Serialize;

use super::endpoint::Host;
use super::plan::{AppPlan, Pi};
use super::transport;
use crate::kube_objects::agent::INTERFACE_ANNOTATION;
use crate::kube_objects::document::{Document, Metadata, Spec};
use crate::settings::{Reference, RouteApi};

const SERVICE_NAME_LABEL: &str = "kubernetes.io/service-name";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ServiceSpec<'a> {
    r#type: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    external_name: Option<&'a str>,
    ports: [NamedPort; 1],
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
struct NamedPort {
    name: &'static str,
    protocol: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    app_protocol: Option<&'static str>,
    port: u16,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Slice {
    address_type: &'static str,
    ports: [NamedPort; 1],
    #[serde(skip_serializing_if = "Option::is_none")]
    endpoints: Option<[SliceEndpoint; 1]>,
}

#[derive(Serialize)]
struct SliceEndpoint {
    addresses: [IpAddr; 1],
    conditions: Conditions,
}

/// Optional to Kubernetes, but Traefik skips an endpoint that lacks them.
#[derive(Serialize)]
struct Conditions {
    ready: bool,
    serving: bool,
    terminating: bool,
}

pub fn documents(plan: &AppPlan) -> Vec<Document> {
    let (name, app_protocol) = match plan.hop().scheme {
        _ if plan.frontend.is_tcp => ("tcp", None),
        "h2c" => ("h2c", Some("kubernetes.io/h2c")),
        scheme => (scheme, Some(scheme)),
    };
    let ports = [NamedPort { name, protocol: "TCP", app_protocol, port: plan.endpoint.port }];
    let service = |metadata, external_name: Option<&str>| {
        let r#type = if external_name.is_some() { "ExternalName" } else { "ClusterIP" };
        Document::new("v1", "Service", metadata, Spec { spec: ServiceSpec { r#type, external_name, ports } })
    };
    let of_pi = |pi: Pi| {
        let mut metadata = service_metadata(plan, &pi);
        match pi.host {
            Host::Name(host) => vec![service(metadata, Some(&host))],
            // Traefik checks the health only of an ExternalName Service, and takes an address for the name.
            Host::Address(address) if plan.cluster.standby.is_some() => {
                // The command that applies a changed address picks its objects by this label.
                metadata.labels.insert(SERVICE_NAME_LABEL, pi.service);
                vec![service(metadata, Some(&address.to_string()))]
            }
            Host::Address(address) => vec![service(metadata, None), slice(plan, address.is_ipv4(), ports)],
            Host::Followed { is_ipv4, .. } => vec![service(metadata, None), slice(plan, is_ipv4, ports)],
        }
    };
    plan.pis().into_iter().flat_map(of_pi).collect()
}

/// For an Ingress, Traefik takes from the Service how to speak to it.
fn service_metadata(plan: &AppPlan, pi: &Pi) -> Metadata {
    let mut metadata = plan.metadata_named(pi.service.clone());
    if matches!(plan.cluster.route, RouteApi::Ingress | RouteApi::None) && !plan.frontend.is_tcp {
        metadata.annotations.insert("traefik.ingress.kubernetes.io/service.serversscheme", plan.hop().scheme.into());
        let transport = Reference { name: plan.name.clone(), namespace: plan.cluster.namespace.clone() };
        if let Some(transport) = transport.qualified(None).filter(|_| transport::is_written(plan)) {
            metadata.annotations.insert("traefik.ingress.kubernetes.io/service.serverstransport", transport);
        }
    }
    metadata
}

fn slice(plan: &AppPlan, is_ipv4: bool, ports: [NamedPort; 1]) -> Document {
    let mut metadata = plan.metadata();
    metadata.labels.insert(SERVICE_NAME_LABEL, plan.name.clone());
    metadata.labels.insert("endpointslice.kubernetes.io/managed-by", "doorstep".into());
    let conditions = Conditions { ready: true, serving: true, terminating: false };
    let mut slice = Slice { address_type: if is_ipv4 { "IPv4" } else { "IPv6" }, ports, endpoints: None };
    match &plan.endpoint.host {
        Host::Address(address) => slice.endpoints = Some([SliceEndpoint { addresses: [*address], conditions }]),
        // With the field in the manifests, a GitOps tool would undo the agent's change.
        Host::Followed { interface, .. } => _ = metadata.annotations.insert(INTERFACE_ANNOTATION, interface.clone()),
        Host::Name(_) => {}
    }
    Document::new("discovery.k8s.io/v1", "EndpointSlice", metadata, slice)
}
