//! The budget: a sick app, or its visitors, can neither exhaust the proxy nor hurt a healthy app.
//!
//! `PRESSURE_SCALE=4` runs the loads at the sizes that `docs/faults.md` states.

use std::io::{Read, Write};
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use rustix::process::Signal;
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use crate::support::*;

const MAX_MEMORY_KIB: u64 = 64 * 1024;

/// `web` is healthy. The sick apps are named `z` and a number, one for each wire.
struct Ward {
    rig: Rig,
    sick: Vec<(Wire, Dialer)>,
    /// Serves `/bytes`, `/chunks`, `/events` and upgrades. Anything else hangs, unread.
    app: RawApp,
    load: JoinSet<()>,
    /// HTTP/2 connections, whose streams are in `load`.
    connections: Vec<Client>,
}

impl Ward {
    fn prepare(wires: &[Wire], top: &str) -> Self {
        raise_own_limit();
        let app = sick_app();
        let addresses: Vec<_> = wires.iter().map(|_| free_address()).collect();
        let mut keys = format!("{top}\n");
        for (number, (wire, address)) in wires.iter().zip(&addresses).enumerate() {
            let (scheme, upstream) = (if wire.is_h2c_app { "h2c" } else { "http" }, app.address);
            keys += &format!("[apps.z{number}]\nlisten = '{address}'\nupstream = '{scheme}://{upstream}'\n");
            keys += "header_timeout = '1h'\nconnect_timeout = '1h'\n";
            keys += if wire.is_tls { "tls.cert = 'server.crt'\ntls.key = 'server.key'\n" } else { "" };
        }
        let rig = Rig::prepare(Wire::PLAIN, &format!("{keys}---"));
        let sick =
            wires.iter().zip(addresses).map(|(&wire, address)| (wire, Dialer::new(wire, address, &rig.pki))).collect();
        Self { rig, sick, app, load: JoinSet::new(), connections: Vec::new() }
    }

    async fn start(wires: &[Wire], top: &str) -> Self {
        let mut ward = Self::prepare(wires, top);
        ward.rig.proxy.launch(|_| {}).await;
        ward
    }

    /// Sends requests that never finish. Each is held until the proxy ends it.
    async fn stall(&mut self, app: usize, line: &'static str, count: usize) {
        let (wire, dialer) = &self.sick[app];
        let mut shared = None;
        for number in 0..count {
            if wire.is_http2 && number % 128 == 0 {
                self.connections.extend(std::mem::replace(&mut shared, dialer.client().await.ok()));
            }
            let client = if wire.is_http2 {
                shared.as_ref().map(Client::for_another_stream)
            } else {
                dialer.client().await.ok()
            };
            let Some(mut client) = client else { continue };
            self.load.spawn(async move {
                let body = if line.starts_with("POST") { Body::noise(1 << 30, 0, true) } else { Body::none() };
                let response = client.send(line, &[], body).await;
                if response.as_ref().is_ok_and(|response| response.status() == 200) {
                    std::future::pending::<()>().await;
                }
            });
            tokio::task::yield_now().await;
        }
        self.connections.extend(shared);
    }

    async fn begin_heads(&mut self, app: usize, count: usize) {
        let (wire, dialer) = &self.sick[app];
        let head = unfinished_head(*wire);
        for _ in 0..count {
            let Ok(mut stream) = dialer.stream().await else { continue };
            let _ = stream.write_all(&head).await.and(stream.flush().await);
            self.load.spawn(async move { drop(tokio::io::copy(&mut stream, &mut tokio::io::sink()).await) });
        }
    }

    async fn sum_of_sick(&self, pointers: &[&str]) -> u64 {
        let status = self.rig.proxy.status().await;
        let of_app =
            |app: &Value| pointers.iter().map(|pointer| app.pointer(pointer).unwrap().as_u64().unwrap()).sum::<u64>();
        status["apps"].as_array().unwrap()[1..].iter().map(of_app).sum()
    }

