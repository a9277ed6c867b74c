//! Which address an EndpointSlice should have, and the patch that gives it.

use std::net::IpAddr;

use ipnet::IpNet;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use serde_json::{Value, json};

use crate::kube_objects::agent::{ANY_INTERFACE, INTERFACE_ANNOTATION};
use crate::plugin::object::{Meta, all};
use crate::sys::interfaces::Interfaces;
use crate::text;

/// Our name in `managedFields`.
pub const FIELD_MANAGER: &str = "doorstep-agent";

/// This machine's addresses, and the networks that the admission policy allows.
pub struct Addresses<'a> {
    pub interfaces: &'a Interfaces,
    pub lan: Vec<IpNet>,
}

impl<'a> Addresses<'a> {
    pub fn new(interfaces: &'a Interfaces, lan: &[String]) -> Self {
        Self { interfaces, lan: lan.iter().filter_map(|network| network.parse().ok()).collect() }
    }

    pub fn is_in_lan(&self, address: IpAddr) -> bool {
        self.lan.iter().any(|network| network.contains(&address))
    }

    /// Whether the slice has addresses, and all of them are this machine's on the LAN.
    pub fn are_in(&self, slice: &EndpointSlice) -> bool {
        let is_own = |address: &Option<IpAddr>| address.is_some_and(|it| self.interfaces.has(it) && self.is_in_lan(it));
        let addresses = addresses_of(slice);
        !addresses.is_empty() && addresses.iter().all(is_own)
    }

    /// The server-side apply that the slice needs, if any.
    ///
    /// The agent also claims `endpoints` where they are right already. Otherwise the server would empty the field as soon
    /// as it leaves the manifests.
    pub fn patch_for(&self, slice: &EndpointSlice) -> Result<Option<Value>, String> {
        let endpoints = match slice.metadata.annotation(INTERFACE_ANNOTATION) {
            Some(interface) => endpoints(self.choose(interface, slice)?),
            None if self.are_in(slice) => json!(slice.endpoints),
            None => return Ok(None),
        };
        let is_claimed =
            all(&slice.metadata.managed_fields).iter().any(|it| it.manager.as_deref() == Some(FIELD_MANAGER));
        // The version keeps a claim from undoing a change that we have not seen yet.
        let metadata = json!({"name": slice.metadata.name, "resourceVersion": slice.metadata.resource_version});
        Ok((!is_claimed || endpoints != json!(slice.endpoints)).then(|| {
            json!({"apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "metadata": metadata, "endpoints": endpoints})
        }))
    }

    /// The slice's present address is kept for as long as it fits.
    fn choose(&self, interface: &str, slice: &EndpointSlice) -> Result<IpAddr, String> {
        let names = if interface == ANY_INTERFACE { self.interfaces.names() } else { vec![interface] };
        let fits = |address: &IpAddr| address.is_ipv4() == (slice.address_type == "IPv4") && self.is_in_lan(*address);
        let (own, present) = (names.into_iter().flat_map(|name| self.interfaces.of(name)), addresses_of(slice));
        own.filter(fits).min_by_key(|address| !present.contains(&Some(*address))).ok_or_else(|| {
            format!("the interface {interface} has no {} address in {}", slice.address_type, text::list(&self.lan))
        })
    }
}

/// Traefik skips an endpoint that lacks the conditions.
pub fn endpoints(address: IpAddr) -> Value {
    json!([{"addresses": [address], "conditions": {"ready": true, "serving": true, "terminating": false}}])
}

fn addresses_of(slice: &EndpointSlice) -> Vec<Option<IpAddr>> {
    slice.endpoints.iter().flat_map(|endpoint| &endpoint.addresses).map(|text| text.parse().ok()).collect()
}
