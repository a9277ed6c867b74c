//! Listen addresses, the allow-list, TLS files and the clock.

use std::fs::{self, File, Permissions};
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use rcgen::{CertificateParams, KeyPair};

use crate::{Setup, listener};

const DAY: Duration = Duration::from_secs(24 * 3600);

/// With a certificate that is valid between these days, counted from today.
pub fn with_certificate(from: i32, until: i32) -> Setup {
    let (setup, key) = (Setup::new("echo"), KeyPair::generate().unwrap());
    let day = |days: i32| match days {
        ..0 => SystemTime::now() - DAY * days.unsigned_abs(),
        _ => SystemTime::now() + DAY * days.unsigned_abs(),
    };
    let mut params = CertificateParams::new(["pi.example.org".into()]).unwrap();
    (params.not_before, params.not_after) = (day(from).into(), day(until).into());
    fs::write(setup.path("pi.crt"), params.self_signed(&key).unwrap().pem()).unwrap();
    fs::write(setup.path("pi.key"), key.serialize_pem()).unwrap();
    fs::set_permissions(setup.path("pi.key"), Permissions::from_mode(0o640)).unwrap();
    setup.with("tls-cert", "pi.crt").with("tls-key", "pi.key")
}

#[test]
fn a_listen_address_must_exist_and_be_free() {
    let on = |listen: &str| Setup::new("echo").with("listen", listen).doctor();
    on("192.0.2.77:9119").has("listen_address", "fault", "does not have the address 192.0.2.77");
    on("absent0:9119").has("listen_address", "fault", "absent0 is down");
    on("systemd:web").has("listen_address", "unchecked", "only the running proxy");
    let socket = listener();
    let taken = socket.local_addr().unwrap();
    // If we held it, so would each child that another test is starting.
    let mut holder = Command::new("sleep")
        .arg("600")
        .stdin(OwnedFd::from(socket))
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    on(&taken.to_string()).has("listen_address", "fault", &format!("sleep (pid {})", holder.id()));
    on(&format!("lo:{}", taken.port())).has("listen_address", "fault", "is taken by");
    Setup::new("echo").with("metrics-listen", taken).doctor().has("listen_address", "fault", "is taken by");
    holder.kill().unwrap();
    holder.wait().unwrap();
    on(&crate::free_address().to_string()).finds_only(&[]).has("listen_address", "ok", "is free");
}

#[test]
fn an_allow_list_is_judged_by_its_widest_entry() {
    let with = |allow: &str| Setup::new("echo").with("allow", allow).doctor();
    for wide in ["10.0.0.0/8", "0.0.0.0/0", "fd00::/8", "10.1.0.0/21"] {
        with(&format!("192.0.2.1,{wide}")).finds_only(&["allow_list"]).has("allow_list", "risk", wide);
    }
    with("192.0.2.0/24").finds_only(&[]).has("allow_list", "note", "a whole LAN");
    with("192.0.2.0/28,127.0.0.0/8").has("allow_list", "ok", "2 networks");
}

#[test]
fn the_allow_file_counts_too() {
    let setup = Setup::new("echo").without("allow").with("allow-file", "nodes");
    setup.doctor().has("allow_file", "fault", "cannot read").has("allow_list", "unchecked", "allow_file");
    fs::write(setup.path("nodes"), "# nobody\n").unwrap();
    setup.doctor().has("allow_list", "fault", "every peer is refused");
    fs::write(setup.path("nodes"), "10.0.0.0/8\n").unwrap();
    setup.doctor().finds_only(&["allow_list"]);
    fs::write(setup.path("nodes"), "192.0.2.1\n").unwrap();
    setup.doctor().finds_only(&[]).has("allow_file", "ok", "1 network");
}

#[test]
fn passing_login_headers_needs_a_client_certificate() {
    let setup = with_certificate(-1, 90).with("pass-headers", "Remote-User");
    setup.doctor().finds_only(&["pass_headers"]).has("pass_headers", "risk", "tls.client_ca");
    setup.with("tls-client-ca", "pi.crt").doctor().finds_only(&[]).has("pass_headers", "ok", "only a peer with");
}

#[test]
fn a_certificate_is_a_risk_before_it_is_a_fault() {
    with_certificate(-1, 90).doctor().finds_only(&[]).has("certificate_expiry", "ok", "is valid until");
    with_certificate(-80, 10).doctor().has("certificate_expiry", "risk", "expires on");
    with_certificate(-90, -1).doctor().has("certificate_expiry", "fault", "expired on");
    let old = with_certificate(-90, -1);
    let with_old_ca = with_certificate(-1, 90).with("tls-client-ca", old.path("pi.crt").display());
    with_old_ca.doctor().finds_only(&["certificate_expiry"]);
}

#[test]
fn a_key_that_others_can_read_is_a_risk() {
    let setup = with_certificate(-1, 90);
    setup.doctor().has("key_permissions", "ok", "mode 640");
    fs::set_permissions(setup.path("pi.key"), Permissions::from_mode(0o644)).unwrap();
    setup.doctor().finds_only(&["key_permissions"]).has("key_permissions", "risk", "sudo chmod 640");
}

#[test]
fn unusable_tls_files_are_findings_and_the_other_checks_still_run() {
    let setup = with_certificate(-1, 90);
    fs::remove_file(setup.path("pi.key")).unwrap();
    let report = setup.doctor();
    report.has("tls_files", "fault", "cannot read").has("key_permissions", "unchecked", "cannot look");
    report.has("certificate_expiry", "ok", "is valid until");
    fs::write(setup.path("pi.crt"), "not a certificate").unwrap();
    setup.doctor().has("tls_files", "fault", "holds no certificate").has("certificate_expiry", "unchecked", "");
}

#[test]
fn a_clock_that_reads_before_its_files_is_a_fault() {
    let report = with_certificate(5, 90).doctor();
    report.finds_only(&["clock"]).has("certificate_expiry", "unchecked", "until the clock is set");
    let listen = crate::free_address();
    let setup = Setup::new("echo").with_file(&format!("allow='::1'\n[apps.a]\nlisten='{listen}'\nupstream='echo'"));
    setup.doctor().has("clock", "ok", "reads 20");
    File::open(setup.path("doorstep.toml")).unwrap().set_modified(SystemTime::now() + 9 * DAY).unwrap();
    setup.doctor().has("clock", "fault", "before the settings were saved");
}
