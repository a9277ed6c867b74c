//! `doorstep remove`, with no proxy running.

use std::fs;

use crate::Desk;

const REMOVE: &str = "remove -c doorstep.toml --control-socket absent.sock";
const TOP: &str = "# café\nallow = '192.0.2.1'\n\n[defaults]\ncluster = { device = 'pi', namespace = 'apps' }\n";
const WIKI: &str =
    "\n# The wiki\n[apps.wiki]\nlisten = '192.0.2.20:1'\nupstream = '127.0.0.1:1'\npublic_url = 'https://a.test'\n";
const NOTES: &str = "\n[apps.notes] # mine\nlisten = '192.0.2.20:2'\n# why\nupstream = 'echo'\npublic_url = [\n  'https://b.test',\n]\n";

#[test]
fn every_other_byte_stays() {
    let forms: [fn(&str) -> Vec<u8>; 5] = [
        |text| text.into(),
        |text| format!("\u{FEFF}{text}").replace('\n', "\r\n").into(),
        |text| text.replace('\n', "\r").into(),
        |text| text.chars().map(|c| c as u8).collect(),
        |text| format!("\u{FEFF}{text}").replace('\n', "\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ];
    let inline = "[apps]\nnotes = { listen = '192.0.2.20:2', upstream = 'echo' }\n";
    let dotted = "[apps]\nnotes.listen = '192.0.2.20:2'\n'notes'.upstream = 'echo'\n";
    let layouts = [
        (format!("{TOP}{NOTES}{WIKI}"), format!("{TOP}{WIKI}")),
        (format!("{TOP}{WIKI}{NOTES}"), format!("{TOP}{WIKI}")),
        (format!("{TOP}{NOTES}{WIKI}[apps.notes.cluster]\nroute = 'ingress'\n"), format!("{TOP}{WIKI}")),
        (format!("{TOP}{inline}{WIKI}"), format!("{TOP}[apps]\n{WIKI}")),
        (format!("{TOP}{dotted}{WIKI}"), format!("{TOP}[apps]\n{WIKI}")),
        (format!("{TOP}{NOTES}"), TOP.to_owned()),
    ];
    for (before, after) in layouts {
        for save in forms {
            let desk = Desk::new();
            desk.write("doorstep.toml", save(&before));
            desk.run(&format!("{REMOVE} notes")).ok();
            assert_eq!(fs::read(desk.path("doorstep.toml")).unwrap(), save(&after), "{before}");
        }
    }
}

#[test]
fn the_commands_keep_to_the_apps_objects() {
    let (desk, text) = (Desk::new(), format!("{TOP}{NOTES}{WIKI}"));
    desk.write("doorstep.toml", &text);
    let report = desk.run(&format!("{REMOVE} notes --dry-run --json")).ok().json();
    let command = "kubectl delete ingressroute.traefik.io,serverstransport.traefik.io,endpointslice.discovery.k8s.io,service \
                   -n apps -l app.kubernetes.io/name=doorstep,app.kubernetes.io/instance=notes-doorstep,doorstep.internal/device=pi";
    assert_eq!(report["next"], serde_json::json!([command]));
    assert_eq!(report["manifest_file"], "notes-doorstep.yaml");
    assert!(report["delete_unlabelled"].as_str().unwrap().contains("!doorstep.internal/device"));
    assert_eq!(desk.read("doorstep.toml"), text);
}

#[test]
fn what_cannot_be_removed_cleanly_or_safely_stays() {
    let admin =
        "[apps.admin]\nlisten = '192.0.2.20:2'\nupstream = 'localhost:1'\npublic_url = 'https://a.test/admin'\n";
    let elsewhere = admin.replace("a.test", "b.test");
    let one_line =
        "apps = { a = { listen = 'eth0:1', upstream = 'echo' }, b = { listen = 'eth0:2', upstream = 'echo' } }";
    for (text, name, code, words) in [
        (format!("{TOP}{WIKI}"), "notes", 2, "pick one of: wiki"),
        (format!("allow = '192.0.2.1'\n{one_line}\n"), "a", 2, "shares a line"),
        (format!("{TOP}{WIKI}{admin}cluster.middleware = 'login'\n"), "admin", 1, "which lacks its login"),
        (format!("{TOP}{WIKI}{elsewhere}login = 'traefik'\ncluster.middleware = 'm'\n"), "admin", 1, "through `wiki`"),
    ] {
        let desk = Desk::new();
        desk.write("doorstep.toml", &text);
        desk.run(&format!("{REMOVE} {name}")).fails(code, words);
        assert_eq!(desk.read("doorstep.toml"), text);
    }
}
