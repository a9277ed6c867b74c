//! Upgrades, and TCP mode.

use std::io::ErrorKind;

use tokio::sync::mpsc;

use crate::support::*;

on_wires!([http1, http1_tls, http1_to_h2c, http1_to_https, http1_tls_to_https]: an_upgrade_becomes_a_tunnel, an_upgrade_to_http2_is_dropped);
on_wires!([http1, http1_tls]: bulk_bytes_pass_unchanged_both_ways, a_half_close_is_passed_on_each_way);

const TCP: &str = "mode = 'tcp'";

/// An app whose connections the test drives itself.
fn handed_over() -> (RawApp, mpsc::UnboundedReceiver<tokio::net::TcpStream>) {
    let (sender, streams) = mpsc::unbounded_channel();
    (
        RawApp::start(move |stream, _| {
            sender.send(stream).unwrap();
            std::future::ready(())
        }),
        streams,
    )
}

async fn an_upgrade_becomes_a_tunnel(wire: Wire) {
    let rig = Rig::start(wire, "").await;
    let mut stream = rig.stream().await;
    let head = ask(&mut stream, format!("{}early", UPGRADE.replace("Upgrade\r", "keep-alive, Upgrade\r"))).await;
    assert!(
        status_of(&head) == 101 && head.contains("upgrade: websocket") && head.contains("connection: Upgrade"),
        "{head}"
    );
    rig.app.take_seen().await.has(&[
        ("connection", "Upgrade"),
        ("upgrade", "websocket"),
        ("x-forwarded-for", "127.0.0.1"),
    ]);
    write(&mut stream, " late").await;
    stream.shutdown().await.unwrap();
    let (echoed, end) = read_to_close(&mut stream).await;
    assert_eq!((echoed.as_str(), end.ok()), ("early late", Some(())));
    rig.proxy.await_count("/connections_open", 0).await;
}

async fn an_upgrade_to_http2_is_dropped(wire: Wire) {
    let rig = Rig::start(wire, "").await;
    for protocol in ["h2c", "H2C", "h2c-14", "HTTP/2.0", "TLS/1.2"] {
        let fields = [("connection", "Upgrade, HTTP2-Settings"), ("upgrade", protocol), ("http2-settings", "AA")];
        rig.seen(&fields).await.lacks(&["upgrade", "connection", "http2-settings"]);
    }
    assert_eq!(status_of(&rig.ask(UPGRADE.replace("websocket", "h2c, SPDY/3.1")).await), 101);
    rig.app.take_seen().await.has(&[("upgrade", "SPDY/3.1")]);
}

#[tokio::test]
async fn only_the_switch_that_was_asked_for_opens_a_tunnel() {
    let (app, mut streams) = handed_over();
    let rig = Rig::before(Wire::PLAIN, app.address, "public_url = 'https://app.example.org'").await;
    let switch = |protocol| format!("HTTP/1.1 101 OK\r\nConnection: upgrade\r\nUpgrade: {protocol}\r\n\r\nhello");
    let refusal = "HTTP/1.1 403 No\r\nContent-Length: 0\r\nConnection: close\r\n\r\n".to_owned();
    for (answer, status) in [(switch("h2c"), 502), (refusal, 403), (switch("WebSocket"), 101)] {
        let mut stream = rig.stream().await;
        write(&mut stream, UPGRADE).await;
        let mut theirs = streams.recv().await.unwrap();
        read_head(&mut theirs).await;
        write(&mut theirs, answer).await;
        assert_eq!(status_of(&ask(&mut stream, "").await), status);
        if status == 101 {
            drop(theirs);
            assert_eq!(read_to_close(&mut stream).await.0, "hello");
        } else {
            assert_eq!(status_of(&ask(&mut stream, GET.replace(HOST, "other")).await), 421);
        }
    }
}

