//! HTTP as it is on the wire: ambiguous requests, old clients, and apps that answer badly.

use crate::support::*;

on_wires!([http1, http1_tls]:
    ambiguous_requests_reach_no_app_and_disturb_nobody,
    length_with_chunking_gets_one_framing_and_a_close,
    a_bad_chunk_aborts_the_request,
    http_1_0_and_other_old_forms_work,
    pipelined_requests_are_answered_in_order,
    a_long_head_may_come_in_pieces,
    a_last_answer_survives_stray_bytes_and_ends_the_connection,
    a_client_that_leaves_while_nobody_reads_is_noticed,
    a_cut_answer_to_http_1_0_ends_in_a_reset,
);
on_wires!([http1, http1_tls, http2, http2_tls]: the_head_has_limits, a_bad_answer_is_a_502_or_an_error);
on_wires!([http2, http2_tls]: http2_has_its_own_ambiguities);

async fn ambiguous_requests_reach_no_app_and_disturb_nobody(wire: Wire) {
    let rig = Rig::start(wire, "").await;
    let mut bystander = rig.stream().await;
    let table = [
        ("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab", 400),
        ("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: +1\r\n\r\na", 400),
        ("GET / HTTP/1.1\r\nHost: a\r\nHost: a\r\n\r\n", 400),
        ("GET / HTTP/1.1\r\n\r\n", 400),
        ("GET http://a/ HTTP/1.1\r\n\r\n", 400),
        ("GET / HTTP/1.1\r\nHost: \r\n\r\n", 400),
        ("GET / HTTP/1.1\r\nHost: a b\r\n\r\n", 400),
        ("GET / HTTP/1.1\r\nHost: u@a\r\n\r\n", 400),
        ("GET / HTTP/1.1\r\nHost: a\r\nX: b\r\n folded\r\n\r\n", 400),
        ("GET / HTTP/1.1\r\nHost: a\r\nX : b\r\n\r\n", 400),
        ("GET /<b> HTTP/1.1\r\nHost: a\r\n\r\n", 400),
        ("GET * HTTP/1.1\r\nHost: a\r\n\r\n", 400),
        ("GET a:80 HTTP/1.1\r\nHost: a\r\n\r\n", 400),
        ("POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: gzip\r\n\r\n", 400),
        ("POST / HTTP/1.0\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", 400),
        ("POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n", 501),
        ("POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: x\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", 501),
        ("CONNECT a:22 HTTP/1.1\r\nHost: a:22\r\n\r\nGET / HTTP/1.1\r\nHost: a\r\n\r\n", 405),
        ("\x16\x03\x01\x02\0\x01\0\x01", 400),
        ("PROXY TCP4 203.0.113.7 192.0.2.2 1 2\r\nGET / HTTP/1.1\r\nHost: a\r\n\r\n", 400),
    ];
    for (request, status) in table {
        assert_eq!(status_of(&rig.ask(request).await), status, "{request:?}");
    }
    assert_eq!(rig.app.raw.connections(), 0);
    assert_eq!(status_of(&ask(&mut bystander, GET).await), 200);
    rig.proxy.await_log("the peer speaks TLS, but tls.cert is not set").await;
    rig.proxy.await_log("but proxy_protocol is off").await;
}

async fn length_with_chunking_gets_one_framing_and_a_close(wire: Wire) {
    let rig = Rig::start(wire, "").await;
    let mut stream = rig.stream().await;
    let both =
        "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 3\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n\r\n";
    assert_eq!(status_of(&ask(&mut stream, format!("{both}{GET}")).await), 200);
    assert_closed_silently(&mut stream).await;
    let seen = rig.app.take_seen().await;
    seen.lacks(&["content-length"]);
    assert_eq!((seen.body.length, rig.app.begun()), (1, 1));
}

async fn a_bad_chunk_aborts_the_request(wire: Wire) {
    let rig = Rig::start(wire, "").await;
    let mut stream = rig.stream().await;
    write(&mut stream, "POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n").await;
    rig.app.await_open(1).await;
    assert_eq!(status_of(&ask(&mut stream, format!("zz\r\n0\r\n\r\n{GET}")).await), 400);
    assert_closed_silently(&mut stream).await;
    assert_eq!((rig.app.take_seen().await.trailers, rig.app.begun()), (None, 1));
}

