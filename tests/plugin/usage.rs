use std::process::Command;

use crate::Run;
use crate::server::Server;

#[test]
fn wrong_usage_exits_2_with_the_cause() {
    let server = Server::start();
    for (args, cause) in [
        ("cutover notes", "expected KIND/NAME"),
        ("cutover daemonset/notes", "deployment or statefulset"),
        ("cutover deploy/a/b", "lower-case letters"),
        ("cutover deploy/notes --verify copy", "--sums"),
        ("cutover deploy/notes --next missing", "--next missing: No such file"),
        ("audit -n ../secrets", "lower-case letters"),
        ("audit --only flux-orphans", "flux-orphan"),
        ("audit --only flux-orphan --skip flux-orphan", "no check to run"),
        ("audit --request-timeout soon", "such as 30s"),
        ("nodes --rbac --watch", "cannot be used with"),
        ("policy", "--engine"),
        ("policy --engine kyverno --api-version v1", "only with --engine mutating"),
    ] {
        server.run(args).assert_error(2, cause);
    }
}

#[test]
fn manifests_need_no_cluster() {
    let server = Server::start();
    let role = server.run("nodes --rbac -n edge -o json").json();
    assert_eq!(role["items"][2]["subjects"][0]["namespace"], "edge");
    let policy = server.run("policy --engine mutating --api-version v1 -o json").json();
    assert_eq!(policy["items"][0]["apiVersion"], "admissionregistration.k8s.io/v1");
    assert_eq!(server.requests(""), [""; 0]);
}

#[test]
fn bash_completes_the_flags_of_a_subcommand() {
    let script = Server::start().run("completions bash").stdout
        + "COMP_WORDS=(kubectl-doorstep nodes --p) COMP_CWORD=2
           _kubectl__doorstep kubectl-doorstep --p nodes
           echo ${COMPREPLY[*]}";
    assert_eq!(Run::of(Command::new("bash").args(["-c", &script])).stdout, "--pod-cidrs\n");
}

#[test]
fn packages_get_completions_and_man_pages() {
    let server = Server::start();
    for shell in ["zsh", "fish"] {
        assert!(server.run(&format!("completions {shell}")).stdout.contains("pod-cidrs"));
    }
    server.run("man --out man/man1");
    let pages = std::fs::read_dir(server.path("man/man1")).unwrap();
    let mut pages: Vec<_> = pages.map(|page| page.unwrap().file_name().into_string().unwrap()).collect();
    pages.sort();
    let expected = ["-agent", "-audit", "-completions", "-cutover", "-enroll", "-import", "-nodes", "-policy", ""];
    assert_eq!(pages, expected.map(|command| format!("kubectl-doorstep{command}.1")));
}

#[test]
fn every_policy_spares_local_services_unless_told_otherwise() {
    let server = Server::start();
    for engine in ["validating", "mutating", "kyverno", "kyverno-legacy"] {
        let spares =
            |flag| server.run(&format!("policy --engine {engine} {flag}")).stdout.contains("externalTrafficPolicy");
        assert_eq!((spares(""), spares("--include-local")), (true, false), "{engine}");
    }
}

#[test]
fn kyvernos_old_policy_applies_to_what_is_not_local() {
    let policy = Server::start().run("policy --engine kyverno-legacy -o json").json().to_string();
    let precondition = r#"externalTrafficPolicy || '' }}","operator":"NotEquals","value":"Local"}"#;
    assert!(policy.contains(precondition), "{policy}");
}
