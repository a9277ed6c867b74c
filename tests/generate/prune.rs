//! `cluster.device`: `manifests --stale`, and the stale files of `--out`.

use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Command;

use serde_json::{Value, json};

use crate::Desk;

const BARE: &str = "manifests -c doorstep.toml";

fn settings(device: &str, namespace: &str, apps: &[(&str, &str)]) -> String {
    let mut text =
        format!("allow = '192.0.2.1'\n[defaults]\ncluster.device = '{device}'\ncluster.namespace = '{namespace}'\n");
    for (port, (name, lines)) in (9001..).zip(apps) {
        text += &format!("[apps.{name}]\nlisten = '192.0.2.20:{port}'\nupstream = 'echo'\n");
        text += &format!("public_url = 'https://{port}.test'\n{lines}\n");
    }
    text
}

fn objects(desk: &Desk, settings: &str, flags: &str) -> Vec<Value> {
    desk.write("doorstep.toml", settings);
    desk.run(&format!("{BARE} --json {flags}")).ok().json()["items"].as_array().unwrap().clone()
}

fn stale(desk: &Desk, live: &[Vec<Value>]) -> crate::Outcome {
    desk.write("live", json!({ "kind": "List", "items": live.concat() }).to_string());
    desk.run(&format!("{BARE} --stale live"))
}

#[test]
fn only_this_devices_leftovers_are_stale() {
    let desk = Desk::new();
    let other_pi = objects(&desk, &settings("other", "apps", &[("theirs", "")]), "");
    let unlabelled = objects(&desk, &settings("none", "apps", &[("ancient", "")]), "");
    let old = objects(&desk, &settings("pi", "old", &[("a", "")]), "");
    let trial = objects(&desk, &settings("pi", "apps", &[("a", "")]), "--name trial");
    let labelled = |version, kind| json!({ "apiVersion": version, "kind": kind, "metadata": old[0]["metadata"] });
    let rights = vec![
        labelled("v1", "Secret"),
        labelled("v1", "ServiceAccount"),
        labelled("rbac.authorization.k8s.io/v1", "Role"),
    ];
    let new = objects(&desk, &settings("pi", "apps", &[("a", "")]), "");

    stale(&desk, std::slice::from_ref(&old)).fails(1, "apply the manifests first");
    let printed: Value =
        serde_saphyr::from_str(&stale(&desk, &[other_pi, unlabelled, trial, rights, old, new]).ok().stdout).unwrap();
    let name =
        |it: &Value| format!("{} {}", it["kind"].as_str().unwrap(), it["metadata"]["namespace"].as_str().unwrap());
    let names: Vec<_> = printed["items"].as_array().unwrap().iter().map(name).collect();
    assert_eq!(names, ["IngressRoute old", "ServersTransport old", "EndpointSlice old", "Service old"]);
}

#[test]
fn an_old_copy_of_the_settings_prunes_no_newer_app() {
    let desk = Desk::new();
    let mut live = objects(&desk, &settings("pi", "apps", &[("a", ""), ("b", "")]), "");
    desk.write("doorstep.toml", settings("pi", "apps", &[("a", "")]));
    let mut created = |time: &str| {
        live.iter_mut().for_each(|object| object["metadata"]["creationTimestamp"] = json!(time));
        stale(&desk, std::slice::from_ref(&live))
    };
    created("2999-01-01T00:00:00Z").fails(1, "b-doorstep is newer than the settings file");
    assert!(created("2020-01-01T00:00:00Z").ok().stdout.contains("b-doorstep"));
}

#[test]
fn the_manual_shows_the_command_that_is_printed() {
    let desk = Desk::new();
    desk.write("doorstep.toml", settings("pi", "apps", &[("a", "")]));
    let printed = desk.run(BARE).ok().stderr.lines().last().unwrap().replace(" --config doorstep.toml", "");
    let words = include_str!("../../docs/change.md").split_whitespace().filter(|word| *word != "\\");
    let manual = Vec::from_iter(words).join(" ").replace("ssh pi ", "");
    assert!(printed.contains("--stale") && manual.contains(printed.trim()), "{printed}");
}

#[test]
fn stdin_may_be_a_socket_as_under_some_ssh_servers() {
    let desk = Desk::new();
    let live = objects(&desk, &settings("pi", "apps", &[("a", "")]), "");
    let (mut ours, theirs) = UnixStream::pair().unwrap();
    ours.write_all(json!({ "kind": "List", "items": live }).to_string().as_bytes()).unwrap();
    drop(ours);
    let mut command = Command::new(env!("CARGO_BIN_EXE_doorstep"));
    command.args(["manifests", "--stale", "-", "-c"]).arg(desk.path("doorstep.toml")).stdin(OwnedFd::from(theirs));
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

#[test]
fn only_a_run_over_the_whole_file_prunes() {
    let desk = Desk::new();
    desk.write("doorstep.toml", settings("pi", "apps", &[("a", ""), ("b", "")]));
    assert!(desk.run(BARE).ok().stderr.contains("--stale - | kubectl delete -f -"));
    for flags in ["--app a", "-n other"] {
        assert!(!desk.run(&format!("{BARE} {flags}")).ok().stderr.contains("--stale"));
        desk.run(&format!("{BARE} {flags} --stale /dev/null")).fails(2, "the whole settings file");
    }
    desk.write("doorstep.toml", settings("pi", "apps", &[("a", ""), ("b", "cluster.device = 'other'")]));
    desk.run(&format!("{BARE} --stale /dev/null")).fails(2, "one cluster.device");
}

#[test]
fn pruning_may_not_take_the_only_login_or_come_before_a_change_is_applied() {
    let desk = Desk::new();
    let guarded = objects(&desk, &settings("pi", "apps", &[("a", "cluster.middleware = 'login'")]), "");
    let open = objects(&desk, &settings("pi", "apps", &[("b", "")]), "");
    stale(&desk, &[guarded, open.clone()]).fails(1, "loses the middleware apps/login");
    desk.run(&format!("{BARE} --stale live --allow-weaker")).ok();
    objects(&desk, &settings("pi", "apps", &[("b", "cluster.middleware = 'login'")]), "");
    stale(&desk, &[open]).fails(1, "lacks IngressRoute apps/b-doorstep as the settings describe it");
}

#[test]
fn a_folder_loses_the_files_of_this_devices_former_apps() {
    for login in ["cluster.middleware = 'login'", "cluster = { route = 'ingress', middleware = 'login' }"] {
        let desk = Desk::new();
        let write = |settings: String| {
            desk.write("doorstep.toml", settings);
            desk.run(&format!("{BARE} --out out"))
        };
        write(settings("other", "apps", &[("theirs", "")]).replace("9001", "8001")).ok();
        write(settings("pi", "apps", &[("a", login), ("b", "")])).ok();
        write(settings("pi", "apps", &[("renamed", "")])).fails(1, "loses the middleware");
        assert!(
            write(settings("pi", "apps", &[("renamed", login)])).ok().stdout.contains("deleted out/a-doorstep.yaml")
        );
        let files = Vec::from_iter(desk.contents("out").into_keys());
        assert_eq!(files, ["kustomization.yaml", "renamed-doorstep.yaml", "theirs-doorstep.yaml"]);
        assert!(
            desk.read("out/kustomization.yaml")
                .ends_with("resources:\n- renamed-doorstep.yaml\n- theirs-doorstep.yaml\n")
        );
        assert!(write(settings("pi", "moved", &[("renamed", login)])).ok().stderr.contains("from another namespace"));
    }
}
