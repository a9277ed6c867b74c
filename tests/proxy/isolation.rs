//! One visitor must not end a connection that others are using.

use bytes::Bytes;
use h2::client::SendRequest;
use http::Request;
use rustix::process::Signal;

use crate::support::*;

#[tokio::test]
async fn alpn_prefers_http1_unless_an_app_needs_http2() {
    for (wire, offer, agreed) in [
        ("http1_tls", "h2,http/1.1", "http/1.1"),
        ("http1_tls", "h2", "h2"),
        ("http1_tls_to_h2c", "http/1.1,h2", "h2"),
        ("http1_tls_to_h2c", "http/1.1", "http/1.1"),
    ] {
        let rig = Rig::start(Wire::named(wire), "").await;
        let stream = rig.pki.client(None, offer).secure(connect(NODE, rig.address).await).await.unwrap();
        assert_eq!(stream.get_ref().1.alpn_protocol(), Some(agreed.as_bytes()), "{wire} {offer}");
    }
}

fn request(method: &str, path: &str) -> Request<()> {
    Request::builder().method(method).uri(format!("http://{HOST}{path}")).body(()).unwrap()
}

/// A connection, and a neighbour's request on it, which the app holds.
async fn with_neighbour(rig: &Rig) -> (SendRequest<Bytes>, h2::client::ResponseFuture, h2::PingPong) {
    let handshake = h2::client::Builder::new().max_local_error_reset_streams(None).handshake(rig.stream().await);
    let (mut sender, mut connection) = handshake.await.unwrap();
    let ping = connection.ping_pong().unwrap();
    tokio::spawn(connection);
    let (neighbour, _) = sender.send_request(request("GET", "/hold"), true).unwrap();
    rig.app.await_open(1).await;
    (sender, neighbour, ping)
}

#[tokio::test]
async fn requests_that_are_cancelled_during_a_stall_end_no_other_stream() {
    let rig = Rig::start(Wire::named("http2_to_h2c"), "").await;
    let (mut sender, neighbour, _) = with_neighbour(&rig).await;
    rig.proxy.signal(Signal::STOP);
    for _ in 0..127 {
        let (_, mut stream) = sender.send_request(request("GET", "/"), true).unwrap();
        // The connection's task writes the head before it is cancelled.
        tokio::task::yield_now().await;
        stream.send_reset(h2::Reason::CANCEL);
        tokio::task::yield_now().await;
    }
    rig.proxy.signal(Signal::CONT);
    let (last, _) = sender.send_request(request("GET", "/"), true).unwrap();
    assert_eq!(within("a response", last).await.unwrap().status(), 200);
    rig.app.release();
    assert_eq!(within("the neighbour", neighbour).await.unwrap().status(), 200);
}

#[tokio::test]
async fn small_frames_that_wait_end_no_other_stream() {
    const FRAMES: usize = 20_000;
    // The neighbour has the app's only connection, so every upload waits.
    let rig = Rig::start(Wire::named("http2_to_h2c"), "max_memory = '64MiB'\n---\nmax_upstream_connections = 1").await;
    let (mut sender, neighbour, mut ping) = with_neighbour(&rig).await;
    let mut uploads = Vec::new();
    for _ in 0..4 {
        let (response, mut stream) = sender.send_request(request("POST", "/"), false).unwrap();
        // A large frame first hides the small ones from anything that only peeks.
        stream.send_data(Bytes::from_static(&[b'a'; 1000]), false).unwrap();
        (0..FRAMES).for_each(|_| stream.send_data(Bytes::from_static(b"b"), false).unwrap());
        uploads.push((response, stream));
    }
    until("the frames to arrive", async || {
        ping.ping(h2::Ping::opaque()).await.expect("the connection has ended");
        rig.proxy.count("/bytes_received").await > (4 * FRAMES * 10) as u64
    })
    .await;
    rig.app.release();
    assert_eq!(within("the neighbour", neighbour).await.unwrap().status(), 200);
    rig.app.take_seen().await;

    let mut whole = Digest::default();
    whole.add(&[vec![b'a'; 1000], vec![b'b'; FRAMES]].concat());
    for (_, stream) in &mut uploads {
        stream.send_trailers(header_map(&[("x-sum", "1")])).unwrap();
    }
    for (response, _) in uploads {
        assert_eq!(within("an upload", response).await.unwrap().status(), 200);
        let seen = rig.app.take_seen().await;
        assert_eq!((seen.body, seen.trailers.unwrap().len()), (whole, 1));
    }
}

#[tokio::test]
async fn many_refused_heads_end_no_other_stream() {
    let rig = Rig::start(Wire::named("http2_to_h2c"), "").await;
    let (mut sender, neighbour, _) = with_neighbour(&rig).await;
    let mut refused = 0;
    while refused < 1100 {
        let mut malformed = request("POST", "/");
        *malformed.headers_mut() = header_map(&[("content-length", "many")]);
        // The proxy's GOAWAY moves new requests to another connection.
        let Ok((response, _stream)) = sender.send_request(malformed, false) else { break };
        assert!(within("a refusal", response).await.is_err());
        refused += 1;
    }
    assert!((500..1024).contains(&refused), "{refused}");
    rig.app.release();
    assert_eq!(within("the neighbour", neighbour).await.unwrap().status(), 200);
}
