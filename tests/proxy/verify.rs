//! `doorstep verify`, with a mock in Traefik's place. `tests/system/test_verify.py` has the real one.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tokio::net::{TcpStream, UnixListener, UnixStream};

use crate::support::*;

const URL: &str = "public_url = 'http://app.example.org'\nconnect_timeout = '100ms'";
const MARK: &str = "doorstep-verify";
const DENIED: &str = "401 Unauthorized\r\n\r\n";

/// What the mock does with a request.
enum Turn {
    /// Sends it to doorstep from this address, and answers 502 if that fails.
    Forward(std::net::IpAddr),
    /// Answers by itself, with what follows `HTTP/1.1`.
    Answer(&'static str),
    /// Sends doorstep a copy, and then answers 200 by itself.
    Mirror,
}

struct Front {
    raw: RawApp,
    heads: Arc<Mutex<Vec<String>>>,
}

impl Front {
    /// `decide` gets each request's head and number.
    fn start(pi: SocketAddr, decide: fn(&str, usize) -> Turn) -> Self {
        let heads = Arc::new(Mutex::new(Vec::new()));
        let log = heads.clone();
        let raw = RawApp::start(move |mut visitor: TcpStream, number| {
            let log = log.clone();
            async move {
                let head = read_head(&mut visitor).await;
                log.lock().unwrap().push(head.clone());
                let answer = match decide(&head, number) {
                    Turn::Answer(text) => format!("HTTP/1.1 {text}"),
                    Turn::Mirror => forward(NODE, pi, &head).await.map(|_| "HTTP/1.1 200 OK\r\n\r\n".into()).unwrap(),
                    Turn::Forward(from) => {
                        forward(from, pi, &head).await.unwrap_or("HTTP/1.1 502 Bad Gateway\r\n\r\n".into())
                    }
                };
                write(&mut visitor, answer).await;
            }
        });
        Self { raw, heads }
    }

    fn forwarding(pi: SocketAddr) -> Self {
        Self::start(pi, |_, _| Turn::Forward(NODE))
    }

    fn heads(&self) -> Vec<String> {
        self.heads.lock().unwrap().clone()
    }

    async fn verify(&self, proxy: &Proxy, flags: &[&str]) -> Report {
        let via = self.raw.address.to_string();
        Report::of(proxy, &[&["--via", &via], flags].concat()).await
    }
}

async fn forward(from: std::net::IpAddr, pi: SocketAddr, head: &str) -> Option<String> {
    let mut stream = try_connect(from, pi).await.ok()?;
    let head = head.replacen("\r\n", "\r\nX-Forwarded-For: 203.0.113.9\r\nConnection: close\r\n", 1);
    stream.write_all(head.as_bytes()).await.ok()?;
    Some(read_to_close(&mut stream).await.0).filter(|answer| !answer.is_empty())
}

struct Report(Value);

impl Report {
    async fn of(proxy: &Proxy, flags: &[&str]) -> Self {
        let output = proxy.cli(&[&["verify", "--json"], flags].concat()).await;
        let report = Self(output.json());
        assert!(report.0["checks"].is_array(), "{output:?}");
        assert_eq!(
            (output.code, &report.0["ok"]),
            (i32::from(!report.findings().is_empty()), &json!(output.code == 0))
        );
        report
    }

    fn checks(&self) -> impl Iterator<Item = &Value> {
        self.0["checks"].as_array().unwrap().iter()
    }

    fn findings(&self) -> Vec<&str> {
        let findings = self.checks().filter(|line| line["result"] == "fault" || line["result"] == "risk");
        findings.map(|line| line["id"].as_str().unwrap()).collect()
    }

    #[track_caller]
    fn finds_only(&self, ids: &[&str]) -> &Self {
        assert_eq!(self.findings(), ids, "{:#}", self.0);
        self
    }

    #[track_caller]
    fn has(&self, id: &str, result: &str, words: &str) -> &Self {
        let says = |line: &Value| format!("{} {}", line["message"].as_str().unwrap(), line["remedy"]).contains(words);
        let is_there = self.checks().any(|line| line["id"] == id && line["result"] == result && says(line));
        assert!(is_there, "no {result} for {id} with {words:?} in {:#}", self.0);
        self
    }

