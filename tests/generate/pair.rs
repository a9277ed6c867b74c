use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::time::{SystemTime, UNIX_EPOCH};

use x509_parser::pem::Pem;

use crate::Desk;

const FILES: [&str; 7] = ["ca.crt", "ca.key", "client.crt", "client.key", "secrets.yaml", "server.crt", "server.key"];

fn paired(flags: &str) -> Desk {
    let desk = Desk::new();
    desk.run(&format!("pair --out tls {flags}")).ok();
    desk
}

fn first_block(desk: &Desk, name: &str) -> Pem {
    Pem::iter_from_buffer(desk.read(name).as_bytes()).next().unwrap().unwrap()
}

fn is_signed_by(leaf: &Pem, ca: &Pem) -> bool {
    let (leaf, ca) = (leaf.parse_x509().unwrap(), ca.parse_x509().unwrap());
    leaf.issuer() == ca.subject() && leaf.verify_signature(Some(ca.public_key())).is_ok()
}

#[test]
fn keys_are_private_whatever_the_umask() {
    let desk = Desk::new();
    desk.run_after("umask 0", "pair --out tls").ok();
    assert_eq!(desk.contents("tls").into_keys().collect::<Vec<_>>(), FILES);
    let mode = |name: &str| fs::metadata(desk.path("tls").join(name)).unwrap().permissions().mode() & 0o777;
    assert_eq!(mode("."), 0o700);
    for name in FILES {
        assert_eq!(mode(name), if name.ends_with(".crt") { 0o644 } else { 0o600 }, "{name}");
    }
}

#[test]
fn each_certificate_has_one_name_and_one_purpose_and_suits_a_lagging_clock() {
    let desk = paired("--days 30");
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs().cast_signed();
    let days_from_now = |time: x509_parser::time::ASN1Time| (time.timestamp() - now + 43_200).div_euclid(86_400);
    let ca = first_block(&desk, "tls/ca.crt");
    assert_eq!(days_from_now(ca.parse_x509().unwrap().validity.not_before), -365);
    for (stem, name) in [("server", "doorstep.internal"), ("client", "traefik.doorstep.internal")] {
        let block = first_block(&desk, &format!("tls/{stem}.crt"));
        let cert = block.parse_x509().unwrap();
        assert!(is_signed_by(&block, &ca) && !cert.is_ca());
        let names = &cert.subject_alternative_name().unwrap().unwrap().value.general_names;
        assert_eq!(names, &[x509_parser::extensions::GeneralName::DNSName(name)]);
        let usage = cert.extended_key_usage().unwrap().unwrap().value;
        assert_eq!((usage.server_auth, usage.client_auth), (stem == "server", stem == "client"));
        assert_eq!((days_from_now(cert.validity.not_before), days_from_now(cert.validity.not_after)), (-365, 30));
    }
}

#[test]
fn the_secret_holds_only_traefiks_key() {
    let desk = paired("");
    let secrets = desk.read("tls/secrets.yaml");
    for name in FILES.into_iter().filter(|name| *name != "secrets.yaml") {
        let is_inside = desk.read(&format!("tls/{name}")).lines().all(|line| secrets.contains(line));
        assert_eq!(is_inside, ["ca.crt", "client.crt", "client.key"].contains(&name), "{name}");
    }
}

