//! What the agent checks before it keeps a credential: that the API server refuses each kind of misuse of it.

use std::fmt::Debug;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use k8s_openapi::api::core::v1::{Node, Secret};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use k8s_openapi::{ByteString, NamespaceResourceScope};
use kube::api::{ListParams, Patch, PatchParams};
use kube::{Api, Resource};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::address::{Addresses, FIELD_MANAGER, endpoints};
use super::certificates::Certificates;
use crate::control::agent::Enrollment;
use crate::kube_objects::agent::{object_name, probe_name};
use crate::kube_objects::names::DEVICE_LABEL;
use crate::plugin::api::{ApiConnection, ApiError};
use crate::plugin::nodes::NodeList;
use crate::plugin::object::Meta;
use crate::plugin::shell::Kubectl;
use crate::plugin::token;

/// The API server takes a moment to load roles and policies that were only just applied.
const POLICY_TIMEOUT: Duration = Duration::from_secs(10);
/// Longer than an agent waits before it starts a watch again.
const OTHER_AGENT_TIMEOUT: Duration = Duration::from_secs(4);

pub struct Preflight<'a> {
    pub api: &'a ApiConnection,
    pub enrollment: &'a Enrollment,
    pub addresses: Addresses<'a>,
}

impl Preflight<'_> {
    pub async fn check_policies(&self) -> Result<(), String> {
        let deadline = Instant::now() + POLICY_TIMEOUT;
        loop {
            match self.try_misuses().await {
                Err(_) if Instant::now() < deadline => sleep(Duration::from_secs(1)).await,
                result => return result,
            }
        }
    }

    async fn try_misuses(&self) -> Result<(), String> {
        let (device, home) = (&self.enrollment.device, self.enrollment.home_namespace());
        let (account, probe) = (object_name(device), probe_name(device));
        let relabel = json!({"metadata": {"labels": {"doorstep.internal/probe": "true"}}});
        refused("relabel its Secret", self.dry_run::<Secret>(home, &account, &relabel).await)?;
        refused("relabel a slice", self.dry_run::<EndpointSlice>(home, &probe, &relabel).await)?;
        for (what, address) in self.forbidden_addresses().await? {
            let patch = json!({"endpoints": endpoints(address)});
            refused(what, self.dry_run::<EndpointSlice>(home, &probe, &patch).await)?;
        }
        for (what, field, value) in [
            ("get an unbound token", "boundObjectRef", Value::Null),
            ("get a longer token", "expirationSeconds", json!(token::LONGEST_SECONDS + 1)),
            ("get a token for another audience", "audiences", json!(["probe.doorstep.internal"])),
        ] {
            let mut spec = token::bound_spec(device, token::SHORTEST_SECONDS);
            spec[field] = value;
            refused(what, token::request(self.api, home, &account, &spec).await.map(drop))?;
        }
        Ok(())
    }

    /// One outside the LAN, and a node's inside it if there is one. Both are of the probe slice's family.
    async fn forbidden_addresses(&self) -> Result<Vec<(&'static str, IpAddr)>, String> {
        let nodes = Api::<Node>::all(self.api.client.clone());
        let nodes = self.api.bounded(async || nodes.list(&ListParams::default()).await).await;
        let mut list = NodeList::new(false);
        nodes.map_err(|error| format!("cannot list the nodes: {error}"))?.iter().for_each(|node| list.insert(node));
        let is_ipv4 = self.addresses.lan.first().is_none_or(|network| network.addr().is_ipv4());
        let find = |candidates: Vec<IpAddr>, is_in_lan| {
            candidates.into_iter().find(|&it| it.is_ipv4() == is_ipv4 && self.addresses.is_in_lan(it) == is_in_lan)
        };
        let reserved_for_examples = vec![
            Ipv4Addr::new(198, 51, 100, 1).into(),
            Ipv4Addr::new(203, 0, 113, 1).into(),
            Ipv6Addr::new(0x2001, 0xdb8, 0xffff, 0, 0, 0, 0, 1).into(),
        ];
        let outside = find(reserved_for_examples, false).map(|address| ("point a slice outside the LAN", address));
        let of_node = find(Vec::from_iter(list.addresses()), true).map(|address| ("point a slice at a node", address));
        Ok(outside.into_iter().chain(of_node).collect())
    }

    async fn dry_run<K>(&self, namespace: &str, name: &str, patch: &Value) -> Result<(), ApiError>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + DeserializeOwned + Debug,
    {
        let (objects, params) = (Api::<K>::namespaced(self.api.client.clone(), namespace), PatchParams::default());
        let params = params.dry_run();
        self.api.bounded(async || objects.patch(name, &params, &Patch::Merge(patch)).await.map(drop)).await
    }

    /// Fails if another Pi's agent runs under this name. Such an agent undoes any change of the Secret, so a harmless
    /// one finds it.
    pub async fn check_no_other_agent(&self, own: Option<&Certificates>) -> Result<(), String> {
        let (device, home) = (&self.enrollment.device, self.enrollment.home_namespace());
        let (secrets, name) = (Api::<Secret>::namespaced(self.api.client.clone(), home), object_name(device));
        let failed = |error| format!("cannot check the Secret {home}/{name}: {error}");
        let read = async || {
            let secret = self.api.bounded(async || secrets.get(&name).await).await.map_err(failed)?;
            Ok::<_, String>(secret.data.unwrap_or_default().remove("ca.crt"))
        };
        let is_foreign = |roots: &ByteString| !own.is_some_and(|own| own.has_authority_in(&roots.0));
        let Some(mut roots) = read().await?.filter(is_foreign) else { return Ok(()) };
        roots.0.push(b'\n');
        let params = PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() };
        let patch = Patch::Merge(json!({"data": {"ca.crt": roots}}));
        self.api.bounded(async || secrets.patch(&name, &params, &patch).await).await.map_err(failed)?;
        sleep(OTHER_AGENT_TIMEOUT).await;
        if read().await? == Some(roots) {
            return Ok(());
        }
        Err(format!("another Pi's agent is running as `{device}`; enroll this Pi under another name, or stop that one"))
    }

    /// A note for each slice that leads to this Pi, but that the agent may not claim for lack of the label.
    pub async fn unlabelled_slices(&self) -> Result<Vec<String>, String> {
        let (mut notes, label) = (Vec::new(), format!("{DEVICE_LABEL}={}", self.enrollment.device));
        let params = ListParams::default().labels(&format!("!{DEVICE_LABEL}"));
        for namespace in &self.enrollment.namespaces {
            let slices = Api::<EndpointSlice>::namespaced(self.api.client.clone(), namespace);
            let slices = self.api.bounded(async || slices.list(&params).await).await;
            let slices = slices.map_err(|error| format!("cannot list the slices in {namespace}: {error}"))?;
            notes.extend(slices.iter().filter(|slice| self.addresses.are_in(slice)).map(|slice| {
                let name = slice.metadata.name();
                let command = Kubectl::default().run(&["label", "endpointslice", name], namespace, &[&label]);
                format!("So that the slice {name} keeps its address when you next apply the manifests, run first:\n  {command}")
            }));
        }
        Ok(notes)
    }
}

/// A refusal for any other reason, such as a role that is not in effect yet, proves nothing.
fn refused(misuse: &str, result: Result<(), ApiError>) -> Result<(), String> {
    let remedy = "apply all that `kubectl doorstep enroll` prints, on Kubernetes 1.31 or later";
    match result {
        Err(ApiError::Forbidden(message)) if message.contains("ValidatingAdmissionPolicy") => Ok(()),
        Err(error) => Err(format!("cannot check that the token may not {misuse}: {error}; {remedy}")),
        Ok(()) => Err(format!("the token could {misuse}, so the admission policies are not in effect; {remedy}")),
    }
}
