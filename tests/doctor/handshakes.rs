//! `anonymous_access` in `tcp` mode, on odd replies. The system tests have the real servers.

use std::io::{Read, Write};
use std::sync::{Arc, Mutex};

use crate::{Setup, listener, mock};

const ID: &str = "anonymous_access";

/// An app that replies to an opening which holds `sign`, and closes on any other.
fn replying(sign: &'static [u8], reply: impl Fn(&[u8]) -> Vec<u8> + Clone + Send + 'static) -> Setup {
    let app = mock::raw(listener(), move |mut stream| {
        let mut buffer = [0; 256];
        let count = stream.read(&mut buffer).unwrap_or_default();
        if holds(&buffer[..count], sign) {
            let _ = stream.write_all(&reply(&buffer[..count]));
        }
    });
    Setup::new(app).with("mode", "tcp")
}

fn holds(bytes: &[u8], part: &[u8]) -> bool {
    bytes.windows(part.len()).any(|window| window == part)
}

/// Runs the cases side by side, since each first waits for a greeting.
fn each(sign: &'static [u8], cases: &[(&'static [u8], &str, &str)]) {
    std::thread::scope(|scope| {
        for &(reply, result, words) in cases {
            scope.spawn(move || {
                replying(sign, move |_| reply.into()).doctor().has(ID, result, words);
            });
        }
    });
}

#[test]
fn only_a_clear_reply_is_a_pass_or_a_risk() {
    let redis: &[(&[u8], _, _)] = &[
        (b"+PONG\r\n", "risk", "requirepass"),
        (b"-NOAUTH Authentication required.\r\n", "ok", "Redis refuses"),
        (b"-LOADING \x1b[2J\r\n", "unchecked", r"-LOADING \u{1b}[2J"),
    ];
    let mqtt: &[(&[u8], _, _)] = &[
        (b"\x20\x02\0\0", "risk", "allow_anonymous false"),
        (b"\x20\x02\0\x05", "ok", "the MQTT broker refuses"),
        (b"\x20\x02\0\x03", "unchecked", "the code 3"),
        (b"\x20\x02", "unchecked", "no login was tried"),
    ];
    let postgres: &[(&[u8], _, _)] = &[
        (b"R\0\0\0\x08\0\0\0\0E\0\0\0\x0eMno role\0\0", "risk", "log in as any user"),
        (b"R\0\0\0\x08\0\0\0\x03", "ok", "other users were not tried"),
        (b"E\0\0\0\x0fMno entry\0\0", "unchecked", "(\"no entry\")"),
        (b"R\xff\xff\xff\xff", "unchecked", "no login was tried"),
        (b"R\0\0\0\0", "unchecked", "no login was tried"),
    ];
    std::thread::scope(|scope| {
        scope.spawn(|| each(b"PING", redis));
        scope.spawn(|| each(b"MQTT", mqtt));
        scope.spawn(|| each(b"user\0postgres", postgres));
    });
}

#[test]
fn a_handshake_follows_the_proxy_header_and_no_statement_quiets_it() {
    let heard = Arc::new(Mutex::new(Vec::new()));
    let log = heard.clone();
    let setup = replying(b"PING", move |opening| {
        log.lock().unwrap().push(opening.escape_ascii().to_string());
        b"+PONG\r\n".into()
    });
    let setup = setup.with("send-proxy-protocol", "v1").with("login", "app");
    setup.doctor().finds_only(&[ID]).has("tcp_mode", "ok", "Redis does not answer in HTTP");
    setup.with("skip", "tcp_mode").doctor().has(ID, "unchecked", "nothing is sent");
    assert_eq!(*heard.lock().unwrap(), [r"PROXY TCP4 203.0.113.7 127.0.0.1 40000 443\r\n*1\r\n$4\r\nPING\r\n"]);
}

#[test]
fn an_app_that_only_closes_passes_nothing() {
    let setup = Setup::new(mock::raw(listener(), drop)).with("mode", "tcp");
    setup.doctor().has("tcp_mode", "unchecked", "closes on a GET").has(ID, "unchecked", "ask loopback for a password");
    setup.with("login", "app").doctor().has(ID, "unchecked", "could not be confirmed");
}
