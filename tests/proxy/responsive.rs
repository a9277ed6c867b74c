//! Files that block, garbage, early signals and a lack of descriptors. A FIFO stands in for a disk that hangs.

use std::fs::{self, File, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;

use rustix::fs::{CWD, Mode, mkfifoat};
use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, kill_process, prlimit};

use crate::admission::admits;
use crate::support::*;

fn make_fifo(proxy: &Proxy, name: &str) {
    mkfifoat(CWD, proxy.path("next"), Mode::RWXU).unwrap();
    fs::rename(proxy.path("next"), proxy.path(name)).unwrap();
}

fn replace(proxy: &Proxy, name: &str, content: impl AsRef<[u8]>) {
    proxy.write("next", content);
    fs::rename(proxy.path("next"), proxy.path(name)).unwrap();
}

/// Waits until the proxy opens the FIFO. Its read then blocks for as long as the result is open.
async fn await_reader(proxy: &Proxy, name: &str) -> File {
    let mut writer = None;
    until("the proxy to open the FIFO", async || {
        writer = OpenOptions::new().write(true).custom_flags(libc::O_NONBLOCK).open(proxy.path(name)).ok();
        writer.is_some()
    })
    .await;
    writer.unwrap()
}

/// Does not read the settings file, which may block.
async fn control(proxy: &Proxy, command: &str) -> Output {
    let mut command = doorstep(&[command, "--control-socket"]);
    command.arg(proxy.path("control.sock"));
    tokio::task::spawn_blocking(move || run(&mut command)).await.unwrap()
}

#[tokio::test]
async fn a_reload_that_blocks_delays_nothing_and_a_later_one_works() {
    let metrics = free_address();
    let mut rig = Rig::prepare(Wire::PLAIN, &format!("allow_file = 'nodes'\nmetrics_listen = '{metrics}'\n---"));
    rig.proxy.write("nodes", "127.0.0.1 127.0.0.2");
    rig.proxy.launch(|_| {}).await;
    let (settings, mut revoked) = (rig.proxy.settings(), upgrade(connect(OTHER, rig.address).await).await);
    make_fifo(&rig.proxy, "doorstep.toml");
    until("a signal to find the reload stuck", async || {
        rig.proxy.signal(Signal::HUP);
        rig.proxy.log().contains("a reload is still reading")
    })
    .await;
    assert!(is_emulated() || rig.proxy.figure("Threads") < 10);

    rig.proxy.write("nodes", "127.0.0.1");
    assert_eq!(read_to_close(&mut revoked).await.0, "");
    assert!(admits(NODE, rig.address).await && !admits(OTHER, rig.address).await);
    assert_eq!(control(&rig.proxy, "health").await.code, 0);
    assert_eq!(rig.proxy.status().await["allow_file"]["entries"], 1);
    assert_eq!(status_of(&ask(&mut connect(NODE, metrics).await, GET.replace("/ ", "/metrics ")).await), 200);
    control(&rig.proxy, "reload").await.fails(1, &["the reload failed"]);
    rig.proxy.await_log("it is a pipe").await;

    replace(&rig.proxy, "doorstep.toml", format!("allow = '127.0.0.2'\n{settings}"));
    until("a reload to work", async || control(&rig.proxy, "reload").await.code == 0).await;
    assert!(admits(OTHER, rig.address).await);

    make_fifo(&rig.proxy, "doorstep.toml");
    rig.proxy.signal(Signal::HUP);
    let _writer = await_reader(&rig.proxy, "doorstep.toml").await;
    rig.proxy.stop().await;
}

#[tokio::test]
async fn each_followed_file_is_followed_while_another_blocks() {
    let mut rig = Rig::prepare(Wire::named("http1_tls"), "allow_file = 'nodes'\n---");
    rig.proxy.write("nodes", "127.0.0.1 127.0.0.2");
    rig.proxy.launch(|_| {}).await;
    make_fifo(&rig.proxy, "server.crt");
    let _writer = await_reader(&rig.proxy, "server.crt").await;
    rig.proxy.write("nodes", "127.0.0.1");
    rig.proxy.await_log("now allows 1 network").await;
    assert_eq!(rig.get("/", &[]).await.status, 200);

    make_fifo(&rig.proxy, "nodes");
    let _writer = await_reader(&rig.proxy, "nodes").await;
    let renewed = rig.pki.issue("pi.test");
    replace(&rig.proxy, "server.key", renewed.key);
    replace(&rig.proxy, "server.crt", renewed.cert);
    rig.proxy.await_log("loaded a new certificate").await;
    rig.proxy.await_log("in time; check that the path names the right file; allow_file keeps").await;
    assert_eq!(rig.get("/", &[]).await.status, 200);

    replace(&rig.proxy, "nodes", "127.0.0.1 127.0.0.3 127.0.0.5");
    rig.proxy.await_log("now allows 3 networks").await;
    rig.proxy.stop().await;
}

