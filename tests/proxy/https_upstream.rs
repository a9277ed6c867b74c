//! Apps that speak only HTTPS. The forwarding tests reach one too, on the wires that end in `to_https`.

use std::time::Duration;

use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::DEFAULT_VERSIONS;
use tokio_rustls::rustls::version::{TLS12, TLS13};

use crate::support::*;

const SOME_PIN: &str = "sha256//47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU=";
const CLOSE: Fields = &[("x-reply", "connection: close")];

/// A proxy before an app that has a certificate for `app.test`, from the CA in `app-ca.crt`.
struct Scene {
    rig: Rig,
    app: App,
    front: TlsFront,
    pair: Pair,
}

impl Scene {
    /// `PIN` in the keys stands for the app's.
    async fn start(keys: &str) -> Self {
        let (pki, app) = (Pki::new(), App::start(false));
        let pair = pki.issue("app.test");
        let front = TlsFront::start(app.raw.address, pair.server(DEFAULT_VERSIONS));
        let keys = format!("{}\nupstream = '{}'", keys.replace("PIN", &pair.pin()), front.url());
        let mut rig = Rig::prepare(Wire::PLAIN, &keys);
        rig.proxy.write("app-ca.crt", pki.ca());
        rig.proxy.launch(|_| {}).await;
        Self { rig, app, front, pair }
    }
}

#[tokio::test]
async fn a_pin_admits_only_its_key_and_a_mismatch_does_not_wait() {
    let keys = format!("upstream_tls.pin = '{SOME_PIN};PIN'\nhealth_path = '/up'\nconnect_timeout = '10m'");
    let Scene { rig, app, front, .. } = Scene::start(&keys).await;
    assert_eq!((rig.get("/", CLOSE).await.status, rig.get("/up", &[]).await.status), (200, 200));
    assert_eq!(rig.proxy.status().await["apps"][0]["upstream_tls"]["verification"], "pin");

    let impostor = Pki::new().issue("app.test");
    front.switch_to(impostor.server(DEFAULT_VERSIONS));
    rig.get("/", &[]).await.is_refusal(502, "tls_certificate");
    rig.get("/up", &[]).await.is_refusal(503, "tls_certificate");
    assert_eq!((app.begun(), rig.proxy.count("/upstream_errors/tls_certificate").await), (1, 1));
    rig.proxy.await_log(&impostor.pin()).await;
    let status = rig.proxy.cli(&["status"]).await.out;
    assert!(status.contains(&format!("{} is down: its key is {}", front.url(), impostor.pin())), "{status}");
}

#[tokio::test]
async fn a_reload_keeps_the_pool_unless_the_trust_changes() {
    let Scene { rig, front, pair, .. } = Scene::start("upstream_tls.pin = 'PIN'").await;
    assert_eq!(rig.get("/", &[]).await.status, 200);
    rig.proxy.change("[apps.web]", "[apps.web]\nemit_forwarded = true").await;
    assert_eq!((rig.get("/", &[]).await.status, front.handshakes().len()), (200, 1));
    // Neither the pooled connection nor its session may get past the new pin.
    rig.proxy.change(&pair.pin(), SOME_PIN).await;
    rig.get("/", &[]).await.is_refusal(502, "tls_certificate");
}

#[tokio::test]
async fn a_ca_needs_the_name_to_match() {
    let Scene { rig, front, .. } = Scene::start("upstream_tls = { ca = 'app-ca.crt', server_name = 'App.test' }").await;
    assert_eq!(rig.get("/", &[]).await.status, 200);
    assert_eq!(front.handshakes()[0].server_name.as_deref(), Some("app.test"));
    for (from, to) in [("App.test", "other.test"), ("other.test", "none")] {
        rig.proxy.change(from, to).await;
        rig.get("/", &[]).await.is_refusal(502, "tls_certificate");
    }
}

#[tokio::test]
async fn the_server_name_follows_host_unless_it_is_set() {
    let urls = "public_url = 'https://a.test, https://b.test'";
    for (keys, expected) in [
        (urls.to_owned(), &[Some("a.test"), Some("b.test")][..]),
        ("upstream_tls.pin = 'PIN'".into(), &[Some("a.test"), Some("b.test")]),
        ("upstream_tls.server_name = 'app.test'".into(), &[Some("app.test")]),
        ("upstream_tls.server_name = '127.0.0.1'".into(), &[None]),
        (format!("{urls}\nhost_header = 'upstream'"), &[None]),
    ] {
        let Scene { rig, front, .. } = Scene::start(&keys).await;
        for host in ["a.test", "B.test:443", "a.test", "b.test"] {
            assert_eq!(rig.get("/", &[("host", host)]).await.status, 200);
        }
        let handshakes = front.handshakes();
        assert_eq!(handshakes.iter().map(|one| one.server_name.as_deref()).collect::<Vec<_>>(), expected, "{keys}");
    }
}

