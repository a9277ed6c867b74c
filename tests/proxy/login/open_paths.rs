//! What passes without the login reaches the open path and nothing else.

use super::*;

const OPEN: &str = "auth.open_paths = '/hook'";
const OVERRIDES: [&str; 3] = ["x-http-method-override", "x-http-method", "x-method-override"];

#[tokio::test]
async fn no_app_gets_a_header_that_replaces_the_path_or_the_user() {
    let names = "SCRIPT_NAME script-name Script.Filename PATH_INFO REQUEST_URI X-Original-URI x_original_host X-Rewrite-Path \
        X-Envoy-Original-Path X-Middleware-Subrequest X-Ingress-Path Remote-Sub REMOTE_ADDR X-Remote-Group X-Auth-Username \
        SSL_CLIENT_S_DN X_HTTP_Method_Override";
    let names: Vec<_> = names.split_whitespace().collect();
    let kept = [("x-request-id", "1"), ("x-auth-token", "2"), ("sec-fetch-site", "none")];
    let fields: Vec<_> = names.iter().map(|name| (*name, "/hook")).chain(kept).collect();
    for rig in [guarded(Wire::PLAIN, OPEN).await, start(Wire::PLAIN, "").await] {
        assert_eq!(rig.get("/hook/admin", &fields).await.status, 200);
        let seen = rig.app.take_seen().await;
        seen.lacks(&names);
        seen.has(&kept);
    }
}

#[tokio::test]
async fn pass_headers_lets_a_cgi_variable_back_in_as_it_is_written() {
    let rig = start(Wire::PLAIN, "pass_headers = ['SCRIPT_NAME', 'Remote_Sub']").await;
    let seen = rig.seen(&["script_name", "script.name", "remote_sub", "remote-sub"].map(|name| (name, "/a"))).await;
    seen.has(&[("script_name", "/a"), ("remote-sub", "/a")]);
    seen.lacks(&["script.name", "remote_sub"]);
}

#[tokio::test]
async fn a_method_override_and_a_foreign_prefix_pass_only_with_the_login() {
    let rig = guarded(Wire::PLAIN, OPEN).await;
    let mut fields = OVERRIDES.map(|name| (name, "DELETE")).to_vec();
    fields.extend([("x-forwarded-prefix", "/hook"), ("x-user-id", "1"), ("destination", "/hook/../admin")]);
    rig.get("/hook/admin", &fields).await;
    rig.app.take_seen().await.lacks(&fields.iter().map(|(name, _)| *name).collect::<Vec<_>>());
    rig.seen(&[&fields[..], &[("authorization", BEARER)]].concat()).await.has(&fields);

    rig.get("/hook/a", &[("destination", "https://app.example.org/hook/b")]).await;
    rig.app.take_seen().await.has(&[("destination", "https://app.example.org/hook/b")]);

    let (feed, body) = Body::fed();
    feed.data("a");
    feed.trailers(&[(OVERRIDES[0], "DELETE"), ("x-sum", "1")]);
    let announced = format!("{}, x-sum", OVERRIDES[0]);
    rig.client().await.fetch("POST /hook", &[("trailer", &announced)], body).await.unwrap();
    assert_eq!(rig.app.take_seen().await.trailers, Some(header_map(&[("x-sum", "1")])));
}

#[tokio::test]
async fn an_upgrade_needs_the_login_unless_its_path_is_listed() {
    let rig = guarded(Wire::PLAIN, &format!("{OPEN}\nauth.open_upgrades = '/live'")).await;
    for (path, status) in [("/hook", 401), ("/live/a", 101), ("/lives", 401), ("/live/../a", 400)] {
        assert_eq!(upgrade_at(rig.address, path).await.0, status, "{path}");
    }
    assert_eq!(rig.get("/live", &[]).await.status, 401);
    let logged_in = upgrade_with(&format!("Authorization: {BEARER}")).replacen('/', "/hook", 1);
    assert_eq!(status_of(&rig.ask(logged_in).await), 101);
    // Java's client offers h2c with every request. That offer is dropped, so it is no upgrade.
    assert_eq!(status_of(&rig.ask(UPGRADE.replacen('/', "/hook", 1).replace("websocket", "h2c")).await), 200);
}

#[tokio::test]
async fn a_body_that_may_stay_unread_ends_the_apps_connection() {
    // This app ignores `Connection: close`, reads no body, and answers whatever looks like a head.
    let app = RawApp::start(|mut stream, number| async move {
        while let head @ [_, ..] = read_head(&mut stream).await.to_lowercase().as_bytes() {
            let head = String::from_utf8_lossy(head);
            let text = format!("{number} {} {}", head.contains("connection: close"), head.contains("upgrade"));
            let _ = stream
                .write_all(format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{text}", text.len()).as_bytes())
                .await;
        }
    });
    let rig =
        guarded(Wire::PLAIN, &format!("{OPEN}\nauth.open_upgrades = '/hook'\nupstream = '{}'", app.address)).await;
    let upgrade = [("connection", "upgrade"), ("upgrade", "websocket")];
    let cases =
        [("GET /hook", &[][..]), ("POST /hook", &[]), ("GET /hook", &upgrade), ("GET /", &[("authorization", BEARER)])];
    for (line, fields) in cases {
        let reply = rig.client().await.fetch(line, fields, Body::text("POST /admin HTTP/1.1\r\n")).await.unwrap();
        let (used, seen) = reply.text.split_once(' ').unwrap();
        assert_eq!(seen, "true false", "{line}");
        let next = rig.get("/hook", &[]).await.text;
        assert!(next.ends_with(" false false") && !next.starts_with(&format!("{used} ")), "{line}: {next}");
    }
}

#[tokio::test]
async fn a_logged_in_post_keeps_the_apps_connection() {
    let rig = guarded(Wire::PLAIN, OPEN).await;
    let mut client = rig.client().await;
    client.fetch("POST /", &[("authorization", BEARER)], Body::text("a")).await.unwrap();
    rig.app.take_seen().await.lacks(&["connection"]);
    client.get("/hook", &[]).await;
    assert_eq!(rig.app.raw.connections(), 1);
}

#[tokio::test]
async fn a_preflight_from_a_listed_origin_is_answered_without_the_app() {
    let rig = guarded(Wire::PLAIN, &format!("{OPEN}\nallow_origins = 'https://friend.example.org'")).await;
    let preflight = async |path, origin| {
        let asked =
            [("access-control-request-method", "PUT"), ("access-control-request-headers", "x-a, authorization")];
        let fields = [&asked[..], &[("origin", origin)]].concat();
        rig.client().await.fetch(&format!("OPTIONS {path}"), &fields, Body::none()).await.unwrap()
    };
    let reply = preflight("/api", "https://friend.example.org").await;
    let allowed =
        ["origin", "methods", "headers", "credentials"].map(|it| reply.get(&format!("access-control-allow-{it}")));
    assert_eq!(
        (reply.status, allowed),
        (204, ["https://friend.example.org", "PUT", "x-a, authorization", "true"].map(Some))
    );
    preflight("/api", "https://other.example.org").await.is_refusal(401, "login_required");
    assert_eq!(rig.app.begun(), 0);
    assert_eq!((preflight("/hook", "https://friend.example.org").await.status, rig.app.begun()), (200, 1));
}