    #[track_caller]
    fn visit(&self, is_proven: bool, stopped_by: Option<&str>) -> &Self {
        let visit = &self.0["visits"][0];
        assert_eq!((&visit["proven"], visit["stopped_by"].as_str()), (&json!(is_proven), stopped_by), "{:#}", self.0);
        self
    }
}

async fn rig(keys: &str) -> Rig {
    Rig::start(Wire::PLAIN, &format!("{URL}\n{keys}")).await
}

async fn control(proxy: &Proxy, command: &str) -> Value {
    let mut socket = UnixStream::connect(proxy.path("control.sock")).await.unwrap();
    write(&mut socket, format!("{command}\n")).await;
    serde_json::from_str(&read_to_close(&mut socket).await.0).unwrap()
}

async fn mark(proxy: &Proxy) -> String {
    control(proxy, "mark").await.as_str().unwrap().to_owned()
}

on_wires!(all: the_app_never_sees_a_mark);

async fn the_app_never_sees_a_mark(wire: Wire) {
    let rig = Rig::start(wire, "pass_headers = 'Door*'").await;
    rig.seen(&[(MARK, "made up"), (MARK, "twice"), ("doorstep_verify", "1")]).await.lacks(&[MARK, "doorstep_verify"]);

    assert_eq!(rig.get("/", &[(MARK, "made up")]).await.get(MARK), None);
    let mark = mark(&rig.proxy).await;
    rig.seen(&[(MARK, &mark), ("x-forwarded-for", "203.0.113.9")]).await.lacks(&[MARK]);
    let arrival = json!({
        "peer": "127.0.0.1", "client": "203.0.113.9", "host": HOST, "hop": if wire.is_tls { "tls" } else { "plain" },
        "answer": { "app": "web", "status": 200, "reason": null },
    });
    assert_eq!(control(&rig.proxy, &format!("arrivals {mark}")).await, json!([arrival]));
    assert_eq!(control(&rig.proxy, &format!("arrivals {mark}")).await, Value::Null, "a mark serves once");
}

#[tokio::test]
async fn a_mark_grants_nothing_and_a_flood_of_copies_is_not_kept() {
    let rig = rig("").await;
    let (mark, other) = (mark(&rig.proxy).await, mark(&rig.proxy).await);
    assert!(mark.len() == 32 && mark != other);
    assert_eq!(
        forward(OTHER, rig.address, &format!("GET / HTTP/1.1\r\nHost: {HOST}\r\n{MARK}: {mark}\r\n\r\n")).await,
        None
    );
    for _ in 0..20 {
        rig.get("/", &[(MARK, &mark), ("host", "other.example.org")]).await.is_refusal(421, "wrong_host");
    }
    assert_eq!(control(&rig.proxy, &format!("arrivals {mark}")).await.as_array().unwrap().len(), 4);
    assert_eq!(control(&rig.proxy, &format!("arrivals {other}")).await, json!([]));
}

#[tokio::test]
async fn a_working_route_is_proven_link_by_link() {
    let rig = rig("login = 'none'").await;
    let front = Front::forwarding(rig.address);
    let report = front.verify(&rig.proxy, &[]).await;
    report.finds_only(&[]).has("this_pi", "ok", "from 127.0.0.1").has("app", "ok", "GET / gets 200");
    report.has("client_address", "note", "203.0.113.9").has("mutual_tls", "note", "plain HTTP");
    let visit = json!({
        "app": "web", "url": "http://app.example.org", "proven": true, "status": 200, "stopped_by": "nobody",
        "peer": "127.0.0.1", "client": "203.0.113.9", "hop": "plain",
    });
    assert_eq!(report.0["visits"], json!([visit]));

    let text = rig.proxy.cli(&["verify", "--via", &front.raw.address.to_string()]).await.out;
    assert!(text.starts_with("web: http://app.example.org\n"), "{text}");
    assert!(text.ends_with("Found no faults and no risks. The route to the app is proven.\n"), "{text}");

    let direct = Report::of(&rig.proxy, &["--via", &rig.address.to_string()]).await;
    direct.has("traefik", "unchecked", "doorstep itself").visit(false, Some("nobody"));
}

#[tokio::test]
async fn an_open_app_is_judged_by_what_the_settings_say_of_its_login() {
    let rig = rig("# login").await;
    let front = Front::forwarding(rig.address);
    front.verify(&rig.proxy, &[]).await.finds_only(&["anonymous_access"]).has(
        "anonymous_access",
        "risk",
        "nobody stops",
    );
    front.verify(&rig.proxy, &["--skip", "anonymous_access"]).await.finds_only(&[]);
    rig.proxy.change("# login", "login = 'app'").await;
    front.verify(&rig.proxy, &[]).await.has("anonymous_access", "unchecked", "no login shows").visit(true, None);
    rig.proxy.change("login = 'app'", "login = 'traefik'").await;
    let report = front.verify(&rig.proxy, &[]).await;
    report.has("anonymous_access", "fault", "an anonymous request arrived").visit(false, Some("nobody"));
}

#[tokio::test]
async fn the_apps_own_login_is_found_behind_its_redirects() {
    let app = RawApp::start(|mut stream, _| async move {
        let answer = match read_head(&mut stream).await.split(' ').nth(1).unwrap_or_default() {
            "/" => "302 Found\r\nLocation: http://app.example.org/lab/",
            "/lab/" => "302 Found\r\nLocation: enter?token=secret",
            _ => "200 OK\r\n\r\n<input type=password>",
        };
        let _ = stream.write_all(format!("HTTP/1.1 {answer}\r\n\r\n").as_bytes()).await;
    });
    let rig = Rig::before(Wire::PLAIN, app.address, URL).await;
    let report = Front::forwarding(rig.address).verify(&rig.proxy, &[]).await;
    report.finds_only(&[]).has("anonymous_access", "note", "GET /lab/enter gets 200").visit(true, Some("app"));
    assert!(!report.0.to_string().contains("secret"));
}

#[tokio::test]
async fn doorsteps_own_login_is_told_from_one_in_front() {
    let mut rig = Rig::prepare(Wire::PLAIN, &format!("{URL}\nauth.users_file = 'users'"));
    // The password is "secret".
    rig.proxy.write("users", "ann:$2y$04$BeCxxkm//v7TX68FqcXdv.g9R79pZYiPIGfOtgCUGmykRlrexrXB.\n");
    rig.proxy.launch(|_| {}).await;
    let front = Front::forwarding(rig.address);
    let report = front.verify(&rig.proxy, &[]).await;
    report.finds_only(&[]).has("this_pi", "ok", "").has("app", "unchecked", "-H").visit(false, Some("doorstep"));
    assert_eq!(rig.app.begun(), 0);
    let report = front.verify(&rig.proxy, &["-H", "Authorization: Basic YW5uOnNlY3JldA=="]).await;
    report.finds_only(&[]).has("anonymous_access", "ok", "doorstep's login").visit(true, Some("doorstep"));
    let report = front.verify(&rig.proxy, &["-H", "Authorization: Basic YW5uOm5v"]).await;
    report.has("app", "unchecked", "refused the credential").visit(false, Some("doorstep"));
    rig.app.raw.stop().await;
    front.verify(&rig.proxy, &[]).await.finds_only(&["app"]);
}

#[tokio::test]
async fn a_route_is_not_proven_while_the_app_refuses_the_credential() {
    let app = RawApp::start(|mut stream, _| async move {
        let answer = if read_head(&mut stream).await.contains("YW5uOnNlY3JldA==") { "200 OK\r\n\r\n" } else { DENIED };
        let _ = stream.write_all(format!("HTTP/1.1 {answer}").as_bytes()).await;
    });
    for passes in [false, true] {
        let address = free_address();
        let mut proxy = Proxy::prepare(&format!(
            "allow = '{NODE}'\n[apps.web]\nlisten = '{address}'\nupstream = '{}'\n{URL}\n\
             auth.users_file = 'users'\nauth.pass_password = {passes}",
            app.address
        ));
        proxy.write("users", "ann:$2y$04$BeCxxkm//v7TX68FqcXdv.g9R79pZYiPIGfOtgCUGmykRlrexrXB.\n");
        proxy.launch(|_| {}).await;
        let report = Front::forwarding(address).verify(&proxy, &["-H", "Authorization: Basic YW5uOnNlY3JldA=="]).await;
        let (result, words) = if passes { ("ok", "200") } else { ("unchecked", "auth.pass_password") };
        report.has("app", result, words).visit(passes, Some("doorstep"));
    }
}

#[tokio::test]
async fn a_forward_auth_service_counts_as_doorsteps_login_and_never_sees_the_mark() {
    let service = App::start(false);
    let rig = rig(&format!("auth.forward = 'http://{}/status/401'", service.raw.address)).await;
    let front = Front::forwarding(rig.address);
    front.verify(&rig.proxy, &[]).await.finds_only(&[]).visit(false, Some("doorstep"));
    service.take_seen().await.lacks(&[MARK]);
    rig.proxy.change("/401", "/200").await;
    front.verify(&rig.proxy, &[]).await.has("anonymous_access", "risk", "passed auth.forward");
    rig.proxy.change(&service.raw.address.to_string(), &free_address().to_string()).await;
    front.verify(&rig.proxy, &[]).await.has("this_pi", "fault", "forward-auth service");
}

#[tokio::test]
async fn a_login_in_front_leaves_the_rest_unproven_without_a_credential() {
    let rig = rig("login = 'traefik'").await;
    let front = Front::start(rig.address, |head, _| match head.contains("Cookie: id=right") {
        true => Turn::Forward(NODE),
        false => Turn::Answer(DENIED),
    });
    for flags in [&[][..], &["-H", "Cookie: id=wrong"]] {
        let report = front.verify(&rig.proxy, flags).await;
        report.finds_only(&[]).has("this_pi", "unchecked", "stopped before this Pi").visit(false, Some("front"));
        assert!(report.checks().all(|line| line["result"] != "ok"), "{:#}", report.0);
    }
    rig.proxy.write("credential", "\u{FEFF}# From the browser\r\n\r\nCookie:  id=right \r\n");
    let report = front.verify(&rig.proxy, &["-H", &format!("@{}", rig.proxy.path("credential").display())]).await;
    report.finds_only(&[]).has("anonymous_access", "ok", "Traefik stops").visit(true, Some("front"));
}

#[tokio::test]
async fn a_credential_goes_to_no_other_origin() {
    let rig = rig("login = 'traefik'").await;
    let front =
        Front::start(rig.address, |_, _| Turn::Answer("302 Found\r\nLocation: http://sso.example.org/?x=y\r\n\r\n"));
    front.verify(&rig.proxy, &["-H", "Cookie: id=1"]).await.has("traefik", "note", "to http://sso.example.org/");
    let [first, second] = &front.heads()[..] else { panic!("{:?}", front.heads()) };
    assert!(!first.contains("id=1") && second.contains("id=1") && second.contains("Host: app.example.org"));

    let second_app =
        format!("[apps.b]\nlisten = '{}'\nupstream = 'echo'\npublic_url = 'http://b.example.org'", free_address());
    rig.proxy.write("doorstep.toml", rig.proxy.settings() + &second_app);
    let via = front.raw.address.to_string();
    rig.proxy.cli(&["verify", "--via", &via, "-H", "Cookie: id=1"]).await.fails(2, &["several apps", "--app"]);
    front.verify(&rig.proxy, &["--app", "b"]).await.has("settings", "fault", "does not serve this app");
}

#[tokio::test]
async fn bad_flags_are_refused_without_showing_the_secret() {
    let proxy = Rig::prepare(Wire::PLAIN, URL).proxy;
    for header in
        ["hunter2", "Coo kie: hunter2", "Cookie: hunter2\r\nA: b", "Host: hunter2", "Cookie:", "@/no/such/file"]
    {
        let output = proxy.cli(&["verify", "--via", "127.0.0.1:1", "-H", header]).await;
        assert!(output.code == 2 && !output.err.contains("hunter2"), "{output:?}");
    }
    proxy.cli(&["verify", "--via", "traefik:443"]).await.fails(2, &["IP address"]);
    proxy.cli(&["verify", "--via", "127.0.0.1:1", "--cacert", "/no/such/file"]).await.fails(2, &["/no/such/file"]);
}

#[tokio::test]
async fn each_broken_link_is_named() {
    let mut rig = rig("login = 'none'").await;
    type Case = (fn(&str, usize) -> Turn, &'static str, &'static str);
    let cases: [Case; 8] = [
        (|_, _| Turn::Mirror, "app", "a different response"),
        (|_, _| Turn::Answer("404 Not Found\r\n\r\n404 page not found\n"), "traefik", "no route"),
        (|_, _| Turn::Answer("503 Unavailable\r\n\r\nno available server\n"), "traefik", "no endpoint"),
        (|_, _| Turn::Forward(OTHER), "this_pi", "refused 127.0.0.2"),
        (|_, _| Turn::Answer("504 Gateway Timeout\r\n\r\n"), "this_pi", "nothing arrived at 127."),
        (|_, _| Turn::Answer("200 OK\r\n\r\n<title>\x1b[2Jold</title>"), "this_pi", "something else answers"),
        (|_, _| Turn::Answer("404 Not Found\r\n\r\nNo such note"), "this_pi", "something else answers"),
        (|_, number| if number == 1 { Turn::Answer(DENIED) } else { Turn::Forward(NODE) }, "this_pi", "only some"),
    ];
    for (decide, id, words) in cases {
        let report = Front::start(rig.address, decide).verify(&rig.proxy, &[]).await;
        report.finds_only(&[id]).has(id, "fault", words);
        assert_eq!(report.0["visits"][0]["proven"], false);
        let (text, slice_only) = (report.0.to_string(), "| kubectl apply -l kubernetes.io/service-name -f -");
        assert_eq!(text.contains(slice_only), words.starts_with("nothing arrived"), "{text}");
        let rest = text.replace(slice_only, "");
        assert!(!rest.contains("kubectl apply"), "that could drop a login which flags gave the route");
    }
    let closed = Report::of(&rig.proxy, &["--via", &free_address().to_string()]).await;
    closed.finds_only(&["traefik"]).has("traefik", "fault", "cannot connect").has("app", "unchecked", "unproven");

    rig.app.raw.stop().await;
    let report = Front::forwarding(rig.address).verify(&rig.proxy, &[]).await;
    report.finds_only(&["app"]).has("this_pi", "ok", "").has("app", "fault", "does not accept connections");
}

#[tokio::test]
async fn a_route_to_another_apps_port_is_a_fault() {
    let other = free_address();
    let rig = Rig::start(Wire::PLAIN, &format!("[apps.b]\nlisten = '{other}'\nupstream = 'echo'\n---{URL}")).await;
    let front = Front::forwarding(other);
    front.verify(&rig.proxy, &["--app", "web"]).await.finds_only(&["this_pi"]).has(
        "this_pi",
        "fault",
        "went to the app b",
    );
    front.verify(&rig.proxy, &["--app", "b"]).await.has("settings", "unchecked", "no public_url").visit(false, None);
    rig.proxy.change("upstream = 'echo'", "upstream = 'echo'\npublic_url = 'http://b.example.org'").await;
    front.verify(&rig.proxy, &["--app", "web"]).await.has("this_pi", "fault", "421");
}

#[tokio::test]
async fn on_a_shared_listener_the_chosen_app_and_both_kinds_of_refusal_show() {
    let address = free_address();
    let app = |name, url, allow| {
        format!("[apps.{name}]\nupstream = 'echo'\nlogin = 'none'\npublic_url = '{url}'\nallow = '{allow}'\n")
    };
    let apps = app("a", "http://app.example.org", NODE) + &app("b", "http://app.example.org/b", OTHER);
    let proxy = Proxy::start(&format!("[defaults]\nlisten = '{address}'\n{apps}")).await;
    let from_other = Front::start(address, |_, _| Turn::Forward(OTHER));
    from_other.verify(&proxy, &["--app", "b"]).await.finds_only(&[]).visit(true, Some("nobody"));
    assert!(from_other.heads()[0].starts_with("GET /b/ "));
    from_other.verify(&proxy, &["--app", "a"]).await.has("this_pi", "fault", "refused 127.0.0.2").visit(false, None);
    let from_stranger = Front::start(address, |_, _| Turn::Forward([127, 0, 0, 3].into()));
    from_stranger.verify(&proxy, &["--app", "b"]).await.has("this_pi", "fault", "refused 127.0.0.3");
}

#[tokio::test]
async fn the_certificate_must_be_trusted_and_for_the_name() {
    let mut rig =
        Rig::prepare(Wire::named("http1_tls"), "login = 'none'\npublic_url = 'https://pi.test, https://other.test'");
    rig.proxy.launch(|_| {}).await;
    let (via, ca, foreign) = (rig.address.to_string(), rig.proxy.path("ca.crt"), rig.proxy.path("foreign.crt"));
    let report = Report::of(&rig.proxy, &["--via", &via, "--cacert", ca.to_str().unwrap()]).await;
    report.has("certificate", "ok", "trusted for pi.test").has("mutual_tls", "note", "no client certificate");
    report.finds_only(&["certificate"]).has("certificate", "fault", "other.test");

    let mut by_the_system = rig.proxy.command(&["verify", "--json", "--via", &via]);
    by_the_system.env("SSL_CERT_FILE", &ca);
    let output = tokio::task::spawn_blocking(move || run(&mut by_the_system)).await.unwrap();
    Report(output.json()).has("certificate", "ok", "trusted for pi.test");

    rig.proxy.write("foreign.crt", Pki::new().ca());
    let before = rig.app.begun();
    let report = Report::of(&rig.proxy, &["--via", &via, "--cacert", foreign.to_str().unwrap()]).await;
    report.finds_only(&["certificate", "certificate"]);
    assert_eq!(rig.app.begun(), before);
}

#[tokio::test]
async fn a_tcp_app_is_never_called_proven() {
    let app = RawApp::echoing();
    let rig = Rig::before(Wire::PLAIN, app.address, "mode = 'tcp'").await;
    Report::of(&rig.proxy, &[]).await.has("settings", "unchecked", "--via");
    let report = Report::of(&rig.proxy, &["--via", &rig.address.to_string()]).await;
    report.finds_only(&[]).has("this_pi", "unchecked", "a connection arrived").visit(false, None);
    rig.proxy.change("allow = '127.0.0.1'", "allow = '127.0.0.2'").await;
    Report::of(&rig.proxy, &["--via", &rig.address.to_string()]).await.has("this_pi", "fault", "refused 127.0.0.1");
}

#[tokio::test]
async fn an_absent_or_older_proxy_is_named_before_any_request() {
    let proxy = Rig::prepare(Wire::PLAIN, URL).proxy;
    let front = RawApp::echoing();
    let flags = ["verify", "--via", &front.address.to_string()];
    proxy.cli(&flags).await.fails(1, &["needs the running proxy", "no doorstep is running"]);

    let older = UnixListener::bind(proxy.path("control.sock")).unwrap();
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = older.accept().await {
            let mut command = [0; 64];
            let length = stream.read(&mut command).await.unwrap();
            if &command[..length] == b"status\n" {
                write(&mut stream, r#"{"version": "0.1.0", "pid": 7}"#).await;
            }
        }
    });
    for command in [&flags[..], &["status"]] {
        proxy.cli(command).await.fails(1, &["another version", "restart the service"]);
    }
    assert_eq!(front.connections(), 0);
}

