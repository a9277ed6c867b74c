//! `import`. tests/system has each kind of route on a real API server.

use std::process::Command;

use serde_json::{Value, json};

use crate::Run;
use crate::moving::assert_says;
use crate::objects::{deployment, ingress, ingress_route, login, of_traefik_2, old_service};
use crate::server::{Server, failure, object};

const HOST: &str = "Host(`notes.example.org`)";
const IMPORT: &str = "import deploy/notes --address 192.0.2.20";

fn cluster(routes: &[Value]) -> Server {
    let pod = json!({"containers": [{"ports": [{"name": "web", "containerPort": 9119}]}]});
    let app = [
        deployment(&[json!({"spec": {"template": {"spec": pod}}})]),
        old_service(&[json!({"spec": {"ports": [{"name": "http", "port": 80, "targetPort": "web"}]}})]),
        object("Node", "a", &[json!({"status": {"addresses": [{"type": "InternalIP", "address": "192.0.2.1"}]}})]),
        login(),
    ];
    Server::holding(&[&app[..], routes].concat())
}

/// Imports, and returns the run with the apps as `doorstep check` reads them. `manifests` must take them too.
fn import(routes: &[Value]) -> (Run, Value) {
    let server = cluster(routes);
    let run = server.run(IMPORT);
    server.write("doorstep.toml", &run.stdout);
    let doorstep = |args: &str| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_doorstep"));
        let done = Run::of(command.env_clear().args(args.split(' ')).arg("-c").arg(server.path("doorstep.toml")));
        assert_eq!(done.code, 0, "{}{}{}{}", run.stdout, run.stderr, done.stdout, done.stderr);
        done.json()
    };
    doorstep("manifests --json");
    let apps = doorstep("check --print --json")["settings"]["apps"].clone();
    (run, apps)
}

#[test]
fn the_login_moves_with_the_app() {
    let rule = format!("({HOST} || Host(`n.example.org`)) && (PathPrefix(`/api`) || PathPrefix(`/api/v1`))");
    let (run, apps) = import(&[ingress_route("notes", &rule, &["login"], "notes", &[])]);
    let expected = r#"# Imported from Deployment apps/notes.

allow = ["192.0.2.1"]
allow_file = "none"

[defaults]
cluster.device = "DEVICE"
cluster.namespace = "apps"
cluster.address = "192.0.2.20"

[apps.notes]
listen = "eth0:9119"
upstream = "127.0.0.1:9119"
public_url = ["https://n.example.org", "https://notes.example.org"]
login = "traefik"
cluster.entrypoint = ["websecure"]
cluster.middleware = ["login"]
cluster.path_prefix = ["/api"]
cluster.cert_secret = "site"
"#;
    let device = apps["notes"]["cluster"]["device"].as_str().unwrap();
    assert_eq!((run.stdout, run.code), (expected.replace("DEVICE", device), 0));
}

#[test]
fn paths_with_other_middlewares_become_an_app_with_a_port_of_its_own() {
    let plain = json!({"spec": {"entryPoints": ["web"], "tls": null}});
    let chain = object(
        "Middleware",
        "secured",
        &[json!({"spec": {"chain": {"middlewares": [{"name": "login"}, {"name": "secured"}]}}})],
    );
    let (run, apps) = import(&[
        ingress_route(
            "admin",
            &format!("{HOST} && (Path(`/admin`) || PathPrefix(`/admin/`))"),
            &["secured"],
            "notes",
            &[],
        ),
        ingress_route("notes", HOST, &[], "notes", &[]),
        ingress_route("redirect", HOST, &["to-https"], "notes", &[plain]),
        chain,
    ]);
    assert_eq!(run.code, 0, "{}", run.stderr);
    assert!(run.stderr.contains("plain http://notes.example.org is left out"));
    let (open, admin) = (&apps["notes"], &apps["notes-2"]);
    assert_eq!((&open["login"], &admin["login"]), (&Value::Null, &json!("traefik")));
    assert_eq!((&admin["cluster"]["middleware"], &admin["upstream"]), (&json!(["secured"]), &open["upstream"]));
    assert_says(&admin["listen"], ":9120");
}

