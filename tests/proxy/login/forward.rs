use super::*;

/// The service is a mock app, whose path decides its status. A visitor's `X-Reply` lines become its answer's fields.
async fn asking(service: &App, path: &str, keys: &str) -> Rig {
    start(Wire::PLAIN, &format!("{keys}\n{SITE}\nauth.forward = 'http://{}{path}'", service.raw.address)).await
}

async fn answered_by(answer: impl Into<String>, keys: &str) -> (Rig, RawApp) {
    let service = RawApp::answering(answer.into().leak());
    (start(Wire::PLAIN, &format!("{keys}\n{SITE}\nauth.forward = 'http://{}/'", service.address)).await, service)
}

#[tokio::test]
async fn the_service_hears_of_the_request_only_from_us() {
    let service = App::start(false);
    let rig = asking(&service, "/auth?group=a", "pass_headers = ['X-Forwarded-U*', 'Remote-User']").await;
    let forged = ["x-forwarded-uri", "x_forwarded_uri", "x-forwarded-method", "x-forwarded-host", "x-original-url"];
    let more =
        ["x-original-uri", "x_original_method", "x-forwarded-prefix", "x-forwarded-user", "remote-user", "forwarded"];
    let mut fields: Vec<_> = forged.into_iter().chain(more).map(|name| (name, "/forged")).collect();
    fields.extend([("cookie", "sso=1; doorstep_session_x=forged"), ("x-forwarded-for", "10.0.0.1, 203.0.113.7")]);
    fields.extend([("host", "APP.example.org.:8443"), ("x-forwarded-proto", "http"), ("content-type", "forged")]);
    let mut client = rig.client().await;
    assert_eq!(client.fetch("POST /a%20b?c=/..", &fields, Body::text("body")).await.unwrap().status, 200);

    let asked = service.take_seen().await;
    assert_eq!((&*asked.method, &*asked.target, asked.body), ("GET", "/auth?group=a", Digest::default()));
    asked.has(&[
        ("host", &service.raw.address.to_string()),
        ("cookie", "sso=1"),
        ("x-forwarded-method", "POST"),
        ("x-forwarded-proto", "https"),
        ("x-forwarded-host", "app.example.org"),
        ("x-forwarded-uri", "/a%20b?c=/.."),
        ("x-forwarded-for", "203.0.113.7"),
        ("x-original-method", "POST"),
        ("x-original-url", "https://app.example.org/a%20b?c=/.."),
    ]);
    assert!(!format!("{:?}", asked.headers).contains("forged"), "{asked:?}");
    let seen = rig.app.take_seen().await;
    seen.lacks(&["remote-user", "x-forwarded-user"]);
    assert_ne!(seen.body, Digest::default());

    assert_eq!(client.get("/", &[]).await.status, 200);
    assert_eq!((service.begun(), service.raw.connections()), (2, 1));
}

#[tokio::test]
async fn no_header_changes_the_path_that_the_service_is_asked_about() {
    let service = App::start(false);
    let keys = format!("public_url = 'https://app.example.org/app'\nauth.forward = 'http://{}'", service.raw.address);
    let rig = start(Wire::PLAIN, &keys).await;
    for prefix in ["/app", "/public", ""] {
        for path in ["/admin", "/app/admin"] {
            rig.get(path, &[("x-forwarded-prefix", prefix)]).await;
            service.take_seen().await.has(&[("x-forwarded-uri", "/app/admin")]);
            assert_eq!(rig.app.take_seen().await.get("x-forwarded-prefix").is_some(), prefix == "/app");
        }
    }
    for path in ["/APP/admin", "/%61pp/admin", "//app/admin"] {
        rig.get(path, &[]).await.is_refusal(400, "ambiguous_path");
    }
    rig.proxy
        .change("'https://app.example.org/app'", "['https://app.example.org/app', 'https://app.example.org/b']")
        .await;
    rig.get("/b/admin", &[]).await;
    service.take_seen().await.has(&[("x-forwarded-uri", "/b/admin")]);
    rig.get("/admin", &[("x-forwarded-prefix", "/b")]).await.is_refusal(404, "unknown_path");
}

