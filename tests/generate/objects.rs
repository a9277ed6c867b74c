//! What `manifests` prints. The system tests show that a cluster accepts it.

use serde_json::{Value, json};

use crate::{APP, Desk, URL};

fn objects(arguments: &str) -> Vec<Value> {
    Desk::new().run(&format!("{arguments} --json")).ok().json()["items"].as_array().unwrap().clone()
}

fn last_spec(flags: &str) -> Value {
    objects(&format!("{APP} {flags}")).pop().unwrap()["spec"].take()
}

/// Users commit this text, so any change to it shows up in their diffs.
#[test]
fn the_default_output_is_stable() {
    let outcome = Desk::new().run(&format!("{APP} {URL} --namespace apps")).ok();
    assert_eq!((outcome.stdout.as_str(), outcome.stderr.as_str()), (include_str!("default.yaml"), ""));
}

#[test]
fn settings_and_flags_select_the_kinds() {
    let mutual = "--tls-cert absent.crt --tls-client-ca absent.crt";
    for (flags, expected) in [
        ("", "ServersTransport IngressRoute"),
        (mutual, "ServersTransport IngressRoute"),
        ("--mode tcp", "ServersTransportTCP TLSOption IngressRouteTCP"),
        ("--mode tcp --passthrough", "ServersTransportTCP IngressRouteTCP"),
        ("--proxy-protocol", "ServersTransportTCP TLSOption IngressRouteTCP"),
        (&format!("--route ingress -n apps {mutual}"), "ServersTransport Ingress"),
        ("--route gateway --gateway edge --tls-cert absent.crt", "BackendTLSPolicy HTTPRoute"),
        ("--route Contour --cert-secret wild --public-url https://b.example.org", "HTTPProxy HTTPProxy"),
        ("--route none", ""),
    ] {
        let made = objects(&format!("{APP} {URL} {flags}"));
        let kinds: Vec<_> = made.iter().map(|object| object["kind"].as_str().unwrap()).collect();
        assert_eq!(kinds.join(" "), format!("Service EndpointSlice {expected}").trim(), "{flags}");
    }
}

#[test]
fn time_outs_never_bring_traefiks_crds_to_a_route_that_did_without() {
    for (flags, has_transport) in [
        ("", true),
        ("--route ingress -n apps --middleware login", true),
        ("--route ingress -n apps", false),
        ("--route ingress -n apps --middleware login@file", false),
        ("--route ingress --middleware auth/login", false),
        ("--route gateway --gateway edge --middleware login", false),
        ("--route none -n apps", false),
    ] {
        let made = objects(&format!("{APP} {URL} {flags}"));
        let transport = made.iter().find(|object| object["kind"] == "ServersTransport");
        let dial_timeout = transport.map(|transport| &transport["spec"]["forwardingTimeouts"]["dialTimeout"]);
        assert_eq!(dial_timeout, has_transport.then_some(&json!("5s")), "{flags}");
        let references = json!([made[0], made.last()]).to_string().to_lowercase();
        assert_eq!(references.contains("serverstransport"), has_transport, "{flags}");
    }
}

#[test]
fn a_tcp_route_offers_what_its_clients_ask_for() {
    for (flags, offered) in [
        ("--mode tcp", json!(["http/1.1", "postgresql"])),
        ("--mode tcp --alpn mqtt", json!(["mqtt"])),
        ("--proxy-protocol", json!(["http/1.1"])),
    ] {
        assert_eq!(objects(&format!("{APP} {URL} {flags}"))[3]["spec"]["alpnProtocols"], offered);
    }
}

