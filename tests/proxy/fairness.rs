//! Under load, newcomers wait and healthy work is never cut. Sleeps here play slow visitors.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use http_body_util::BodyExt;
use serde_json::Value;
use tokio::io::AsyncReadExt;
use tokio::sync::Mutex;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};

use crate::support::*;

const SIZE: u64 = 400_000;
const OF_A: Fields = &[("host", "a.test")];

/// Several at once would use up the kernel's TCP memory, and each other's time.
static ALONE: Mutex<()> = Mutex::const_new(());

/// A debug build's own code takes about 10 MiB more of the limit than a release build's.
fn with_debug_code(mebibytes: u64) -> u64 {
    if std::env::var_os("DOORSTEP_BIN").is_some() { mebibytes } else { mebibytes + 10 }
}

/// qemu's own memory counts as the proxy's, so there the connections are the limit.
fn limit(mebibytes: u64) -> String {
    if is_emulated() {
        "max_connections = 420".into()
    } else {
        format!("max_memory = '{}MiB'", with_debug_code(mebibytes))
    }
}

async fn share(rig: &Rig, name: &str) -> Value {
    let status = rig.proxy.status().await;
    status["apps"].as_array().unwrap().iter().find(|app| app["name"] == name).unwrap()["share"].clone()
}

fn cuts(share: &Value) -> u64 {
    ["blocked", "waiting"].iter().map(|kind| share["shed"][kind].as_u64().unwrap()).sum()
}

on_wires!([http1, http1_tls]: a_burst_of_late_readers_all_arrives, a_slow_reader_outlasts_a_burst_on_a_narrow_link);

async fn a_burst_of_late_readers_all_arrives(wire: Wire) {
    let _alone = ALONE.lock().await;
    raise_own_limit();
    let rig = Rig::start(wire, &format!("{}\n---", limit(32))).await;
    let mut clients = Vec::new();
    for _ in 0..300 {
        clients.push(rig.client().await);
    }
    let fetch = async |mut client: Client| {
        let mut response = client.send(&format!("GET /bytes/{SIZE}/1"), &[], Body::none()).await.ok()?;
        sleep(Duration::from_millis(700)).await;
        Some(Digest::read(response.body_mut()).await.0)
    };
    let arrived = within("all", clients.into_iter().map(fetch).collect::<JoinSet<_>>().join_all()).await;
    assert_eq!(arrived.into_iter().filter(|digest| *digest == Some(digest_of(SIZE, 1))).count(), 300);
    assert!(rig.proxy.figure("VmHWM") <= with_debug_code(32) << 10 || is_emulated());
}

/// Reads a body as if it came over a link of this many bytes a second, which is free again at `link`.
async fn read_over(link: &Mutex<Instant>, rate: u64, body: &mut hyper::body::Incoming) -> Option<u64> {
    let length = body.frame().await?.ok()?.into_data().ok()?.len() as u64;
    let mut free = link.lock().await;
    *free = Instant::now().max(*free) + Duration::from_micros(length * 1_000_000 / rate);
    let arrival = *free;
    drop(free);
    sleep_until(arrival).await;
    Some(length)
}

/// `tests/system/on_demand/test_fair_load.py` has the same load behind Traefik, on a real link.
async fn a_slow_reader_outlasts_a_burst_on_a_narrow_link(wire: Wire) {
    let _alone = ALONE.lock().await;
    let rig = Rig::start(wire, &format!("{}\n---", limit(32))).await;
    let (mut phone, is_over) = (rig.client().await, Arc::new(AtomicBool::new(false)));
    let mut video = phone.send("GET /bytes/30000000/1", &[], Body::none()).await.unwrap().into_body();
    let is_hurried = is_over.clone();
    let watching = tokio::spawn(async move {
        let (own_link, mut length) = (Mutex::new(Instant::now()), 0);
        while !is_hurried.load(SeqCst) {
            length += read_over(&own_link, 50_000, &mut video).await.expect("the phone was cut");
        }
        length + Digest::read(&mut video).await.0.length
    });
    let (link, mut fetches) = (Arc::new(Mutex::new(Instant::now())), JoinSet::new());
    for _ in 0..200 {
        let (mut client, link) = (rig.client().await, link.clone());
        fetches.spawn(async move {
            let mut response = client.send(&format!("GET /bytes/{SIZE}/1"), &[], Body::none()).await.unwrap();
            let mut length = 0;
            while let Some(more) = read_over(&link, 12_500_000, response.body_mut()).await {
                length += more;
            }
            length
        });
    }
    assert_eq!(within("all", fetches.join_all()).await, [SIZE; 200]);
    is_over.store(true, SeqCst);
    assert_eq!(within("the phone", watching).await.unwrap(), 30_000_000);
}

