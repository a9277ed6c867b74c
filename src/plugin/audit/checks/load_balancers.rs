//! `client-address-lost`, `loadbalancer-node-ports` and `loadbalancer-pending`.

use serde_json::{Value, json};

use super::services::{ServiceView, views};
use super::{CheckResults, Kubectl, Snapshot};
use crate::plugin::audit::finding::Reason;
use crate::plugin::object::{Meta, SERVICE, all, entry};
use crate::plugin::output::some_of;

const OPENSTACK_ID: &str = "loadbalancer.openstack.org/load-balancer-id";
/// Left by Kubernetes' own service controller, which drives k3s's ServiceLB and the clouds' load balancers.
const CLOUD_FINALIZER: &str = "service.kubernetes.io/load-balancer-cleanup";

pub fn client_address(snapshot: &Snapshot, kubectl: &Kubectl, out: &mut CheckResults) {
    let Some(services) = out.read(&snapshot.services) else { return };
    // Only a Service that takes traffic from outside has the policy.
    let exposed = views(services).filter(|service| service.spec.external_traffic_policy.is_some());
    let traefiks: Vec<_> = exposed.filter(|service| is_traefik(*service)).collect();
    if traefiks.is_empty() {
        let message = if snapshot.namespace.is_some() { "not in this namespace; try -A" } else { "none is exposed" };
        out.gap(Reason::Absent, "Traefik's Service", message);
    }
    for service in traefiks.into_iter().filter(|service| !is_local(*service)) {
        let mut spec = json!({"externalTrafficPolicy": "Local"});
        let finding = out.report(service.object(), "Traefik's Service has `externalTrafficPolicy: Cluster`.".into());
        finding
            .advise("Set it to Local, unless the load balancer passes addresses on by the PROXY protocol.")
            .advise("Only nodes that run Traefik will then take traffic.");
        if may_be_service_lb(service) && service.ports().iter().any(|port| port.node_port.is_none()) {
            finding.advise("Give it node ports in the same change: with Local, k3s's ServiceLB forwards to them.");
            spec["allocateLoadBalancerNodePorts"] = true.into();
        }
        finding.edits(SERVICE, service.meta).run([kubectl.patch(&service.object(), &json!({"spec": spec}))]);
    }
}

fn is_local(service: ServiceView) -> bool {
    service.spec.external_traffic_policy.as_deref() == Some("Local")
}

fn may_be_service_lb(service: ServiceView) -> bool {
    all(&service.meta.finalizers).iter().any(|finalizer| finalizer == CLOUD_FINALIZER)
}

fn is_traefik(service: ServiceView) -> bool {
    let apps = ["app.kubernetes.io/name", "app", "k8s-app"]
        .into_iter()
        .flat_map(|key| [service.meta.label(key), entry(&service.spec.selector, key)]);
    apps.flatten().chain([service.meta.name()]).any(|name| name.split('-').any(|word| word == "traefik"))
}

fn load_balancers<'a>(snapshot: &'a Snapshot, out: &mut CheckResults) -> Vec<ServiceView<'a>> {
    views(out.read(&snapshot.services).unwrap_or_default()).filter(|service| service.has_type("LoadBalancer")).collect()
}

pub fn node_ports(snapshot: &Snapshot, kubectl: &Kubectl, out: &mut CheckResults) {
    for service in load_balancers(snapshot, out) {
        let open = service.ports().iter().enumerate().filter_map(|(index, port)| Some((index, port.node_port?)));
        let (indexes, numbers): (Vec<_>, Vec<_>) = open.unzip();
        if numbers.is_empty() {
            continue;
        }
        let finding = out.report(service.object(), format!("It is also open on every node, at {}.", some_of(&numbers)));
        // `client-address-lost` has Traefik's Service set to Local.
        if may_be_service_lb(service) && (is_local(service) || is_traefik(service)) {
            finding.advise(
                "Keep the node ports, and close them to outsiders with a firewall. With `externalTrafficPolicy: \
                 Local`, k3s's ServiceLB forwards to them, and most clouds' load balancers always do.",
            );
            continue;
        }
        // The flag alone keeps the ports that exist, and removal alone has them allocated again.
        let stop = json!({"op": "add", "path": "/spec/allocateLoadBalancerNodePorts", "value": false});
        let removals = indexes.iter().map(|i| json!({"op": "remove", "path": format!("/spec/ports/{i}/nodePort")}));
        let patch: Value = std::iter::once(stop).chain(removals).collect();

        finding.advise(
            "Free the node ports if your load balancer does without them, as MetalLB, kube-vip and Cilium do. \
             Most clouds' load balancers need them, and so does k3s's ServiceLB with `externalTrafficPolicy: Local`.",
        );
        if let Some(port) = service.spec.health_check_node_port {
            finding.advise(format!("The health check port {port} stays while `externalTrafficPolicy` is Local."));
        }
        finding.edits(SERVICE, service.meta).run([kubectl.patch(&service.object(), &patch)]);
    }
}

pub fn pending(snapshot: &Snapshot, kubectl: &Kubectl, out: &mut CheckResults) {
    for service in load_balancers(snapshot, out).into_iter().filter(|service| !service.has_address) {
        let finding = out.report(service.object(), "It has not been given an address.".into());
        finding.advise(format!(
            "Check that a load balancer controller runs and has addresses left. `{}` shows its events.",
            kubectl.on("describe", &service.object(), &[]),
        ));
        if let Some(id) = service.meta.annotation(OPENSTACK_ID) {
            finding.advise(format!("If load balancer {id} no longer exists, remove the annotation {OPENSTACK_ID}."));
        }
    }
}