#[test]
fn the_slice_holds_one_address_that_the_proxy_listens_on() {
    let both = "--allow 192.0.2.0/28,2001:db8::/64";
    for (flags, address, port) in [
        (format!("--listen [2001:db8::20]:1,127.0.0.1:2,192.0.2.20:3 {both}"), "192.0.2.20", 3),
        (format!("--listen [2001:db8::20]:1,[fd00::20]:2 {both}"), "fd00::20", 2),
        ("--listen 192.0.2.20:1,[2001:db8::20]:2 --allow 2001:db8::/64".into(), "2001:db8::20", 2),
        (format!("--listen absent0:1,192.0.2.20:2 --address 192.0.2.20 {both}"), "192.0.2.20", 2),
        (format!("--listen absent0:1 --address [2001:db8::20] {both}"), "2001:db8::20", 1),
        (format!("--listen 0.0.0.0:1 --address 192.0.2.20 {both}"), "192.0.2.20", 1),
        (format!("--listen systemd:web --address 192.0.2.20 --port 4 {both}"), "192.0.2.20", 4),
        ("--listen [2001:db8::20]:1 --allow-file absent".into(), "2001:db8::20", 1),
    ] {
        let slice = &objects(&format!("manifests --upstream echo --route none {flags}"))[1];
        assert_eq!(slice["endpoints"][0]["addresses"], json!([address]), "{flags}");
        assert_eq!(slice["ports"][0]["port"], port, "{flags}");
        assert_eq!(slice["addressType"], if address.contains(':') { "IPv6" } else { "IPv4" });
    }
}

#[test]
fn paths_come_from_the_url_and_are_narrowed_by_the_flag() {
    let below = |host: &str, path: &str| format!("Host(`{host}`) && (Path(`{path}`) || PathPrefix(`{path}/`))");
    for (flags, expected) in [
        ("https://a.test,https://B.test/wiki/", vec!["Host(`a.test`)".into(), below("b.test", "/wiki")]),
        ("https://a.test/wiki,https://a.test", vec!["Host(`a.test`)".into()]),
        ("https://a.test --path-prefix /z/,/hook,/hook/x", vec![below("a.test", "/hook"), below("a.test", "/z")]),
        ("https://a.test/wiki,https://b.test/x --path-prefix /wiki/api", vec![below("a.test", "/wiki/api")]),
    ] {
        let spec = last_spec(&format!("--public-url {flags}"));
        let rules: Vec<_> = spec["routes"].as_array().unwrap().iter().map(|rule| rule["match"].clone()).collect();
        assert_eq!(rules, expected);
    }
}

#[test]
fn plain_http_is_published_only_when_no_url_has_tls() {
    let plain = last_spec("--public-url http://app.lan");
    assert_eq!((&plain["entryPoints"], plain.get("tls")), (&json!(["web"]), None));
    let mixed = Desk::new().run(&format!("{APP} {URL} --public-url http://app.lan")).ok();
    assert!(!mixed.stdout.contains("app.lan") && mixed.stderr.contains("leaves out http://app.lan"));
}

#[test]
fn middlewares_keep_their_order_in_each_notation() {
    let flags = format!("{URL} -n apps --middleware z,auth/login --middleware limit@file");
    assert_eq!(
        last_spec(&flags)["routes"][0]["middlewares"],
        json!([{ "name": "z" }, { "name": "login", "namespace": "auth" }, { "name": "limit@file" }])
    );
    let ingress = objects(&format!("{APP} {flags} --route ingress")).pop().unwrap();
    assert_eq!(
        ingress["metadata"]["annotations"]["traefik.ingress.kubernetes.io/router.middlewares"],
        "apps-z@kubernetescrd,auth-login@kubernetescrd,limit@file"
    );
}

#[test]
fn the_dns_target_is_written_for_old_and_new_external_dns() {
    let route = objects(&format!("{APP} {URL} --dns-target Edge.example.org.,192.0.2.1")).pop().unwrap();
    let value = "edge.example.org,192.0.2.1";
    assert_eq!(
        route["metadata"]["annotations"],
        json!({ "external-dns.alpha.kubernetes.io/target": value, "external-dns.kubernetes.io/target": value })
    );
}

