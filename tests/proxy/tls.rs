//! TLS, client certificates and renewal.

use tokio_rustls::rustls::HandshakeKind;
use tokio_rustls::rustls::NamedGroup::{X25519, secp256r1, secp384r1};
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::version::{TLS12, TLS13};

use crate::support::*;

on_wires!([http1_tls, http2_tls]: a_certificate_is_replaced_under_load);

const TLS: Wire = Wire { is_tls: true, ..Wire::PLAIN };

async fn gets_in(rig: &Rig, connector: &Connector) -> bool {
    let Ok(mut stream) = connector.secure(connect(NODE, rig.address).await).await else { return false };
    status_of(&ask(&mut stream, GET).await) == 200
}

/// On a connection that resumes no session.
async fn serves(rig: &Rig, pem: &str) -> bool {
    let stream = rig.pki.client(None, "http/1.1").secure(connect(NODE, rig.address).await).await.unwrap();
    stream.get_ref().1.peer_certificates().unwrap()[0] == CertificateDer::from_pem_slice(pem.as_bytes()).unwrap()
}

#[tokio::test]
async fn both_versions_work_and_admission_comes_first() {
    let rig = Rig::start(TLS, "").await;
    for version in [&TLS12, &TLS13] {
        let stream = rig.pki.client_of(&[version], None, "h2").secure(connect(NODE, rig.address).await).await.unwrap();
        assert_eq!(stream.get_ref().1.alpn_protocol(), Some(&b"h2"[..]));
        assert_eq!(Client::over(stream, true).await.unwrap().get("/", &[]).await.status, 200);
    }
    assert_closed_silently(&mut connect(OTHER, rig.address).await).await;
    assert_eq!(status_of(&ask(&mut connect(NODE, rig.address).await, GET).await), 0);
    rig.proxy.await_log("it does not speak TLS").await;
}

#[tokio::test]
async fn x25519_takes_one_round_trip_and_the_other_groups_still_work() {
    let rig = Rig::start(TLS, "").await;
    for groups in [&[X25519, secp256r1, secp384r1][..], &[secp256r1], &[secp384r1]] {
        let stream = rig.pki.client_with_groups(groups).secure(connect(NODE, rig.address).await).await.unwrap();
        let session = stream.get_ref().1;
        assert_eq!(session.negotiated_key_exchange_group().unwrap().name(), groups[0]);
        assert_eq!(session.handshake_kind(), Some(HandshakeKind::Full));
    }
}

#[tokio::test]
async fn only_a_named_certificate_from_the_ca_gets_in() {
    let rig = Rig::start(TLS, "tls.client_ca = 'ca.crt'\ntls.client_names = 'Traefik.test, by-subject'").await;
    let by_subject = |keeps_alternative: bool| {
        rig.pki.issue_with("other.test", |params| {
            params.distinguished_name.push(rcgen::DnType::CommonName, "by-subject");
            params.subject_alt_names.retain(|_| keeps_alternative);
        })
    };
    let expired = rig.pki.issue_with("traefik.test", |params| params.not_after = rcgen::date_time_ymd(2020, 1, 1));
    let table = [
        (None, false),
        (Some(Pki::new().issue("traefik.test")), false),
        (Some(rig.pki.issue("pod.test")), false),
        (Some(rig.pki.issue("*.test")), false),
        (Some(expired), false),
        (Some(by_subject(true)), false),
        (Some(by_subject(false)), true),
        (Some(rig.pki.issue("traefik.test")), true),
    ];
    for (row, (pair, expected)) in table.iter().enumerate() {
        for version in [&TLS12, &TLS13] {
            assert_eq!(
                gets_in(&rig, &rig.pki.client_of(&[version], pair.as_ref(), "http/1.1")).await,
                *expected,
                "row {row}"
            );
        }
    }
    assert_eq!(rig.app.begun(), 4);
    rig.proxy.await_count("/connections_refused/client_certificate", 12).await;
}

#[tokio::test]
async fn a_new_client_ca_ends_old_connections_and_sessions() {
    let rig = Rig::start(TLS, "tls.client_ca = 'ca.crt'").await;
    let old = rig.pki.client(Some(&rig.pki.issue("a")), "http/1.1");
    assert!(gets_in(&rig, &old).await);
    let mut tunnel = upgrade(old.secure(connect(NODE, rig.address).await).await.unwrap()).await;

    // A broken pair must not hold up the change of CA.
    let next = Pki::new();
    rig.proxy.write("server.key", "");
    rig.proxy.write("ca.crt", next.ca());
    assert_closed_silently(&mut tunnel).await;
    assert!(!gets_in(&rig, &old).await);
    assert!(gets_in(&rig, &rig.pki.client(Some(&next.issue("a")), "http/1.1")).await);
}

