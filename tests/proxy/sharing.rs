//! Apps that share a listener.

use serde_json::json;

use crate::support::*;

on_wires!([http1, http2_tls]:
    each_request_goes_by_host_and_then_by_path,
    each_app_checks_its_own_allow_list,
    adding_and_removing_an_app_fails_no_request_to_another,
    a_reload_ends_only_the_work_that_it_takes_away,
);

const OTHER_HOST: &str = "other.example.org";

/// `web` is the rig's app at the root of [`HOST`]. `api` is under `/api` there, and `other` has a host of its own.
struct Site {
    rig: Rig,
    api: App,
    other: App,
}

impl Site {
    async fn start(wire: Wire, top: &str, [of_api, of_other]: [&str; 2]) -> Self {
        let mut rig = Rig::prepare(wire, &format!("{top}\n---\npublic_url = 'https://{HOST}'"));
        let (api, other) = (App::start(false), App::start(false));
        let apps = sibling(&rig, "api", &api, &format!("{HOST}/api"), of_api)
            + &sibling(&rig, "other", &other, OTHER_HOST, of_other);
        rig.proxy.write("doorstep.toml", rig.proxy.settings() + &apps);
        rig.proxy.launch(|_| {}).await;
        Self { rig, api, other }
    }
}

fn sibling(rig: &Rig, name: &str, app: &App, url: &str, keys: &str) -> String {
    let tls = if rig.dialer.tls.is_some() { "tls.cert = 'server.crt'\ntls.key = 'server.key'" } else { "" };
    let (listen, upstream) = (rig.address, app.raw.address);
    format!(
        "[apps.{name}]\nlisten = '{listen}'\nupstream = '{upstream}'\npublic_url = 'https://{url}'\n{tls}\n{keys}\n"
    )
}

async fn each_request_goes_by_host_and_then_by_path(wire: Wire) {
    let Site { rig, api, other } = Site::start(wire, "", ["", ""]).await;
    let mut client = rig.client().await;
    let cases = [
        (HOST, "/", &rig.app),
        (HOST, "/apix?/api", &rig.app),
        (HOST, "/api", &api),
        ("APP.example.org.:8443", "/api/a%2Fb//c;d?e=/../", &api),
        (OTHER_HOST, "/api/../%2e%2e//x", &other),
    ];
    for (host, target, app) in cases {
        let reply = client.get(target, &[("host", host), ("x-forwarded-host", "nowhere.example.org")]).await;
        assert_eq!((reply.status, &*app.take_seen().await.target), (200, target));
    }
    client.get("/", &[("host", "nowhere.example.org"), ("x-forwarded-host", HOST)]).await.is_refusal(421, "wrong_host");
    for target in ["/x/../api", "/api/%2e%2e/x", "//api", "/api%2Fx", "/api;x", "/api\\x"] {
        client.get(target, &[]).await.is_refusal(400, "ambiguous_path");
    }
    assert_eq!([rig.app.begun(), api.begun(), other.begun()], [2, 2, 1]);

    let status = rig.proxy.status().await;
    let (listener, of_api) = (&status["shared_listeners"][0], &status["apps"][0]["counts"]);
    assert_eq!(listener["apps"], json!(["api", "other", "web"]));
    assert_eq!(
        json!([listener["counts"]["connections_accepted"], listener["counts"]["requests"]["4xx"]]),
        json!([1, 7])
    );
    assert_eq!(json!([of_api["requests"]["2xx"], of_api["requests"]["4xx"]]), json!([2, 0]));
    assert!(of_api["bytes_sent"].as_u64().unwrap() > 0);
}

async fn each_app_checks_its_own_allow_list(wire: Wire) {
    let Site { rig, other, .. } = Site::start(wire, "", ["", "allow = '127.0.0.2'"]).await;
    rig.get("/", &[("host", OTHER_HOST)]).await.is_refusal(403, "not_allowed");
    let stream = rig.dialer.secure(connect(OTHER, rig.address).await).await.unwrap();
    let mut client = Client::over(stream, wire.is_http2).await.unwrap();
    assert_eq!(client.get("/", &[("host", OTHER_HOST)]).await.status, 200);
    client.get("/", &[]).await.is_refusal(403, "not_allowed");
    assert_closed_silently(&mut connect([127, 0, 0, 3].into(), rig.address).await).await;
    assert_eq!([rig.app.begun(), other.begun()], [0, 1]);
    let status = rig.proxy.status().await;
    let refused = [&status["apps"][1], &status["shared_listeners"][0]].map(|one| &one["refused_peers"][0]["address"]);
    assert_eq!(json!(refused), json!(["127.0.0.1", "127.0.0.3"]));
}