#[tokio::test]
async fn a_hangup_while_the_settings_are_first_read_becomes_a_reload() {
    let mut proxy = Rig::prepare(Wire::PLAIN, "").proxy;
    let (settings, path, next) = (proxy.settings(), proxy.path("doorstep.toml"), proxy.path("saved"));
    let pid_file = proxy.path("pid");
    proxy.write("saved", &settings);
    make_fifo(&proxy, "doorstep.toml");
    let mut shell = std::process::Command::new("/bin/sh");
    shell.args(["-c", r#"echo $$ >"$1"; exec "$0" run --config "$2""#, env!("CARGO_BIN_EXE_doorstep")]);
    shell.arg(&pid_file).arg(&path).stderr(std::process::Stdio::piped());
    let feeder = std::thread::spawn(move || {
        let mut writer = File::create(&path).unwrap();
        let pid = fs::read_to_string(pid_file).unwrap().trim().parse().unwrap();
        kill_process(Pid::from_raw(pid).unwrap(), Signal::HUP).unwrap();
        fs::rename(next, path).unwrap();
        writer.write_all(settings.as_bytes()).unwrap();
    });
    proxy.launch(|command| *command = shell).await;
    feeder.join().unwrap();
    proxy.await_log("reloaded").await;
}

#[tokio::test]
async fn a_huge_allow_file_of_garbage_takes_little_memory_and_few_words() {
    let mut rig = Rig::prepare(Wire::PLAIN, "allow_file = 'nodes'\n---");
    rig.proxy.write("nodes", "127.0.0.1");
    rig.proxy.launch(|_| {}).await;
    let before = rig.proxy.figure("VmHWM");
    for (byte, words) in [(0, "is not an address"), (b'7', "777...` is not"), (0x80, "is not UTF-8")] {
        replace(&rig.proxy, "nodes", vec![byte; 30_000_000]);
        assert_eq!(rig.proxy.cli(&["reload"]).await.code, 0);
        let problem = rig.proxy.status().await["allow_file"]["problem"].to_string();
        assert!(problem.contains(words) && problem.len() < 1000, "{problem}");
    }
    assert!(is_emulated() || rig.proxy.figure("VmHWM") < before + 10_000);
    assert!(admits(NODE, rig.address).await);
}

#[tokio::test]
async fn garbage_in_the_settings_takes_little_memory_and_few_words() {
    let rig = Rig::start(Wire::PLAIN, "").await;
    let (good, long, before) = (rig.proxy.settings(), "x".repeat(500_000), rig.proxy.figure("VmHWM"));
    let lines = [
        "\0".repeat(1_000_000),
        "=\n".repeat(500_000),
        long.clone(),
        format!("{long} = 1"),
        format!("[apps.{long}]"),
        format!("idle_timeout = '{long}'"),
        format!("public_url = '{long}/?'"),
        format!("tls.cert = '{long}'"),
    ];
    for line in lines {
        rig.proxy.write("doorstep.toml", format!("{good}{line}"));
        for output in [control(&rig.proxy, "reload").await, rig.proxy.cli(&["check"]).await] {
            let size = output.out.len() + output.err.len();
            assert!(output.code != 0 && size < 50_000, "{size} bytes for {:?}", &line[..20]);
        }
    }
    assert!(is_emulated() || rig.proxy.figure("VmHWM") < before + 20_000);
}

/// Leaves room for the control connection, and for `more`.
fn limit_descriptors(proxy: &Proxy, more: usize) {
    let mut free = (0..).filter(|number| proxy.proc(&format!("fd/{number}")).symlink_metadata().is_err());
    let limit = Rlimit { current: free.nth(more + 1), maximum: getrlimit(Resource::Nofile).maximum };
    prlimit(Some(proxy.pid()), Resource::Nofile, limit).unwrap();
}

#[tokio::test]
async fn a_lack_of_descriptors_is_not_blamed_on_the_app() {
    let rig = Rig::start(Wire::PLAIN, "").await;
    // With no descriptor, the look-up cannot send a query.
    let named = Rig::start(Wire::PLAIN, "upstream = 'app.invalid:1'\nallow_remote_upstream = true").await;
    for proxy in [&rig.proxy, &named.proxy] {
        limit_descriptors(proxy, 0);
        let said = proxy.cli(&["status"]).await.out;
        assert!(said.contains("was not tried: doorstep itself has no file descriptor left"), "{said}");
    }
    let said = rig.proxy.cli(&["doctor", "--json"]).await.out;
    assert!(said.contains("the running proxy did not try") && !said.contains("proxy cannot"), "{said}");
}

#[tokio::test]
async fn status_tries_many_apps_with_few_descriptors_and_warnings_are_capped() {
    let app = RawApp::echoing();
    let section =
        |n| format!("[apps.a{n}]\nlisten = 'nosuch{n}:1'\nupstream = '{}'\nallow = '0.0.0.0/0'\n", app.address);
    let mut proxy = Proxy::start(&(0..120).map(section).collect::<String>()).await;
    limit_descriptors(&proxy, 24);
    let status = proxy.status().await;
    assert_eq!(status["apps"].as_array().unwrap().iter().filter(|app| app["upstream_up"] == true).count(), 120);
    let log = proxy.stop().await;
    assert_eq!([log.matches("means everyone").count(), log.matches("waiting for nosuch").count()], [100, 100]);
    assert!(log.contains("and 20 more") && log.contains("20 more listeners"), "{log}");
}
