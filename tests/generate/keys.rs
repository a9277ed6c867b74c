//! The `cluster.*` keys, and how the flags of `manifests` relate to them.

use serde_json::{Value, json};

use crate::{APP, Desk, URL};

const BARE: &str = "manifests -c doorstep.toml";

/// An HTTP app, one with mutual TLS, one without any TLS, two of other kinds, and two TCP apps.
const MIX: &str = r#"
allow = "192.0.2.0/28"

[defaults]
cluster.namespace = "apps"
cluster.address = "192.0.2.20"
cluster.middleware = "login"
cluster.tcp_middleware = "lan"
cluster.secret = "pi-tls"
cluster.cert_secret = "wildcard"
cluster.dns_target = "edge.example.org"
cluster.ingress_class = "traefik"
cluster.gateway = "infra/edge"

[apps.wiki]
listen = "eth0:1"
upstream = "echo"
public_url = "https://wiki.example.org"

[apps.vault]
listen = "eth0:2"
upstream = "echo"
public_url = "https://vault.example.org"
tls = { cert = "server.crt", client_ca = "ca.crt" }
cluster = { namespace = "private", middleware = ["auth/sso"], cert_resolver = "acme" }

[apps.printer]
listen = "eth0:3"
upstream = "echo"
public_url = "http://printer.lan"
cluster = { route = "ingress", middleware = "none", external_name = "pi.lan" }

[apps.photos]
listen = "eth0:4"
upstream = "echo"
public_url = "https://photos.example.org"
cluster.route = "gateway"

[apps.broker]
listen = "eth0:5"
upstream = "echo"
mode = "tcp"
public_url = "https://broker.example.org"
cluster = { middleware = "none", alpn = "mqtt" }

[apps.cache]
listen = "eth0:6"
upstream = "echo"
mode = "tcp"
cluster = { middleware = "none", entrypoint = "redis", name = "redis" }
"#;

fn desk_with(settings: &str) -> Desk {
    let desk = Desk::new();
    desk.write("doorstep.toml", settings);
    desk
}

fn one_app(lines: &str) -> Desk {
    let desk = Desk::new();
    desk.write("doorstep.toml", desk.settings(&[("app", "https://app.example.org")]) + lines + "\n");
    desk
}

#[test]
fn a_bare_run_serves_a_mix_of_apps_as_a_run_with_flags_for_each_would() {
    let edge = "--dns-target edge.example.org";
    let each = [
        format!("broker --listen eth0:5 --mode tcp --tcp-middleware lan --alpn mqtt --cert-secret wildcard {edge}"),
        "cache --listen eth0:6 --mode tcp --tcp-middleware lan --entrypoint redis --name redis".into(),
        "photos --listen eth0:4 --route gateway --gateway infra/edge --middleware login".into(),
        format!("printer --listen eth0:3 --route ingress --ingress-class traefik --external-name pi.lan {edge}"),
        format!(
            "vault --listen eth0:2 --tls-cert a --tls-client-ca a --secret pi-tls --middleware auth/sso --cert-resolver acme {edge}"
        ),
        format!("wiki --listen eth0:1 --middleware login --cert-secret wildcard {edge}"),
    ];
    let desk = desk_with(MIX);
    let by_flags = each.map(|flags| {
        let place = match flags.split(' ').next().unwrap() {
            "cache" => "-n apps --address 192.0.2.20".into(),
            "printer" => "-n apps --public-url http://printer.lan".into(),
            "vault" => "-n private --address 192.0.2.20 --public-url https://vault.example.org".into(),
            name => format!("-n apps --address 192.0.2.20 --public-url https://{name}.example.org"),
        };
        let class = if flags.contains("--route") { "" } else { "--ingress-class traefik" };
        desk.run(&format!("manifests --upstream echo --allow 192.0.2.0/28 --app {flags} {place} {class}")).ok().stdout
    });
    let bare = desk.run(BARE).ok();
    assert_eq!((bare.stdout, bare.stderr), (by_flags.join("---\n"), String::new()));
}

