//! The app's connections: reuse, retries, and an app that is down.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::support::*;

on_wires!(all_and_https: connections_to_the_app_are_reused);
on_wires!(all: a_request_waits_for_an_app_that_is_starting);
on_wires!([http1, http2]: only_requests_in_flight_fail_while_the_app_is_down);

const OK: &str = "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n";

async fn connections_to_the_app_are_reused(wire: Wire) {
    let rig = Rig::start(wire, "").await;
    for _ in 0..20 {
        assert_eq!(rig.get("/chunks/100/0", &[]).await.status, 200);
    }
    assert_eq!(rig.app.raw.connections(), 1);
}

async fn a_request_waits_for_an_app_that_is_starting(wire: Wire) {
    let mut rig = Rig::start(wire, "connect_timeout = '200ms'").await;
    rig.app.raw.stop().await;
    until("502", async || {
        rig.get("/", &[]).await.get("proxy-status").is_some_and(|s| s.contains("connection_refused"))
    })
    .await;
    rig.proxy.change("200ms", "1m").await;
    let mut client = rig.client().await;
    let (reply, ()) = tokio::join!(client.fetch("POST /", &[], Body::text("body")), async {
        // The app's slowness to start.
        tokio::time::sleep(Duration::from_millis(300)).await;
        rig.app.restart();
    });
    assert_eq!(reply.unwrap().status, 200);
    assert_eq!(rig.app.take_seen().await.body.length, 4);
}

async fn only_requests_in_flight_fail_while_the_app_is_down(wire: Wire) {
    let mut rig = Rig::start(wire, "connect_timeout = '1m'").await;
    let load = Load::start(&rig);
    load.send_more(200).await;
    rig.app.raw.stop().await;
    tokio::time::sleep(Duration::from_secs(1)).await;
    rig.app.restart();
    load.send_more(200).await;
    let failures = load.failures().await;
    println!("{} failed", failures.len());
    assert!(failures.len() <= Load::WORKERS, "{failures:#?}");
}

/// Answers the first request on a connection, and meets the second with `last_words` and a close.
fn closing_app(last_words: &'static str) -> (RawApp, Arc<Mutex<Vec<String>>>) {
    let lines = Arc::new(Mutex::new(Vec::new()));
    let seen = lines.clone();
    let app = RawApp::start(move |mut stream, _| {
        let seen = seen.clone();
        async move {
            for answer in [OK, last_words] {
                let head = read_head(&mut stream).await;
                seen.lock()
                    .unwrap()
                    .extend(head.split(" HTTP").next().filter(|line| !line.is_empty()).map(String::from));
                let _ = stream.write_all(answer.as_bytes()).await;
            }
        }
    });
    (app, lines)
}

#[tokio::test]
async fn only_a_harmless_request_that_met_silence_is_sent_again() {
    let table = [
        ("GET", "", "", 2),
        ("DELETE", "", "", 2),
        ("GET", "", "HTTP/1.", 1),
        ("POST", "", "", 1),
        ("PUT", "a", "", 1),
    ];
    for (method, body, last_words, times) in table {
        let (app, lines) = closing_app(last_words);
        let rig = Rig::before(Wire::PLAIN, app.address, "").await;
        let (mut client, line) = (rig.client().await, format!("{method} /second"));
        // On a slow machine the proxy may choose a fresh connection, which proves nothing, so try until it has not.
        until("a reused connection", async || {
            while client.get("/first", &[]).await.status != 200 {}
            lines.lock().unwrap().clear();
            let status = client.fetch(&line, &[], Body::text(body)).await.unwrap().status;
            if client.is_closed() {
                client = rig.client().await;
            }
            let arrivals = lines.lock().unwrap().iter().filter(|seen| **seen == line).count();
            assert!(arrivals <= times, "{line} arrived {arrivals} times");
            (status, arrivals) == if times == 2 { (200, 2) } else { (502, 1) }
        })
        .await;
    }
}