#[tokio::test]
async fn a_new_ca_file_is_followed_and_ends_what_the_old_one_admitted() {
    let Scene { rig, app, .. } = Scene::start("upstream_tls = { ca = 'app-ca.crt', server_name = 'app.test' }").await;
    let mut client = rig.client().await;
    let held = tokio::spawn(async move { (client.get("/hold", &[]).await.status, client) });
    app.await_open(1).await;
    rig.proxy.write("app-ca.crt", Pki::new().ca());
    rig.proxy.await_log("loaded a new upstream CA").await;
    app.release();
    let (status, mut client) = held.await.unwrap();
    assert_eq!(status, 200);
    client.get("/", &[]).await.is_refusal(502, "tls_certificate");
}

#[tokio::test]
async fn a_broken_ca_file_leaves_the_old_one_in_use() {
    let Scene { rig, .. } = Scene::start("upstream_tls = { ca = 'app-ca.crt', server_name = 'app.test' }").await;
    rig.proxy.write("app-ca.crt", "nothing");
    rig.proxy.cli(&["reload"]).await.fails(1, &["upstream_tls.ca", "holds no certificate"]);
    rig.proxy.await_log("the old upstream CA stays in use").await;
    assert_eq!(rig.get("/", &[]).await.status, 200);
    assert!(rig.proxy.cli(&["status"]).await.out.contains("holds no certificate"));
}

#[tokio::test]
async fn sessions_are_resumed_and_probes_use_none_up() {
    for version in [&TLS12, &TLS13] {
        let Scene { rig, front, pair, .. } = Scene::start("upstream_tls.pin = 'PIN'\nhealth_path = '/up'").await;
        front.switch_to(pair.server(&[version]));
        for (count, path) in ["/", "/up", "/up", "/up", "/", "/"].into_iter().enumerate() {
            assert_eq!(rig.get(path, CLOSE).await.status, 200);
            until("the handshake", async || front.handshakes().len() > count).await;
        }
        let resumed: Vec<_> = front.handshakes().iter().map(|handshake| handshake.is_resumed).collect();
        assert_eq!(resumed, [false, false, false, false, true, true], "{version:?}");
    }
}

#[tokio::test]
async fn an_app_without_tls_gets_a_reason_of_its_own() {
    let silent = RawApp::start(|mut stream, _| async move { drop(stream.read_to_end(&mut Vec::new()).await) });
    let (plain, closing) = (App::start(false), RawApp::start(|_, _| async {}));
    for (app, limit, reason, words) in [
        (plain.raw.address, "10m", "not_tls", "remove https://"),
        (closing.address, "300ms", "tls_handshake", "closed the connection during"),
        (silent.address, "300ms", "connect_timeout", "or has no TLS"),
    ] {
        let rig = Rig::start(Wire::PLAIN, &format!("connect_timeout = '{limit}'\nupstream = 'https://{app}'")).await;
        rig.get("/", &[]).await.is_refusal(502, reason);
        rig.proxy.await_log(words).await;
    }
}

#[tokio::test]
async fn with_the_upstreams_host_its_https_origin_is_translated() {
    let Scene { rig, app, front, .. } =
        Scene::start(&format!("host_header = 'upstream'\npublic_url = 'https://{HOST}'")).await;
    let (own, public) = (front.url(), format!("https://{HOST}"));
    let location = format!("location: {own}/next");
    let reply = rig.get("/", &[("origin", &public), ("referer", &format!("{public}/a")), ("x-reply", &location)]).await;
    assert_eq!(reply.get("location"), Some(format!("{public}/next").as_str()));
    let host = front.raw.address.to_string();
    app.take_seen().await.has(&[("host", &host), ("origin", &own), ("referer", &format!("{own}/a"))]);
    rig.get("/", &[("origin", &own)]).await.is_refusal(403, "foreign_origin");
}

