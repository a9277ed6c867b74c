use super::*;

on_wires!([http1, http2_tls]: each_request_on_a_connection_is_judged_by_itself);

async fn each_request_on_a_connection_is_judged_by_itself(wire: Wire) {
    let rig = guarded(wire, "").await;
    let mut client = rig.client().await;
    let cookie = cookie_of(&client.get("/", &[("authorization", &basic("alice:wonderland"))]).await);
    let bob = basic("bob:builder");
    for (field, user) in
        [(("cookie", &*cookie), "alice"), (("authorization", &bob), "bob"), (("authorization", BEARER), "backup")]
    {
        assert_eq!(client.get("/", &[field, ("remote-user", "root")]).await.status, 200);
        let seen = rig.app.take_seen().await;
        seen.has(&[("remote-user", user)]);
        seen.lacks(&["cookie", "authorization"]);
        client.get("/", &[("remote-user", user)]).await.is_refusal(401, "login_required");
    }
    assert_eq!(rig.app.begun(), 4);
}

#[tokio::test]
async fn a_refusal_names_the_methods_and_not_which_part_was_wrong() {
    let rig = guarded(Wire::PLAIN, "").await;
    let anonymous = rig.get("/", &[]).await;
    let challenges: Vec<_> = anonymous.headers.get_all("www-authenticate").iter().collect();
    assert_eq!(challenges, [r#"Basic realm="doorstep web", charset="UTF-8""#, r#"Bearer realm="doorstep web""#]);
    let try_from = async |client, credentials| {
        rig.get("/", &[("x-forwarded-for", client), ("authorization", &basic(credentials))]).await
    };
    let (known, unknown) =
        (try_from("203.0.113.1", "alice:builder").await, try_from("203.0.113.2", "eve:builder").await);
    known.is_refusal(401, "wrong_password");
    assert_eq!((&known.headers, &known.text), (&unknown.headers, &unknown.text));
    try_from("203.0.113.3", "backup:").await.is_refusal(401, "wrong_password");
    let wrong_token = rig.get("/", &[("authorization", &format!("{BEARER}x"))]).await;
    wrong_token.is_refusal(401, "wrong_token");
    let challenge = wrong_token.headers.get_all("www-authenticate").iter().next_back().unwrap();
    assert_eq!(challenge, r#"Bearer realm="doorstep web", error="invalid_token""#);
    assert_eq!(rig.app.begun(), 0);
}

#[tokio::test]
async fn another_users_password_outranks_the_cookie() {
    let rig = guarded(Wire::PLAIN, "").await;
    let alice = log_in(&rig, "alice:wonderland").await;
    rig.seen(&[("cookie", &alice), ("authorization", &basic("bob:builder"))]).await.has(&[("remote-user", "bob")]);
    rig.get("/", &[("cookie", &alice), ("authorization", &basic("bob:wrong"))]).await.is_refusal(401, "wrong_password");
}

#[tokio::test]
async fn the_cookie_is_host_only_and_lasts_as_long_as_the_process() {
    let mut rig = guarded(Wire::PLAIN, "").await;
    let alice = basic("alice:wonderland");
    let secure = rig.get("/", &[("authorization", &alice)]).await;
    let plain = rig.get("/", &[("authorization", &alice), ("x-forwarded-proto", "http")]).await;
    for (reply, name, end) in
        [(&secure, "__Host-doorstep_session_web=", "; Secure"), (&plain, "doorstep_session_web=", "")]
    {
        let (line, attributes) = (reply.get("set-cookie").unwrap(), "; Path=/; HttpOnly; SameSite=Lax; Max-Age=43200");
        assert!(line.starts_with(name) && line.ends_with(&format!("{attributes}{end}")), "{line}");
    }
    // A sibling subdomain can set a cookie of the plain name.
    assert_eq!(rig.get("/", &[("cookie", &cookie_of(&plain))]).await.status, 401);

    let cookie = cookie_of(&secure);
    rig.proxy.change("[apps.web]", "[apps.web]\nemit_forwarded = true").await;
    let again = rig.get("/", &[("cookie", &cookie), ("authorization", &alice)]).await;
    assert_eq!((again.status, again.get("set-cookie")), (200, None));
    rig.proxy.stop().await;
    rig.proxy.launch(|_| {}).await;
    assert_eq!(rig.get("/", &[("cookie", &cookie)]).await.status, 401);
    assert_ne!(cookie_of(&rig.get("/", &[("cookie", &cookie), ("authorization", &alice)]).await), cookie);
}

#[tokio::test]
async fn the_app_keeps_its_own_credentials_and_gets_none_of_ours() {
    let mut rig = guarded(Wire::PLAIN, "access_log = true\nlog_level = 'trace'\n---\npass_headers = 'Remote-*'").await;
    let cookie = log_in(&rig, "alice:wonderland").await;
    let (jar, own, ours) = (format!("a=1; {cookie};b=\"2\""), basic("admin:app"), basic("alice:even a wrong one"));
    let seen = rig.seen(&[("cookie", &jar), ("authorization", &own), ("remote-groups", "admins")]).await;
    seen.has(&[("cookie", "a=1; b=\"2\""), ("authorization", &own), ("remote-user", "alice")]);
    seen.lacks(&["remote-groups"]);
    rig.seen(&[("cookie", &cookie), ("authorization", &ours)]).await.lacks(&["authorization", "cookie"]);
    let digest = "Digest username=\"a\",nonce=\"b\"";
    let seen = rig.seen(&[("authorization", BEARER), ("authorization", digest), ("connection", "remote-user")]).await;
    seen.has(&[("authorization", digest), ("remote-user", "backup")]);
    rig.seen(&[("authorization", &format!("Bearer app, {BEARER}"))]).await.has(&[("authorization", "Bearer app")]);
    assert_eq!(rig.get("/", &[("authorization", &basic("hunter2:alice"))]).await.status, 401);

    let log = rig.proxy.stop().await;
    assert!(log.contains("user=alice") && log.contains("user=backup"), "{log}");
    for secret in [&cookie[30..], &BEARER[22..], "wonderland", &basic("alice:wonderland")[6..], &ours[6..], "hunter2"] {
        assert!(!log.contains(secret), "{secret} in {log}");
    }
}

#[tokio::test]
async fn an_open_path_needs_no_login_and_names_no_user() {
    let rig = guarded(Wire::PLAIN, "auth.open_paths = '/api/hook/'\npass_headers = 'Remote-User'").await;
    let (cookie, alice) = (log_in(&rig, "alice:wonderland").await, basic("alice:wonderland"));
    let fields = [("cookie", &*cookie), ("authorization", &alice), ("authorization", BEARER), ("remote-user", "root")];
    for path in ["/api/hook", "/api/hook/a%2Fb?x=/.."] {
        assert_eq!(rig.get(path, &fields).await.status, 200);
        rig.app.take_seen().await.lacks(&["cookie", "authorization", "remote-user"]);
    }
    let foreign = [("origin", "https://evil.example.net"), ("cookie", &cookie)];
    assert_eq!(rig.client().await.fetch("POST /api/hook", &foreign, Body::text("x")).await.unwrap().status, 200);
    for path in ["/api/hooks", "/api", "/API/hook", "/x?/api/hook"] {
        rig.get(path, &[]).await.is_refusal(401, "login_required");
    }
    for path in
        ["/api/hook/../admin", "/api/hook/%2e%2e/admin", "/api/hook/..;/admin", "/admin/../api/hook", "/api/hook%2Fx"]
    {
        rig.get(path, &[]).await.is_refusal(400, "ambiguous_path");
    }
}

#[tokio::test]
async fn an_open_path_is_the_one_before_strip_prefix() {
    let keys = "public_url = 'https://app.example.org/app'\nstrip_prefix = true\nauth.open_paths = '/app/hook'";
    let rig = start(Wire::PLAIN, &format!("{FILES}\n{keys}")).await;
    assert_eq!(rig.get("/app/hook", &[]).await.status, 200);
    assert_eq!(rig.app.take_seen().await.target, "/hook");
    assert_eq!(rig.get("/app/app/hook", &[]).await.status, 401);
}

#[tokio::test]
async fn a_foreign_page_cannot_use_a_browsers_login() {
    for site in [SITE, ""] {
        let rig = start(Wire::PLAIN, &format!("{FILES}\n{site}\nallow_origins = 'https://friend.example.org'")).await;
        let (alice, https) = (basic("alice:wonderland"), ("x-forwarded-proto", "https"));
        let cookie = cookie_of(&rig.get("/", &[("authorization", &alice), https]).await);
        let post = async |fields: Fields<'_>| {
            rig.client().await.fetch("POST /", &[fields, &[https]].concat(), Body::text("x")).await.unwrap()
        };
        let websocket = async |origin| {
            status_of(
                &rig.ask(upgrade_with(&format!("X-Forwarded-Proto: https\r\nCookie: {cookie}\r\nOrigin: {origin}")))
                    .await,
            )
        };
        for origin in ["null", "https://other.example.org", "http://app.example.org", "https://app.example.org:8443"] {
            post(&[("cookie", &cookie), ("origin", origin)]).await.is_refusal(403, "foreign_origin");
            post(&[("authorization", &alice), ("origin", origin)]).await.is_refusal(403, "foreign_origin");
            assert_eq!(websocket(origin).await, 403);
            assert_eq!(post(&[("authorization", BEARER), ("origin", origin)]).await.status, 200);
            assert_eq!(post(&[("origin", origin)]).await.status, 401);
        }
        for origin in ["https://app.example.org", "https://friend.example.org"] {
            assert_eq!(post(&[("cookie", &cookie), ("origin", origin)]).await.status, 200);
            assert_eq!(websocket(origin).await, 101);
        }
        for (site, status) in [("same-origin", 200), ("same-site", 403)] {
            assert_eq!(post(&[("cookie", &cookie), ("origin", "null"), ("sec-fetch-site", site)]).await.status, status);
        }

        for (origin, is_readable) in [("https://other.example.org", false), ("https://friend.example.org", true)] {
            let cors = format!("access-control-allow-origin: {origin}");
            let reply = rig.get("/", &[("cookie", &cookie), ("origin", origin), ("x-reply", &cors), https]).await;
            assert_eq!((reply.status, reply.get("access-control-allow-origin").is_some()), (200, is_readable));
        }
    }
}

#[tokio::test]
async fn no_shared_cache_may_keep_a_logged_in_answer() {
    let rig = guarded(Wire::PLAIN, "auth.open_paths = '/static'").await;
    let cdn = ("x-reply", "cdn-cache-control: max-age=60");
    for (sent, received) in [
        ("x-other: 1", "private"),
        ("cache-control: no-store", "private, no-store"),
        ("cache-control: Public,max-age=60, S-MAXAGE=600, immutable", "private, max-age=60, immutable"),
        ("cache-control: private=\"a, b\", no-cache=\"c, public\"", "private, no-cache=\"c, public\""),
    ] {
        let reply = rig.get("/", &[("authorization", BEARER), ("x-reply", sent), cdn]).await;
        assert_eq!((reply.get("cache-control"), reply.get("cdn-cache-control")), (Some(received), None));
    }
    assert_eq!(rig.get("/static", &[("x-reply", "cache-control: public")]).await.get("cache-control"), Some("public"));
}

#[tokio::test]
async fn status_and_the_metrics_count_the_login() {
    let metrics = free_address();
    let rig = guarded(Wire::PLAIN, &format!("metrics_listen = '{metrics}'\n---")).await;
    let cookie = log_in(&rig, "alice:wonderland").await;
    rig.seen(&[("cookie", &cookie)]).await;
    rig.get("/", &[]).await;
    let page = rig.proxy.cli(&["status"]).await.out;
    assert!(page.contains("users, 2 in effect") && page.contains("cookie: 1, password: 1"), "{page}");
    let text = ask(&mut connect(NODE, metrics).await, "GET /metrics HTTP/1.1\r\nHost: a\r\n\r\n").await;
    for line in [
        r#"doorstep_auth_admitted_total{app="web",by="cookie"} 1"#,
        r#"doorstep_auth_users{app="web"} 2"#,
        r#"doorstep_auth_tokens{app="web"} 1"#,
        r#"doorstep_auth_files_valid{app="web"} 1"#,
        r#"doorstep_requests_refused_total{app="web",reason="login_required"} 1"#,
    ] {
        assert!(text.contains(line), "{line} in {text}");
    }
}