#[tokio::test]
async fn overlapping_client_cas_cut_no_work_and_a_dropped_one_brings_no_new_request() {
    let rig = Rig::start(TLS, "tls.client_ca = 'ca.crt'").await;
    let (second, third) = (Pki::new(), Pki::new());
    let open = async |client: &Connector| client.secure(connect(NODE, rig.address).await).await.unwrap();
    let mut changes = 0;
    let mut trust = async |authorities: &[&Pki]| {
        changes += 1;
        rig.proxy.write("ca.crt", authorities.iter().map(|it| it.ca()).collect::<String>());
        rig.proxy.await_logs("loaded a new client CA", changes).await;
    };
    let old = rig.pki.client(Some(&rig.pki.issue("a")), "http/1.1");
    let new = rig.pki.client(Some(&second.issue("a")), "http/1.1");
    let (mut tunnel, mut kept) = (upgrade(open(&old).await).await, open(&old).await);
    assert_eq!(status_of(&ask(&mut kept, GET).await), 200);

    trust(&[&rig.pki, &second]).await;
    let mut successor = open(&new).await;
    let stays_open = |head: String| status_of(&head) == 200 && !head.contains("connection: close");
    assert!(stays_open(ask(&mut kept, GET).await) && stays_open(ask(&mut successor, GET).await));

    trust(&[&second]).await;
    assert_closed_silently(&mut kept).await;
    assert!(!gets_in(&rig, &old).await);
    assert!(stays_open(ask(&mut successor, GET).await));

    // The tunnel outlasts a second rotation too, but not a change without any overlap.
    trust(&[&second, &third]).await;
    trust(&[&third]).await;
    assert_closed_silently(&mut successor).await;
    assert_echoes(&mut tunnel, "still here").await;
    trust(&[&rig.pki]).await;
    assert_closed_silently(&mut tunnel).await;
}

async fn a_certificate_is_replaced_under_load(wire: Wire) {
    let rig = Rig::start(wire, "").await;
    let (old, new) = (std::fs::read_to_string(rig.proxy.path("server.crt")).unwrap(), rig.pki.issue("pi.test"));
    let load = Load::start(&rig);
    for (content, warning) in [(&new.cert[..200], "is cut short"), (&new.cert, "does not match")] {
        rig.proxy.write("server.crt", content);
        rig.proxy.await_log(warning).await;
        assert!(serves(&rig, &old).await);
    }
    rig.proxy.write("server.key", &new.key);
    until("the new certificate", async || serves(&rig, &new.cert).await).await;
    load.send_more(200).await;
    assert_eq!(load.failures().await, [""; 0]);
}

#[tokio::test]
async fn pem_loads_as_people_save_it() {
    let rig = Rig::start(TLS, "").await;
    rig.proxy.try_change("tls.key = 'server.key'", "").await.fails(1, &["holds no private key", "set tls.key"]);
    let forms: [fn(&str, &str, &str) -> String; 5] = [
        |cert, key, ca| format!("{cert}{ca}{key}"),
        |cert, key, ca| format!("{key}{ca}{cert}"),
        |cert, key, _| format!("\u{FEFF}{cert}{key}").replace('\n', "\r\n"),
        |cert, key, _| format!("Bag Attributes\n{}{key}", cert.trim_end()),
        |cert, key, _| format!("tls.crt: |\n{cert}{key}").replace('\n', " \n    "),
    ];
    for form in forms {
        let pair = rig.pki.issue("pi.test");
        rig.proxy.write("server.crt", form(&pair.cert, &pair.key, &rig.pki.ca()));
        assert_eq!(rig.proxy.cli(&["reload"]).await.code, 0);
        assert!(serves(&rig, &pair.cert).await);
    }
}

#[tokio::test]
async fn a_bad_file_is_named_with_its_remedy() {
    let rig = Rig::prepare(TLS, "");
    let pair = rig.pki.issue("pi.test");
    let der = CertificateDer::from_pem_slice(pair.cert.as_bytes()).unwrap();
    let encrypted = pair.key.replace("PRIVATE", "ENCRYPTED PRIVATE");
    let table: [(&[u8], &[u8], &[&str]); 5] = [
        (
            pair.cert.as_bytes(),
            encrypted.as_bytes(),
            &["server.key is encrypted", "openssl pkey -in", "doorstep.toml:"],
        ),
        (&der, pair.key.as_bytes(), &["server.crt is DER", "openssl x509 -inform DER"]),
        (pair.cert.as_bytes(), rig.pki.issue("a").key.leak().as_bytes(), &["server.key does not match", "server.crt"]),
        (pair.key.as_bytes(), pair.cert.as_bytes(), &["server.crt holds no certificate"]),
        (&[b'a'; (1 << 20) + 1], pair.key.as_bytes(), &["server.crt", "larger than 1 MiB"]),
    ];
    for (cert, key, words) in table {
        rig.proxy.write("server.crt", cert);
        rig.proxy.write("server.key", key);
        rig.proxy.cli(&["check"]).await.fails(2, words);
    }
}

#[tokio::test]
async fn a_clock_before_the_certificate_warns_but_starts() {
    let mut rig = Rig::prepare(TLS, "");
    let pair = rig.pki.issue_with("pi.test", |params| params.not_before = rcgen::date_time_ymd(3000, 1, 1));
    rig.proxy.write("server.crt", pair.cert);
    rig.proxy.write("server.key", pair.key);
    rig.proxy.launch(|_| {}).await;
    rig.proxy.await_log("but the clock reads").await;
}