async fn bulk_bytes_pass_unchanged_both_ways(wire: Wire) {
    let app = RawApp::echoing();
    let rig = Rig::before(wire, app.address, TCP).await;
    rig.proxy.await_log("every caller looks like 127.0.0.1").await;
    // More tunnels than there are pipes, so that some must copy.
    let mut tunnels = tokio::task::JoinSet::new();
    for seed in 0..24 {
        let (mut from, mut to) = tokio::io::split(rig.stream().await);
        tunnels.spawn(async move {
            let (sent, mut back) = (Body::noise_bytes(4 << 20, seed), Vec::new());
            let send = async { to.write_all(&sent).await.and(to.shutdown().await) };
            within("the echo", async { tokio::try_join!(send, from.read_to_end(&mut back)) }).await.unwrap();
            assert!(sent == back);
        });
    }
    tunnels.join_all().await;
    rig.proxy.await_count("/bytes_sent", 24 << 22).await;
}

/// The bytes of a fast source gather in the kernel, and these never fill a batch.
#[tokio::test]
async fn the_end_of_a_burst_and_the_dialogue_after_it_arrive() {
    let app = RawApp::echoing();
    let rig = Rig::before(Wire::PLAIN, app.address, TCP).await;
    let mut stream = rig.stream().await;
    for tail in [1, 20_000, 200_000] {
        let sent = Body::noise_bytes((8 << 20) + tail, tail);
        let ((mut from, mut to), mut back) = (tokio::io::split(&mut stream), vec![0; sent.len()]);
        within("the echo", async { tokio::try_join!(to.write_all(&sent), from.read_exact(&mut back)) }).await.unwrap();
        assert!(sent == back);
        assert_echoes(&mut stream, "small").await;
    }
}

async fn a_half_close_is_passed_on_each_way(wire: Wire) {
    let (app, mut streams) = handed_over();
    let rig = Rig::before(wire, app.address, TCP).await;
    for is_app_first in [true, false] {
        let ours = rig.stream().await;
        let theirs: Box<dyn Io> = Box::new(streams.recv().await.unwrap());
        let (mut first, mut second) = if is_app_first { (theirs, ours) } else { (ours, theirs) };
        write(&mut first, "greeting").await;
        first.shutdown().await.unwrap();
        assert!(matches!(read_to_close(&mut second).await, (text, Ok(())) if text == "greeting"));
        write(&mut second, "answer").await;
        second.shutdown().await.unwrap();
        assert!(matches!(read_to_close(&mut first).await, (text, Ok(())) if text == "answer"));
    }
}

#[tokio::test]
async fn a_reset_stays_a_reset() {
    let (app, mut streams) = handed_over();
    let rig = Rig::before(Wire::PLAIN, app.address, TCP).await;
    for (is_app_first, size) in [(true, 1), (false, 1), (true, 100_000), (false, 100_000)] {
        let ours = connect(NODE, rig.address).await;
        let theirs = streams.recv().await.unwrap();
        let (mut first, mut second) = if is_app_first { (theirs, ours) } else { (ours, theirs) };
        write(&mut first, vec![1; size]).await;
        second.read_exact(&mut vec![0; size]).await.unwrap();
        reset(first);
        assert_eq!(read_to_close(&mut second).await.1.unwrap_err().kind(), ErrorKind::ConnectionReset);
    }
}

#[tokio::test]
async fn a_peer_that_dies_after_its_half_close_is_noticed() {
    let (app, mut streams) = handed_over();
    let rig = Rig::before(Wire::PLAIN, app.address, TCP).await;
    let mut ours = connect(NODE, rig.address).await;
    let mut theirs = streams.recv().await.unwrap();
    ours.shutdown().await.unwrap();
    assert_closed_silently(&mut theirs).await;
    reset(ours);
    rig.proxy.await_count("/tunnels_open", 0).await;
}

#[tokio::test]
async fn an_app_that_is_down_resets_the_peer() {
    let rig = Rig::before(Wire::PLAIN, free_address(), "mode = 'tcp'\nconnect_timeout = '100ms'").await;
    // The reset may come before `connect` returns.
    let end = async { read_to_close(&mut rig.dialer.stream().await?).await.1 }.await;
    assert_eq!(end.unwrap_err().kind(), std::io::ErrorKind::ConnectionReset);
    rig.proxy.await_log("the app does not accept connections").await;
}

#[tokio::test]
async fn echo_serves_tcp_mode_too() {
    let rig = Rig::start(Wire::PLAIN, "mode = 'tcp'\nupstream = 'echo'").await;
    assert_echoes(&mut rig.stream().await, "PING\r\n").await;
    assert!(rig.ask(GET).await.contains("Host: app.example.org\n\nBody: 0 bytes"));
}