#[tokio::test]
async fn the_service_sees_every_method_override_that_the_app_does() {
    let service = App::start(false);
    let rig = asking(&service, "/", "").await;
    let seen = rig.seen(&[("x-http-method-override", "DELETE"), ("x_method_override", "PUT")]).await;
    for seen in [seen, service.take_seen().await] {
        seen.has(&[("x-http-method-override", "DELETE")]);
        seen.lacks(&["x_method_override"]);
    }
}

#[tokio::test]
async fn a_copied_header_comes_only_from_the_service() {
    let service = App::start(false);
    let keys = "auth.copy_headers = ['Authorization', 'X-Tenant', 'X-Role']\nauth.open_paths = '/hook'";
    let rig = asking(&service, "/", keys).await;
    let mut fields = vec![("authorization", "Bearer own"), ("x-tenant", "own"), ("x_tenant", "own"), ("x-role", "own")];
    fields.extend(["authorization: Basic YTpi", "x-tenant: a", "remote-sub: 7"].map(|line| ("x-reply", line)));
    let seen = rig.seen(&fields).await;
    seen.has(&[("authorization", "Basic YTpi"), ("x-tenant", "a"), ("remote-sub", "7")]);
    seen.lacks(&["x_tenant", "x-role"]);
    let asked = service.take_seen().await;
    asked.has(&[("authorization", "Bearer own")]);
    asked.lacks(&["x-tenant", "x_tenant"]);
    rig.get("/hook", &fields).await;
    rig.app.take_seen().await.lacks(&["authorization", "x-tenant", "x_tenant", "x-role"]);
}

#[tokio::test]
async fn a_2xx_admits_whatever_becomes_of_its_body() {
    let service = App::start(false);
    for path in ["/events", "/bytes/300000/1"] {
        let rig = asking(&service, path, "").await;
        assert_eq!([rig.get("/", &[]).await.status, rig.get("/", &[]).await.status], [200, 200]);
    }
    let (rig, _service) = answered_by("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nok", "").await;
    assert_eq!(rig.get("/", &[]).await.status, 200);
}

#[tokio::test]
async fn a_foreign_page_cannot_use_an_address_that_the_service_admits() {
    let service = App::start(false);
    let rig = asking(&service, "/", "").await;
    let (mut client, foreign) = (rig.client().await, ("origin", "https://other.example.org"));
    client.fetch("POST /", &[foreign], Body::none()).await.unwrap().is_refusal(403, "foreign_origin");
    assert_eq!(status_of(&rig.ask(upgrade_with("Origin: https://other.example.org")).await), 403);
    let read = client.get("/", &[foreign, ("x-reply", "access-control-allow-origin: *")]).await;
    assert_eq!((read.status, read.get("access-control-allow-origin")), (200, None));
}

#[tokio::test]
async fn a_body_that_the_service_admits_without_a_user_ends_the_apps_connection() {
    let service = App::start(false);
    let rig = asking(&service, "/", "").await;
    for (fields, connection) in [(&[][..], Some("close")), (&[("x-reply", "remote-user: ann")], None)] {
        rig.client().await.fetch("POST /", fields, Body::text("a")).await.unwrap();
        assert_eq!(rig.app.take_seen().await.get("connection").as_deref(), connection);
    }
}