/// The app never closes, so only the proxy's own judgement keeps the next request off the connection.
#[tokio::test]
async fn a_connection_is_not_reused_after_a_response_that_ends_it_or_leaves_a_doubt() {
    for (response, connections) in [
        ("HTTP/1.0 200 OK\r\nConnection: keep-alive\r\nContent-Length: 0\r\n\r\n", 1),
        ("HTTP/1.0 200 OK\r\nContent-Length: 0\r\n\r\n", 2),
        ("HTTP/1.1 200 OK\r\nConnection: keep-alive, Close\r\nContent-Length: 0\r\n\r\n", 2),
        ("HTTP/1.1 200 OK\r\nContent-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", 2),
        ("HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\nHTTP/1.1 500 Stolen\r\nContent-Length: 0\r\n\r\n", 2),
    ] {
        let app = RawApp::start(move |mut stream, _| async move {
            while !read_head(&mut stream).await.is_empty() {
                write(&mut stream, response).await;
            }
        });
        let rig = Rig::before(Wire::PLAIN, app.address, "").await;
        let statuses = [rig.get("/", &[]).await.status, rig.get("/", &[]).await.status];
        assert_eq!((statuses, app.connections()), ([200; 2], connections), "{response:?}");
    }
}

#[tokio::test]
async fn a_request_is_sent_again_as_it_was() {
    let (sender, mut heads) = tokio::sync::mpsc::unbounded_channel();
    let app = RawApp::start(move |mut stream, _| {
        let sender = sender.clone();
        async move {
            for answer in [OK, ""] {
                sender.send(read_head(&mut stream).await).unwrap();
                write(&mut stream, answer).await;
            }
        }
    });
    let rig = Rig::before(Wire::PLAIN, app.address, "").await;
    for _ in 0..2 {
        assert_eq!(rig.get("/a?b", &[("x-a", "1"), ("x-a", "2")]).await.status, 200);
    }
    let first = heads.recv().await;
    assert_eq!([heads.recv().await, heads.recv().await], [first.clone(), first]);
}

#[tokio::test]
async fn a_request_on_a_fresh_connection_is_not_sent_again() {
    let app = RawApp::answering("");
    let rig = Rig::before(Wire::PLAIN, app.address, "").await;
    rig.get("/", &[]).await.is_refusal(502, "closed");
    assert_eq!(app.connections(), 1);
}

/// The app loses every race: a request that finds a connection idle for a second gets its close instead of an answer.
#[tokio::test]
async fn nothing_is_lost_to_an_idle_close() {
    const CLIENTS: usize = 200;
    let gate = Arc::new(tokio::sync::Barrier::new(CLIENTS));
    let app = RawApp::start(move |mut stream, _| {
        let gate = gate.clone();
        async move {
            let mut answered: Option<std::time::Instant> = None;
            loop {
                let head = read_head(&mut stream).await;
                if head.is_empty() || answered.is_some_and(|at| at.elapsed() >= Duration::from_secs(1)) {
                    return;
                }
                // All at once, so that the pool fills.
                gate.wait().await;
                write(&mut stream, OK).await;
                answered = Some(std::time::Instant::now());
            }
        }
    });
    let rig = Rig::before(Wire::PLAIN, app.address, "").await;
    let mut lost = 0;
    for line in ["GET /", "POST /", "GET /", "POST /"] {
        let mut requests = tokio::task::JoinSet::new();
        for _ in 0..CLIENTS {
            let mut client = rig.client().await;
            requests.spawn(async move { client.fetch(line, &[], Body::none()).await.unwrap().status });
        }
        lost += requests.join_all().await.into_iter().filter(|&status| status != 200).count();
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    assert_eq!(lost, 0);
}

#[tokio::test]
async fn a_slow_reader_does_not_make_an_idle_connection_look_fresh() {
    let rig = Rig::start(Wire::PLAIN, "").await;
    let mut body = narrow_window_get(rig.stream().await, "/chunks/5000/0").await;
    tokio::time::sleep(Duration::from_millis(300)).await;
    let mut client = rig.client().await;
    read_narrowly(&mut body).await;
    client.fetch("POST /", &[], Body::text("a")).await.unwrap();
    assert_eq!(rig.app.raw.connections(), 2);
}

#[tokio::test]
async fn over_h2c_a_get_is_sent_again_after_a_close_but_not_after_a_reset() {
    for (closes, expected) in [(true, (200, 2)), (false, (502, 1))] {
        let app = RawApp::start(move |stream, _| async move {
            let mut connection = h2::server::handshake(stream).await.unwrap();
            let (_, mut first) = connection.accept().await.unwrap().unwrap();
            first.send_response(http::Response::new(()), true).unwrap();
            if let (Some(Ok((_, mut second))), false) = (connection.accept().await, closes) {
                second.send_reset(h2::Reason::INTERNAL_ERROR);
                connection.accept().await;
            }
        });
        let rig = Rig::start(Wire::PLAIN, &format!("upstream = 'h2c://{}'", app.address)).await;
        rig.get("/", &[]).await;
        assert_eq!((rig.get("/", &[]).await.status, app.connections()), expected);
    }
}