#[test]
fn a_default_that_may_guard_an_app_is_never_dropped_in_silence() {
    for (old, new, words) in [
        ("middleware = \"none\", alpn", "alpn", "give the app cluster.middleware = \"none\""),
        ("route = \"gateway\"", "route = \"contour\"", "give the app cluster.middleware = \"none\""),
        ("route = \"gateway\"", "route = \"none\"", "give the app cluster.middleware = \"none\""),
        ("[apps.wiki]", "[apps.wiki]\nproxy_protocol = true", "an IngressRouteTCP cannot express cluster.middleware"),
        ("alpn = \"mqtt\"", "route = \"none\"", "give the app cluster.tcp_middleware = \"none\""),
        ("[defaults]", "[defaults]\ncluster.path_prefix = '/hook'", "give the app cluster.path_prefix = \"none\""),
        ("[defaults]", "[defaults]\ncluster.no_auth = true", "cannot be a default"),
        ("[defaults]", "[defaults]\ncluster.name = 'one'", "cannot be a default"),
    ] {
        desk_with(&MIX.replace(old, new)).run(BARE).fails(2, words);
    }
}

#[test]
fn an_apps_own_key_is_honoured_or_refused() {
    for (lines, words) in [
        ("cluster.secret = 'other'", "cluster.secret does nothing without tls.cert"),
        ("cluster.alpn = 'h2'", "an IngressRoute cannot express cluster.alpn"),
        ("cluster.cert_secret = 'a'\ncluster.cert_resolver = 'b'", "exclude each other"),
        ("cluster.namespace = 'My Apps'", "lower-case"),
        ("cluster.port = 70000", "from 1 to 65535"),
        ("cluster.path_prefix = '/a`)||Host(`b'", "start with `/`"),
        ("cluster.middlewares = 'login'", "the nearest real key is `cluster.middleware`"),
    ] {
        one_app(lines).run(BARE).fails(2, words);
    }
}

#[test]
fn a_flag_beats_its_key_in_every_app() {
    let desk = desk_with(MIX);
    let items = desk.run(&format!("{BARE} --json -n other --address 192.0.2.21")).ok().json()["items"].take();
    let items = items.as_array().unwrap();
    assert!(items.iter().all(|item| item["metadata"]["namespace"] == "other"));
    let addresses: Vec<_> = items.iter().filter_map(|item| item.pointer("/endpoints/0/addresses/0")).collect();
    assert_eq!(addresses, [&json!("192.0.2.21"); 6]);
}

#[test]
fn none_switches_a_key_off() {
    let desk = one_app("cluster.middleware = 'login'");
    let middlewares = |flags: &str| {
        let mut items = desk.run(&format!("{BARE} --json {flags}")).ok().json()["items"].take();
        items.as_array_mut().unwrap().pop().unwrap()["spec"]["routes"][0]["middlewares"].take()
    };
    assert_eq!(middlewares("--middleware none"), Value::Null);
    assert_eq!(middlewares("--no-auth"), json!([{ "name": "login" }]));
    assert_eq!(middlewares("--cluster-middleware none"), Value::Null);
    desk.run(&format!("{BARE} --middleware none,login")).fails(2, "`none` switches --middleware off");
}

#[test]
fn the_lines_that_it_names_make_the_flags_needless() {
    let desk = one_app("");
    let flags = "-n apps --route Ingress --middleware z,auth/login --path-prefix /a,/ --port 80 --name notes";
    let first = desk.run(&format!("{BARE} {flags}")).ok();
    let lines = first.stderr.split_once("[apps.app]\n").unwrap().1;
    assert!(lines.contains("cluster.middleware = [\"z\", \"auth/login\"]\n"), "{lines}");
    let desk = one_app(lines);
    assert_eq!(desk.run(BARE).ok().stdout, first.stdout);
    assert!(!desk.run(&format!("{BARE} {flags}")).ok().stderr.contains("note"));
}