async fn http_1_0_and_other_old_forms_work(wire: Wire) {
    let rig = Rig::start(wire, "").await;
    let mut stream = rig.stream().await;
    write(&mut stream, "GET /chunks/5/0 HTTP/1.0\r\n\r\n").await;
    let (answer, end) = read_to_close(&mut stream).await;
    assert!(answer.starts_with("HTTP/1.0 200") && !answer.contains("chunked") && end.is_ok(), "{answer} {end:?}");
    rig.app.take_seen().await.has(&[("host", &rig.address.to_string())]);

    let mut stream = rig.stream().await;
    for _ in 0..2 {
        assert_eq!(status_of(&ask(&mut stream, "GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n").await), 200);
    }
    for (line, target, host) in [("GET http://b/c?d", "/c?d", "b"), ("GET http://b", "/", "b"), ("OPTIONS *", "*", "a")]
    {
        ask(&mut stream, format!("{line} HTTP/1.1\r\nHost: a\r\n\r\n")).await;
        let seen = rig.app.take_seen().await;
        assert_eq!((seen.target.as_str(), seen.get("host").unwrap().as_str()), (target, host));
    }
    let expecting = "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\nExpect: 100-continue\r\n\r\n";
    assert_eq!(status_of(&ask(&mut stream, expecting).await), 100);
    assert_eq!(status_of(&ask(&mut stream, "ab").await), 200);
}

async fn pipelined_requests_are_answered_in_order(wire: Wire) {
    let rig = Rig::start(wire, "").await;
    let mut stream = rig.stream().await;
    // The proxy refuses a run of these without ever waiting, which makes hyper yield.
    let statuses = || (200..204).chain([400; 500]).chain([200]);
    let request = |status| match status {
        400 => format!("GET / HTTP/1.1\r\nX: {}\r\n\r\n", "a".repeat(487)),
        _ => GET.replace("/ ", &format!("/status/{status} ")),
    };
    let (mut from, mut to) = tokio::io::split(&mut stream);
    let all: String = std::iter::once("\r\n\r\n".to_owned()).chain(statuses().map(request)).collect();
    let mut answers = tokio::io::join(&mut from, tokio::io::sink());
    let (written, ()) = tokio::join!(async { to.write_all(all.as_bytes()).await.and(to.flush().await) }, async {
        for status in statuses() {
            assert_eq!(status_of(&ask(&mut answers, "").await), status);
        }
    });
    written.unwrap();
}

async fn a_cut_answer_to_http_1_0_ends_in_a_reset(wire: Wire) {
    let rig = Rig::start(wire, "").await;
    let mut stream = rig.stream().await;
    assert_eq!(status_of(&ask(&mut stream, "GET /cut HTTP/1.0\r\n\r\n").await), 200);
    rig.app.release();
    assert!(read_to_close(&mut stream).await.1.is_err());
}

async fn the_head_has_limits(wire: Wire) {
    let rig = Rig::start(wire, "").await;
    let names: Vec<_> = (0..1000).map(|number| format!("x-{number}")).collect();
    let many: Vec<_> = names.iter().map(|name| (name.as_str(), "a")).collect();
    // With Host, 999 make 1,000.
    assert_eq!(rig.get("/", &many[..999]).await.status, 200);
    assert_eq!(rig.get("/", &many).await.status, 431);
    for (size, status) in [(65_400, 200), (65_536, 431), (100_000, 431)] {
        assert_eq!(rig.get("/", &[("x-large", &"a".repeat(size))]).await.status, status, "{size}");
    }
    assert_eq!(rig.app.begun(), 2);
}

async fn a_bad_answer_is_a_502_or_an_error(wire: Wire) {
    let table = [
        ("", Err("closed")),
        ("SSH-2.0-OpenSSH\r\n\r\n", Err("protocol")),
        ("HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: upgrade\r\n\r\n", Err("protocol")),
        ("HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab", Err("protocol")),
        ("HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n", Err("protocol")),
        ("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nshort", Ok(None)),
        ("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n", Ok(None)),
        ("HTTP/1.1 200 OK\r\nContent-Length: 2, 2\r\n\r\nok", Ok(Some("ok"))),
        (
            "HTTP/1.1 200 OK\r\nContent-Length: 9\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n",
            Ok(Some("ok")),
        ),
        (
            "HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok",
            Ok(Some("ok")),
        ),
        ("HTTP/1.0 200 OK\r\n\r\nok", Ok(Some("ok"))),
    ];
    let app = RawApp::start(move |mut stream, number| async move {
        read_head(&mut stream).await;
        write(&mut stream, table[number].0).await;
    });
    let rig = Rig::before(wire, app.address, "").await;
    for (answer, expected) in table {
        let reply = rig.client().await.fetch("GET /", &[], Body::none()).await;
        match expected {
            Err(reason) => reply.unwrap().is_refusal(502, reason),
            Ok(text) => assert_eq!(reply.ok().map(|reply| reply.text).as_deref(), text, "{answer:?}"),
        }
    }
}