/// App `a` hangs under 400 requests for `target`. `web` is on the same port, and has a paused video.
async fn only_the_hung_app_is_shed(target: &'static str, mebibytes: u64) -> Value {
    let _alone = ALONE.lock().await;
    raise_own_limit();
    let (mut rig, a) = (Rig::prepare(Wire::PLAIN, &format!("{}\n---", limit(mebibytes))), App::start(false));
    let (listen, upstream) = (rig.address, a.raw.address);
    let of_a = format!("[apps.a]\nlisten = '{listen}'\nupstream = '{upstream}'\npublic_url = 'http://a.test'");
    rig.proxy.write("doorstep.toml", format!("{}public_url = 'http://{HOST}'\n{of_a}", rig.proxy.settings()));
    rig.proxy.launch(|_| {}).await;
    let mut viewer = rig.client().await;
    let mut video = viewer.send("GET /bytes/30000000/1", &[], Body::none()).await.unwrap();

    let mut hung = JoinSet::new();
    for _ in 0..400 {
        let mut client = rig.client().await;
        hung.spawn(async move { client.fetch(&format!("GET {target}"), OF_A, Body::none()).await.is_ok() });
    }
    until("all to arrive", async || {
        let share = share(&rig, "a").await;
        let turned_away = share["shed"]["queued"].as_u64().unwrap() + share["queued"].as_u64().unwrap();
        a.begun() as u64 + turned_away >= 400
    })
    .await;

    // `a` holds half of the room. This is more than the quarter that `web` gets without a cut, and less than a fair third.
    let held_by_a = a.begun() - cuts(&share(&rig, "a").await) as usize;
    let count = if is_emulated() { 45 } else { held_by_a * 55 / 100 };
    let mut healthy = JoinSet::new();
    for _ in 0..count {
        let mut client = rig.client().await;
        healthy.spawn(async move { client.get("/hold", &[]).await.status });
    }
    until("all to be admitted", async || rig.app.begun() == count + 1).await;
    rig.app.state.release.add_permits(count);
    assert_eq!(healthy.join_all().await, vec![200; count]);
    assert_eq!(Digest::read(video.body_mut()).await.0, digest_of(30_000_000, 1));
    assert_eq!(cuts(&share(&rig, "web").await), 0);
    share(&rig, "a").await
}

#[tokio::test]
async fn an_app_that_hangs_before_its_responses_is_the_only_one_shed() {
    assert!(cuts(&only_the_hung_app_is_shed("/hold", 32).await) > 0);
    assert!(cuts(&only_the_hung_app_is_shed("/hold", 256).await) == 0 || is_emulated());
}

#[tokio::test]
async fn an_app_that_hangs_in_the_middle_of_its_responses_is_the_only_one_shed() {
    assert!(cuts(&only_the_hung_app_is_shed("/cut", 32).await) > 0);
}

/// Takes 400 KB/s until `is_over`, and then the rest at once. Returns whether all `length` bytes came.
async fn read_steadily(stream: &mut impl Io, length: u64, is_over: &AtomicBool) -> bool {
    let mut rest = stream.take(length);
    while !is_over.load(SeqCst) && rest.read_exact(&mut [0; 20_000]).await.is_ok() {
        sleep(Duration::from_millis(50)).await;
    }
    tokio::io::copy(&mut rest, &mut tokio::io::sink()).await.is_ok() && rest.limit() == 0
}

