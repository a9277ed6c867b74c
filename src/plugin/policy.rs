//! `kubectl doorstep policy`: admission policies that keep node ports off LoadBalancer Services.

use clap::ValueEnum;
use serde_json::{Value, json};

use super::Error;
use super::output::Output;

const NAME: &str = "loadbalancer-no-node-ports";

const IS_LOAD_BALANCER: &str = "object.spec.type == 'LoadBalancer'";
/// With `externalTrafficPolicy: Local`, k3s's ServiceLB forwards to the node port.
const IS_NOT_LOCAL: &str = "object.spec.?externalTrafficPolicy.orValue('') != 'Local'";
/// Something may depend on the node ports that a LoadBalancer already has, so no mutation takes them away.
const HAD_NO_NODE_PORTS: &str = "oldObject == null || oldObject.spec.type != 'LoadBalancer' || \
    !oldObject.spec.ports.exists(port, has(port.nodePort))";
const STOP_ALLOCATING: &str = "Object{spec: Object.spec{allocateLoadBalancerNodePorts: false}}";
const DROP_NODE_PORTS: &str = "object.spec.?ports.orValue([]).transformList(i, port, has(port.nodePort), \
    JSONPatch{op: 'remove', path: '/spec/ports/' + string(i) + '/nodePort'})";
/// Validation sees the Service after its node ports were allocated.
const NO_NEW_NODE_PORTS: &str = "object.spec.ports.all(port, !has(port.nodePort) || (oldObject != null && \
    oldObject.spec.?ports.orValue([]).exists(old, has(old.nodePort) && old.nodePort == port.nodePort)))";

#[derive(clap::Args)]
#[command(after_help = "Use this only if your load balancer sends traffic straight to pods, as MetalLB, kube-vip \
and Cilium do. Most clouds' load balancers need the node ports, and so does k3s's ServiceLB with \
externalTrafficPolicy: Local.

Example:
  kubectl doorstep policy --engine validating | kubectl apply -f -")]
pub struct Args {
    /// What enforces the policy
    #[arg(long, ignore_case = true)]
    engine: Engine,
    /// With --engine mutating, the API version: v1 from Kubernetes 1.36 on [default: v1beta1]
    #[arg(long, value_name = "VERSION", value_parser = ["v1beta1", "v1"])]
    api_version: Option<String>,
    /// Also cover Services with externalTrafficPolicy: Local; this cuts them off under k3s's ServiceLB
    #[arg(long)]
    include_local: bool,
    #[command(flatten)]
    output: Output,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Engine {
    /// A ValidatingAdmissionPolicy that refuses new node ports; built into Kubernetes
    Validating,
    /// A MutatingAdmissionPolicy that leaves them out; built in, but behind a feature gate before 1.36
    Mutating,
    /// A Kyverno MutatingPolicy that turns their allocation off
    Kyverno,
    /// The same as a ClusterPolicy, for Kyverno before 1.17
    KyvernoLegacy,
}

pub fn run(args: &Args) -> Result<(), Error> {
    if args.api_version.is_some() && args.engine != Engine::Mutating {
        return Err(Error::Usage("--api-version goes only with --engine mutating".into()));
    }
    let mut conditions = vec![json!({"name": "load-balancer", "expression": IS_LOAD_BALANCER})];
    if !args.include_local {
        conditions.push(json!({"name": "not-local", "expression": IS_NOT_LOCAL}));
    }
    args.output.objects(&match args.engine {
        Engine::Validating => validating(&conditions),
        Engine::Mutating => mutating(args.api_version.as_deref().unwrap_or("v1beta1"), conditions),
        Engine::Kyverno => {
            vec![object("policies.kyverno.io/v1", "MutatingPolicy", mutation(conditions, &[stop_allocating()]))]
        }
        Engine::KyvernoLegacy => vec![kyverno_legacy(args.include_local)],
    })
}

fn validating(conditions: &[Value]) -> Vec<Value> {
    let version = "admissionregistration.k8s.io/v1";
    let policy = json!({
        "failurePolicy": "Fail",
        "matchConstraints": service_writes(),
        "matchConditions": conditions,
        "validations": [{
            "expression": NO_NEW_NODE_PORTS,
            "message": "a LoadBalancer may not open new node ports: \
                set spec.allocateLoadBalancerNodePorts to false and give no nodePort",
        }],
    });
    let binding = json!({"policyName": NAME, "validationActions": ["Deny"]});
    vec![
        object(version, "ValidatingAdmissionPolicy", policy),
        object(version, "ValidatingAdmissionPolicyBinding", binding),
    ]
}

fn mutating(version: &str, conditions: Vec<Value>) -> Vec<Value> {
    let version = format!("admissionregistration.k8s.io/{version}");
    let drop_node_ports = json!({"patchType": "JSONPatch", "jsonPatch": {"expression": DROP_NODE_PORTS}});
    let mut policy = mutation(conditions, &[stop_allocating(), drop_node_ports]);
    policy["reinvocationPolicy"] = json!("IfNeeded");
    vec![
        object(&version, "MutatingAdmissionPolicy", policy),
        object(&version, "MutatingAdmissionPolicyBinding", json!({"policyName": NAME})),
    ]
}

fn kyverno_legacy(include_local: bool) -> Value {
    let test = |field, operator, value| json!({"key": format!("{{{{ request.object.spec.{field} || '' }}}}"), "operator": operator, "value": value});
    let mut preconditions = vec![test("type", "Equals", "LoadBalancer")];
    if !include_local {
        preconditions.push(test("externalTrafficPolicy", "NotEquals", "Local"));
    }
    let rule = json!({
        "name": NAME,
        "match": {"any": [{"resources": {"kinds": ["Service"], "operations": ["CREATE", "UPDATE"]}}]},
        "preconditions": {"all": preconditions},
        "mutate": {"patchStrategicMerge": {"spec": {"allocateLoadBalancerNodePorts": false}}},
    });
    object("kyverno.io/v1", "ClusterPolicy", json!({"background": false, "rules": [rule]}))
}

/// The spec that Kubernetes' mutating policy and Kyverno's have in common.
fn mutation(mut conditions: Vec<Value>, mutations: &[Value]) -> Value {
    conditions.push(json!({"name": "had-no-node-ports", "expression": HAD_NO_NODE_PORTS}));
    json!({
        "failurePolicy": "Fail",
        "matchConstraints": service_writes(),
        "matchConditions": conditions,
        "mutations": mutations,
    })
}

fn stop_allocating() -> Value {
    json!({"patchType": "ApplyConfiguration", "applyConfiguration": {"expression": STOP_ALLOCATING}})
}

fn service_writes() -> Value {
    json!({"resourceRules": [
        {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"], "resources": ["services"]},
    ]})
}

fn object(api_version: &str, kind: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": NAME}, "spec": spec})
}
