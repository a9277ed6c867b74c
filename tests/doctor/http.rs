//! Host, forwarded headers and logins.

use std::sync::{Arc, Mutex};

use crate::Setup;
use crate::mock::{self, Request, redirect, response, status};

fn only_loopback(request: &Request) -> String {
    if request.is_for_loopback() { response(200, "", "<title>Admin</title>") } else { response(400, "", "No.") }
}

#[test]
fn a_refused_host_gets_the_apps_setting_first_and_the_fallback_with_its_price() {
    let setup = Setup::new(mock::app(only_loopback));
    setup
        .doctor()
        .finds_only(&["public_host", "anonymous_access"])
        .has("public_host", "fault", "refuses app.example.org: GET / gets 400 \"No.\"")
        .has("anonymous_access", "risk", "with Host rewritten, an anonymous GET / gets 200 \"Admin\"");
    let text = setup.text();
    assert!(text.find("Add app.example.org to").unwrap() < text.find("host_header = \"upstream\"").unwrap());
    let rewritten = setup.with("host-header", "upstream");
    rewritten.doctor().finds_only(&["anonymous_access"]).has("public_host", "ok", "its own address");
}

#[test]
fn a_needless_rewrite_is_noted_and_a_harmful_one_is_a_fault() {
    Setup::new(mock::healthy()).with("host-header", "upstream").doctor().has("public_host", "note", "Try without");
    let app = mock::app(|request| status(if request.is_for_loopback() { 403 } else { 401 }));
    Setup::new(app).with("host-header", "upstream").doctor().has("public_host", "fault", "Remove host_header");
    Setup::new(app).doctor().finds_only(&[]);
}

#[test]
fn each_public_host_is_tried_and_a_made_up_one_without_any() {
    let app = mock::app(|request| status(if request.header("host") == Some("a.example.org") { 401 } else { 421 }));
    let report = Setup::new(app).with("public-url", "https://a.example.org,https://b.example.org").doctor();
    report.has("public_host", "ok", "a.example.org").has("public_host", "fault", "b.example.org");
    Setup::new(app).without("public-url").doctor().has("public_host", "risk", "Set public_url");
    Setup::new(mock::healthy()).without("public-url").doctor().finds_only(&[]);
}

#[test]
fn a_refusal_behind_a_redirect_or_under_a_prefix_is_found() {
    let app = mock::app(|request| match request.path() {
        "/tool/" => redirect("web?token=secret"),
        "/tool/web?token=secret" => only_loopback(request),
        _ => status(404),
    });
    let setup = Setup::new(app).with("public-url", "https://app.example.org/tool");
    setup.doctor().has("public_host", "fault", "GET /tool/web gets 400");
    assert!(!setup.text().contains("secret"));
    let stripped = mock::app(|request| status(if request.path() == "/" { 401 } else { 404 }));
    setup.with("upstream", stripped).doctor().has("anonymous_access", "ok", "GET / gets 401");
}

#[test]
fn a_redirect_off_the_site_is_never_followed() {
    let bystander = crate::listener();
    bystander.set_nonblocking(true).unwrap();
    let url = format!("http://{}", bystander.local_addr().unwrap());
    let location = url.clone();
    Setup::new(mock::app(move |_| redirect(&location))).doctor().has(
        "public_host",
        "fault",
        &format!("redirects to {url}"),
    );
    assert!(bystander.accept().is_err());
    let to_provider = Setup::new(mock::app(|_| redirect("https://sso.example.org/auth?state=1"))).doctor();
    to_provider.finds_only(&[]).has("anonymous_access", "unchecked", "redirects to https://sso.example.org,");
    Setup::new(mock::app(|_| redirect("/again"))).doctor().has("anonymous_access", "unchecked", "302");
}

