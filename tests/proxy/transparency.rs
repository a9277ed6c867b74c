//! What works behind Traefik alone works through the proxy. `tests/system/test_differential.py` compares the two.

use std::time::Duration;

use tokio::sync::mpsc;

use crate::support::*;

on_wires!([http1, http1_tls, http2, http2_tls, http1_to_https]:
    a_connection_that_is_logged_in_serves_only_its_visitor,
    odd_responses_are_delivered_but_odd_framing_is_not,
    a_304_keeps_no_length,
    a_connection_is_idle_from_the_end_of_its_response,
);
on_wires!([http1, http1_tls, http1_to_https]:
    websocket_headers_keep_their_usual_spelling,
    an_upgrade_carries_its_body_first,
    the_app_decides_on_100_continue,
    interim_responses_reach_an_http1_peer,
    a_raw_query_arrives_percent_encoded,
);
on_wires!([http1, http1_tls, http1_to_h2c]: trailers_pass_without_te);

/// An app whose connections the test drives itself, once it has their first head.
async fn driven(wire: Wire, keys: &str) -> (Rig, RawApp, mpsc::UnboundedReceiver<(String, tokio::net::TcpStream)>) {
    let (sender, arrivals) = mpsc::unbounded_channel();
    let app = RawApp::start(move |mut stream, _| {
        let sender = sender.clone();
        async move {
            let head = read_head(&mut stream).await;
            sender.send((head, stream)).unwrap();
        }
    });
    (Rig::before(wire, app.address, keys).await, app, arrivals)
}

async fn a_connection_that_is_logged_in_serves_only_its_visitor(wire: Wire) {
    // A login takes `hello` and then a name on one connection, and holds for that connection from then on.
    let app = RawApp::start(|mut stream, _| async move {
        let (mut has_hello, mut user) = (false, None);
        while let head @ [_, ..] = read_head(&mut stream).await.as_bytes() {
            let head = str::from_utf8(head).unwrap();
            match head.lines().find_map(|line| line.strip_prefix("Authorization: ")?.split(' ').nth(1)) {
                Some("hello") => has_hello = true,
                Some(name) if has_hello || name == "ticket" => user = Some(name.to_owned()),
                _ => {}
            }
            let (status, text) = user.as_deref().map_or((401, ""), |user| (200, user));
            write(&mut stream, format!("HTTP/1.1 {status} X\r\nContent-Length: {}\r\n\r\n{text}", text.len())).await;
        }
    });
    let rig = Rig::before(wire, app.address, "").await;
    let baseline = rig.proxy.descriptors();
    let user = async |client: &mut Client, address, credentials: &[(&str, &str)]| {
        let fields = [&[("x-forwarded-for", address)], credentials].concat();
        client.fetch("POST /", &fields, Body::none()).await.unwrap().text
    };
    let (mut shared, mut other) = (rig.client().await, rig.client().await);
    let (ada, bob, eve) = ("203.0.113.1", "203.0.113.2", "203.0.113.3");
    assert_eq!(user(&mut shared, ada, &[("authorization", "NTLM hello")]).await, "");
    assert_eq!(user(&mut shared, eve, &[("authorization", "NTLM eve")]).await, "");
    // The visitor's pause, which is longer than a pooled connection is trusted with a POST.
    tokio::time::sleep(Duration::from_millis(100)).await;
    assert_eq!(user(&mut shared, ada, &[("authorization", "ntlm ada")]).await, "ada");
    assert_eq!(user(&mut shared, bob, &[("authorization", "Negotiate ticket")]).await, "ticket");
    for (address, expected) in [(ada, "ada"), (bob, "ticket"), (eve, ""), ("203.0.113.4", "")] {
        assert_eq!(user(&mut shared, address, &[]).await, expected);
        assert_eq!(other.get("/", &[("x-forwarded-for", address)]).await.status, 401);
    }
    drop((shared, other));
    until("the three logins to close", async || rig.proxy.descriptors() <= baseline + 2).await;
    assert_eq!(rig.get("/", &[("x-forwarded-for", ada)]).await.status, 401);
}

