//! What only the running proxy can tell.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use crate::{Setup, free_address, mock};

pub struct Proxy {
    child: Child,
    address: String,
}

impl Proxy {
    pub fn start(setup: &Setup, address: impl ToString) -> Self {
        let child = setup.command("run").stderr(Stdio::null()).spawn().unwrap();
        let (proxy, start) = (Self { child, address: address.to_string() }, Instant::now());
        while !setup.command("health").output().unwrap().status.success() {
            assert!(start.elapsed() < Duration::from_secs(60), "the proxy did not start");
            std::thread::sleep(Duration::from_millis(20));
        }
        proxy
    }

    /// Returns once the proxy has closed the connection.
    pub fn visit(&self, host: &str, client: &str) {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        let request =
            format!("GET / HTTP/1.1\r\nHost: {host}\r\nX-Forwarded-For: {client}\r\nConnection: close\r\n\r\n");
        let _ = stream.write_all(request.as_bytes()).and_then(|()| stream.read_to_end(&mut Vec::new()));
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

#[test]
fn the_proxys_own_listener_is_not_taken_and_nothing_passes_without_the_proxy() {
    let setup = Setup::new(mock::healthy());
    let report = setup.doctor();
    report.has("proxy_running", "note", "no doorstep is running");
    report.has("refused_peers", "unchecked", "running proxy").has("client_addresses", "unchecked", "running proxy");

    let _proxy = Proxy::start(&setup, setup.flag("listen"));
    for _ in 0..2 {
        setup.doctor().finds_only(&[]).has("listen_address", "ok", "doorstep listens").has("refused_peers", "ok", "");
    }
    let on_another_socket = Setup::new("echo").with("listen", setup.flag("listen")).doctor();
    on_another_socket.finds_only(&[]).has("proxy_running", "unchecked", "the same --control-socket");
    setup.with("listen", free_address()).doctor().has("listen_address", "fault", "doorstep reload");
}

#[test]
fn a_refused_peer_comes_with_a_line_that_admits_it() {
    let (listen, app) = (free_address(), mock::healthy());
    let settings = |allow: &str| format!("{allow}\n[apps.web]\nlisten = '{listen}'\nupstream = '{app}'\n");
    let setup = Setup::new(app).with_file(&settings("allow = '192.0.2.0/28'"));
    let proxy = Proxy::start(&setup, listen);
    proxy.visit("app.example.org", "203.0.113.1");
    let line = "allow = [\"192.0.2.0/28\", \"127.0.0.1\"]";
    setup.doctor().finds_only(&["refused_peers"]).has("refused_peers", "risk", line).has(
        "refused_peers",
        "risk",
        "Caution",
    );

    let setup = setup.with_file(&settings(line));
    assert!(setup.command("reload").output().unwrap().status.success());
    proxy.visit("app.example.org", "203.0.113.1");
    let report = setup.doctor();
    report.finds_only(&[]).has("refused_peers", "note", "now on the list").has("client_addresses", "ok", "203.0.113.1");

    let setup = setup.with_file("broken");
    assert!(!setup.command("reload").output().unwrap().status.success());
    setup.with_file(&settings(line)).doctor().has("proxy_running", "fault", "last reload failed");
}

#[test]
fn settings_that_the_proxy_has_not_taken_up_are_a_fault() {
    let (listen, app) = (free_address(), mock::healthy());
    let settings = |app| format!("allow = '127.0.0.1'\n[apps.web]\nlisten = '{listen}'\nupstream = '{app}'\n");
    let setup = Setup::new(app).with_file(&settings(free_address()));
    let _proxy = Proxy::start(&setup, listen);
    let setup = setup.with_file(&settings(app));
    let report = setup.doctor();
    report.has("proxy_running", "fault", "apps.web.upstream").has("upstream_up", "fault", "running proxy forwards to");
    assert!(setup.command("reload").output().unwrap().status.success());
    setup.doctor().finds_only(&[]);
}

#[test]
fn visitors_who_all_have_one_private_address_are_a_risk() {
    let setup = Setup::new(mock::healthy());
    let proxy = Proxy::start(&setup, setup.flag("listen"));
    proxy.visit("app.example.org", "10.42.0.1");
    setup.doctor().has("client_addresses", "unchecked", "too few");
    (0..9).for_each(|_| proxy.visit("app.example.org", "10.42.0.1"));
    setup.doctor().has("client_addresses", "risk", "externalTrafficPolicy: Local");
    proxy.visit("app.example.org", "192.168.1.20");
    proxy.visit("other.example.org", "192.168.1.20");
    setup.doctor().finds_only(&[]).has("client_addresses", "ok", "2 different").has(
        "refused_requests",
        "note",
        "1 wrong_host",
    );
}

#[test]
fn visitors_who_all_have_the_addresses_of_nodes_do_not_pass() {
    let setup = Setup::new(mock::healthy()).with("allow", "127.0.0.1,192.0.2.10");
    let proxy = Proxy::start(&setup, setup.flag("listen"));
    for client in ["192.0.2.10", "10.42.0.1", "10.42.1.0"] {
        proxy.visit("app.example.org", client);
        setup.doctor().has("client_addresses", "unchecked", client).has(
            "refused_peers",
            "ok",
            "since doorstep started",
        );
    }
}

#[test]
fn a_login_guards_nothing_until_the_proxy_has_it() {
    let (listen, app) = (free_address(), mock::app(|_| mock::status(200)));
    let settings = format!("allow = '127.0.0.1'\n[apps.web]\nlisten = '{listen}'\nupstream = '{app}'\n");
    let setup = Setup::new(app).with_file(&settings);
    let _proxy = Proxy::start(&setup, listen);
    let setup = setup.with_file(&format!(
        "{settings}auth.forward = 'http://{}/auth'\nauth.signin_url = 'https://sso.example.org/'",
        mock::healthy()
    ));
    setup.doctor().has("anonymous_access", "risk", "doorstep reload");
    assert!(setup.command("reload").output().unwrap().status.success());
    setup.doctor().finds_only(&[]).has("anonymous_access", "ok", "auth.forward");
    let setup = setup.with_file(&settings);
    assert!(setup.command("reload").output().unwrap().status.success());
    let by_flag = setup.with("auth-forward", format!("http://{}/auth", mock::healthy()));
    by_flag.doctor().has("anonymous_access", "risk", "the running proxy does not have");
}

#[test]
fn a_control_socket_that_gives_no_answer_is_a_fault() {
    let setup = Setup::new("echo");
    let socket = std::os::unix::net::UnixListener::bind(setup.path("control")).unwrap();
    std::thread::spawn(move || drop(socket.accept()));
    setup.doctor().finds_only(&["proxy_running"]);
}
