//! What `manifests` will not print. Each refusal exits 2 and leaves stdout empty, so a pipe applies nothing.

use crate::{APP, Desk, URL};

fn refuses(base: &str, cases: &[(&str, &str)]) {
    let desk = Desk::new();
    for (flags, words) in cases {
        desk.run(&format!("{base} {flags}")).fails(2, words);
    }
}

#[test]
fn an_address_that_the_cluster_cannot_use() {
    let base = format!("manifests --upstream echo --allow 192.0.2.0/28 {URL} --listen");
    let cases = [
        ("127.0.0.1:80", "loopback"),
        ("0.0.0.0:80", "--address"),
        ("absent0:80", "this machine has no absent0"),
        ("lo:80", "this machine has no lo with a LAN address"),
        ("systemd:web", "--address and --port"),
        ("systemd:web --address 192.0.2.20", "--port"),
        ("192.0.2.20:80 --address 192.0.2.21", "names no port on 192.0.2.21"),
        ("[2001:db8::20]:80", "no IPv6 peer is allowed"),
        ("eth0:80 --address 2001:db8::20", "no IPv6 peer is allowed"),
        ("eth0:80 --address ::1", "loopback"),
        ("eth0:80 --address 0.0.0.0", "wildcard"),
        ("eth0:80 --address 169.254.7.7", "link-local"),
        ("eth0:80 --address fe80::7", "link-local"),
        ("eth0:80 --address 224.0.0.7", "multicast"),
        ("eth0:80 --address ::ffff:192.0.2.20", "write 192.0.2.20"),
        ("eth0:80 --address 192.0.2.20:80", "write --address 192.0.2.20 --port 80"),
        ("eth0:80 --address pi.lan", "--external-name"),
        ("eth0:80 --external-name 192.0.2.20", "write a DNS name"),
    ];
    refuses(&base, &cases);
}

#[test]
fn text_that_would_change_a_rule_or_the_yaml() {
    let cases = [
        ("--path-prefix '/a`)||Host(`b'", "start with `/`"),
        ("--path-prefix /hook/../admin", "start with `/`"),
        ("--path-prefix ''", "start with `/`"),
        ("--namespace 'a\nkind: Secret'", "lower-case"),
        ("--name 9lives", "starts with a letter"),
        ("--middleware ''", "lower-case"),
        ("--middleware a/b@file", "use letters"),
        ("--entrypoint 'web secure'", "use letters"),
        ("--dns-target 'a: b'", "DNS name or an IP"),
    ];
    refuses(&format!("{APP} {URL}"), &cases);
}

#[test]
fn an_app_that_trusts_its_visitors_needs_a_login_or_consent() {
    let desk = Desk::new();
    for risk in ["--pass-headers Remote-User", "--host-header upstream"] {
        let base = format!("{APP} {URL} {risk}");
        for route in ["", "--route none", "--proxy-protocol --tcp-middleware lan", "--path-prefix /hook"] {
            desk.run(&format!("{base} {route}")).fails(2, "--no-auth");
            desk.run(&format!("{base} {route} --no-auth")).ok();
        }
        desk.run(&format!("{base} --middleware login")).ok();
    }
}

#[test]
fn only_doorsteps_own_login_stands_in_for_a_middleware() {
    let desk = Desk::new();
    let base = format!("{APP} {URL} --host-header upstream");
    for method in ["--auth-users-file users", "--auth-tokens-file tokens", "--auth-forward http://127.0.0.1:9091/a"] {
        desk.run(&format!("{base} {method}")).ok();
    }
    for statement in ["app", "none"] {
        desk.run(&format!("{base} --login {statement}")).fails(2, "--no-auth");
    }
}

#[test]
fn a_login_that_traefik_is_said_to_ask_for_needs_a_middleware() {
    let (desk, base) = (Desk::new(), format!("{APP} {URL} --login traefik"));
    for flags in [
        "",
        "--no-auth",
        "--auth-users-file users",
        "--route ingress",
        "--route gateway --gateway edge",
        "--route contour --cert-secret wild",
        "--mode tcp",
    ] {
        desk.run(&format!("{base} {flags}")).fails(2, "login = \"traefik\", but");
    }
    desk.run(&format!("{base} --middleware login")).ok();
    desk.run(&format!("{base} --mode tcp --tcp-middleware lan")).ok();
    assert!(desk.run(&format!("{base} --route none")).ok().stderr.contains("your own route"));
}

