//! Whether the app is there, where it listens, and what it speaks.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::os::unix::net::UnixListener;
use std::sync::{Arc, Mutex};

use doorstep::control::status::{AppStatus, Status};

use crate::mock::{self, response, status};
use crate::{Setup, free_address, listener};

#[test]
fn an_app_that_is_down_is_a_fault_and_nothing_about_it_passes() {
    let report = Setup::new(free_address()).doctor();
    report.finds_only(&["upstream_up"]).has("upstream_up", "fault", "Connection refused");
    for id in ["upstream_protocol", "loopback_only", "public_host", "forwarded_headers", "anonymous_access"] {
        report.has(id, "unchecked", "needs an app");
    }
    Setup::new(mock::healthy()).doctor().finds_only(&[]).has("upstream_up", "ok", "accepts connections");
}

#[test]
fn an_app_on_the_other_loopback_family_is_found() {
    let port = free_address().port();
    mock::healthy_on(TcpListener::bind(("::1", port)).unwrap());
    let remedy = format!("upstream = \"[::1]:{port}\"");
    Setup::new(format!("127.0.0.1:{port}")).doctor().has("upstream_up", "fault", &remedy);
    Setup::new(format!("[::1]:{port}")).doctor().finds_only(&[]);
    Setup::new(format!("localhost:{port}")).doctor().finds_only(&[]);
}

#[test]
fn tls_is_recognised_however_it_meets_plain_http() {
    const ALERT: &[u8] = b"\x15\x03\x03\0\x02\x02\x28";
    let go = response(400, "", "Client sent an HTTP request to an HTTPS server.");
    for to_plain in [ALERT.to_vec(), Vec::new(), go.into(), mock::redirect("https://app.example.org/").into()] {
        let app = mock::raw(listener(), move |mut stream| {
            let mut hello = [0; 4096];
            let _ = stream.read(&mut hello);
            let _ = stream.write_all(if hello[0] == 0x16 { ALERT } else { &to_plain });
        });
        Setup::new(app).doctor().finds_only(&["upstream_protocol"]).has("upstream_protocol", "fault", "speaks TLS");
    }
}

#[test]
fn another_protocol_is_a_fault_in_http_mode_and_fine_in_tcp_mode() {
    let app = mock::raw(listener(), |mut stream| {
        let _ = stream.write_all(b"SSH-2.0-Mock\r\n");
        let _ = stream.read_to_end(&mut Vec::new());
    });
    Setup::new(app).doctor().has("upstream_protocol", "fault", "it says \"SSH-2.0-Mock\"");
    Setup::new(app).with("mode", "tcp").doctor().finds_only(&[]).has("tcp_mode", "ok", "does not answer in HTTP");
    Setup::new(mock::raw(listener(), drop)).doctor().has("upstream_protocol", "fault", "closes the connection");
}

/// `tcp` mode has no `response_timeout` to shorten the wait, so the system tests have its twin.
#[test]
fn an_app_that_never_answers_does_not_hold_up_the_report() {
    let app = mock::raw(listener(), |mut stream| drop(stream.read_to_end(&mut Vec::new())));
    let report = Setup::new(app).with("response-timeout", "150ms").doctor();
    report.has("upstream_protocol", "fault", "did not respond to a GET in time");
}

#[test]
fn an_app_that_only_fails_is_a_fault() {
    let report = Setup::new(mock::app(|_| status(503))).doctor();
    report.has("upstream_protocol", "fault", "GET / gets 503").has("public_host", "unchecked", "whatever the Host");
}

#[test]
fn the_http_version_must_be_the_one_in_upstream() {
    let (old, new) = (mock::healthy(), mock::h2c());
    Setup::new(new).doctor().has("upstream_protocol", "fault", &format!("upstream = \"h2c://{new}\""));
    Setup::new(format!("h2c://{old}")).doctor().has("upstream_protocol", "fault", &format!("upstream = \"{old}\""));
    Setup::new(format!("h2c://{new}")).doctor().finds_only(&[]).has("anonymous_access", "ok", "401");
}

#[test]
fn http_in_tcp_mode_is_a_risk_and_is_probed_after_a_proxy_header() {
    let heard = Arc::new(Mutex::new(Vec::new()));
    let log = heard.clone();
    let app = mock::app(move |request| {
        log.lock().unwrap().push(request.0.clone());
        status(200)
    });
    let setup = Setup::new(app).with("mode", "tcp").with("send-proxy-protocol", "v1");
    setup.doctor().finds_only(&["tcp_mode"]).has("tcp_mode", "risk", "mode = \"http\"");
    setup.with("skip", "tcp_mode").doctor().finds_only(&[]);
    assert_eq!(*heard.lock().unwrap(), ["PROXY TCP4 203.0.113.7 127.0.0.1 40000 443\r\nGET / HTTP/1.0\r\n\r\n"]);
}

#[test]
fn the_built_in_echo_is_no_finding() {
    Setup::new("echo").doctor().finds_only(&[]).has("upstream_up", "note", "no real app");
}

/// One test, since every mock belongs to this process, and so does the socket on all addresses once it is open.
#[test]
fn listening_beyond_loopback_is_a_risk_for_unix_and_tcp_apps() {
    let setup = Setup::new("echo");
    let path = setup.path("app.sock");
    let unix = setup.with("upstream", format!("unix:{}", path.display()));
    unix.doctor().has("upstream_up", "fault", "the socket's path");
    let socket = UnixListener::bind(path).unwrap();
    std::thread::spawn(move || socket.incoming().flatten().for_each(|s| mock::answer_one(s, |_| status(401))));
    unix.doctor().finds_only(&[]).has("loopback_only", "ok", "no TCP port").has("anonymous_access", "ok", "401");
    let closed = Setup::new(mock::healthy());
    closed.doctor().has("loopback_only", "ok", "no TCP port");

    let everywhere = mock::healthy_on(TcpListener::bind("0.0.0.0:0").unwrap());
    let open = Setup::new(format!("127.0.0.1:{}", everywhere.port()));
    open.doctor().finds_only(&["loopback_only"]).has("loopback_only", "risk", &format!("listens on {everywhere}"));
    let same_port = open.with("listen", format!("127.0.0.9:{}", everywhere.port()));
    same_port.doctor().has("listen_address", "fault", "taken by the app itself");
    unix.doctor().has("loopback_only", "risk", &format!("also listens on {everywhere}"));
    closed.doctor().finds_only(&[]).has("loopback_only", "note", &everywhere.to_string());
}

#[test]
fn an_app_that_only_the_proxy_cannot_reach_is_a_fault() {
    let app = mock::healthy().to_string();
    let setup = Setup::new(&app);
    let upstream_error = Some("Permission denied".into());
    let apps = vec![AppStatus { name: "app".into(), upstream: app, upstream_error, ..AppStatus::default() }];
    let status = serde_json::json!(Status { apps, ..Status::default() });
    let control = UnixListener::bind(setup.path("control")).unwrap();
    std::thread::spawn(move || {
        for mut stream in control.incoming().flatten() {
            let _ = stream.read(&mut [0; 64]);
            let _ = stream.write_all(status.to_string().as_bytes());
        }
    });
    setup.doctor().has("upstream_up", "fault", "the running proxy cannot: Permission denied");
}