#[test]
fn refused_forwarded_headers_are_told_from_a_refused_host() {
    let distrusts = |request: &Request| request.header("x-forwarded-for").is_some();
    let report = Setup::new(mock::app(move |request| status(if distrusts(request) { 400 } else { 200 }))).doctor();
    report.finds_only(&["forwarded_headers"]).has("forwarded_headers", "fault", "trust 127.0.0.1");
    report.has("public_host", "ok", "accepts").has("anonymous_access", "unchecked", "needs an app");
    let both = mock::app(move |request| if distrusts(request) { status(400) } else { only_loopback(request) });
    Setup::new(both).doctor().finds_only(&["public_host", "forwarded_headers"]);
    Setup::new(mock::healthy()).doctor().has("forwarded_headers", "ok", "accepts");
}

#[test]
fn an_endless_redirect_to_https_blames_the_forwarded_scheme() {
    let app = mock::app(|_| redirect("https://app.example.org/"));
    Setup::new(app).doctor().finds_only(&["forwarded_headers"]).has("forwarded_headers", "fault", "X-Forwarded-Proto");
}

#[test]
fn an_anonymous_answer_is_reported_as_seen() {
    let page = |body: &'static str| Setup::new(mock::app(move |_| response(200, "", body)));
    page("<title>Files</title>").doctor().has("anonymous_access", "risk", "a script may add one");
    page("<title>Files</title>").with("skip", "anonymous_access").doctor().finds_only(&[]);
    page("<INPUT TYPE=\"password\">").doctor().finds_only(&[]).has("anonymous_access", "unchecked", "password field");
    let to_login = mock::app(|request| if request.path() == "/" { redirect("/login?next=/") } else { status(200) });
    Setup::new(to_login).doctor().finds_only(&[]).has("anonymous_access", "unchecked", "is sent to /login");
    Setup::new(mock::app(|_| status(404))).doctor().has(
        "anonymous_access",
        "unchecked",
        "does not show whether a login",
    );
}

#[test]
fn a_known_app_gets_its_own_setting() {
    let home_assistant = mock::app(|request| match request.header("x-forwarded-for") {
        Some(_) => status(400),
        None => response(200, "", "<title>Home Assistant</title>"),
    });
    Setup::new(home_assistant).doctor().has("forwarded_headers", "fault", "trusted_proxies: [127.0.0.1");
    let hermes = mock::app(|_| {
        response(200, "", "<title>Hermes Agent</title><script>window.__HERMES_SESSION_TOKEN__=\"hush\"</script>")
    });
    let setup = Setup::new(hermes);
    setup.doctor().has("anonymous_access", "risk", &format!("--host 127.0.0.2 --port {}", hermes.port()));
    assert!(!setup.text().contains("hush"));
    let syncthing_without_cookie = mock::app(|request| match request.path() {
        "/" => response(200, "X-Syncthing-Version: v2\r\n", "<input type=\"password\">"),
        _ => response(403, "", "CSRF Error"),
    });
    Setup::new(syncthing_without_cookie).doctor().has("anonymous_access", "unchecked", "does not show whether a login");
}

#[test]
fn a_healthy_app_gets_one_get_with_the_headers_that_explain_shows() {
    let heard = Arc::new(Mutex::new(Vec::new()));
    let log = heard.clone();
    let app = mock::app(move |request| {
        log.lock().unwrap().push(Request(request.0.clone()));
        status(401)
    });
    let setup = Setup::new(app).with("emit-forwarded", true).with("strip-headers", "User-Agent,Accept");
    setup.with("health-path", "/").doctor().finds_only(&[]);
    let setup = Setup::new(app).with("emit-forwarded", true);
    let mut explain = setup.command("explain");
    let shown = explain.args(["--json", "--peer=127.0.0.1", "-HX-Forwarded-For: 203.0.113.7"]).output().unwrap();
    let shown: serde_json::Value = serde_json::from_slice(&shown.stdout).unwrap();

    let [request] = &heard.lock().unwrap()[..] else { panic!("not one request") };
    assert!(request.0.starts_with("GET / HTTP/1.1\r\n"));
    let mut sent: Vec<_> = request.0.lines().filter_map(|line| line.split_once(": ")).collect();
    sent.sort();
    assert_eq!(serde_json::json!(sent), shown["headers"]);
}