#[test]
fn what_a_route_kind_cannot_express() {
    let cases = [
        ("--route ingress --mode tcp", "an Ingress cannot carry tcp mode"),
        ("--route contour --proxy-protocol", "cannot send the PROXY header"),
        ("--proxy-protocol --middleware login", "an IngressRouteTCP cannot express --middleware"),
        ("--mode tcp --path-prefix /hook", "an IngressRouteTCP cannot express --path-prefix"),
        ("--mode tcp --public-url https://b.example.org/wiki", "would publish all of b.example.org"),
        ("--proxy-protocol --passthrough", "only with mode = \"tcp\""),
        ("--passthrough", "an IngressRoute cannot express --passthrough"),
        ("--tcp-middleware lan", "use --middleware"),
        ("--secret other", "does nothing without tls.cert"),
        ("--cert-secret certs/wild", "another namespace"),
        ("--gateway edge", "add --route gateway"),
        ("--route none --middleware login", "set this in your own route"),
        ("--route ingress --middleware login", "pass --namespace"),
        ("--route ingress --tls-cert a.crt", "pass --namespace"),
        ("--route ingress --public-url https://192.0.2.1", "cannot match the host 192.0.2.1"),
        ("--route ingress -n a --ingress-class nginx --tls-cert a.crt", "would speak plain HTTP to the Pi"),
        ("--route ingress -n a --ingress-class nginx --middleware login", "without its middlewares"),
        ("--ingress-class nginx", "names another controller"),
        ("--route gateway", "pass --gateway"),
        ("--route gateway --gateway edge --middleware auth/login", "outside its namespace"),
        ("--route gateway --gateway edge --dns-target edge.example.org", "on the Gateway"),
        ("--route gateway --gateway edge --external-name pi.lan", "ExternalName"),
        ("--route gateway --gateway edge --tls-cert a.crt --tls-client-ca ca.crt", "client certificate"),
        ("--route contour", "--cert-secret"),
        ("--route contour --cert-secret wild --middleware login", "Middlewares are Traefik's"),
    ];
    refuses(&format!("{APP} {URL}"), &cases);
}

#[test]
fn a_url_that_leaves_the_route_unclear() {
    let cases = [
        ("", "set public_url"),
        ("--public-url https://app.example.org:8443", "--entrypoint"),
        ("--public-url https://app.example.org/wiki --path-prefix /wikipedia", "lies outside public_url"),
        ("--public-url http://app.lan --cert-resolver acme", "does nothing without TLS"),
        ("--mode tcp", "--entrypoint"),
        ("--mode tcp --entrypoint web", "every site on web"),
        ("--mode tcp --entrypoint redis --dns-target edge.example.org", "no host name"),
    ];
    refuses(APP, &cases);
}

#[test]
fn apps_that_would_collide() {
    let desk = Desk::new();
    for (apps, flags, words) in [
        ([("a_b", "https://a.test"), ("a-b", "https://b.test")], "", "would both be named a-b-doorstep"),
        ([("a", "https://a.test"), ("b", "https://a.test/")], "", "a is published at a.test too"),
        ([("a", "https://a.test"), ("b", "https://b.test")], "--name x", "pick one with --app"),
        ([("a", "https://a.test"), ("2fa", "https://b.test")], "", "`2fa-doorstep` cannot name a Service"),
    ] {
        desk.settings(&apps);
        desk.run(&format!("manifests -c doorstep.toml {flags}")).fails(2, words);
    }
}

#[test]
fn every_error_is_reported_in_one_run_also_as_json() {
    let outcome = Desk::new().run(&format!("{APP} --route gateway --address 127.0.0.1 --json"));
    assert_eq!((outcome.code, &outcome.json()["ok"]), (Some(2), &false.into()));
    assert_eq!(outcome.json()["errors"].as_array().unwrap().len(), 3);
}

#[test]
fn one_app_may_not_take_the_place_of_a_guarded_one_that_is_left_out() {
    let desk = Desk::new();
    let run = |urls: [&str; 2], guard: &str, flags: &str| {
        desk.write("doorstep.toml", desk.settings(&[("a", urls[0]), ("b", urls[1])]) + guard);
        desk.run(&format!("manifests -c doorstep.toml {flags}"))
    };
    let (same, own_route) = (["https://b.test"; 2], "login = 'traefik'\ncluster.route = 'none'");
    // The last has an error of its own, which must not hide it.
    for guard in
        ["cluster.middleware = 'sso'", "auth.users_file = 'users'", "login = 'app'", own_route, "login = 'traefik'"]
    {
        run(same, guard, "--app a").fails(2, "b is published at b.test too, so visitors could get around b's guard");
    }
    run(same, own_route, "").fails(2, "get around b's guard");
    let (apart, guard) = (["https://a.test", "https://b.test"], "cluster.middleware = 'sso'");
    run(apart, guard, "--app a --name b-doorstep").fails(2, "would both be named");
    run(apart, guard, "--app a --public-url https://b.test --mode tcp").fails(2, "get around b's guard");
    run(same, guard, "--app a --entrypoint lan").ok();
    assert!(run(same, "", "--app a").ok().stderr.contains("b is published at b.test too"));
}