#[test]
fn each_line_is_named_under_the_table_where_it_takes_effect() {
    let desk = Desk::new();
    let text = desk.settings(&[("a", "https://a.test"), ("b", "https://b.test")]);
    desk.write("doorstep.toml", text + "cluster.namespace = 'b'\ncluster.cert_secret = 'wild'");
    let note = desk.run(&format!("{BARE} -n apps --entrypoint lan --cert-resolver acme --no-auth")).ok().stderr;
    let own = "cluster.no_auth = true";
    let expected = format!(
        "[apps.a] cluster.namespace = \"apps\" {own} cluster.cert_resolver = \"acme\" \
         [apps.b] cluster.namespace = \"apps\" {own} cluster.cert_secret = \"none\" cluster.cert_resolver = \"acme\" \
         [defaults] cluster.entrypoint = [\"lan\"]"
    );
    assert_eq!(note.lines().skip(1).map(str::trim).collect::<Vec<_>>().join(" "), expected);
}

#[test]
fn the_keys_stay_out_of_other_commands_way() {
    let desk = Desk::new();
    for command in ["run", "check", "doctor", "manifests"] {
        assert!(!desk.run(&format!("{command} --help")).ok().stdout.contains("--cluster-"));
    }
    desk.run_after("export DOORSTEP_NAMESPACE=apps", &format!("{APP} {URL}")).ok();
    desk.run_after("export DOORSTEP_CLUSTER_MIDLEWARE=a", &format!("{APP} {URL}")).fails(2, "unknown variable");
}

#[test]
fn a_second_route_gets_no_lines_for_the_app() {
    let hook = format!("{BARE} --name hook --path-prefix /hook --cluster-middleware none");
    for flags in [hook.clone(), format!("{BARE} --name trial --public-url https://trial.example.org")] {
        assert_eq!(one_app("cluster.middleware = 'login'").run(&flags).ok().stderr, "");
    }
    let note = one_app("").run(&hook).ok().stderr;
    assert!(note.contains("additional route") && note.contains("cluster.name = \"hook\""), "{note}");
    assert!(note.contains("cluster.middleware = \"none\""), "{note}");
}

#[test]
fn the_long_flags_are_among_the_lines_also_when_they_are_none() {
    let flags = format!("{BARE} --path-prefix /hook --cluster-middleware none --cluster-entrypoint lan,vpn");
    let first = one_app("cluster.middleware = 'login'").run(&flags).ok();
    let lines = first.stderr.split_once("[apps.app]\n").unwrap().1;
    assert!(lines.contains("cluster.middleware = \"none\"\n"), "{lines}");
    let desk = one_app(lines);
    assert_eq!((desk.run(BARE).ok().stdout, desk.run(&flags).ok().stderr), (first.stdout, String::new()));
}

#[test]
fn the_manuals_webhook_is_open_beside_a_login_in_traefik() {
    let blocks = include_str!("../../docs/manifests.md").split("```toml\n").skip(1);
    let blocks: Vec<_> = blocks.map(|block| block.split_once("```").unwrap().0).collect();
    let hook = blocks.iter().find(|block| block.contains("notes-hook")).unwrap();
    let desk = desk_with(&format!("{}login = 'traefik'\n{hook}", blocks[0]));
    let items = desk.run(&format!("{BARE} --json")).ok().json()["items"].take();
    let routes: Vec<_> = items.as_array().unwrap().iter().filter_map(|item| item.pointer("/spec/routes/0")).collect();
    assert_eq!((&routes[0]["middlewares"], &routes[1]["middlewares"]), (&json!([{ "name": "login" }]), &Value::Null));
    assert!(routes[1]["match"].as_str().unwrap().contains("PathPrefix(`/hook/`)"));
    for app in ["notes", "notes-hook"] {
        desk.run(&format!("{BARE} --out out --app {app}")).ok();
    }
}