#[tokio::test]
async fn away_from_the_pi_nothing_is_proven_but_a_dead_pi_and_a_lost_login_show() {
    let rig = rig("login = 'traefik'").await;
    type Case = (fn(&str, usize) -> Turn, &'static [&'static str], &'static str, &'static str, &'static str);
    let cases: [Case; 4] = [
        (|_, _| Turn::Answer(DENIED), &[], "this_pi", "unchecked", "while the Pi is off"),
        (|_, _| Turn::Answer("504 Gateway Timeout\r\n\r\n"), &["this_pi"], "this_pi", "fault", "may be off"),
        (
            |_, _| Turn::Answer("404 Not Found\r\n\r\n404 page not found\n"),
            &["traefik"],
            "traefik",
            "fault",
            "no route",
        ),
        (|_, _| Turn::Forward(NODE), &["anonymous_access"], "anonymous_access", "fault", "stale route"),
    ];
    for (decide, findings, id, result, words) in cases {
        let front = Front::start(rig.address, decide);
        let report = front.verify(&rig.proxy, &["--remote"]).await;
        report.finds_only(findings).has(id, result, words).has("settings", "note", "not running on the Pi");
        assert!(report.0["visits"][0]["proven"] == false && !front.heads()[0].contains(&format!("{MARK}:")));
    }
}
