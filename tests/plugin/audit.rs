use serde_json::{Value, json};

use crate::objects::{claim, deployment, from_flux, ingress_route, kustomization, of_traefik_2, owned_by, paused};
use crate::server::{Server, failure, object, page};
use crate::{Run, plugin};

const SERVICES: &str = "/api/v1/namespaces/apps/services";

fn balancer(name: &str) -> Value {
    json!({
        "metadata": {"name": name, "namespace": "apps", "annotations": {"meta.helm.sh/release-name": "edge"}},
        "spec": {
            "type": "LoadBalancer",
            "externalTrafficPolicy": "Cluster",
            "selector": {"app": name},
            "ports": [{"port": 443, "nodePort": 30443}],
        },
    })
}

#[test]
fn the_report_reads_well_and_its_commands_reach_the_same_cluster() {
    let server = Server::start();
    server.list("services", json!([balancer("traefik")]));
    server.script("/api/v1/namespaces/apps/secrets", [failure(403, "secrets is forbidden")]);
    let run = Run::of(plugin(server.home.path(), "audit -n apps").args(["--context", "my lab"]));
    assert_eq!(run.code, 1);
    insta::assert_snapshot!(run.stdout);
}

#[test]
fn a_kind_that_is_not_installed_is_neither_clean_nor_a_failure() {
    let run = Server::start().run("audit --only flux-orphan,shared-secret -o json");
    let gap = json!({
        "id": "flux-orphan",
        "reason": "not_installed",
        "subject": "Kustomization.kustomize.toolkit.fluxcd.io",
        "message": "the cluster does not have this kind",
    });
    assert_eq!(
        run.json(),
        json!({"namespace": "apps", "findings": [], "not_checked": [gap], "clean": ["shared-secret"]})
    );
    assert_eq!(run.code, 0);
}

#[test]
fn every_page_is_read() {
    let server = Server::start();
    server.script(SERVICES, [(200, page(json!([balancer("b")]), "more")), (200, page(json!([balancer("a")]), ""))]);
    let report = server.run("audit --only loadbalancer-pending --json").json();
    let names: Vec<_> = report["findings"].as_array().unwrap().iter().map(|found| &found["object"]["name"]).collect();
    assert_eq!(names, ["a", "b"]);
    assert_eq!((server.requests("limit=500").len(), server.requests("continue=more").len()), (2, 1));
}

#[test]
fn half_a_list_is_not_judged() {
    let server = Server::start();
    server.script(SERVICES, [(200, page(json!([]), "more")), failure(410, "the token has expired")]);
    let run = server.run("audit --only loadbalancer-pending --json");
    assert_eq!((run.code, &run.json()["not_checked"][0]["reason"]), (1, &json!("failed")));
}

#[test]
fn text_from_the_cluster_cannot_drive_the_terminal() {
    let server = Server::start();
    let mut service = balancer("web");
    service["metadata"]["annotations"]["loadbalancer.openstack.org/load-balancer-id"] = json!("\u{1b}[2J\nx\u{9b}");
    server.list("services", json!([service]));
    assert!(server.run("audit").stdout.contains(r"\u{1b}[2J\nx\u{9b}"));
    assert!(server.run("audit --json").stdout.contains(r"\u001b[2J\nx\u009b"));
}

#[test]
fn what_would_take_a_claim_along_is_never_deleted() {
    let orphan = deployment(&[from_flux(), paused()]);
    let between = object("Wiki", "main", &[owned_by(&orphan)]);
    let server = Server::start();
    let deletes = || {
        let run = server.run("audit --only flux-orphan,flux-paused --json");
        assert_eq!(run.json()["findings"].as_array().unwrap().len(), 2);
        run.stdout.matches("kubectl delete").count()
    };
    for (parts, expected) in [(vec![owned_by(&orphan)], 0), (vec![owned_by(&between)], 0), (vec![], 2)] {
        server.hold(&[orphan.clone(), between.clone(), claim("data", &parts), kustomization(&[])]);
        assert_eq!(deletes(), expected);
    }
    server.script("/api/v1/namespaces/apps/persistentvolumeclaims", [failure(403, "forbidden")]);
    assert_eq!(deletes(), 0);
}

#[test]
fn yaml_says_what_json_does() {
    let mut service = balancer("traefik");
    service["metadata"]["annotations"]["loadbalancer.openstack.org/load-balancer-id"] = json!("\u{1b}\n\u{202e}: #");
    let server = Server::holding(&[deployment(&[]), claim("data", &[])]);
    server.list("services", json!([service]));
    for command in ["audit", "cutover deploy/notes"] {
        let yaml = server.run(&format!("{command} -o yaml")).stdout;
        assert!(!yaml.contains(['\u{1b}', '\u{202e}']));
        assert_eq!(serde_saphyr::from_str::<Value>(&yaml).unwrap(), server.run(&format!("{command} -o json")).json());
    }
}

#[test]
fn a_helper_named_after_traefik_does_not_stand_in_for_it() {
    let server =
        Server::holding(&[object("Service", "traefik-forward-auth", &[json!({"spec": {"type": "ClusterIP"}})])]);
    let report = server.run("audit --only client-address-lost --json").json();
    assert_eq!((&report["clean"], &report["not_checked"][0]["reason"]), (&json!([]), &json!("absent")));
}

#[test]
fn a_route_of_traefik_2_leaves_the_audit_incomplete() {
    let server = Server::holding(&[ingress_route("old", "Host(`a.test`)", &[], "gone", &[of_traefik_2()])]);
    let run = server.run("audit --only endpoint-wiring");
    assert!(run.code == 1 && run.stdout.contains("IngressRoute apps/old (Traefik 2's group"), "{}", run.stdout);
    assert_eq!(Server::holding(&[]).run("audit --only endpoint-wiring").code, 0);
}

#[test]
fn a_transport_that_relies_on_pings_is_outdated() {
    let transport = |name, owner, timeouts: Value| {
        let labels = json!({"app.kubernetes.io/name": owner});
        object(
            "ServersTransport",
            name,
            &[json!({"metadata": {"labels": labels}, "spec": {"forwardingTimeouts": timeouts}})],
        )
    };
    let server = Server::holding(&[
        transport("old", "doorstep", json!({"readIdleTimeout": "4s"})),
        transport("h2c", "doorstep", json!({"readIdleTimeout": "4s", "idleConnTimeout": "90s"})),
        transport("other", "wiki", json!({"readIdleTimeout": "4s"})),
    ]);
    let findings = server.run("audit --only outdated-transport --json").json()["findings"].take();
    assert_eq!((findings.as_array().unwrap().len(), &findings[0]["object"]["name"]), (1, &json!("old")));
}
