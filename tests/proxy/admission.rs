//! Who gets in, and `allow_file`.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use crate::support::*;

pub async fn admits(from: IpAddr, to: SocketAddr) -> bool {
    let Ok(mut stream) = try_connect(from, to).await else { return false };
    let answer = ask(&mut stream, GET).await;
    assert!(answer.is_empty() || status_of(&answer) == 200, "{answer}");
    !answer.is_empty()
}

#[tokio::test]
async fn a_stranger_is_closed_before_it_says_a_word_and_logged_once() {
    let mut rig = Rig::start(Wire::PLAIN, "").await;
    assert_closed_silently(&mut connect(OTHER, rig.address).await).await;
    for _ in 0..200 {
        let forged = "GET / HTTP/1.1\r\nHost: a\r\nX-Forwarded-For: 127.0.0.1\r\nX-Real-IP: 127.0.0.1\r\n\r\n";
        assert_eq!(ask(&mut connect(OTHER, rig.address).await, forged).await, "");
    }
    assert_eq!(rig.app.raw.connections(), 0);
    assert!(admits(NODE, rig.address).await);
    let log = rig.proxy.stop().await;
    assert_eq!(log.matches("refused 127.0.0.2; if it is a node of the cluster, add it to `allow`").count(), 1);
    assert!(log.contains("refused 200 more connections"), "{log}");
}

#[tokio::test]
async fn a_flood_of_strangers_costs_few_lines() {
    let mut rig = Rig::start(Wire::PLAIN, "").await;
    for number in 0..2000 {
        assert!(!admits(Ipv4Addr::from(0x7F00_0100 + number).into(), rig.address).await);
    }
    assert_eq!(rig.proxy.status().await["apps"][0]["refused_peers"].as_array().unwrap().len(), 64);
    assert!(rig.proxy.stop().await.lines().count() < 50);
}

#[tokio::test]
async fn loopback_is_not_allowed_unless_listed() {
    let rig = Rig::start(Wire::PLAIN, "allow = '192.0.2.0/28'\n---").await;
    assert!(!admits(NODE, rig.address).await);
}

#[tokio::test]
async fn an_apps_own_list_replaces_the_shared_ones() {
    let mut rig = Rig::prepare(Wire::PLAIN, "allow = '127.0.0.1'\nallow_file = 'nodes'\n---\nallow = '127.0.0.3'");
    rig.proxy.write("nodes", "127.0.0.2");
    rig.proxy.launch(|_| {}).await;
    assert!(!admits(NODE, rig.address).await && !admits(OTHER, rig.address).await);
    assert!(admits([127, 0, 0, 3].into(), rig.address).await);
    rig.proxy.await_log("add it to `apps.web.allow`").await;
}

#[tokio::test]
async fn a_dual_stack_listener_sees_ipv4_peers_as_ipv4() {
    let port = free_port();
    let app = App::start(false);
    let keys = format!("listen = '[::]:{port}'\nupstream = '{}'", app.raw.address);
    let _proxy = Proxy::start(&format!("allow = '::ffff:127.0.0.1'\n[apps.web]\n{keys}")).await;
    assert!(admits(NODE, (NODE, port).into()).await);
    app.take_seen().await.has(&[("x-forwarded-for", "127.0.0.1")]);
    assert!(!admits(OTHER, (NODE, port).into()).await);
}