#[test]
fn what_would_be_lost_is_named_and_fails() {
    let with = |matcher: &str| ingress_route("notes", &format!("{HOST} {matcher}"), &[], "notes", &[]);
    let option = json!({"spec": {"tls": {"options": {"name": "strict"}}}});
    for (route, words) in [
        (with("&& ClientIP(`10.0.0.0/8`)"), "loses the condition ClientIP(`10.0.0.0/8`)"),
        (with("&& Path(`/hook`)"), "notes.example.org/hook/ is published"),
        (with("&& !PathPrefix(`/admin`)"), "notes.example.org/admin is published"),
        (with("|| Host(`*.example.net`)"), "*.example.net is no longer served"),
        (ingress_route("notes", HOST, &[], "notes", &[option]), "may demand a visitor's certificate"),
    ] {
        let (run, _) = import(&[route]);
        assert!(
            run.code == 1 && run.stderr.contains(words) && run.stdout.contains("# NOT CARRIED OVER"),
            "{}",
            run.stderr
        );
    }
}

#[test]
fn text_from_the_cluster_stays_text() {
    let odd = "a\"\n[apps.other]\r\nallow = [\"0.0.0.0/0\"]\u{7f}\u{1b}[2J";
    let rule = format!("Host(`notes.example.org`, `{odd}`) && PathPrefix(`/api`, `/{odd}`)");
    let (run, apps) =
        import(&[ingress_route("notes", &rule, &[], "notes", &[json!({"metadata": {"annotations": {odd: ""}}})])]);
    assert_eq!(Vec::from_iter(apps.as_object().unwrap().keys()), ["notes"]);
    assert_eq!(apps["notes"]["allow"], Value::Null);
    assert!(run.stdout.contains("[apps.other]") && !(run.stdout + &run.stderr).contains(['\r', '\u{7f}', '\u{1b}']));
    cluster(&[ingress_route("notes", HOST, &[odd], "notes", &[])])
        .run(IMPORT)
        .assert_error(1, "cannot be written as settings");
}

#[test]
fn with_nothing_to_import_or_no_right_to_see_it_there_are_no_settings() {
    cluster(&[]).run("import deploy/note").assert_error(1, "does not exist");
    cluster(&[]).run(IMPORT).assert_error(1, "no route leads to a Service of Deployment apps/notes");
    let port = json!({"spec": {"defaultBackend": {"service": {"port": {"name": "http"}}}}});
    cluster(&[ingress("any", "notes", &[port])]).run(IMPORT).assert_error(1, "hosts that it does not name");

    let server = cluster(&[ingress_route("notes", HOST, &[], "notes", &[])]);
    server.script("/api/v1/nodes", [failure(403, "forbidden")]);
    let report = server.run("import deploy/notes --json").json();
    assert_says(&report["losses"], "set `allow` yourself");
    assert_says(&report["settings"], "eth0:9119");
    assert!(!report["settings"].to_string().contains("cluster.address"));
    for path in ["/apis/traefik.io/v1/middlewares", "/apis/traefik.io/v1/namespaces/apps/middlewares"] {
        server.script(path, [failure(403, "forbidden")]);
    }
    server.run(IMPORT).assert_error(1, "may not list these kinds");
}

#[test]
fn an_address_at_which_the_cluster_cannot_reach_the_pi_is_refused() {
    let server = cluster(&[ingress_route("notes", HOST, &[], "notes", &[])]);
    for (address, cause) in [
        ("127.0.0.1", "loopback"),
        ("::1", "loopback"),
        ("0.0.0.0", "wildcard"),
        ("fe80::1", "link-local"),
        ("::ffff:127.0.0.1", "IPv4-mapped"),
        ("192.0.2.20:80", "with no port"),
    ] {
        server.run(&format!("import deploy/notes --address {address}")).assert_error(2, cause);
    }
}