#[test]
fn contour_streams_and_matches_whole_segments() {
    let spec = last_spec(&format!("{URL} --route contour --cert-secret certs/wild --path-prefix /hook"));
    assert_eq!(spec["virtualhost"], json!({ "fqdn": "app.example.org", "tls": { "secretName": "certs/wild" } }));
    let route = |condition| {
        json!({
            "conditions": [condition],
            "enableWebsockets": true,
            "timeoutPolicy": { "response": "infinity", "idle": "infinity", "idleConnection": "3000ms" },
            "requestHeadersPolicy": { "remove": ["X-Forwarded-Host", "X-Forwarded-Port", "X-Forwarded-Prefix"] },
            "services": [{ "name": "app-doorstep", "port": 9119 }],
        })
    };
    assert_eq!(spec["routes"], json!([route(json!({ "exact": "/hook" })), route(json!({ "prefix": "/hook/" }))]));
}

#[test]
fn the_order_and_encoding_of_the_settings_do_not_matter() {
    let desk = Desk::new();
    let text = desk.settings(&[("My_Wiki", "https://wiki.example.org"), ("notes", "https://notes.example.org")]);
    let clean = desk.run("manifests -c doorstep.toml").ok().stdout;
    assert!(clean.contains("name: my-wiki-doorstep\n") && clean.contains("name: notes-doorstep\n"));
    let parts: Vec<_> = text.split("[apps.").collect();
    let saved = format!("\u{FEFF}{}", [parts[0], parts[2], parts[1]].join("[apps.")).replace('\n', "\r\n");
    desk.write("doorstep.toml", saved);
    assert_eq!(desk.run("manifests -c doorstep.toml").ok().stdout, clean);
}

#[test]
fn only_an_h2c_app_is_reached_over_http2() {
    let http1 = json!({ "dialTimeout": "5s", "idleConnTimeout": "3s" });
    for route in ["traefik", "ingress", "none"] {
        let spec = &objects(&format!("{APP} {URL} -n apps --tls-cert absent.crt --route {route}"))[2]["spec"];
        assert_eq!((&spec["disableHTTP2"], &spec["forwardingTimeouts"]), (&json!(true), &http1), "{route}");
    }
    let h2c = APP.replace("127.0.0.1", "h2c://127.0.0.1");
    let made = objects(&format!("{h2c} {URL} --tls-cert absent.crt"));
    assert_eq!((made[2]["spec"].get("disableHTTP2"), &made[3]["spec"]["disableHTTP2"]), (None, &json!(true)));
    for route in ["ingress", "gateway --gateway edge", "contour --cert-secret wild", "none"] {
        assert!(Desk::new().run(&format!("{h2c} {URL} --route {route}")).ok().stderr.contains("cannot filter"));
    }
}

#[test]
fn a_change_to_or_from_h2c_is_no_loss() {
    let desk = Desk::new();
    let h2c = APP.replace("127.0.0.1", "h2c://127.0.0.1");
    for (app, name) in [(APP, "a"), (&h2c, "a"), (APP, "a"), (&h2c, "a"), (&h2c, "b")] {
        let flags = "--middleware login --tls-cert absent.crt --tls-client-ca absent.crt --out out";
        let stderr = desk.run(&format!("{app} {URL} {flags} --name {name}")).ok().stderr;
        assert!(!stderr.contains("loses"), "{stderr}");
    }
}

#[test]
fn a_route_with_guards_outranks_its_stale_twin_and_no_longer_path() {
    let priority = |flags: &str| {
        let rule = last_spec(&format!("{URL} {flags}"))["routes"][0].take();
        rule["priority"].as_u64().unwrap_or(rule["match"].as_str().unwrap().len() as u64)
    };
    let guards = ["", "--middleware gzip", "--middleware gzip,limit", "--middleware sso --login traefik"];
    let ranks = ["/a", "/a/b"].map(|path| guards.map(|flags| priority(&format!("--path-prefix {path} {flags}"))));
    assert!(ranks.concat().is_sorted_by(|one, next| one < next), "{ranks:?}");
    assert!(priority("--mode tcp") < priority("--mode tcp --tcp-middleware lan"));
}