#[tokio::test]
async fn a_removed_peer_is_cut_alone() {
    let mut rig = Rig::prepare(Wire::PLAIN, "allow_file = 'nodes'\n---");
    rig.proxy.write("nodes", "127.0.0.1\n127.0.0.2\n");
    rig.proxy.launch(|_| {}).await;
    let mut kept = (upgrade(connect(NODE, rig.address).await).await, connect(NODE, rig.address).await);
    let mut cut = [
        upgrade(connect(OTHER, rig.address).await).await,
        connect(OTHER, rig.address).await,
        connect(OTHER, rig.address).await,
    ];
    assert_eq!(status_of(&ask(&mut kept.1, GET).await), 200);
    assert_eq!(status_of(&ask(&mut cut[1], GET).await), 200);
    write(&mut cut[2], GET.replace("/ ", "/hold ")).await;
    rig.app.await_open(3).await;

    rig.proxy.write("nodes", "127.0.0.1\n");
    for stream in &mut cut {
        assert_closed_silently(stream).await;
    }
    rig.app.await_open(1).await;
    assert!(!admits(OTHER, rig.address).await);
    assert_echoes(&mut kept.0, "still here").await;
    assert_eq!(status_of(&ask(&mut kept.1, GET).await), 200);
    rig.proxy.await_log("cut 3 connections").await;
}

#[tokio::test]
async fn a_bad_allow_file_keeps_the_last_good_list() {
    let rig = Rig::start(Wire::PLAIN, "allow_file = 'nodes'\n---").await;
    rig.proxy.await_log("keeps its last good list, of 0 networks").await;
    assert!(!admits(NODE, rig.address).await);
    rig.proxy.write("nodes", "\u{FEFF}# nodes\r\n 127.0.0.1 # one\r\n");
    until("the file to count", async || admits(NODE, rig.address).await).await;

    let too_many: String = (0..=100_000u32).map(|n| format!("{}\n", Ipv4Addr::from(0x0A00_0000 + 2 * n))).collect();
    for (content, warning) in [("", "is empty"), ("127.0.0.2\n127.0.0.", "nodes:2: "), (&too_many, "more than 100,000")]
    {
        rig.proxy.write("nodes", content);
        assert!(rig.proxy.cli(&["reload"]).await.code == 0 || content.len() > 100);
        rig.proxy.await_log(warning).await;
        assert!(admits(NODE, rig.address).await && !admits(OTHER, rig.address).await, "after {warning}");
    }
    std::fs::remove_file(rig.proxy.path("nodes")).unwrap();
    rig.proxy.await_logs("No such file", 2).await;
    assert!(admits(NODE, rig.address).await);

    rig.proxy.write("nodes", "# nobody\n");
    until("nobody to be allowed", async || !admits(NODE, rig.address).await).await;
}

#[tokio::test]
async fn one_allow_files_peers_do_not_stay_on_under_anothers_name() {
    let mut rig = Rig::prepare(Wire::PLAIN, "allow_file = 'old'\n---");
    rig.proxy.write("old", "127.0.0.1");
    rig.proxy.launch(|_| {}).await;
    rig.proxy.try_change("'old'", "'new'").await.fails(1, &["the old settings stay", "new: No such file"]);
    assert!(admits(NODE, rig.address).await);
    rig.proxy.write("new", "127.0.0.2");
    assert_eq!(rig.proxy.cli(&["reload"]).await.code, 0);
    assert!(admits(OTHER, rig.address).await && !admits(NODE, rig.address).await);
}

#[tokio::test]
async fn a_swapped_folder_is_a_change() {
    let mut rig = Rig::prepare(Wire::PLAIN, "allow_file = 'current/nodes'\n---");
    let publish = |proxy: &Proxy, version: &str, peer: &str| {
        std::fs::create_dir(proxy.path(version)).unwrap();
        proxy.write(&format!("{version}/nodes"), peer);
        std::os::unix::fs::symlink(version, proxy.path("next")).unwrap();
        std::fs::rename(proxy.path("next"), proxy.path("current")).unwrap();
    };
    publish(&rig.proxy, "v1", "127.0.0.1");
    rig.proxy.launch(|_| {}).await;
    assert!(admits(NODE, rig.address).await);
    publish(&rig.proxy, "v2", "127.0.0.2");
    until("the swap to count", async || admits(OTHER, rig.address).await).await;
    assert!(!admits(NODE, rig.address).await);
}