#[tokio::test]
async fn only_the_identity_and_the_cookies_are_taken_from_an_admission() {
    let answer = "HTTP/1.1 202 Accepted\r\nX-Auth-Request-User: ann\r\nRemote-Groups: a\r\nRemote-Groups: b\r\n\
        Remote_Name: x\r\nAuthorization: Bearer x\r\nX-Forwarded-For: 10.0.0.1\r\nX-Other: x\r\n\
        Set-Cookie: sso=new\r\nContent-Length: 2\r\n\r\nok";
    let (mut rig, _service) = answered_by(answer, "access_log = true\n---").await;
    let reply = rig.get("/", &[("x-reply", "set-cookie: app=1"), ("x-auth-request-email", "root@example.org")]).await;
    assert_eq!(reply.headers.get_all("set-cookie").iter().collect::<Vec<_>>(), ["app=1", "sso=new"]);
    assert_eq!((reply.get("x-other"), reply.get("cache-control")), (None, Some("private")));
    let seen = rig.app.take_seen().await;
    seen.has(&[
        ("remote-user", "ann"),
        ("x-auth-request-user", "ann"),
        ("remote-groups", "a|b"),
        ("x-forwarded-for", "127.0.0.1"),
    ]);
    seen.lacks(&["remote_name", "authorization", "x-other", "x-auth-request-email"]);
    assert!(rig.proxy.stop().await.contains("user=ann"));
}

#[tokio::test]
async fn any_other_answer_goes_to_the_visitor() {
    let answer = "HTTP/1.1 303 See Other\r\nLocation: https://auth.example.org/\r\nSet-Cookie: state=1\r\n\
        Transfer-Encoding: chunked\r\n\r\n4\r\naway\r\n0\r\n\r\n";
    let (rig, _service) = answered_by(answer, "").await;
    let reply = rig.post("/", Body::text("body")).await;
    assert_eq!((reply.status, &*reply.text), (303, "away"));
    assert_eq!((reply.get("location"), reply.get("set-cookie")), (Some("https://auth.example.org/"), Some("state=1")));
    assert_eq!((rig.app.begun(), rig.proxy.count("/requests_refused/auth_denied").await), (0, 1));
}

#[tokio::test]
async fn only_a_browser_is_sent_to_sign_in() {
    let (service, back) = (App::start(false), "https%3A%2F%2Fapp.example.org%2Fa%3Fb%3D1%26rd%3Dx");
    for (url, parameter) in [("/oauth2/start", "?rd="), ("https://auth.example.org/?a=1", "&rd="), ("/login?next=", "")]
    {
        let rig = asking(&service, "/status/401", &format!("auth.signin_url = '{url}'")).await;
        let reply = rig.get("/a?b=1&rd=x", &[("accept", "text/html,*/*")]).await;
        assert_eq!((reply.status, reply.get("location")), (302, Some(&*format!("{url}{parameter}{back}"))));
        assert_eq!(rig.get("/", &[("accept", "*/*")]).await.status, 401);
    }
}

#[tokio::test]
async fn tokens_open_paths_dot_segments_and_foreign_pages_are_settled_without_the_service() {
    let service = App::start(false);
    let rig = asking(&service, "/status/403", "auth.tokens_file = 'tokens'\nauth.open_paths = '/hook'").await;
    rig.seen(&[("authorization", BEARER)]).await.has(&[("remote-user", "backup")]);
    rig.get("/", &[("authorization", &format!("{BEARER}x"))]).await.is_refusal(401, "wrong_token");
    assert_eq!(rig.get("/hook", &[]).await.status, 200);
    for path in
        ["/public/../admin", "/public/%2E%2e/admin", "/a/..%2fb", "/a/..;/b", "/./a", "/a/%252e%252e/b", "/hook/./a"]
    {
        rig.get(path, &[]).await.is_refusal(400, "dot_segment");
    }
    let foreign = "Cookie: sso=1\r\nOrigin: https://other.example.org";
    assert!(rig.ask(upgrade_with(foreign)).await.contains("foreign_origin"));
    assert_eq!(service.begun(), 0);
    assert_eq!(rig.get("/", &[("authorization", "Bearer of the service")]).await.status, 403);
    service.take_seen().await.has(&[("authorization", "Bearer of the service")]);
}