async fn adding_and_removing_an_app_fails_no_request_to_another(wire: Wire) {
    let rig = Rig::start(wire, &format!("drain_timeout = '50ms'\n---\npublic_url = 'https://{HOST}'")).await;
    let (alone, other) = (rig.proxy.settings(), App::start(false));
    let mut client = rig.client().await;
    let mut events = rig.client().await;
    let mut events = events.send("GET /events", &[], Body::none()).await.unwrap().into_body();
    assert_eq!(next_data(&mut events).await, "first");
    let load = Load::start(&rig);
    for (added, status) in
        [(sibling(&rig, "other", &other, OTHER_HOST, ""), 200), (String::new(), 421)].iter().cycle().take(4)
    {
        load.send_more(30).await;
        rig.proxy.write("doorstep.toml", format!("{alone}{added}"));
        assert_eq!(rig.proxy.cli(&["reload"]).await.code, 0);
        assert_eq!(client.get("/", &[("host", OTHER_HOST)]).await.status, *status);
    }
    assert_eq!(load.failures().await, [""; 0]);
    rig.app.await_open(1).await;
}

async fn a_reload_ends_only_the_work_that_it_takes_away(wire: Wire) {
    let Site { rig, api, other } = Site::start(wire, "drain_timeout = '100ms'", ["strip_prefix = true", "#"]).await;
    let (shared, mut streams) = (rig.client().await, Vec::new());
    for (host, line) in [(HOST, "GET /events"), (HOST, "GET /api/events"), (OTHER_HOST, "GET /events")] {
        let mut client = if wire.is_http2 { shared.for_another_stream() } else { rig.client().await };
        let mut body = client.send(line, &[("host", host)], Body::none()).await.unwrap().into_body();
        assert_eq!(next_data(&mut body).await, "first");
        streams.push((client, body));
    }
    rig.proxy.change("\n#\n", "\nallow = '127.0.0.2'\n").await;
    other.await_open(0).await;
    api.await_open(1).await;

    rig.proxy.change(&sibling(&rig, "api", &api, &format!("{HOST}/api"), "strip_prefix = true"), "").await;
    api.await_open(0).await;
    for (_, body) in &mut streams[1..] {
        assert!(Digest::read(body).await.1.is_none(), "a stream that was cut must not look whole");
    }
    assert_eq!({ shared }.get("/", &[]).await.status, 200);
    rig.app.await_open(1).await;
}

#[tokio::test]
async fn a_websocket_ends_when_its_own_app_stops_allowing_the_peer() {
    let Site { rig, .. } = Site::start(Wire::PLAIN, "", ["", "#"]).await;
    let mut kept = upgrade(rig.stream().await).await;
    let mut cut = rig.stream().await;
    assert_eq!(status_of(&ask(&mut cut, UPGRADE.replace(HOST, OTHER_HOST)).await), 101);
    assert_echoes(&mut cut, "before").await;
    assert_eq!(rig.proxy.status().await["apps"][1]["counts"]["tunnels_open"], 1);
    rig.proxy.change("\n#\n", "\nallow = '127.0.0.2'\n").await;
    assert_eq!(read_to_close(&mut cut).await.0, "");
    assert_echoes(&mut kept, "after").await;
}

#[tokio::test]
async fn a_hung_app_cannot_take_its_siblings_room_on_one_connection() {
    let wire = Wire::named("http2");
    let Site { rig, other, .. } = Site::start(wire, "max_memory = '16MiB'", ["", ""]).await;
    let (shared, mut held) = (rig.client().await, tokio::task::JoinSet::new());
    let padding = "x".repeat(30_000);
    for _ in 0..100 {
        let (mut client, padding) = (shared.for_another_stream(), padding.clone());
        held.spawn(async move { client.get("/hold", &[("host", OTHER_HOST), ("x-padding", &padding)]).await });
    }
    within("a refusal", held.join_next()).await.unwrap().unwrap().is_refusal(503, "overloaded");
    assert_eq!(shared.for_another_stream().get("/", &[]).await.status, 200);
    let status = rig.proxy.status().await;
    let memory = |one: &serde_json::Value| one["share"]["memory"].as_u64().unwrap();
    assert!(other.begun() > 0 && memory(&status["apps"][1]) > memory(&status["shared_listeners"][0]), "{status}");
}

#[tokio::test]
async fn strip_prefix_removes_the_path_and_names_it() {
    let urls = format!("['https://{HOST}/a', 'https://{HOST}/a/b', 'https://{OTHER_HOST}']");
    let rig = Rig::start(Wire::PLAIN, &format!("public_url = {urls}\nstrip_prefix = true")).await;
    let cases = [("/a", "/", "/a"), ("/a?q", "/?q", "/a"), ("/a/x%2Fy//z", "/x%2Fy//z", "/a"), ("/a/b/", "/", "/a/b")];
    for (sent, received, prefix) in cases {
        assert_eq!(rig.get(sent, &[("x-forwarded-prefix", "/forged")]).await.status, 200);
        let seen = rig.app.take_seen().await;
        assert_eq!((&*seen.target, seen.get("x-forwarded-prefix").as_deref()), (received, Some(prefix)));
    }
    rig.get("/a/x", &[("host", OTHER_HOST)]).await;
    assert_eq!(rig.app.take_seen().await.target, "/a/x");
    rig.get("/ax", &[]).await.is_refusal(404, "unknown_path");
    rig.get("/a/../a/x", &[]).await.is_refusal(400, "ambiguous_path");
}

