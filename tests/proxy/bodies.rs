//! Streaming, limits, early answers and bodies that fail.

use std::time::Duration;

use http_body_util::BodyExt;

use crate::support::*;

on_wires!(all_and_https:
    bodies_arrive_whole_with_or_without_a_length,
    small_chunks_flow_both_ways_at_once,
    answers_without_a_body_keep_the_connection_in_step,
    a_body_over_the_limit_is_never_completed,
    a_cut_answer_is_an_error,
    a_client_that_leaves_cancels_its_request,
    an_early_answer_reaches_the_client,
    an_upload_that_stalls_after_its_answer_is_cut,
);
on_wires!([http1, http1_tls, http2, http2_tls, http1_to_https]: an_early_answer_survives_the_apps_reset);

async fn bodies_arrive_whole_with_or_without_a_length(wire: Wire) {
    let rig = Rig::start(wire, "").await;
    let mut client = rig.client().await;
    for (length, is_known) in [(1, true), (1, false), (3_000_000, true), (3_000_000, false)] {
        for method in ["POST", "GET"] {
            let line = format!("{method} /{}/{length}/2", if is_known { "bytes" } else { "chunks" });
            let mut response = client.send(&line, &[], Body::noise(length, 1, is_known)).await.unwrap();
            assert_eq!(response.headers().contains_key("content-length"), is_known);
            assert_eq!(Digest::read(response.body_mut()).await, (digest_of(length, 2), Some(Default::default())));
            assert_eq!(rig.app.take_seen().await.body, digest_of(length, 1), "{line}");
        }
    }
}

async fn small_chunks_flow_both_ways_at_once(wire: Wire) {
    let rig = Rig::start(wire, "").await;
    let (mut client, (feed, body)) = (rig.client().await, Body::fed());
    let mut response = client.send("POST /duplex", &[], body).await.unwrap();
    for chunk in ["a", "bb", "c"] {
        feed.data(chunk);
        assert_eq!(next_data(response.body_mut()).await, chunk);
    }
    drop(feed);
    assert_eq!(Reply::read(response).await.unwrap().text, "");
}

async fn answers_without_a_body_keep_the_connection_in_step(wire: Wire) {
    let rig = Rig::start(wire, "public_url = 'https://app.example.org'").await;
    let mut client = rig.client().await;
    let head = client.fetch("HEAD /status/200", &[("x-reply", "Content-Length: 500")], Body::none()).await.unwrap();
    assert_eq!((head.get("content-length"), head.text.as_str()), (Some("500"), ""));
    client.fetch("HEAD /", &[("host", "other")], Body::none()).await.unwrap().is_refusal(421, "wrong_host");
    for status in [204, 304, 200] {
        assert_eq!(client.get(&format!("/status/{status}"), &[]).await.status, status);
    }
    assert_eq!(rig.app.raw.connections(), 1);
}

async fn a_body_over_the_limit_is_never_completed(wire: Wire) {
    let rig = Rig::start(wire, "max_body_size = '1 MiB'").await;
    rig.post("/", Body::noise((1 << 20) + 1, 0, true)).await.is_refusal(413, "body_too_large");
    assert_eq!(rig.app.begun(), 0);
    for is_known in [true, false] {
        assert_eq!(rig.post("/", Body::noise(1 << 20, 0, is_known)).await.status, 200);
        assert_eq!(rig.app.take_seen().await.body.length, 1 << 20);
    }
    let (feed, body) = Body::fed();
    feed.data("start");
    let (reply, ()) = tokio::join!(rig.post("/", body), async {
        rig.app.await_open(1).await;
        feed.data(vec![0; 1 << 20]);
        drop(feed);
    });
    reply.is_refusal(413, "body_too_large");
    assert_eq!(rig.app.take_seen().await.trailers, None);
}

async fn a_cut_answer_is_an_error(wire: Wire) {
    let rig = Rig::start(wire, "").await;
    let mut client = rig.client().await;
    let mut response = client.send("GET /cut", &[], Body::none()).await.unwrap();
    assert_eq!(next_data(response.body_mut()).await, "first");
    rig.app.release();
    assert!(Reply::read(response).await.is_err());
    rig.proxy.await_log("the app cut its answer short").await;
}

async fn a_client_that_leaves_cancels_its_request(wire: Wire) {
    let rig = Rig::start(wire, "").await;
    for line in ["GET /hold", "GET /events"] {
        let mut client = rig.client().await;
        tokio::select! {
            reply = client.fetch(line, &[], Body::none()) => panic!("{reply:?}"),
            () = rig.app.await_open(1) => drop(client),
        }
        rig.app.await_open(0).await;
        rig.app.take_seen().await;
    }
    let (mut client, (feed, body)) = (rig.client().await, Body::fed());
    feed.data("half");
    let _ = tokio::join!(client.send("POST /", &[], body), async {
        rig.app.await_open(1).await;
        feed.fail();
    });
    assert_eq!(rig.app.take_seen().await.trailers, None);
}

async fn an_early_answer_reaches_the_client(wire: Wire) {
    let rig = Rig::start(wire, "").await;
    for _ in 0..5 {
        let reply = rig.post("/early", Body::noise(20 << 20, 0, true)).await;
        assert_eq!((reply.status, reply.text.as_str()), (413, "too much"));
    }
    assert_eq!(rig.get("/", &[]).await.status, 200);
}

