//! Holds `kubectl-doorstep` to the formats in tests/released.

#[path = "../released/contract.rs"]
mod contract;

use contract::{Lines, assert_keeps_list, commands_and_flags, json_fields};
use serde_json::json;

use crate::moving::ALL_CHECKS;
use crate::objects::{claim, deployment, from_flux, kustomization, paused};
use crate::server::{Server, object, page};

#[test]
fn commands_and_flags_remain() {
    let server = Server::start();
    let help = |command: &str| server.run(&format!("{command} -h")).stdout;
    assert_keeps_list("kubectl-doorstep-flags", commands_and_flags(help));
}

#[test]
fn json_fields_remain() {
    let volumes = json!([
        {"name": "data", "persistentVolumeClaim": {"claimName": "data"}},
        {"name": "share", "nfs": {}},
        {"name": "keys", "secret": {"secretName": "keys"}},
    ]);
    let server = Server::moving(&[
        deployment(&[from_flux(), paused(), json!({"spec": {"template": {"spec": {"volumes": volumes}}}})]),
        claim("data", &[from_flux()]),
        object("Secret", "keys", &[from_flux()]),
        kustomization(&["notes_apps_Deployment", "data__PersistentVolumeClaim", "keys__Secret"]),
    ]);
    let status = json!({"addresses": [{"type": "InternalIP", "address": "192.0.2.1"}]});
    let node = json!({"metadata": {"name": "a"}, "spec": {"podCIDRs": ["10.244.0.0/24"]}, "status": status});
    server.serve("/api/v1/nodes", page(json!([node]), ""));

    let mut fields = Lines::new();
    for (name, line) in [
        ("nodes", "nodes --pod-cidrs"),
        ("rbac", "nodes --rbac"),
        ("audit", "audit"),
        ("cutover", &format!("cutover deploy/notes {ALL_CHECKS}")),
        ("policy", "policy --engine validating"),
    ] {
        fields.extend(json_fields(name, &server.run(&format!("{line} --json")).json()));
    }
    assert_keeps_list("kubectl-doorstep-json", fields);
}