#[test]
fn the_printed_settings_load_and_the_printed_command_spares_the_cas_key() {
    let desk = Desk::new();
    let report = desk.run(r#"pair --json "--out=-it's $here""#).ok().json();
    let lines = |step: usize| report["steps"][step]["lines"].as_array().unwrap().iter().map(|l| l.as_str().unwrap());
    let install = shlex::split(lines(0).next().unwrap()).unwrap();
    assert!(install.ends_with(&["ca.crt", "server.crt", "server.key"].map(|name| format!("./-it's $here/{name}"))));
    assert!(!install.concat().contains("ca.key"));

    let tls = lines(1).collect::<Vec<_>>().join("\n").replace("/etc/doorstep/tls", "-it's $here");
    desk.write("doorstep.toml", desk.settings(&[("app", "https://app.example.org")]) + &tls);
    desk.run("check --strict --config doorstep.toml").ok();
}

#[test]
fn nothing_is_overwritten_without_force() {
    let desk = paired("");
    let before = desk.contents("tls");
    desk.run("pair --out tls").fails(1, "pass --renew");
    assert_eq!(desk.run("pair --out tls --json").json()["ok"], false);
    desk.run("pair --out tls --renew --force").fails(2, "cannot be used with");
    assert_eq!(desk.contents("tls"), before);

    assert!(desk.run("pair --out tls --force").ok().stdout.contains("The CA is new"));
    assert!(desk.contents("tls").iter().all(|(name, text)| *text != before[name]));
}

#[test]
fn a_link_counts_as_a_file_and_is_never_followed() {
    let desk = Desk::new();
    symlink("elsewhere", desk.path("ca.key")).unwrap();
    desk.run("pair --out .").fails(1, "already holds ca.key;");
    desk.run("pair --out . --force").ok();
    assert!(!desk.path("elsewhere").exists());
}

#[test]
fn renewal_keeps_the_ca_and_the_secrets_place() {
    let desk = paired("--namespace no,apps --secret pi-two");
    let before = desk.contents("tls");
    let report = desk.run("pair --out tls --renew --json").ok().json();
    assert_eq!(report["secret"], serde_json::json!({ "name": "pi-two", "namespaces": ["apps", "no"] }));
    for (name, text) in desk.contents("tls") {
        assert_eq!(text == before[&name], name.starts_with("ca."), "{name}");
    }
    assert!(is_signed_by(&first_block(&desk, "tls/client.crt"), &first_block(&desk, "tls/ca.crt")));
}

#[test]
fn renewal_reads_a_ca_saved_on_windows_and_keeps_a_key_beside_it_out_of_the_secret() {
    let desk = paired("");
    let (cert, key) = (desk.read("tls/ca.crt"), desk.read("tls/ca.key"));
    let saved = format!("\u{FEFF}{cert}{key}").replace('\n', "\r\n");
    for name in ["tls/ca.crt", "tls/ca.key"] {
        desk.write(name, saved.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    }
    desk.run("pair --out tls --renew").ok();
    let secrets = desk.read("tls/secrets.yaml");
    assert!(cert.lines().all(|line| secrets.contains(line)) && !secrets.contains('\r'));
    assert_eq!(secrets.matches("BEGIN PRIVATE KEY").count(), 1);
}

#[test]
fn renewal_needs_the_cas_own_key() {
    let desk = paired("");
    desk.run("pair --out slip --renew").fails(1, "holds no ca.key");
    assert!(!desk.path("slip").exists());
    desk.write("tls/ca.key", desk.read("tls/server.key"));
    desk.run("pair --out tls --renew").fails(1, "is not the key of a CA");
}

#[test]
fn a_failure_half_way_changes_nothing() {
    let desk = paired("");
    let before = desk.contents("tls");
    // The keys and certificates fit in 1 KiB. secrets.yaml, which is written last, does not.
    desk.run_after("trap '' XFSZ; ulimit -f 2", "pair --out tls --force").fails(1, "cannot write tls/secrets.yaml");
    assert_eq!(desk.contents("tls"), before);
}

#[test]
fn files_set_aside_by_an_interrupted_run_are_never_deleted() {
    let desk = paired("");
    fs::create_dir_all(desk.path("tls/.doorstep-unfinished/old")).unwrap();
    let aside = desk.path("tls/.doorstep-unfinished/old/ca.key");
    fs::rename(desk.path("tls/ca.key"), &aside).unwrap();
    for flag in ["--force", "--renew"] {
        desk.run(&format!("pair --out tls {flag}")).fails(1, "move them back");
    }
    fs::rename(aside, desk.path("tls/ca.key")).unwrap();
    desk.run("pair --out tls --renew").ok();
    assert_eq!(desk.contents("tls").len(), FILES.len());
}

#[test]
fn git_is_warned_of() {
    let desk = Desk::new();
    fs::create_dir(desk.path(".git")).unwrap();
    let said = desk.run("pair --out tls").ok().stdout;
    assert!(said.contains("Git only encrypted") && said.contains("are in the Git checkout"), "{said}");
}
