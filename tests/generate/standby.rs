//! `cluster.standby`. tests/system has the failover itself.

use serde_json::json;

use crate::{APP, Desk, URL};

const PAIR: &str = "--address 192.0.2.20 --standby 192.0.2.21 --health-path /up";

#[test]
fn each_pi_has_its_own_secret_and_no_status_fails_over() {
    let flags = "--tls-cert a.crt --tls-client-ca ca.crt --standby-secret second --middleware login --json";
    let items = Desk::new().run(&format!("{APP} {URL} {PAIR} {flags}")).ok().json()["items"].take();
    let [first, second, to_first, to_second, failover, route] = &items.as_array().unwrap()[..] else {
        panic!("{items}")
    };
    assert_eq!(
        json!([first["spec"]["externalName"], second["spec"]["externalName"]]),
        json!(["192.0.2.20", "192.0.2.21"])
    );
    let secrets = [to_first, to_second].map(|it| &it["spec"]["certificatesSecrets"][0]);
    assert_eq!(secrets, ["doorstep-tls", "second"]);
    assert_eq!(failover["spec"]["failover"]["errors"], json!({}));
    assert!(route["spec"]["routes"].as_array().unwrap().iter().all(|rule| rule["middlewares"][0]["name"] == "login"));
}

#[test]
fn adding_or_dropping_a_standby_is_no_loss() {
    let desk = Desk::new();
    for flags in ["", PAIR, ""] {
        let outcome = desk.run(&format!("{APP} {URL} {flags} --path-prefix /hook --tls-cert a.crt --out out")).ok();
        assert_eq!(outcome.stderr, "");
    }
}

#[test]
fn what_a_failover_needs() {
    for (flags, words) in [
        ("--standby 192.0.2.21 --health-path /up".into(), "fixed address"),
        ("--standby 192.0.2.21 --address 192.0.2.20".into(), "set health_path"),
        (PAIR.replace(".21", ".20"), "the first Pi's own address"),
        (PAIR.replace("192.0.2.21", "2001:db8::21"), "IPv6"),
        (PAIR.replace("192.0.2.21", "127.0.0.1"), "this machine is the standby"),
        (format!("{PAIR} --route ingress"), "only an IngressRoute"),
        (format!("{PAIR} --name {}", "a".repeat(60)), "too long"),
        (format!("{PAIR} --tls-cert a.crt --secret doorstep-agent-pi"), "agent's certificates"),
        ("--standby-secret second --tls-cert a.crt".into(), "does nothing without cluster.standby"),
    ] {
        Desk::new().run(&format!("{APP} {URL} {flags}")).fails(2, words);
    }
}

#[test]
fn removing_a_user_says_to_repeat_it_on_the_standby() {
    let desk = Desk::new();
    let keys = "auth.users_file = 'users'\ncluster.standby = '192.0.2.21'\n";
    desk.write("doorstep.toml", desk.settings(&[("app", "https://app.example.org")]) + keys);
    desk.write("users", "ann:$2y$04$BeCxxkm//v7TX68FqcXdv.g9R79pZYiPIGfOtgCUGmykRlrexrXB.\n");
    assert!(desk.run("user remove ann -c doorstep.toml").ok().stderr.contains("repeat this on the standby"));
}