    async fn await_standstill(&self) {
        let mut moved = u64::MAX;
        until("every buffer to fill", async || {
            tokio::time::sleep(Duration::from_millis(200)).await;
            let now = self.sum_of_sick(&["/counts/bytes_received", "/counts/bytes_sent"]).await;
            std::mem::replace(&mut moved, now) == now
        })
        .await;
    }

    async fn held_back(&self) -> u64 {
        let shed = ["/share/shed/blocked", "/share/shed/unfinished_head"];
        self.sum_of_sick(&shed).await
            + self.sum_of_sick(&["/share/queued", "/counts/requests_refused/overloaded"]).await
    }
}

/// 64 KB of a head that never ends.
fn unfinished_head(wire: Wire) -> Vec<u8> {
    let mut head = [&b"GET / HTTP/1.1\r\nX: "[..], &[b'a'; 64_000]].concat();
    if wire.is_http2 {
        // Settings, and then one literal field of 70,000 bytes, spread over HEADERS and CONTINUATION frames.
        head = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0\0\0\x07\x01\0\0\0\0\x01\0\x01x\x7F\xF1\xA1\x04"
            .into();
        (0..4).for_each(|_| head.extend([&b"\0\x3E\x80\x09\0\0\0\0\x01"[..], &[b'a'; 16_000]].concat()));
    }
    head
}

fn sick_app() -> RawApp {
    RawApp::start(|mut stream, _| async move {
        socket2::SockRef::from(&stream).set_recv_buffer_size(16 << 10).unwrap();
        let mut start = [0; 3];
        if stream.peek(&mut start).await.is_ok() && &start == b"PRI" {
            let Ok(mut connection) = h2::server::handshake(stream).await else { return };
            let (_unread, _) = (connection.accept().await, connection.accept().await);
            return;
        }
        let head = read_head(&mut stream).await;
        let (framing, piece) = match head.split(' ').nth(1).unwrap_or_default() {
            _ if head.contains("Upgrade: ") => {
                write(&mut stream, "HTTP/1.1 101 OK\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n").await;
                let (mut from, mut to) = stream.split();
                return drop(tokio::io::copy(&mut from, &mut to).await);
            }
            "/events" => ("Content-Type: text/event-stream", Vec::new()),
            "/bytes" => ("Content-Length: 1000000000", vec![0; 1 << 16]),
            "/chunks" => ("Transfer-Encoding: chunked", [&b"10000\r\n"[..], &[0; 1 << 16], b"\r\n"].concat()),
            _ => return std::future::pending().await,
        };
        socket2::SockRef::from(&stream).set_send_buffer_size(16 << 10).unwrap();
        let _ = stream.write_all(format!("HTTP/1.1 200 OK\r\n{framing}\r\n\r\n").as_bytes()).await;
        while !piece.is_empty() && stream.write_all(&piece).await.is_ok() {}
        let _ = stream.read_u8().await;
    })
}

/// A visitor of the healthy app, on a thread of its own so that the load cannot delay it.
struct Visitor(Arc<AtomicBool>, std::thread::JoinHandle<usize>);

impl Visitor {
    fn start(address: SocketAddr) -> Self {
        let is_over = Arc::new(AtomicBool::new(false));
        let (stop, post) = (is_over.clone(), "POST /status/204 HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\nab");
        let visit = move || {
            let mut stream = std::net::TcpStream::connect(address).unwrap();
            for request in [&GET.replace("/ ", "/status/204 "), post] {
                stream.write_all(request.as_bytes()).unwrap();
                let mut head = [0; 1024];
                let length = stream.read(&mut head).unwrap();
                assert_eq!(status_of(&String::from_utf8_lossy(&head[..length])), 204);
            }
            // The visitor's pace.
            std::thread::sleep(Duration::from_millis(10));
            !stop.load(SeqCst)
        };
        Self(is_over, std::thread::spawn(move || 1 + std::iter::repeat_with(visit).take_while(|&go_on| go_on).count()))
    }

