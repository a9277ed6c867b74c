//! Too many connections, too few descriptors, slow peers and a blocked log.

use rustix::process::{Resource, Rlimit, prlimit};

use crate::support::*;

async fn assert_served_within_128_mib(rig: &Rig) {
    let mut client = rig.client().await;
    let mut response = client.send("GET /bytes/5000000/1", &[], Body::none()).await.unwrap();
    assert_eq!(Digest::read(response.body_mut()).await.0, digest_of(5_000_000, 1));
    let peak = rig.proxy.figure("VmHWM");
    println!("peak RSS: {} MiB", peak / 1024);
    assert!(peak < 128 * 1024 || is_emulated(), "{peak} KiB");
}

#[tokio::test]
async fn at_the_limit_the_longest_idle_connection_makes_room() {
    let rig = Rig::start(Wire::PLAIN, "max_connections = 3\n---").await;
    let mut idle = [rig.stream().await, rig.stream().await];
    let mut tunnels = vec![upgrade(rig.stream().await).await];
    for stream in &mut idle {
        assert_eq!(status_of(&ask(stream, GET).await), 200);
    }
    for (index, left) in [(0, Some(1)), (1, None)] {
        rig.proxy.status().await;
        tunnels.push(upgrade(rig.stream().await).await);
        assert_closed_silently(&mut idle[index]).await;
        if let Some(left) = left {
            assert_eq!(status_of(&ask(&mut idle[left], GET).await), 200);
        }
    }
    assert_eq!(rig.ask(GET).await, "");
    rig.proxy.await_count("/connections_refused/max_connections", 1).await;
    for tunnel in &mut tunnels {
        assert_echoes(tunnel, "kept").await;
    }
}

#[tokio::test]
async fn the_descriptor_limit_is_raised_and_bounds_max_connections() {
    let mut proxy = Rig::prepare(Wire::PLAIN, "").proxy;
    proxy.launch_with_descriptors(1000).await;
    assert_eq!(proxy.status().await["max_connections"], (1000 - 96) / 2);
}

#[tokio::test]
async fn running_out_of_descriptors_neither_spins_nor_floods_and_passes() {
    let mut rig = Rig::start(Wire::PLAIN, "header_timeout = '1h'").await;
    let current = Some(rig.proxy.descriptors() as u64 + 10);
    prlimit(Some(rig.proxy.pid()), Resource::Nofile, Rlimit { current, maximum: current }).unwrap();
    let mut hogs = Vec::new();
    for _ in 0..40 {
        hogs.push(rig.stream().await);
    }
    rig.proxy.await_log("cannot accept").await;
    // A loop that retries `accept` without a pause never goes to sleep.
    let sleeps = || rig.proxy.figure("voluntary_ctxt_switches");
    let is_asleep = || std::fs::read_to_string(rig.proxy.proc("status")).unwrap().contains("State:\tS");
    let before = sleeps();
    until("the proxy to sleep between attempts", async || sleeps() >= before + 10 && is_asleep()).await;
    drop(hogs);
    assert_eq!(rig.get("/", &[]).await.status, 200);
    assert_eq!(rig.proxy.stop().await.matches("cannot accept").count(), 1);
}

#[tokio::test]
async fn a_thousand_dripping_heads_starve_nobody() {
    raise_own_limit();
    let rig = Rig::start(Wire::PLAIN, "header_timeout = '1h'").await;
    let mut drippers = Vec::new();
    for _ in 0..1000 {
        drippers.push(rig.stream().await);
    }
    let drops = [b"GET / HTTP/1.1\r\nX: ".to_vec()].into_iter().chain(std::iter::repeat_n(vec![b'a'; 4000], 16));
    let mut sent = 0;
    for drop in drops {
        for stream in &mut drippers {
            write(stream, &drop).await;
        }
        sent += 1000 * drop.len() as u64;
        rig.proxy.await_count("/bytes_received", sent).await;
    }
    assert_served_within_128_mib(&rig).await;
}

on_wires!([http1, http1_tls, http2]: two_hundred_stalled_readers_starve_nobody);

async fn two_hundred_stalled_readers_starve_nobody(wire: Wire) {
    // Several at once would use up the kernel's TCP memory, and other tests would lose connections.
    static ALONE: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
    let _alone = ALONE.lock().await;
    raise_own_limit();
    let rig = Rig::start(wire, "").await;
    let mut stalled = Vec::new();
    for _ in 0..200 {
        let mut client = rig.client().await;
        stalled.push((client.send("GET /bytes/1000000000/0", &[], Body::none()).await.unwrap(), client));
    }
    rig.proxy.await_standstill("/bytes_sent").await;
    assert_served_within_128_mib(&rig).await;
}

#[tokio::test]
async fn a_blocked_or_closed_log_stops_nothing() {
    let mut rig = Rig::prepare(Wire::PLAIN, "access_log = true\n---");
    let (reader, writer) = std::io::pipe().unwrap();
    rig.proxy.launch(|command| _ = command.stderr(writer)).await;
    let mut client = rig.client().await;
    for _ in 0..3000 {
        assert_eq!(client.get(&"/a".repeat(200), &[]).await.status, 200);
    }
    assert!(rig.proxy.status().await["log_lines_dropped"].as_u64().unwrap() > 0);
    drop(reader);
    assert_eq!(client.get("/", &[]).await.status, 200);
    rig.proxy.stop().await;
}

#[tokio::test]
async fn a_blocked_log_does_not_hold_up_the_exit() {
    let mut rig = Rig::prepare(Wire::PLAIN, "access_log = true\n---");
    let (_reader, writer) = std::io::pipe().unwrap();
    rig.proxy.launch(|command| _ = command.stderr(writer)).await;
    for _ in 0..100 {
        rig.get(&"/a".repeat(1000), &[]).await;
    }
    rig.proxy.stop().await;
}

#[tokio::test]
async fn threads_are_as_many_as_asked() {
    let workers = async |keys| {
        let rig = Rig::start(Wire::PLAIN, keys).await;
        assert_eq!(rig.get("/", &[]).await.status, 200);
        rig.proxy.figure("Threads")
    };
    assert_eq!(workers("threads = 3\n---").await - workers("").await, 3);
}
