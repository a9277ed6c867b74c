//! Nothing is held for ever, and nothing is cut that is only slow. Sleeps here play a slow peer or app.

use std::time::Duration;

use tokio::task::JoinSet;

use crate::support::*;

on_wires!(all_and_https:
    response_timeout_fires_when_the_app_takes_none_of_an_upload,
    max_upstream_connections_queues_the_rest,
    a_paused_download_goes_on,
);
on_wires!([http1, http1_tls]: a_reset_frees_a_tunnel_that_is_blocked_on_the_app, a_tunnel_leaves_little_unsent_in_the_kernel);
on_wires!([http1_to_h2c, http2_to_h2c]: an_h2c_app_that_withholds_the_last_window_loses_its_socket);

async fn response_timeout_fires_when_the_app_takes_none_of_an_upload(wire: Wire) {
    let rig = Rig::start(wire, "response_timeout = '300ms'").await;
    let (known, chunked) = tokio::join!(
        rig.post("/deaf", Body::noise(1 << 30, 0, true)),
        rig.post("/deaf", Body::noise(1 << 30, 0, false))
    );
    known.is_refusal(504, "response_timeout");
    chunked.is_refusal(504, "response_timeout");
}

async fn max_upstream_connections_queues_the_rest(wire: Wire) {
    let rig = Rig::start(wire, "max_upstream_connections = 2").await;
    let mut requests = JoinSet::new();
    for _ in 0..10 {
        let mut client = rig.client().await;
        requests.spawn(async move { client.get("/hold", &[]).await.text });
    }
    until("all to reach the proxy", async || {
        rig.proxy.status().await["apps"][0]["share"]["descriptors"].as_u64() >= Some(20)
    })
    .await;
    rig.app.await_open(2).await;
    assert_eq!(rig.app.begun(), 2);
    rig.app.state.release.add_permits(10);
    assert_eq!(requests.join_all().await, ["released"; 10]);
}

#[tokio::test]
async fn a_tunnel_counts_as_an_upstream_connection_and_the_queue_obeys_response_timeout() {
    let rig = Rig::start(Wire::PLAIN, "max_upstream_connections = 1\nresponse_timeout = '2s'").await;
    let tunnel = upgrade(rig.stream().await).await;
    rig.get("/", &[]).await.is_refusal(504, "response_timeout");
    drop(tunnel);
    assert_eq!(rig.get("/", &[]).await.status, 200);
}

#[tokio::test]
async fn in_tcp_mode_the_queue_holds_a_peer_until_another_leaves() {
    let app = RawApp::echoing();
    let rig = Rig::before(Wire::PLAIN, app.address, "mode = 'tcp'\nmax_upstream_connections = 1").await;
    let mut first = rig.stream().await;
    assert_echoes(&mut first, "first").await;
    let (mut second, third) = (rig.stream().await, connect(NODE, rig.address).await);
    until("three", async || rig.proxy.count("/connections_open").await == 3).await;
    reset(third);
    until("the one that reset to leave the queue", async || rig.proxy.count("/connections_open").await == 2).await;
    assert_eq!(rig.proxy.count("/tunnels_open").await, 1);
    drop(first);
    assert_echoes(&mut second, "second").await;
}

async fn a_paused_download_goes_on(wire: Wire) {
    let rig = Rig::start(wire, "idle_timeout = '100ms'\nresponse_timeout = '2s'").await;
    let mut paused = Vec::new();
    for kind in ["bytes", "chunks"] {
        let mut client = rig.client().await;
        paused.push((client.send(&format!("GET /{kind}/8000000/1"), &[], Body::none()).await.unwrap(), client));
    }
    tokio::time::sleep(Duration::from_millis(1200)).await;
    assert_eq!(rig.get("/", &[]).await.status, 200);
    for (response, _) in &mut paused {
        assert_eq!(Digest::read(response.body_mut()).await.0, digest_of(8_000_000, 1));
    }
}

async fn a_reset_frees_a_tunnel_that_is_blocked_on_the_app(wire: Wire) {
    let deaf = RawApp::start(|stream, _| async move {
        let _held = stream;
        std::future::pending().await
    });
    let rig = Rig::before(wire, deaf.address, "mode = 'tcp'").await;
    let tcp = connect(NODE, rig.address).await;
    socket2::SockRef::from(&tcp).set_linger(Some(Duration::ZERO)).unwrap();
    let mut stream = rig.dialer.secure(tcp).await.unwrap();
    let chunk = vec![0; 1 << 16];
    while tokio::time::timeout(Duration::from_millis(300), stream.write_all(&chunk)).await.is_ok() {}
    drop(stream);
    rig.proxy.await_count("/connections_open", 0).await;
}