/// A large limit lends these transfers a pipe, behind which the receiver's socket takes no write for seconds.
#[tokio::test]
async fn steady_transfers_behind_full_socket_buffers_are_not_shed() {
    const LENGTH: u64 = 30_000_000;
    let _alone = ALONE.lock().await;
    let is_over = Arc::new(AtomicBool::new(false));
    let for_app = is_over.clone();
    let slow = RawApp::start(move |mut stream, _| {
        let is_over = for_app.clone();
        async move {
            match read_head(&mut stream).await.split(' ').nth(1) {
                Some("/upload") if read_steadily(&mut stream, LENGTH, &is_over).await => {
                    write(&mut stream, "HTTP/1.1 204 OK\r\n\r\n").await;
                }
                Some("/video") => {
                    write(&mut stream, format!("HTTP/1.1 200 OK\r\nContent-Length: {LENGTH}\r\n\r\n")).await;
                    write(&mut stream, vec![0; LENGTH as usize]).await;
                }
                _ => {
                    write(&mut stream, "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n").await;
                    let _ = stream.read(&mut [0]).await;
                }
            }
        }
    });
    let mut rig = Rig::prepare(Wire::PLAIN, &format!("max_connections = 40\n---\nupstream = '{}'", slow.address));
    let (listen, upstream) = (rig.address, rig.app.raw.address);
    let of_a = format!("[apps.a]\nlisten = '{listen}'\nupstream = '{upstream}'\npublic_url = 'http://a.test'");
    let settings = format!("{}public_url = 'http://{HOST}'\n{of_a}\nresponse_timeout = '3s'", rig.proxy.settings());
    rig.proxy.write("doorstep.toml", settings);
    rig.proxy.launch(|_| {}).await;
    let (mut uploader, mut viewer) = (rig.client().await, rig.stream().await);
    let upload = uploader.fetch("POST /upload", &[], Body::noise(LENGTH, 0, true));
    write(&mut viewer, GET.replacen('/', "/video", 1)).await;
    assert_eq!(status_of(&read_head(&mut viewer).await), 200);
    let load = async {
        until("the upload to begin", async || slow.connections() == 2).await;
        // Event streams may be quiet, so only the two transfers could be shed.
        let mut streams = Vec::new();
        for fields in [vec![&[][..]; 30], vec![OF_A; 7]].concat() {
            let mut client = rig.client().await;
            streams.push((client.send("GET /events", fields, Body::none()).await.unwrap(), client));
        }
        rig.get("/", OF_A).await.is_refusal(503, "overloaded");
        is_over.store(true, SeqCst);
    };
    let (upload, is_whole, ()) = tokio::join!(upload, read_steadily(&mut viewer, LENGTH, &is_over), load);
    assert_eq!((upload.unwrap().status, is_whole), (204, true));
}

#[tokio::test]
async fn a_request_that_finds_no_room_waits_its_turn_or_gets_503_at_response_timeout() {
    let mut rig = Rig::prepare(Wire::named("http2"), "response_timeout = '3s'");
    rig.proxy.launch_with_descriptors(120).await;
    let (shared, mut streams) = (rig.client().await, Vec::new());
    let send = |target| {
        let mut client = shared.for_another_stream();
        tokio::spawn(async move { client.send(target, &[], Body::none()).await.unwrap() })
    };
    // With the connection's own, these are all 60 descriptors. Event streams may be quiet, so none can be shed.
    for _ in 0..59 {
        streams.push(send("GET /events").await.unwrap());
    }
    let waiting = send("GET /events");
    until("it to wait", async || share(&rig, "web").await["queued"] == 1).await;
    assert!(rig.proxy.cli(&["status"]).await.out.contains("queued"));
    streams.pop();
    streams.push(waiting.await.unwrap());
    assert!(streams.iter().all(|stream| stream.status() == 200));
    let refused = send("GET /").await.unwrap();
    let field = refused.headers()["proxy-status"].to_str().unwrap();
    assert_eq!(
        (refused.status().as_u16(), field),
        (503, "doorstep; error=connection_limit_reached; details=\"overloaded\"")
    );
    let share = share(&rig, "web").await;
    assert_eq!((cuts(&share), share["queued"].as_u64()), (0, Some(0)));
}