    async fn assert_always_served(self) {
        self.0.store(true, SeqCst);
        until("the last visit", async || self.1.is_finished()).await;
        assert!(self.1.join().expect("a request to the healthy app failed") > 0);
    }
}

fn scaled(count: usize) -> usize {
    count * std::env::var("PRESSURE_SCALE").map_or(1, |scale| scale.parse().unwrap())
}

async fn assert_bounded(wires: &[Wire], load: impl AsyncFnOnce(&mut Ward)) {
    // Many at once would use up the kernel's TCP memory, and other tests would lose connections.
    static TURNS: Semaphore = Semaphore::const_new(2);
    let _turn = TURNS.acquire().await;
    // qemu's own memory counts as the proxy's, so there the descriptors are the limit.
    let limit = if is_emulated() { "max_connections = 150" } else { "max_memory = '64MiB'" };
    let mut ward = Ward::start(wires, limit).await;
    let visitor = Visitor::start(ward.rig.address);
    load(&mut ward).await;
    ward.await_standstill().await;
    visitor.assert_always_served().await;
    let (peak, held_back) = (ward.rig.proxy.figure("VmHWM"), ward.held_back().await);
    println!("peak RSS {} MiB; {held_back} shed, refused or waiting", peak / 1024);
    assert!(is_emulated() || peak <= MAX_MEMORY_KIB && held_back > 0, "{peak} KiB, {held_back} held back");
}

on_wires!(all_and_https: stalled_uploads_stay_within_max_memory);
on_wires!([http1, http1_tls, http2, http2_tls, http1_to_https]: stalled_downloads_stay_within_max_memory);
on_wires!([http1, http1_tls, http2, http2_tls]:
    unfinished_heads_stay_within_max_memory,
    a_burst_of_heads_stays_within_max_memory,
    a_hung_app_that_takes_every_descriptor_hurts_nothing_else,
);

async fn stalled_uploads_stay_within_max_memory(wire: Wire) {
    assert_bounded(&[wire], async |ward| ward.stall(0, "POST /", scaled(250)).await).await;
}

async fn stalled_downloads_stay_within_max_memory(wire: Wire) {
    assert_bounded(&[wire], async |ward| {
        // At full scale, 4,000 in all.
        let count = if scaled(1) == 1 { 250 } else { scaled(500) };
        ward.stall(0, "GET /chunks", count).await;
        ward.stall(0, "GET /bytes", count).await;
    })
    .await;
}

async fn unfinished_heads_stay_within_max_memory(wire: Wire) {
    let count = if scaled(1) > 1 {
        scaled(2475)
    } else if wire.is_http2 {
        // Their parsers alone pass the budget, however late the heads are read.
        340
    } else {
        700
    };
    assert_bounded(&[wire], async |ward| ward.begin_heads(0, count).await).await;
}

/// The heads all arrive while the proxy is not running, as on a busy machine.
async fn a_burst_of_heads_stays_within_max_memory(wire: Wire) {
    assert_bounded(&[wire], async |ward| {
        let mut streams = Vec::new();
        for _ in 0..scaled(if wire.is_tls { 500 } else { 1500 }) {
            streams.extend(ward.sick[0].1.stream().await);
        }
        let head = unfinished_head(wire);
        ward.rig.proxy.signal(Signal::STOP);
        for stream in &mut streams {
            let _ = stream.write_all(&head).await.and(stream.flush().await);
        }
        ward.rig.proxy.signal(Signal::CONT);
        ward.load.spawn(async move {
            let _held = streams;
            std::future::pending().await
        });
    })
    .await;
}

#[tokio::test]
async fn a_seeded_mix_stays_within_max_memory() {
    let wires = ["http1", "http1_tls", "http2", "http2_tls"].map(Wire::named);
    assert_bounded(&wires, async |ward| {
        let mut random = fastrand::Rng::with_seed(12);
        for _ in 0..scaled(24) {
            let (app, count) = (random.usize(..wires.len()), random.usize(10..60));
            match random.choice(["POST /", "GET /bytes", "GET /chunks", "GET /hang", "heads"]).unwrap() {
                "heads" => ward.begin_heads(app, count).await,
                line => ward.stall(app, line, count).await,
            }
        }
    })
    .await;
}