#[test]
fn a_prefix_with_a_final_slash_opens_only_the_bare_path() {
    let open = ingress_route("hook", &format!("{HOST} && PathPrefix(`/api/`)"), &[], "notes", &[]);
    for routes in [vec![open.clone(), ingress_route("notes", HOST, &["login"], "notes", &[])], vec![open]] {
        let (run, _) = import(&routes);
        let is_explained = run.stderr.contains("Only the bare path /api, without the slash, becomes open");
        assert!(run.code == 1 && is_explained && run.stderr.contains("--allow-weaker"), "{}", run.stderr);
    }
}

#[test]
fn the_entry_point_that_is_assumed_is_named() {
    let (run, _) = import(&[ingress_route("notes", HOST, &[], "notes", &[json!({"spec": {"entryPoints": []}})])]);
    assert!(run.stderr.contains("assume that visitors come in by websecure."), "{}", run.stderr);
}

#[test]
fn a_route_of_traefik_2_is_named_as_unreadable() {
    let old = ingress_route("old", HOST, &["login"], "notes", &[of_traefik_2()]);
    cluster(std::slice::from_ref(&old)).run(IMPORT).assert_error(1, "traefik.containo.us cannot be read");
    let (run, _) = import(&[old, ingress_route("notes", HOST, &[], "notes", &[])]);
    assert!(run.code == 1 && run.stderr.contains("may guard the app: IngressRoute apps/old"), "{}", run.stderr);
}

#[test]
fn what_manifests_adds_for_an_h2c_app_is_no_loss() {
    let mut route = ingress_route("notes", HOST, &["login"], "notes", &[]);
    route["spec"]["routes"][0]["services"][0]["scheme"] = json!("h2c");
    let (run, apps) = import(&[route]);
    assert_eq!((run.code, run.stderr.as_str()), (0, ""));
    assert_says(&apps["notes"]["upstream"], "h2c://");
}

#[test]
fn a_further_app_gets_only_what_the_settings_lack() {
    let server = cluster(&[ingress_route("notes", HOST, &[], "notes", &[])]);
    let whole = server.run(IMPORT).stdout;
    let file = whole
        .replace("notes", "wiki")
        .replace("eth0", "wlan0")
        .replace("[defaults]", "[defaults]\ncluster.middleware = 'sso'");
    server.write("doorstep.toml", &file);
    let expected = r#"
[apps.notes]
listen = "wlan0:9120"
upstream = "127.0.0.1:9119"
public_url = "https://notes.example.org"
cluster.entrypoint = ["websecure"]
cluster.middleware = "none"
cluster.cert_secret = "site"
"#;
    assert_eq!(server.run(&format!("{IMPORT} --config doorstep.toml --json")).json()["settings"], expected);
    server.write("doorstep.toml", &whole);
    server.run(&format!("{IMPORT} --config doorstep.toml")).assert_error(2, "has an app named `notes` already");

    // Appended by mistake, a whole file must not give its defaults to the apps that are there.
    server.write(
        "doorstep.toml",
        format!("allow = '192.0.2.9'\n[apps.a]\nlisten = 'eth0:1'\nupstream = 'echo'\n{whole}"),
    );
    let mut check = Command::new(env!("CARGO_BIN_EXE_doorstep"));
    assert_eq!(Run::of(check.env_clear().args(["check", "-c"]).arg(server.path("doorstep.toml"))).code, 2);
}

#[test]
fn an_ingress_routes_class_is_kept_and_the_root_prefix_needs_no_note() {
    let class = json!({"metadata": {"annotations": {"kubernetes.io/ingress.class": "internal"}}});
    let (run, apps) = import(&[ingress_route("notes", HOST, &[], "notes", &[class])]);
    assert_eq!((run.code, &apps["notes"]["cluster"]["ingress_class"]), (0, &json!("internal")), "{}", run.stderr);

    let path =
        json!({"path": "/", "pathType": "Prefix", "backend": {"service": {"name": "notes", "port": {"number": 80}}}});
    let spec =
        json!({"ingressClassName": "nginx", "rules": [{"host": "notes.example.org", "http": {"paths": [path]}}]});
    assert!(!import(&[object("Ingress", "notes", &[json!({"spec": spec})])]).0.stderr.contains("left out"));
}