#[tokio::test]
async fn a_service_that_is_down_slow_or_garbled_admits_nobody() {
    let mut service = App::start(false);
    let rig = asking(&service, "/hold", "auth.timeout = '200ms'").await;
    rig.get("/", &[]).await.is_refusal(503, "auth_unavailable");
    assert_eq!(rig.app.begun(), 0);
    let long = format!("HTTP/1.1 403 Forbidden\r\nContent-Length: 300000\r\n\r\n{}", "a".repeat(262_200));
    let huge = format!("HTTP/1.1 200 OK\r\nRemote-Groups: {}\r\n\r\n", "a".repeat(70_000));
    for answer in [
        "",
        "200 OK",
        "HTTP/1.1 101 Switching Protocols\r\n\r\n",
        "HTTP/1.1 403 Forbidden\r\nContent-Length: 9\r\n\r\nno",
        &huge,
        &long,
    ] {
        answered_by(answer, "").await.0.get("/", &[]).await.is_refusal(503, "auth_unavailable");
    }

    let rig = asking(&service, "/", "").await;
    let error = async || rig.proxy.status().await["apps"][0]["auth"]["forward_error"].to_string();
    assert_eq!(rig.get("/", &[]).await.status, 200);
    service.raw.stop().await;
    rig.get("/", &[]).await.is_refusal(503, "auth_unavailable");
    assert!(error().await.contains("refused"));
    service.restart();
    assert_eq!((rig.get("/", &[]).await.status, &*error().await), (200, "null"));
}

#[tokio::test]
async fn an_https_service_must_have_a_certificate_from_the_ca() {
    let address = free_address();
    let service = format!("[apps.sso]\nlisten = '{address}'\nupstream = 'echo'\ntls.cert = 'sso.pem'");
    let keys = format!("{SITE}\nauth.forward = 'https://{address}/'\nauth.forward_ca = 'ca.crt'");
    let own_name = address.ip().to_string();
    let mut rig = Rig::prepare(Wire::PLAIN, &format!("allow = '127.0.0.1'\n{service}\n---\n{keys}"));
    let install = |proxy: &Proxy, pki: &Pki, name| {
        let pair = pki.issue(name);
        proxy.write("sso.pem", pair.cert + &pair.key);
    };
    install(&rig.proxy, &rig.pki, &*own_name);
    rig.proxy.launch(|_| {}).await;
    assert_eq!(rig.get("/", &[]).await.status, 200);
    for (pki, name) in [(&rig.pki, "other.example.org"), (&Pki::new(), &*own_name)] {
        install(&rig.proxy, pki, name);
        assert_eq!(rig.proxy.cli(&["reload"]).await.code, 0);
        rig.get("/", &[]).await.is_refusal(503, "auth_unavailable");
    }
}

#[tokio::test]
async fn the_sign_in_page_is_never_sent_to_itself() {
    let (service, page) = (App::start(false), [("accept", "text/html")]);
    for (url, path, loops) in [
        ("/oauth2/start", "/oauth2/start?rd=x", true),
        ("https://APP.example.org:443/in?next=", "/in", true),
        ("http://app.example.org", "/", true),
        ("https://app.example.org:9091/", "/", false),
        ("https://auth.example.org/in", "/in", false),
    ] {
        let reply = asking(&service, "/status/401", &format!("auth.signin_url = '{url}'")).await.get(path, &page).await;
        assert_eq!(reply.status, if loops { 500 } else { 302 }, "{url}");
        assert_eq!(reply.text.contains("auth.signin_url is itself behind"), loops, "{url}");
    }
}

#[tokio::test]
async fn a_token_in_the_url_does_not_hide_the_url_from_the_service() {
    let (service, token) = (App::start(false), &BEARER["Bearer ".len()..]);
    let path = format!("/admin?key={token}");
    asking(&service, "/", "").await.get(&path, &[("x-api-key", token)]).await;
    let asked = service.take_seen().await;
    asked.has(&[("x-forwarded-uri", &path), ("x-original-url", &format!("https://app.example.org{path}"))]);
    asked.lacks(&["x-api-key"]);
}