async fn http2_has_its_own_ambiguities(wire: Wire) {
    let rig = Rig::start(wire, "").await;
    let (mut sender, connection) = h2::client::handshake(rig.stream().await).await.unwrap();
    tokio::spawn(connection);
    let table: [(&str, &str, Fields, u16); 4] = [
        ("GET", "http://a/", &[("host", "b")], 400),
        ("GET", "http://u@a/", &[], 400),
        ("POST", "http://a/", &[("content-length", "1"), ("content-length", "2")], 400),
        ("CONNECT", "a:22", &[], 405),
    ];
    for (method, uri, fields, status) in table {
        let mut request = http::Request::builder().method(method).uri(uri).body(()).unwrap();
        *request.headers_mut() = header_map(fields);
        let (response, _body) = sender.send_request(request, false).unwrap();
        // A reset stream is a refusal too.
        let answer = within("an answer", response).await.map(|response| response.status().as_u16());
        assert!(answer.as_ref().map_or_else(h2::Error::is_reset, |&got| got == status), "{uri} {fields:?}: {answer:?}");
    }
    assert_eq!(rig.app.raw.connections(), 0);
}

async fn a_client_that_leaves_while_nobody_reads_is_noticed(wire: Wire) {
    let deaf = RawApp::start(|stream, _| async move {
        let _held = stream;
        std::future::pending().await
    });
    let rig = Rig::before(wire, deaf.address, "").await;
    let mut stray = rig.stream().await;
    write(&mut stray, format!("{GET}\r\n")).await;
    let tcp = connect(NODE, rig.address).await;
    socket2::SockRef::from(&tcp).set_linger(Some(std::time::Duration::ZERO)).unwrap();
    let mut uploading: Box<dyn Io> = match &rig.dialer.tls {
        Some(tls) => Box::new(tls.secure(tcp).await.unwrap()),
        None => Box::new(tcp),
    };
    write(&mut uploading, "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 1000000000\r\n\r\n").await;
    let (chunk, stall) = (vec![0; 1 << 16], std::time::Duration::from_millis(300));
    while tokio::time::timeout(stall, uploading.write_all(&chunk)).await.is_ok() {}
    until("both to reach the app", async || deaf.connections() == 2).await;
    drop((stray, uploading));
    rig.proxy.await_count("/connections_open", 0).await;
}

#[tokio::test]
async fn a_reset_after_a_server_error_is_a_cut_even_for_a_post() {
    let app = RawApp::start(|mut stream, _| async move {
        read_head(&mut stream).await;
        stream.read_exact(&mut [0; 2]).await.unwrap();
        write(&mut stream, "HTTP/1.0 500 Oops\r\n\r\npart").await;
        reset(stream);
    });
    let rig = Rig::before(Wire::PLAIN, app.address, "").await;
    assert!(rig.client().await.fetch("POST /", &[], Body::text("ab")).await.is_err());
}

async fn a_long_head_may_come_in_pieces(wire: Wire) {
    let rig = Rig::start(wire, "header_timeout = '1m'").await;
    let (mut stream, mut sent) = (rig.stream().await, 0);
    let start = format!("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\nX: {}", "a".repeat(9000));
    let more = "a".repeat(30_000);
    let table = [(vec!["\r", "\n", "\r"], "\nb", 200), (vec!["\n"], "\nb", 200), (vec![&more], &more, 431)];
    for (pieces, last, status) in table {
        for piece in [&start[..1], &start[1..]].into_iter().chain(pieces) {
            write(&mut stream, piece).await;
            // The proxy has the piece by the time it has answered this.
            rig.proxy.status().await;
            sent += 1;
        }
        assert_eq!(status_of(&ask(&mut stream, last).await), status, "after {sent} pieces");
    }
    assert_eq!(rig.app.take_seen().await.get("x").unwrap().len(), 9000);
}

async fn a_last_answer_survives_stray_bytes_and_ends_the_connection(wire: Wire) {
    let rig = Rig::start(wire, "").await;
    for connection in ["close", "close, é"] {
        let mut stream = rig.stream().await;
        write(&mut stream, format!("GET /hold HTTP/1.1\r\nHost: a\r\nConnection: {connection}\r\n\r\n")).await;
        rig.app.await_open(1).await;
        write(&mut stream, "\r\n").await;
        rig.app.release();
        let (answer, end) = read_to_close(&mut stream).await;
        assert!(answer.ends_with("released") && end.is_ok(), "{answer} {end:?}");
    }
}
