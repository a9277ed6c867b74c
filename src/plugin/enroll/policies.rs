//! The admission policies, which limit what RBAC cannot: the fields that the agent changes, and their values.

use ipnet::IpNet;
use serde_json::{Value, json};

use crate::kube_objects::agent::{AGENT_LABEL, anchor_name, object_name};
use crate::kube_objects::names::DEVICE_LABEL;
use crate::plugin::token::LONGEST_SECONDS;

const VERSION: &str = "admissionregistration.k8s.io/v1";

/// What one Pi may do. Neither `namespaces` nor `lan` is empty.
pub struct Scope<'a> {
    pub device: &'a str,
    pub namespaces: &'a [String],
    pub lan: &'a [IpNet],
    pub audiences: &'a [String],
}

impl Scope<'_> {
    /// The namespace of the service account.
    pub fn home(&self) -> &str {
        &self.namespaces[0]
    }

    pub fn object(&self, version: &str, kind: &str, name: &str, namespace: Option<&str>, mut body: Value) -> Value {
        body["apiVersion"] = version.into();
        body["kind"] = kind.into();
        body["metadata"] = json!({"name": name, "labels": {AGENT_LABEL: self.device}});
        if let Some(namespace) = namespace {
            body["metadata"]["namespace"] = namespace.into();
        }
        body
    }
}

pub fn all(scope: &Scope) -> Vec<Value> {
    [slices(scope), nodes(scope), secret(scope), token(scope)].concat()
}

fn slices(scope: &Scope) -> [Value; 2] {
    // JSON's strings and lists are CEL's too.
    let (device, lan) = (json!(scope.device), json!(Vec::from_iter(scope.lan.iter().map(IpNet::to_string))));
    let mut checks = vec![
        check(
            format!("oldObject.metadata.?labels[?'{DEVICE_LABEL}'].orValue('') == {device}"),
            "the agent may change only its own device's slices",
        ),
        check(
            every_address(&format!("{lan}.exists(network, cidr(network).containsIP(address))")),
            "the address is outside the networks of `enroll --lan`",
        ),
    ];
    checks.extend(changes_only("endpoints"));
    policy(scope, "slices", slice_updates(), checks)
}

/// The server runs this one for each Node, so it covers nodes that come later.
fn nodes(scope: &Scope) -> [Value; 2] {
    let is_of_node =
        "params.?status.?addresses.orValue([]).exists(own, isIP(own.address) && ip(own.address) == ip(address))";
    let checks = vec![check(every_address(&format!("!{is_of_node}")), "the address is a node's")];
    let [mut policy, mut binding] = policy(scope, "nodes", slice_updates(), checks);
    policy["spec"]["paramKind"] = json!({"apiVersion": "v1", "kind": "Node"});
    // The server looks for the Nodes before it looks at the user. A failure there must not stop other people's slices.
    policy["spec"]["matchConstraints"]["objectSelector"] = json!({"matchLabels": {DEVICE_LABEL: scope.device}});
    binding["spec"]["paramRef"] = json!({"selector": {}, "parameterNotFoundAction": "Allow"});
    [policy, binding]
}

fn secret(scope: &Scope) -> [Value; 2] {
    policy(scope, "secret", rule("", "secrets", "UPDATE"), changes_only("data").into())
}

fn token(scope: &Scope) -> [Value; 2] {
    let (anchor, audiences) = (json!(anchor_name(scope.device)), json!(scope.audiences));
    let checks = vec![
        check(format!("object.spec.expirationSeconds <= {LONGEST_SECONDS}"), "the token would last too long"),
        check(
            format!(
                "has(object.spec.boundObjectRef) && object.spec.boundObjectRef != null && \
                 object.spec.boundObjectRef.kind == 'Secret' && object.spec.boundObjectRef.name == {anchor}"
            ),
            "the token must be bound to the anchor Secret",
        ),
        check(
            format!("object.spec.?audiences.orValue([]).all(audience, audience in {audiences})"),
            "the token must be for the API server alone",
        ),
    ];
    policy(scope, "token", rule("", "serviceaccounts/token", "CREATE"), checks)
}

fn every_address(condition: &str) -> String {
    let endpoints = "(!has(object.endpoints) || object.endpoints == null ? [] : object.endpoints)";
    format!("{endpoints}.all(endpoint, endpoint.addresses.all(address, {condition}))")
}

/// It names the fields that may change, so a field of a later Kubernetes is covered too.
fn changes_only(field: &str) -> [Value; 2] {
    let same_but = |path: &str, free: Value| {
        let (new, old) = (format!("dyn(object{path})"), format!("dyn(oldObject{path})"));
        let expression = format!(
            "{new}.all(key, key in {free} || key in {old} && {new}[key] == {old}[key]) && \
             {old}.all(key, key in {free} || key in {new})"
        );
        check(expression, &format!("the agent may change only {field}"))
    };
    [same_but("", json!(["metadata", field])), same_but(".metadata", json!(["generation", "managedFields"]))]
}

fn check(expression: String, message: &str) -> Value {
    json!({"expression": expression, "message": message, "reason": "Forbidden"})
}

fn slice_updates() -> Value {
    rule("discovery.k8s.io", "endpointslices", "UPDATE")
}

fn rule(group: &str, resource: &str, operation: &str) -> Value {
    json!({"apiGroups": [group], "apiVersions": ["*"], "resources": [resource], "operations": [operation]})
}

/// A policy for the agent's requests alone, and its binding.
fn policy(scope: &Scope, topic: &str, rule: Value, checks: Vec<Value>) -> [Value; 2] {
    let account = object_name(scope.device);
    let name = format!("{topic}.{account}");
    let is_agent = format!("request.userInfo.username == 'system:serviceaccount:{}:{account}'", scope.home());
    let spec = json!({
        "failurePolicy": "Fail",
        "matchConstraints": {"resourceRules": [rule]},
        "matchConditions": [{"name": "from-the-agent", "expression": is_agent}],
        "validations": checks,
    });
    let binding = json!({"policyName": name, "validationActions": ["Deny"]});
    [
        scope.object(VERSION, "ValidatingAdmissionPolicy", &name, None, json!({"spec": spec})),
        scope.object(VERSION, "ValidatingAdmissionPolicyBinding", &name, None, json!({"spec": binding})),
    ]
}