#[tokio::test]
async fn health_path_answers_for_the_app_that_the_host_names() {
    let mut site = Site::start(Wire::PLAIN, "", ["health_path = '/up'", "health_path = '/up'"]).await;
    site.other.raw.stop().await;
    assert_eq!(site.rig.get("/api/up", &[]).await.text, "ok\n");
    assert_eq!(site.rig.get("/up", &[]).await.status, 200);
    assert_eq!(site.rig.get("/up", &[("host", OTHER_HOST)]).await.status, 503);
    site.rig.get("/up", &[("host", "nowhere.example.org")]).await.is_refusal(421, "wrong_host");
    site.rig.proxy.change(&format!("'https://{HOST}'"), "'https://third.example.org'").await;
    site.rig.get("/", &[]).await.is_refusal(404, "unknown_path");
    assert_eq!(site.rig.get("/up", &[]).await.text, "ok\n");
    assert_eq!([site.rig.app.begun(), site.api.begun()], [1, 0]);
}

const TWO_APPS: &str = "allow = '192.0.2.1'\n[defaults]\nlisten = 'eth0:9119'\n\
    [apps.wiki]\nupstream = '127.0.0.1:1'\npublic_url = 'https://wiki.example.org'\n\
    [apps.api]\nupstream = '127.0.0.1:2'\n";
const API_URL: &str = "public_url = 'https://wiki.example.org/api'";

#[test]
fn apps_that_cannot_share_are_both_named() {
    let cases = [
        (String::new(), "no public_url"),
        (format!("{API_URL}\nmode = 'tcp'"), "tcp mode"),
        (format!("{API_URL}\nproxy_protocol = true"), "proxy_protocol"),
        (format!("{API_URL}\ntls.cert = 'server.pem'"), "differs in tls.cert"),
        ("public_url = 'http://WIKI.example.org:8080/'".into(), "both have wiki.example.org"),
    ];
    for (keys, why) in cases {
        run(&mut Proxy::prepare(&format!("{TWO_APPS}{keys}")).command(&["check"])).fails(2, &[why, "`wiki`", "`api`"]);
    }
}

#[test]
fn check_warns_of_a_clash_that_app_hides() {
    let clash = Proxy::prepare(&format!("{TWO_APPS}public_url = 'https://wiki.example.org'"));
    for app in ["wiki", "api"] {
        run(&mut clash.command(&["check", "--strict", "--app", app])).fails(1, &["both have wiki.example.org"]);
    }
}

#[tokio::test]
async fn no_letter_case_or_stripped_prefix_leads_to_another_apps_path() {
    let app = App::start(false);
    let (listen, upstream) = (free_address(), app.raw.address);
    let table = |name, path, keys| {
        format!("[apps.{name}]\nupstream = '{upstream}'\npublic_url = 'https://{HOST}{path}'\n{keys}\n")
    };
    let apps = [table("root", "", ""), table("admin", "/admin", ""), table("z", "/z", "strip_prefix = true")].concat();
    let _proxy = Proxy::start(&format!("allow = '127.0.0.1'\n[defaults]\nlisten = '{listen}'\n{apps}")).await;
    let mut client = Client::over(connect(NODE, listen).await, false).await.unwrap();
    for path in ["/ADMIN", "/Admin/x", "/z//x/admin", "/z/%2Fx/admin", "/z/\\x/admin"] {
        client.get(path, &[]).await.is_refusal(400, "ambiguous_path");
    }
    for (path, target) in [("/admin/X", "/admin/X"), ("/OTHER", "/OTHER"), ("/z/x//y", "/x//y")] {
        client.get(path, &[]).await;
        assert_eq!(app.take_seen().await.target, target);
    }
}

#[test]
fn explain_names_the_app_that_was_chosen_and_why() {
    let proxy = Proxy::prepare(&format!("{TWO_APPS}{API_URL}\nstrip_prefix = true\nallow = '192.0.2.0/30'"));
    let explain = |peer, flags: &[&str]| run(proxy.command(&["explain", "--json", "--peer", peer]).args(flags)).json();
    let report = explain("192.0.2.1", &["-H", "Host: wiki.example.org", "--path", "/api/x"]);
    assert_eq!(json!([report["app"], report["message"]]), json!(["api", "GET /x goes to 127.0.0.1:2"]));
    assert!(report["chosen_because"].as_str().unwrap().contains("https://wiki.example.org/api"), "{report}");
    assert_eq!(explain("192.0.2.1", &["--app", "api"])["app"], "api");
    assert_eq!(explain("192.0.2.1", &["--app", "wiki", "--path", "/api"])["app"], "api");
    assert_eq!(explain("192.0.2.1", &["--path", "https://wiki.example.org/x/../api"])["reason"], "ambiguous_path");
    assert_eq!(explain("192.0.2.1", &["-H", "Host: nowhere.example.org"])["status"], 421);
    let refused = explain("192.0.2.2", &["--app", "wiki"]);
    assert_eq!(json!([refused["status"], refused["rule"]]), json!([403, null]));
    assert_eq!(explain("192.0.2.9", &["--app", "wiki"])["verdict"], "closed");
}