/// The app closes with the upload unread. The HTTP/1 client writes all of it before it reads, as many do.
async fn an_early_answer_survives_the_apps_reset(wire: Wire) {
    let upload = [
        &b"POST / HTTP/1.1\r\nHost: a\r\nConnection: close\r\nContent-Length: 8000000\r\n\r\n"[..],
        &vec![0; 8_000_000],
    ]
    .concat();
    let framed = RawApp::answering("HTTP/1.1 413 Too Large\r\nContent-Length: 2\r\n\r\nno");
    let unframed = RawApp::answering("HTTP/1.0 413 Too Large\r\n\r\nno");
    let redirect = RawApp::answering("HTTP/1.0 302 Found\r\n\r\nno");
    for (app, status) in [(framed, 413), (unframed, 413), (redirect, 302)] {
        let rig = Rig::before(wire, app.address, "").await;
        let mut delivered = 0;
        for _ in 0..30 {
            delivered += usize::from(if wire.is_http2 {
                let reply = rig.post("/", Body::noise(8_000_000, 0, true)).await;
                reply.status == status && reply.text == "no"
            } else {
                let mut stream = rig.stream().await;
                write(&mut stream, &upload).await;
                let (answer, _) = read_to_close(&mut stream).await;
                status_of(&answer) == status && (answer.ends_with("\r\nno") || answer.ends_with("no\r\n0\r\n\r\n"))
            });
        }
        assert_eq!(delivered, 30);
    }
}

const ACCEPTED: &str = "HTTP/1.1 202 Accepted\r\nContent-Length: 0\r\n\r\n";

async fn an_upload_that_stalls_after_its_answer_is_cut(wire: Wire) {
    let app = RawApp::start(move |mut stream, _| async move {
        if wire.is_h2c_app {
            let mut connection = h2::server::handshake(stream).await.unwrap();
            let (_unread, mut reply) = connection.accept().await.unwrap().unwrap();
            reply.send_response(http::Response::builder().status(202).body(()).unwrap(), true).unwrap();
            connection.accept().await;
        } else {
            read_head(&mut stream).await;
            write(&mut stream, ACCEPTED).await;
            std::future::pending::<()>().await;
        }
    });
    let scheme = if wire.is_h2c_app { "h2c" } else { "http" };
    let rig = Rig::start(wire, &format!("idle_timeout = '200ms'\nupstream = '{scheme}://{}'", app.address)).await;
    let baseline = rig.proxy.descriptors();
    let mut client = rig.client().await;
    assert_eq!(client.fetch("POST /", &[], Body::noise(1 << 30, 0, true)).await.unwrap().status, 202);
    until("the app's socket to close", async || rig.proxy.descriptors() <= baseline + 1).await;
}

#[tokio::test]
async fn an_upload_goes_on_after_its_answer() {
    const LENGTH: u64 = 20 << 20;
    let (lengths, mut received) = tokio::sync::mpsc::unbounded_channel();
    let app = RawApp::start(move |mut stream, _| {
        let lengths = lengths.clone();
        async move {
            read_head(&mut stream).await;
            write(&mut stream, ACCEPTED).await;
            lengths.send(tokio::io::copy(&mut stream, &mut tokio::io::sink()).await.unwrap()).unwrap();
        }
    });
    let rig = Rig::before(Wire::PLAIN, app.address, "").await;
    let mut stream = rig.stream().await;
    let head = format!("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: {LENGTH}\r\n\r\nx");
    assert_eq!(status_of(&ask(&mut stream, head).await), 202);
    write(&mut stream, vec![0; LENGTH as usize - 1]).await;
    assert_eq!(within("the upload to end", received.recv()).await, Some(LENGTH));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_gibibyte_each_way_grows_the_proxy_by_under_four_mebibytes() {
    const GIB: u64 = 1 << 30;
    let rig = Rig::start(Wire::PLAIN, "").await;
    let mut client = rig.client().await;
    client.fetch("POST /", &[], Body::text("warm")).await.unwrap();
    rig.proxy.reset_peak();
    let before = rig.proxy.figure("VmRSS");

    client.fetch("POST /", &[], Body::noise(GIB, 1, true)).await.unwrap();
    assert_eq!(rig.app.take_seen().await.body, digest_of(GIB, 1));

    let mut body = client.send(&format!("GET /bytes/{GIB}/2"), &[], Body::none()).await.unwrap().into_body();
    let mut digest = Digest::default();
    while let Some(frame) = body.frame().await {
        let stretch = digest.length >> 24;
        digest.add(frame.unwrap().data_ref().unwrap());
        if digest.length >> 24 != stretch {
            // The reader's slowness: long enough for every buffer on the way to fill.
            tokio::time::sleep(Duration::from_millis(30)).await;
        }
    }
    assert_eq!(digest, digest_of(GIB, 2));
    let growth = rig.proxy.figure("VmHWM").saturating_sub(before);
    println!("the proxy grew by {growth} KiB");
    assert!(growth < 4096 || is_emulated(), "{growth} KiB");
}
