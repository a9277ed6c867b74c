//! The Service with no selector, and the EndpointSlice that leads it to the Pi.

use std::net::IpAddr;

use serde::Serialize;

use super::endpoint::Host;
use super::plan::AppPlan;
use super::transport;
use crate::kube_objects::document::{Document, Metadata, Spec};
use crate::settings::{Reference, RouteApi};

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
    endpoints: [SliceEndpoint; 1],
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
    let service = |r#type, external_name| {
        Document::new(
            "v1",
            "Service",
            service_metadata(plan),
            Spec { spec: ServiceSpec { r#type, external_name, ports } },
        )
    };
    match &plan.endpoint.host {
        Host::Name(host) => vec![service("ExternalName", Some(host))],
        Host::Address(address) => vec![service("ClusterIP", None), slice(plan, *address, ports)],
    }
}

/// For an Ingress, Traefik takes from the Service how to speak to it.
fn service_metadata(plan: &AppPlan) -> Metadata {
    let mut metadata = plan.metadata();
    if matches!(plan.cluster.route, RouteApi::Ingress | RouteApi::None) && !plan.frontend.is_tcp {
        metadata.annotations.insert("traefik.ingress.kubernetes.io/service.serversscheme", plan.hop().scheme.into());
        let transport = Reference { name: plan.name.clone(), namespace: plan.cluster.namespace.clone() };
        if let Some(transport) = transport.qualified(None).filter(|_| transport::is_written(plan)) {
            metadata.annotations.insert("traefik.ingress.kubernetes.io/service.serverstransport", transport);
        }
    }
    metadata
}

fn slice(plan: &AppPlan, address: IpAddr, ports: [NamedPort; 1]) -> Document {
    let mut metadata = plan.metadata();
    metadata.labels.insert("kubernetes.io/service-name", plan.name.clone());
    metadata.labels.insert("endpointslice.kubernetes.io/managed-by", "doorstep".into());
    let conditions = Conditions { ready: true, serving: true, terminating: false };
    let slice = Slice {
        address_type: if address.is_ipv4() { "IPv4" } else { "IPv6" },
        ports,
        endpoints: [SliceEndpoint { addresses: [address], conditions }],
    };
    Document::new("discovery.k8s.io/v1", "EndpointSlice", metadata, slice)
}