async fn odd_responses_are_delivered_but_odd_framing_is_not(wire: Wire) {
    let (rig, _app, mut arrivals) = driven(wire, "").await;
    let links = format!("HTTP/1.1 200 OK\r\n{}X: a", "Link: </a>\r\n".repeat(150));
    let table = [
        ("HTTP/1.1 200 OK\r\nX: a\r\n \t b", Some("a b")),
        ("HTTP/1.1 200 OK\r\nX : a", Some("a")),
        ("HTTP/1.1 200 OK\r\nA Name: b\r\nContent-Length-Max: 1\r\nX: a", Some("a")),
        ("HTTP/1.1   200 OK\r\nX: a", Some("a")),
        ("HTTP/1.2 200 O\x01K\r\nX: a", Some("a")),
        ("HTTP/2.0 200 OK\r\nContent-Length.Orig: 1\r\nX: a", Some("a")),
        (&links, Some("a")),
        ("HTTP/1.1 200 OK\r\nContent-Length : 1", None),
        ("HTTP/1.1 200 OK\r\nContent-Length:\r\n 1", None),
        ("HTTP/1.1 200 OK\r\nContent-Length 1", None),
        ("HTTP/1.1 200 OK\r\nContent-Length: 1          \x01", None),
        ("HTTP/1.1 200 OK\r\n Content-Length: 1", None),
        ("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\ntransfer-encoding\t: chunked", None),
        ("HTTP/1.1  2000 OK", None),
        ("HTTP/1.1 200 OK\r\n<!DOCTYPE html>", None),
        ("HTTP/1.1 200 OK\r\nX: a\x01b", None),
        ("HTTP/1.1 200 OK\r\nX: a\rContent-Length: 1", None),
        ("HTTP/1.1 200 OK\r\nContent-Length: +1", None),
        ("HTTP/1.1 200 OK\r\nContent-Length: 1, x, 1", None),
        ("HTTP/1.1 200 OK\r\nContent-Length:", None),
        ("HTTP/1.0 200 OK\r\nTransfer-Encoding: chunked", None),
    ];
    for (head, expected) in table {
        let respond =
            async { write(&mut arrivals.recv().await.unwrap().1, format!("{head}\r\n\r\nContent-Length : 1")).await };
        let (reply, ()) = tokio::join!(rig.get("/", &[]), respond);
        match expected {
            Some(_) => assert_eq!((reply.get("x"), reply.text.as_str()), (expected, "Content-Length : 1"), "{head:?}"),
            None => reply.is_refusal(502, "protocol"),
        }
    }
    rig.proxy.await_log("Content-Length or Transfer-Encoding is folded or malformed").await;
}

