//! `manifests` does not replace a route with a weaker one unless it is told to.

use std::fs;
use std::path::Path;

use crate::{APP, Desk, URL};

const TLS: &str = "--tls-cert server.crt";
const MUTUAL: &str = "--tls-cert server.crt --tls-client-ca ca.crt";
const GATEWAY: &str = "--route gateway --gateway edge";
const CONTOUR: &str = "--route contour --cert-secret wild";

/// Runs `weaker` on the folder `out`, which it must leave alone until it is allowed to weaken it.
#[track_caller]
fn assert_needs_consent(desk: &Desk, weaker: &str, loss: &str) {
    let before = desk.contents("out");
    let refusal = desk.run(weaker);
    assert!(refusal.stderr.contains("--allow-weaker"), "{weaker}: {}", refusal.stderr);
    refusal.fails(1, loss);
    assert_eq!(desk.contents("out"), before);
    assert!(desk.run(&format!("{weaker} --allow-weaker")).ok().stderr.contains(loss));
    assert_ne!(desk.contents("out"), before);
    desk.run(weaker).ok();
}

fn write(flags: &str) -> String {
    let url = if flags.contains("--public-url") { "" } else { URL };
    format!("{APP} {url} -n apps --out out {flags}")
}

/// On each of these kinds, `strong` may replace `weak`, but not the other way round.
fn assert_loses(kinds: &[&str], strong: &str, weak: &str, loss: &str) {
    for kind in kinds {
        let desk = Desk::new();
        desk.run(&write(&format!("{kind} {weak}"))).ok();
        desk.run(&write(&format!("{kind} {strong}"))).ok();
        assert_needs_consent(&desk, &write(&format!("{kind} {weak}")), loss);
    }
}

#[test]
fn a_lost_middleware() {
    let loss = "app.example.org loses the middleware apps/login";
    assert_loses(&["", "--route ingress", GATEWAY], "--middleware limit,login", "--middleware limit", "login");
    assert_loses(&[""], "--middleware login", "--no-auth", loss);
    assert_loses(&["--mode tcp"], "--tcp-middleware lan", "", "loses the TCP middleware apps/lan");
}

#[test]
fn lost_tls() {
    assert_loses(&["", "--route ingress", GATEWAY, CONTOUR, "--mode tcp"], TLS, "", "loses TLS from the cluster");
    assert_loses(&["", "--route ingress"], "", "--public-url http://app.example.org", "TLS for visitors");
    assert_loses(&[GATEWAY], "", "--public-url http://app.example.org", "was only on websecure");
}

#[test]
fn a_lost_client_certificate() {
    assert_loses(&["", "--route ingress", "--mode tcp", "--route none"], MUTUAL, TLS, "loses the client certificate");
}

#[test]
fn more_paths() {
    let kinds = ["", "--route ingress", GATEWAY, CONTOUR];
    assert_loses(&kinds, "--path-prefix /hook", "", "is published on paths that were not before");
    assert_loses(&[""], "--path-prefix /hook", "--path-prefix /hook,/admin", "app.example.org/admin");
}

#[test]
fn a_loss_behind_another_kind_or_host_or_with_the_route_itself() {
    for (weaker, loss) in [
        ("--route ingress", "loses the middleware apps/login"),
        (CONTOUR, "loses the middleware apps/login"),
        ("--proxy-protocol", "loses the middleware apps/login"),
        ("--public-url https://new.example.org", "new.example.org loses the middleware apps/login"),
        ("--route none", "the route is removed, with the middleware apps/login"),
    ] {
        let desk = Desk::new();
        desk.run(&write("--middleware login")).ok();
        assert_needs_consent(&desk, &write(weaker), loss);
    }
}

#[test]
fn changes_that_lose_nothing_pass() {
    let desk = Desk::new();
    for flags in
        ["", "--port 80 --dns-target edge.test", "--route ingress --ingress-class traefik", "", "--cert-resolver acme"]
    {
        assert_eq!(desk.run(&write(&format!("--middleware login {flags}"))).ok().stderr, "", "{flags}");
    }
    let moved = desk.run(&write("--middleware login --public-url https://new.example.org")).ok();
    assert!(moved.stderr.contains("app.example.org is no longer served"));
}

#[test]
fn a_file_that_stays_behind_under_the_apps_old_name_counts() {
    for (old, new, loss) in [
        ("--middleware login", "", "loses the middleware"),
        ("--middleware login", "--port 80", "loses the middleware"),
        ("--middleware login", "--public-url https://new.example.org", "loses the middleware"),
        ("--middleware login", "--path-prefix /hook", "app.example.org/hook loses the middleware"),
        ("--path-prefix /hook", "", "paths that were not before"),
    ] {
        let desk = Desk::new();
        desk.run(&write(old)).ok();
        assert_needs_consent(&desk, &write(&format!("--name renamed {new}")), loss);
    }
    let desk = Desk::new();
    desk.run(&write("")).ok();
    let guarded = desk.run(&write("--name renamed --middleware login")).ok();
    assert!(guarded.stderr.contains("app-doorstep.yaml stays, and is weaker than renamed.yaml"));
}

