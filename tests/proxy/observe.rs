//! Logs, metrics and `status`.

use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn the_first_line_says_what_listens_where_for_whom_and_where_it_goes() {
    let mut rig = Rig::start(Wire::PLAIN, "").await;
    rig.get("/private", &[]).await;
    let log = rig.proxy.stop().await;
    let line =
        format!("listening on {} for 127.0.0.1, forwarding http to {} app=web", rig.address, rig.app.raw.address);
    assert!(log.contains(&line) && !log.contains("/private") && !log.contains('\x1b'), "{log}");
}

#[tokio::test]
async fn the_access_log_holds_no_secrets_and_a_peers_text_stays_text() {
    for format in ["json", "text"] {
        let keys = format!(
            "access_log = true\nlog_format = '{format}'\n---\npublic_url = 'https://app.example.org'\nhost_header = 'upstream'"
        );
        let mut rig = Rig::start(Wire::PLAIN, &keys).await;
        let fields = [("cookie", "s3cret"), ("authorization", "s3cret"), ("x-forwarded-for", "203.0.113.7")];
        rig.get("/a\"\u{202E}\u{9b}?s3cret", &fields).await;
        rig.get("/", &[("origin", "\" status=200 \u{85}\tx")]).await;
        rig.ask("GET /?s3cret HTTP/1.1\r\nno colon\r\n\r\n").await;
        rig.proxy.await_count("/requests/4xx", 2).await;
        let log = rig.proxy.stop().await;
        assert!(!log.contains("s3cret") && !log.contains(['\u{202E}', '\u{9b}', '\u{85}', '\t']), "{log}");
        if format == "text" {
            assert!(log.contains(r#"got="\" status=200 \u{85}\tx""#), "{log}");
            continue;
        }
        let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        let requests: Vec<_> = lines.iter().filter(|line| line["message"] == "request").collect();
        let pick = |line: &Value| json!([line["method"], line["path"], line["status"], line["client"], line["reason"]]);
        assert_eq!(pick(requests[0]), json!(["GET", "/a\"\u{202E}\u{9b}", 200, "203.0.113.7", null]));
        assert_eq!(pick(requests[1]), json!(["GET", "/", 403, null, "foreign_origin"]));
        assert_eq!(pick(requests[2]), json!([null, null, 400, null, "malformed"]));
    }
}

on_wires!([http1, http2_tls]: the_debug_log_tells_a_connections_story_without_secrets);

async fn the_debug_log_tells_a_connections_story_without_secrets(wire: Wire) {
    let mut rig = Rig::start(wire, "log_level = 'debug'\nlog_format = 'json'\n---").await;
    let secrets = [("cookie", "s3cret"), ("authorization", "s3cret"), ("x-reply", "Set-Cookie: s3cret")];
    rig.get("/first?s3cret", &secrets).await;
    rig.proxy.await_count("/connections_open", 0).await;
    rig.get("/second", &[]).await;
    let log = rig.proxy.stop().await;
    assert!(!log.contains("s3cret"), "{log}");

    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let received = lines.iter().find(|line| line["path"] == "/first").unwrap();
    let story = |span: &str| -> Vec<_> {
        let own = lines.iter().filter(|line| !line[span].is_null() && line[span] == received[span]);
        own.map(|line| line["message"].as_str().unwrap()).filter(|message| !message.contains("TLS")).collect()
    };
    let of_request = ["received", "authorized", "sending to the app", "the app responded", "finished"];
    assert_eq!(story("request"), of_request, "{log}");
    assert_eq!(story("connection"), [&["accepted"][..], &of_request, &["closing", "closed"]].concat(), "{log}");
    assert_eq!((&received["peer"], &received["app"]), (&json!("127.0.0.1"), &json!("web")));
}

#[tokio::test]
async fn the_level_comes_from_the_key_or_from_rust_log() {
    for (keys, rust_log, is_logged) in
        [("log_level = 'WARN'\n---", "", false), ("", "warn", false), ("log_level = 'off'\n---", "info", true)]
    {
        let mut rig = Rig::prepare(Wire::PLAIN, keys);
        rig.proxy.launch(|command| _ = command.env("RUST_LOG", rust_log)).await;
        assert_eq!(rig.proxy.stop().await.contains("listening on"), is_logged, "{keys} {rust_log}");
    }
}

#[tokio::test]
async fn metrics_and_status_count_what_happened() {
    let metrics = free_address();
    let keys = format!("metrics_listen = '{metrics}'\n---\npublic_url = 'https://app.example.org'");
    let rig = Rig::start(Wire { is_tls: true, ..Wire::PLAIN }, &keys).await;
    rig.get("/private", &[("x-forwarded-for", "203.0.113.7")]).await;
    rig.get("/status/503", &[]).await;
    rig.get("/", &[("host", "other")]).await;
    assert_closed_silently(&mut connect(OTHER, rig.address).await).await;
    let _tunnel = upgrade(rig.stream().await).await;
    rig.proxy.cli(&["reload"]).await;
    rig.proxy.await_count("/connections_open", 1).await;

    let scrape = async |path| ask(&mut connect(OTHER, metrics).await, GET.replace("/ ", path)).await;
    let page = scrape("/metrics ").await;
    let expected = r#"doorstep_connections_accepted_total{app="web"} 4
        doorstep_connections_open{app="web"} 1
        doorstep_connections_refused_total{app="web",reason="not_allowed"} 1
        doorstep_requests_total{app="web",class="2xx"} 1
        doorstep_requests_total{app="web",class="5xx"} 1
        doorstep_requests_refused_total{app="web",reason="wrong_host"} 1
        doorstep_request_duration_seconds_count{app="web"} 4
        doorstep_upstream_errors_total{app="web",reason="refused"} 0
        doorstep_tunnels_open{app="web"} 1
        doorstep_reloads_total{result="success"} 1
        doorstep_certificate_expiry_timestamp_seconds{app="web"} 67090118400"#;
    for line in expected.lines() {
        assert!(page.lines().any(|sample| sample == line.trim()), "{line} in {page}");
    }
    assert!(!page.contains("127.0.0") && !page.contains("private"));
    assert_eq!((status_of(&scrape("/healthz ").await), status_of(&scrape("/other ").await)), (200, 404));

    let app = &rig.proxy.cli(&["status", "--json"]).await.json()["apps"][0];
    let facts =
        [&app["listeners"][0], &app["upstream_up"], &app["refused_peers"][0]["address"], &app["recent_clients"]];
    assert_eq!(json!(facts), json!([rig.address, true, "127.0.0.2", [{ "address": "203.0.113.7", "count": 1 }]]));
    let text = rig.proxy.cli(&["status"]).await.out;
    assert!(text.contains("not allowed   127.0.0.2, once") && text.contains("certificate   expires in"), "{text}");
}

#[tokio::test]
async fn status_says_that_the_app_is_down() {
    let rig = Rig::before(Wire::PLAIN, free_address(), "").await;
    assert!(rig.proxy.cli(&["status"]).await.out.contains("is down: Connection refused"));
}