/// Each small frame of the stalled upload shares a read buffer with padding, and so keeps 16 KiB alive.
#[tokio::test]
async fn frames_that_pin_more_than_their_size_stay_within_max_memory() {
    let frame = |kind: u8, flags: u8, id: u32, payload: &[u8]| {
        [&(payload.len() as u32).to_be_bytes()[1..], &[kind, flags], &id.to_be_bytes(), payload].concat()
    };
    // The app is down, so that none of an upload is read.
    let mut ward = Ward::prepare(&[Wire::named("http2")], if is_emulated() { "" } else { "max_memory = '64MiB'" });
    ward.app.stop().await;
    ward.rig.proxy.launch(|_| {}).await;
    let visitor = Visitor::start(ward.rig.address);
    let (mut from, mut to) = tokio::io::split(ward.sick[0].1.stream().await.unwrap());
    ward.load.spawn(async move { drop(tokio::io::copy(&mut from, &mut tokio::io::sink()).await) });
    to.write_all(&[&b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"[..], &frame(4, 0, 0, b"")].concat()).await.unwrap();
    for id in (1..80).step_by(2) {
        to.write_all(&frame(1, 4, id, b"\x83\x86\x84\x01\x01a")).await.unwrap();
        let piece = [frame(0, 0, id, &[0; 300]), frame(0xAA, 0, 0, &[0; 16_000])].concat();
        to.write_all(&piece.repeat(200)).await.unwrap();
    }
    ward.await_standstill().await;
    visitor.assert_always_served().await;
    let peak = ward.rig.proxy.figure("VmHWM");
    assert!(peak <= MAX_MEMORY_KIB || is_emulated(), "{peak} KiB");
}

async fn a_hung_app_that_takes_every_descriptor_hurts_nothing_else(wire: Wire) {
    let mut ward = Ward::prepare(&[wire], "allow_file = 'nodes'");
    let proxy = &mut ward.rig.proxy;
    proxy.write("nodes", "127.0.0.1\n127.0.0.2");
    proxy.launch_with_descriptors(256).await;
    let visitor = Visitor::start(ward.rig.address);
    let mut revoked = upgrade(connect(OTHER, ward.rig.address).await).await;
    ward.stall(0, "GET /hang", 300).await;
    let refusals = ["/counts/requests_refused/overloaded", "/counts/connections_refused/max_connections"];
    until("refusals", async || ward.sum_of_sick(&refusals).await > 0).await;
    assert_eq!(ward.sum_of_sick(&["/counts/upstream_errors/refused"]).await, 0);

    for command in ["health", "reload"] {
        assert_eq!(ward.rig.proxy.cli(&[command]).await.code, 0, "{command}");
    }
    ward.rig.proxy.write("nodes", "127.0.0.1");
    assert!(read_to_close(&mut revoked).await.1.is_err());
    visitor.assert_always_served().await;
}

#[tokio::test]
async fn hung_requests_may_take_every_connection_and_the_newest_yields_to_another_app() {
    let mut ward = Ward::start(&[Wire::PLAIN], "max_connections = 200").await;
    ward.stall(0, "GET /hang", 199).await;
    // Eight ninths are admitted, and hold two descriptors each.
    until("all to arrive", async || ward.sum_of_sick(&["/share/descriptors"]).await == 199 + 177).await;
    until("the rest to wait", async || ward.sum_of_sick(&["/share/queued"]).await == 22).await;
    let mut newest = ward.sick[0].1.stream().await.unwrap();
    write(&mut newest, GET).await;
    until("the newest to wait", async || ward.sum_of_sick(&["/share/queued"]).await == 23).await;
    assert_eq!(ward.rig.get("/", &[]).await.status, 200);
    let response = ask(&mut newest, "").await;
    assert!(status_of(&response) == 503 && response.contains("details=\"overloaded\""), "{response}");
    ward.rig.proxy.await_log("it has used up its share of max_connections").await;
}

#[tokio::test]
async fn pressure_resets_blocked_streams_and_spares_their_connection_and_whatever_is_quiet() {
    let metrics = free_address();
    let mut ward = Ward::prepare(&[Wire::PLAIN], &format!("metrics_listen = '{metrics}'"));
    ward.rig.proxy.launch_with_descriptors(160).await;
    let sick = ward.sick[0].1.clone();
    let mut tunnel = upgrade(sick.stream().await.unwrap()).await;
    let mut client = Client::over(sick.stream().await.unwrap(), true).await.unwrap();
    let events = client.send("GET /events", &[], Body::none()).await.unwrap();
    let mut stalled = client.send("GET /bytes", &[], Body::none()).await.unwrap();

    // Quiet streams fill the app's share, until one must wait and the stalled one makes room for it.
    let mut quiet = vec![events];
    until("the shedding", async || {
        quiet.push(client.send("GET /events", &[], Body::none()).await.unwrap());
        ward.sum_of_sick(&["/share/shed/blocked"]).await == 1
    })
    .await;
    assert!(quiet.iter().all(|response| response.status() == 200));
    ward.rig.proxy.await_log("cut a blocked transfer, to stay within the limit on open files").await;
    assert_eq!(within("the reset", Digest::read(stalled.body_mut())).await.1, None);
    assert_echoes(&mut tunnel, "spared").await;
    assert_eq!(ward.rig.get("/", &[]).await.status, 200);

    let page = ask(&mut connect(NODE, metrics).await, GET.replace("/ ", "/metrics ")).await;
    for sample in ["doorstep_shed_total{app=\"z0\",kind=\"blocked\"} 1", "doorstep_budget_descriptors 80"] {
        assert!(page.lines().any(|line| line == sample), "{sample} in {page}");
    }
    let text = ward.rig.proxy.cli(&["status"]).await.out;
    assert!(["of 80 descriptors in use", "  share ", "blocked: 1"].iter().all(|words| text.contains(words)), "{text}");
    assert_eq!(ward.sum_of_sick(&["/counts/requests/2xx"]).await, 1, "a quiet stream has ended");
}

on_wires!([http2, http2_tls]: stalled_uploads_leave_their_neighbours_a_window);

async fn stalled_uploads_leave_their_neighbours_a_window(wire: Wire) {
    let rig = Rig::start(wire, "").await;
    let (mut client, mut stalled) = (rig.client().await, JoinSet::new());
    for _ in 0..40 {
        let mut stream = client.for_another_stream();
        stalled.spawn(async move { stream.send("POST /deaf", &[], Body::noise(1 << 30, 0, true)).await.map(drop) });
    }
    rig.app.await_open(40).await;
    rig.proxy.await_standstill("/bytes_received").await;
    let reply = client.fetch("POST /", &[], Body::noise(3_000_000, 1, true)).await.unwrap();
    assert_eq!(reply.text, format!("{:?}", digest_of(3_000_000, 1)));
}

#[tokio::test]
async fn max_memory_defaults_to_a_share_of_the_machine_and_follows_a_reload() {
    let rig = Rig::start(Wire::PLAIN, "threads = 1\n---").await;
    let max_memory = async || rig.proxy.status().await["budget"]["max_memory"].as_u64().unwrap();
    let meminfo = std::fs::read_to_string("/proc/meminfo").unwrap();
    let ram: u64 = meminfo.split_whitespace().nth(1).unwrap().parse().unwrap();
    assert!((32 << 20..=ram * 1024 / 4).contains(&max_memory().await));
    rig.proxy.change("threads = 1", "max_memory = '200 MiB'").await;
    assert_eq!(max_memory().await, 200 << 20);
    rig.proxy.try_change("200 MiB", "64").await.fails(1, &["too little memory", "16MiB"]);
}