#[tokio::test]
async fn a_response_may_come_a_byte_at_a_time() {
    let (rig, _app, mut arrivals) = driven(Wire::PLAIN, "").await;
    let response =
        "\r\nHTTP/1.2  200 OK\r\nX : a\r\nTransfer-Encoding: chunked\r\n\r\n2;b\r\nok\r\n0\r\nY: c\r\n d\r\n\r\n";
    let drip = async {
        let mut theirs = arrivals.recv().await.unwrap().1;
        for byte in response.bytes() {
            write(&mut theirs, [byte]).await;
            // The app's slowness.
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    };
    let mut client = rig.client().await;
    let (response, ()) = tokio::join!(client.send("GET /", &[], Body::none()), drip);
    let (head, mut body) = response.unwrap().into_parts();
    assert_eq!((head.status.as_u16(), head.headers["x"].to_str().unwrap()), (200, "a"));
    let (digest, trailers) = Digest::read(&mut body).await;
    assert_eq!((digest.length, trailers), (2, Some(header_map(&[("y", "c d")]))));
}

async fn a_304_keeps_no_length(wire: Wire) {
    let app = RawApp::answering("HTTP/1.1 304 Not Modified\r\nContent-Length: 900\r\n\r\n");
    let reply = Rig::before(wire, app.address, "").await.get("/", &[]).await;
    assert_eq!((reply.status, reply.get("content-length")), (304, None));
}

async fn a_connection_is_idle_from_the_end_of_its_response(wire: Wire) {
    let app = RawApp::start(|mut stream, _| async move {
        while !read_head(&mut stream).await.is_empty() {
            write(&mut stream, "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\na").await;
            tokio::time::sleep(Duration::from_millis(80)).await;
            write(&mut stream, "b").await;
        }
    });
    let rig = Rig::before(wire, app.address, "").await;
    let mut client = rig.client().await;
    client.get("/", &[]).await;
    // On a slow machine the next request may come too late for reuse, so try until one has not.
    until("a POST on a reused connection", async || {
        let before = app.connections();
        client.fetch("POST /", &[], Body::none()).await.unwrap();
        app.connections() == before
    })
    .await;
}

async fn websocket_headers_keep_their_usual_spelling(wire: Wire) {
    let (rig, _app, mut arrivals) = driven(wire, "").await;
    let names = ["Key", "Version", "Protocol", "Protocol", "Extensions"];
    let fields = names.map(|name| format!("Sec-WebSocket-{name}: a\r\n")).concat();
    let mut stream = rig.stream().await;
    write(&mut stream, UPGRADE.replace("Upgrade: ", &format!("{}upgrade: ", fields.to_lowercase()))).await;
    let head = arrivals.recv().await.unwrap().0;
    assert!(head.matches("Sec-WebSocket-").count() == 5 && head.contains("\r\nUpgrade: websocket"), "{head}");
}

async fn an_upgrade_carries_its_body_first(wire: Wire) {
    let (rig, _app, mut arrivals) = driven(wire, "").await;
    for is_switch_early in [false, true] {
        let mut stream = rig.stream().await;
        write(
            &mut stream,
            "POST / HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: tcp\r\nContent-Length: 12\r\n\r\n",
        )
        .await;
        let (head, mut theirs) = arrivals.recv().await.unwrap();
        assert!(head.contains("Upgrade: tcp"), "{head}");
        let switch = "HTTP/1.1 101 UPGRADED\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n\r\nout";
        write(&mut theirs, if is_switch_early { switch } else { "" }).await;
        write(&mut stream, "{\"Tty\":true}").await;
        theirs.read_exact(&mut [0; 12]).await.unwrap();
        write(&mut theirs, if is_switch_early { "" } else { switch }).await;
        assert_eq!(status_of(&ask(&mut stream, "in").await), 101);
        stream.shutdown().await.unwrap();
        assert_eq!(read_to_close(&mut theirs).await.0, "in");
        drop(theirs);
        assert_eq!(read_to_close(&mut stream).await.0, "out");
    }
}

async fn the_app_decides_on_100_continue(wire: Wire) {
    let (rig, _app, mut arrivals) = driven(wire, "").await;
    let table =
        [("HTTP/1.1 401 No\r\nContent-Length: 0\r\n\r\n", 401), ("HTTP/1.1 100 Continue\r\n\r\n", 100), ("", 100)];
    for (of_app, expected) in table {
        let mut stream = rig.stream().await;
        write(&mut stream, "PUT / HTTP/1.1\r\nHost: a\r\nExpect: 100-Continue\r\nContent-Length: 900000000\r\n\r\n")
            .await;
        let (head, mut theirs) = arrivals.recv().await.unwrap();
        assert!(head.contains("Expect: 100-Continue"), "{head}");
        write(&mut theirs, of_app).await;
        assert_eq!(status_of(&read_head(&mut stream).await), expected, "{of_app:?}");
        if expected == 100 {
            write(&mut stream, vec![1; 50_000]).await;
            within("the upload", theirs.read_exact(&mut vec![0; 50_000])).await.unwrap();
        } else {
            assert_closed_silently(&mut theirs).await;
        }
    }
}

async fn interim_responses_reach_an_http1_peer(wire: Wire) {
    let (rig, _app, mut arrivals) = driven(wire, "").await;
    let mut stream = rig.stream().await;
    write(&mut stream, GET).await;
    let mut theirs = arrivals.recv().await.unwrap().1;
    for interim in ["HTTP/1.1 100 Continue\r\n\r\n", "HTTP/1.1 102 Processing\r\n\r\n"] {
        write(&mut theirs, interim).await;
        assert_eq!(read_head(&mut stream).await, interim);
    }
    let hints = "HTTP/1.1 103 Early Hints\r\nLink: </a>\r\nContent-Length: 5\r\nConnection: close\r\n\r\n";
    write(&mut theirs, format!("{hints}HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")).await;
    assert_eq!(read_head(&mut stream).await, "HTTP/1.1 103 Early Hints\r\nlink: </a>\r\n\r\n");
    assert_eq!(ask(&mut stream, "").await, "HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok");
}

#[tokio::test]
async fn early_hints_are_translated_and_an_etag_is_not() {
    let keys = "public_url = 'https://app.example.org'\nhost_header = 'upstream'";
    let (rig, app, mut arrivals) = driven(Wire::PLAIN, keys).await;
    let mut stream = rig.stream().await;
    write(&mut stream, "GET / HTTP/1.1\r\nHost: app.example.org\r\n\r\n").await;
    let own = format!("http://{}/a", app.address);
    let responses = format!("HTTP/1.1 103 X\r\nLink: <{own}>\r\n\r\nHTTP/1.1 204 X\r\nETag: \"{own}\"\r\n\r\n");
    write(&mut arrivals.recv().await.unwrap().1, responses).await;
    assert!(read_head(&mut stream).await.contains("link: <https://app.example.org/a>"));
    assert!(read_head(&mut stream).await.contains(&own));
}

async fn trailers_pass_without_te(wire: Wire) {
    let rig = Rig::start(wire, "").await;
    let mut client = rig.client().await;
    for _ in 0..2 {
        // The mock app itself, like any hyper server, needs the field over HTTP/1.
        let fields: Fields = if wire.is_h2c_app { &[] } else { &[("te", "trailers")] };
        let mut response = client.send("GET /trailers", fields, Body::none()).await.unwrap();
        assert_eq!(Digest::read(response.body_mut()).await.1, Some(header_map(&[("grpc-status", "7")])));
    }
    for chunks in ["", "2\r\nok\r\n"] {
        let (rig, _app, mut arrivals) = driven(wire, "").await;
        let mut stream = rig.stream().await;
        write(&mut stream, GET.replace("\r\n\r\n", "\r\nConnection: close\r\n\r\n")).await;
        let response = format!(
            "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n{chunks}0\r\nX-Sum: 1\r\nContent-Length: 9\r\n\r\n"
        );
        write(&mut arrivals.recv().await.unwrap().1, response).await;
        read_head(&mut stream).await;
        assert_eq!(read_to_close(&mut stream).await.0, format!("{chunks}0\r\nx-sum: 1\r\n\r\n"));
    }
}

async fn a_raw_query_arrives_percent_encoded(wire: Wire) {
    let rig = Rig::start(wire, "").await;
    let mut stream = rig.stream().await;
    let table: [(&[u8], &str); 4] = [
        (b"/?query=up{job=\"pi\"}>0", "/?query=up{job=%22pi%22}%3E0"),
        (b"/a?colour=#fff&b=<", "/a?colour=%23fff&b=%3C"),
        (b"/?caf\xE9", "/?caf%E9"),
        ("/?café=%22".as_bytes(), "/?café=%22"),
    ];
    // Longer than one read, on a new connection and then on one that hyper is serving.
    for length in [5_000, 9_000, 40_000, 9_000] {
        let padding = "a".repeat(length);
        let request = format!("VERSION-CONTROL /?\"#{padding} HTTP/1.1\r\nHost: a\r\n\r\n");
        assert_eq!(status_of(&ask(&mut stream, request).await), 200);
        assert!(rig.app.take_seen().await.target == format!("/?%22%23{padding}"), "{length}");
    }
    // The body looks like such a request too, and must stay as it is.
    let body = "GET /?\" HTTP/1.1\r\n";
    for (target, expected) in table {
        let rest = format!(" HTTP/1.1\r\nHost: a\r\nContent-Length: {}\r\n\r\n", body.len());
        write(&mut stream, [b"POST ", target, rest.as_bytes()].concat()).await;
        rig.app.await_open(1).await;
        assert_eq!(status_of(&ask(&mut stream, body).await), 200);
        let seen = rig.app.take_seen().await;
        assert_eq!((seen.target.as_str(), seen.body.length), (expected, body.len() as u64));
    }
}

#[tokio::test]
async fn what_http2_cannot_carry_is_logged_with_its_cause() {
    let app = RawApp::answering("HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 204 No Content\r\n\r\n");
    let rig = Rig::before(Wire::named("http2"), app.address, "").await;
    assert_eq!(rig.get("/", &[]).await.status, 204);
    rig.proxy.await_log("dropped the app's 103").await;
    assert_eq!(rig.proxy.count("/requests_refused/rejected_by_http2").await, 0);
    for (count, byte) in [(1, b'"'), (2, 0xE9)] {
        let start = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0\0\0\x0A\x01\x05\0\0\0\x01\x82\x86\x01\x01a\x04\x03/?";
        let mut stream = rig.stream().await;
        write(&mut stream, [&start[..], &[byte]].concat()).await;
        rig.proxy.await_count("/requests_refused/rejected_by_http2", count).await;
    }
    rig.proxy.await_log("non-UTF-8 byte in its URL").await;
}

#[tokio::test]
async fn what_alpn_agreed_on_is_binding() {
    let rig = Rig::start(Wire::named("http2_tls"), "").await;
    assert_eq!(status_of(&rig.ask(GET).await), 0);
    let stream = rig.pki.client(None, "http/1.1").secure(connect(NODE, rig.address).await).await.unwrap();
    assert!(Client::over(stream, true).await.unwrap().fetch("GET /", &[], Body::none()).await.is_err());
    assert_eq!(rig.app.begun(), 0);
}

#[tokio::test]
async fn after_a_connection_login_challenge_traefik_may_speak_http1_despite_alpn() {
    let app = RawApp::start(|mut stream, _| async move {
        while !read_head(&mut stream).await.is_empty() {
            write(&mut stream, "HTTP/1.1 401 X\r\nWWW-Authenticate: Basic, NTLM\r\nContent-Length: 0\r\n\r\n").await;
        }
    });
    let rig = Rig::before(Wire::named("http2_tls"), app.address, "").await;
    assert_eq!(status_of(&rig.ask(GET).await), 0);
    assert_eq!(rig.get("/", &[]).await.status, 401);
    assert_eq!(status_of(&rig.ask(GET).await), 401);
    assert_eq!(rig.get("/", &[]).await.status, 401);
}

#[tokio::test]
async fn host_stays_as_it_was_signed_and_a_zone_is_no_part_of_an_address() {
    let rig = Rig::start(Wire::PLAIN, "public_url = 'https://app.example.org'").await;
    for (sent, expected) in
        [("app.example.org:443", None), ("App.Example.org", None), ("app.example.org:8443", Some(HOST))]
    {
        let expected = expected.unwrap_or(sent);
        rig.seen(&[("host", sent)]).await.has(&[("host", expected), ("x-forwarded-host", expected)]);
    }
    for entry in ["2001:db8::7%eth0", "[2001:db8::7%eth0]:4000", "[2001:db8::7%25eth0]"] {
        rig.seen(&[("x-forwarded-for", entry)]).await.has(&[("x-forwarded-for", "2001:db8::7")]);
    }
}

#[tokio::test]
async fn every_field_that_names_the_site_is_translated() {
    let keys = "public_url = 'https://app.example.org/app, https://b.example.org'\nhost_header = 'upstream'";
    let rig = Rig::start(Wire::PLAIN, keys).await;
    let own = rig.app.raw.address.to_string();
    let in_request = [
        ("destination", "https://app.example.org:443/a?b", "http://OWN/a?b"),
        ("destination", "https://other.example.org/a", "https://other.example.org/a"),
        (
            "if",
            "<https://app.example.org/a> (<urn:x>) <https://b.example.org/b> (<urn:y>)",
            "<http://OWN/a> (<urn:x>) <http://OWN/b> (<urn:y>)",
        ),
        (
            "referer",
            "https://other.example.org/?next=https://app.example.org/",
            "https://other.example.org/?next=https://app.example.org/",
        ),
    ];
    for (name, sent, expected) in in_request {
        rig.seen(&[(name, sent)]).await.has(&[(name, &expected.replace("OWN", &own))]);
    }
    let in_response = [
        ("set-cookie", "id=http://OWN/; domain = .127.0.0.1; Path=/", "id=http://OWN/; Domain=app.example.org; Path=/"),
        ("set-cookie", "Domain=localhost; Domain=example.org", "Domain=localhost; Domain=example.org"),
        ("content-location", "//OWN/a", "https://app.example.org/app/a"),
        ("refresh", "0;url=http://OWN/app/a", "0;url=https://app.example.org/app/a"),
        (
            "link",
            "<http://OWN/1>; rel=next, <http://OWN>; rel=up",
            "<https://app.example.org/app/1>; rel=next, <https://app.example.org/app>; rel=up",
        ),
        ("www-authenticate", "Bearer realm=\"http://OWN/token\"", "Bearer realm=\"https://app.example.org/app/token\""),
        (
            "content-security-policy",
            "connect-src ws://OWN http://OWN",
            "connect-src wss://app.example.org https://app.example.org",
        ),
        ("access-control-allow-origin", "http://OWN", "https://b.example.org"),
        ("location", "https://sso.example.org/?to=http://OWN/", "https://sso.example.org/?to=http://OWN/"),
        ("location", "http://127.0.0.1:1/", "http://127.0.0.1:1/"),
    ];
    for (name, sent, expected) in in_response {
        let line = format!("{name}: {}", sent.replace("OWN", &own));
        let reply = rig.get("/", &[("x-reply", &line), ("origin", "https://b.example.org")]).await;
        assert_eq!(reply.get(name), Some(expected.replace("OWN", &own).as_str()));
    }
}

#[test]
fn quotes_around_a_variable_make_no_difference() {
    let printed = |quote: &str| {
        let variables =
            [("DOORSTEP_LISTEN", "[::1]:1"), ("DOORSTEP_UPSTREAM", "echo"), ("DOORSTEP_ALLOW", "::1, 192.0.2.0/28")];
        let output =
            run(doorstep(&["check", "--print"])
                .envs(variables.map(|(name, text)| (name, [quote, text, quote].concat()))));
        assert_eq!(output.code, 0, "{output:?}");
        output.out
    };
    assert_eq!([printed("\""), printed("'")], [printed(""), printed("")]);
}