async fn a_tunnel_leaves_little_unsent_in_the_kernel(wire: Wire) {
    let app = RawApp::start(|mut stream, _| async move { while stream.write_all(&[0; 1 << 16]).await.is_ok() {} });
    let rig = Rig::before(wire, app.address, "mode = 'tcp'").await;
    let _unread = rig.stream().await;
    rig.proxy.await_standstill("/bytes_sent").await;
    let queued = *send_queues(&rig).iter().max().unwrap();
    // A spliced tunnel may queue two pipefuls. The last write may pass either bound by one segment.
    let bound = if wire.is_tls { 128 << 10 } else { 2 << 20 };
    assert!((1..=bound + (128 << 10)).contains(&queued), "{queued}");
}

#[tokio::test]
async fn unread_bodies_smaller_than_a_pipe_leave_little_unsent_in_the_kernel() {
    let response = format!("HTTP/1.1 200 OK\r\nContent-Length: 900000\r\n\r\n{}", "a".repeat(900_000));
    let app = RawApp::answering(response.leak());
    for (mode, most_with_a_pipe) in [("http", 0), ("tcp", 16)] {
        let rig = Rig::before(Wire::PLAIN, app.address, &format!("mode = '{mode}'")).await;
        let mut unread = Vec::new();
        for _ in 0..24 {
            let mut stream = rig.stream().await;
            write(&mut stream, GET).await;
            read_head(&mut stream).await;
            unread.push(stream);
        }
        rig.proxy.await_standstill("/bytes_sent").await;
        let queues = send_queues(&rig);
        assert!(queues.iter().filter(|&&queued| queued > 384 << 10).count() <= most_with_a_pipe, "{queues:?}");
    }
}

/// The bytes that the kernel holds for each of the proxy's peers.
fn send_queues(rig: &Rig) -> Vec<u64> {
    let std::net::IpAddr::V4(ip) = rig.address.ip() else { unreachable!() };
    let local = format!("{:08X}:{:04X}", u32::from_ne_bytes(ip.octets()), rig.address.port());
    let table = std::fs::read_to_string("/proc/net/tcp").unwrap();
    let rows = table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>()).filter(|row| row[1] == local);
    rows.map(|row| u64::from_str_radix(&row[4][..8], 16).unwrap()).collect()
}

async fn an_h2c_app_that_withholds_the_last_window_loses_its_socket(wire: Wire) {
    let app = RawApp::start(|stream, _| async move {
        let mut connection = h2::server::handshake(stream).await.unwrap();
        let (request, mut reply) = connection.accept().await.unwrap().unwrap();
        let respond = async {
            let (mut body, mut length) = (request.into_body(), 0);
            while length < 65_535 {
                length += body.data().await.unwrap().unwrap().len();
            }
            reply.send_response(http::Response::builder().status(202).body(()).unwrap(), true).unwrap();
            std::future::pending::<()>().await;
        };
        tokio::select! { _ = connection.accept() => {}, () = respond => {} }
    });
    let rig = Rig::start(wire, &format!("idle_timeout = '200ms'\nupstream = 'h2c://{}'", app.address)).await;
    let baseline = rig.proxy.descriptors();
    assert_eq!(rig.post("/", Body::noise(65_535 + 10, 0, true)).await.status, 202);
    until("the app's socket to close", async || rig.proxy.descriptors() <= baseline).await;
}

#[tokio::test]
async fn every_request_held_for_an_app_that_is_down_is_served_once_it_is_back() {
    raise_own_limit();
    let mut rig = Rig::start(Wire::named("http2"), "connect_timeout = '1h'").await;
    rig.app.raw.stop().await;
    let (client, mut requests) = (rig.client().await, JoinSet::new());
    for _ in 0..128 {
        let mut stream = client.for_another_stream();
        requests.spawn(async move { stream.get("/", &[]).await.status });
    }
    until("all to be held", async || rig.proxy.status().await["apps"][0]["share"]["descriptors"] == 129).await;
    rig.app.restart();
    assert_eq!(requests.join_all().await, [200; 128]);
}