#[test]
fn a_file_that_was_deleted_first_is_said_to_be_beyond_comparison() {
    let desk = Desk::new();
    for name in ["app-doorstep", "renamed"] {
        desk.run(&write("--middleware login")).ok();
        fs::remove_file(desk.path("out/app-doorstep.yaml")).unwrap();
        let warning = format!("{name}.yaml could not be compared with the deleted app-doorstep.yaml");
        assert!(desk.run(&write(&format!("--name {name}"))).ok().stderr.contains(&warning));
    }
}

#[test]
fn another_apps_file_is_no_yardstick() {
    let desk = Desk::new();
    desk.run(&write("--middleware login")).ok();
    desk.run(&write("--name api --port 80 --public-url https://app.example.org/api")).ok();

    let settings = desk.settings(&[("a", "https://a.test"), ("b", "https://b.test")]).replace("20:9002", "20:9001");
    desk.write("doorstep.toml", settings + "cluster.middleware = 'login'");
    desk.run("manifests -c doorstep.toml --out out --app b").ok();
    desk.run("manifests -c doorstep.toml --out out --app a").ok();
}

#[test]
fn a_route_that_stops_leaving_out_a_siblings_path_publishes_more() {
    let desk = Desk::new();
    let both = desk.settings(&[("a", "https://a.test"), ("b", "https://a.test/b")]).replace("20:9002", "20:9001");
    desk.write("doorstep.toml", &both);
    desk.run("manifests -c doorstep.toml --out out").ok();
    desk.write("doorstep.toml", both.split("[apps.b]").next().unwrap());
    assert_needs_consent(&desk, "manifests -c doorstep.toml --out out", "a.test/b is published");
}

#[test]
fn a_folder_from_the_release_is_guarded_however_it_was_saved() {
    let released = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released/1b0932c");
    for save in [|text: String| text, |text: String| format!("\u{FEFF}{}", text.replace('\n', "\r\n"))] {
        let desk = Desk::new();
        fs::create_dir(desk.path("out")).unwrap();
        for file in fs::read_dir(released.join("manifests")).unwrap().map(Result::unwrap) {
            fs::write(desk.path("out").join(file.file_name()), save(fs::read_to_string(file.path()).unwrap())).unwrap();
        }
        let settings = fs::read_to_string(released.join("manifests.toml")).unwrap();
        desk.write("doorstep.toml", settings.replace(", client_ca = \"pair/ca.crt\"", ""));
        let loss = "web-doorstep.yaml: app.example.org loses the client certificate";
        assert_needs_consent(&desk, "manifests -c doorstep.toml -n apps --out out", loss);
    }
}

#[test]
fn edits_by_hand_are_compared_too() {
    for (added, loss) in [
        ("    middlewares: [{name: sso}]\n", "loses the middleware apps/sso"),
        ("<<<<<<< HEAD\n", "cannot be compared"),
    ] {
        let desk = Desk::new();
        desk.run(&write("")).ok();
        desk.write(
            "out/app-doorstep.yaml",
            desk.read("out/app-doorstep.yaml").replace("  tls: {}", &format!("{added}  tls: {{}}")),
        );
        assert_needs_consent(&desk, &write(""), loss);
    }
}

#[test]
fn replaces_compares_with_the_objects_that_it_is_given() {
    let (desk, base) = (Desk::new(), format!("{APP} {URL}"));
    for format in ["", "--json"] {
        desk.write("live", desk.run(&format!("{base} -n apps --middleware login {format}")).ok().stdout);
        let run = |flags: &str| desk.run_after("exec <live", &format!("{base} --replaces - {flags}"));
        run("").fails(1, "loses the middleware apps/login");
        run("--middleware login -n other").fails(1, "IngressRoute other/app-doorstep is not among the objects");
        run("--middleware login --name other").fails(1, "is not among the objects");
        assert!(run("--allow-weaker").ok().stdout.contains("IngressRoute"));
        assert_eq!(run(&format!("--middleware login {MUTUAL}")).ok().stderr, "");
    }
    // What a failed `kubectl get` leaves in a pipe.
    desk.run(&format!("{base} --replaces /dev/null")).fails(1, "is not among the objects");
    desk.write("live", "NAME  AGE\napp-doorstep  3d\n");
    desk.run(&format!("{base} --replaces live")).fails(2, "no Kubernetes object");
    desk.run(&format!("{base} --allow-weaker")).fails(2, "--out");
}

#[test]
fn another_apps_file_counts_where_it_has_the_same_url() {
    for was_written_before in [false, true] {
        let (desk, run) = (Desk::new(), "manifests -c doorstep.toml -n apps --out out --app");
        desk.settings(&[("a", "https://a.test"), ("b", "https://b.test")]);
        desk.run(&format!("{run} a --middleware login")).ok();
        if was_written_before {
            desk.run(&format!("{run} b")).ok();
        }
        desk.settings(&[("a", "https://a.test"), ("b", "https://a.test")]);
        let loss = "b-doorstep.yaml, beside a-doorstep.yaml: a.test loses the middleware apps/login";
        assert_needs_consent(&desk, &format!("{run} b"), loss);
        fs::remove_file(desk.path("out/b-doorstep.yaml")).unwrap();
        desk.run(&format!("{run} b --entrypoint lan")).ok();
    }
}