/// The app reads slowly, so the socket is full when the last bytes are written.
#[tokio::test]
async fn the_end_of_an_upload_never_stays_in_tls() {
    const LENGTH: usize = 600_000;
    let acceptor = TlsAcceptor::from(Pki::new().issue("app.test").server(DEFAULT_VERSIONS));
    let app = RawApp::start(move |stream, _| {
        let acceptor = acceptor.clone();
        async move {
            socket2::SockRef::from(&stream).set_recv_buffer_size(16 << 10).unwrap();
            let mut stream = acceptor.accept(stream).await.unwrap();
            read_head(&mut stream).await;
            for _ in 0..LENGTH / 10_000 {
                tokio::time::sleep(Duration::from_millis(3)).await;
                stream.read_exact(&mut [0; 10_000]).await.unwrap();
            }
            write(&mut stream, "HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n").await;
        }
    });
    for wire in ["http1", "http2"] {
        let rig = Rig::start(Wire::named(wire), &format!("upstream = 'https://{}'", app.address)).await;
        assert_eq!(rig.post("/", Body::noise(LENGTH as u64, 1, true)).await.status, 204);
    }
}

#[tokio::test]
async fn a_tunnel_is_charged_for_its_tls() {
    let mut charges = Vec::new();
    for wire in ["http1", "http1_to_https"] {
        let rig = Rig::start(Wire::named(wire), "").await;
        let _tunnel = upgrade(rig.stream().await).await;
        charges.push(rig.proxy.status().await["apps"][0]["share"]["memory"].as_u64().unwrap());
    }
    assert_eq!(charges[1] - charges[0], 56 << 10);
}

fn check(defaults: &str, keys: &str) -> Output {
    let app = format!("[apps.web]\nlisten = 'eth0:9119'\nallow_remote_upstream = true\n{keys}");
    let proxy = Proxy::prepare(&format!("allow = '192.0.2.1'\n[defaults]\n{defaults}\n{app}"));
    proxy.write("ca.crt", Pki::new().ca());
    run(&mut proxy.command(&["check", "--print"]))
}

#[test]
fn the_settings_refuse_what_would_check_less_than_it_seems_to() {
    let (local, pin) = ("upstream = 'https://127.0.0.1:8006'", format!("upstream_tls.pin = '{SOME_PIN}'"));
    for (keys, words) in [
        ("upstream = 'https://192.0.2.7'".to_owned(), "https://192.0.2.7:443 is not on loopback, so its certificate"),
        ("upstream = 'https://nas.example.org'\nupstream_tls.pin = []".into(), "must be checked"),
        ("upstream = 'https://nas.example.org'\nupstream_tls.pin = ['none']".into(), "upstream_tls.pin"),
        ("upstream = 'https://nas.example.org'\nupstream_tls.ca = 'none'".into(), "must be checked"),
        (format!("upstream = '127.0.0.1:8006'\n{pin}"), "start `upstream` with https://"),
        (format!("{local}\n{pin}\nupstream_tls.ca = 'ca.crt'"), "keep one of them"),
        (format!("{local}\nupstream_tls.pin = 'AB:CD'"), "is not a pin"),
        (format!("{local}\nupstream_tls.pin = ';'"), "is not a pin"),
        (format!("{local}\nupstream_tls.ca = 'missing.crt'"), "missing.crt"),
        (format!("{local}\n{pin}\nupstream_tls.server_name = 'app.test:443'"), "no scheme, port or wildcard"),
        (format!("{local}\nmode = 'tcp'"), "in tcp mode doorstep speaks no TLS to the app"),
    ] {
        check("", &keys).fails(2, &[words]);
    }
    let printed = check(&pin, "upstream = 'HTTPS://[::1]/'").out;
    assert!(printed.contains("\"https://[::1]:443\"") && printed.contains(SOME_PIN), "{printed}");
    // A default is for the apps that speak TLS, and what is printed for the others must load again.
    let plain = check(&pin, "upstream = '127.0.0.1:8006'");
    assert!(plain.code == 0 && !plain.out.contains("upstream_tls"), "{plain:?}");
}

#[tokio::test]
async fn a_close_without_close_notify_ends_a_body_only_between_records() {
    for (rest, is_complete) in [(&[][..], true), (&[23, 3], false), (&[23, 3, 3, 0, 40, 1, 2], false)] {
        let acceptor = TlsAcceptor::from(Pki::new().issue("app.test").server(DEFAULT_VERSIONS));
        let app = RawApp::start(move |stream, _| {
            let accepted = acceptor.accept(stream);
            async move {
                let Ok(mut tls) = accepted.await else { return };
                read_head(&mut tls).await;
                write(&mut tls, "HTTP/1.0 200 OK\r\n\r\nfirst half").await;
                write(&mut tls.into_inner().0, rest).await;
            }
        });
        let rig = Rig::start(Wire::PLAIN, &format!("upstream = 'https://{}'", app.address)).await;
        let reply = rig.client().await.fetch("GET /", &[], Body::none()).await;
        assert_eq!(reply.ok().map(|reply| reply.text), is_complete.then(|| "first half".into()), "{rest:?}");
    }
}
