//! Holds `doorstep` to the formats in tests/released.

#[path = "../released/contract.rs"]
mod contract;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use ::doorstep::kube_objects::document::parse_stream;
use contract::{Lines, assert_keeps_list, commands_and_flags, fixture, json_fields};
use serde_json::Value;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

use crate::support::*;

/// The commits whose files are stored, each in a folder of that name.
const RELEASES: [&str; 2] = ["1b0932c", "43675d4"];

/// Objects may gain fields. Everything else must be equal.
fn assert_keeps(released: &Value, current: &Value, path: &str) {
    match (released, current) {
        (Value::Object(released), Value::Object(current)) => released.iter().for_each(|(name, value)| {
            let path = format!("{path}.{name}");
            assert_keeps(value, current.get(name).unwrap_or_else(|| panic!("{path} is gone")), &path);
        }),
        _ => assert_eq!(current, released, "{path}"),
    }
}

fn files_in(folder: &str) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(fixture(folder)).unwrap().map(|entry| entry.unwrap().path())
}

fn copy_fixture(folder: &str, to: &Path) {
    fs::create_dir(to).unwrap();
    files_in(folder).for_each(|file| _ = fs::copy(&file, to.join(file.file_name().unwrap())).unwrap());
}

/// Compares the effective settings with those that the release printed into `expected`.
fn assert_same_settings(release: &str, expected: &str, command: &mut Command) {
    let folder = fixture(release).canonicalize().unwrap();
    let expected = fs::read_to_string(folder.join(expected)).unwrap().replace("$DIR", folder.to_str().unwrap());
    let output = run(command.args(["--print", "--json"]).current_dir(&folder));
    assert_eq!(output.code, 0, "{release}: {output:?}");
    assert_keeps(&serde_json::from_str(&expected).unwrap(), &output.json(), release);
}

#[test]
fn settings_from_files_variables_and_flags_keep_their_meaning() {
    for release in RELEASES {
        assert_same_settings(release, "doorstep.json", &mut doorstep(&["check", "--config", "doorstep.toml"]));
    }
    let variables = fs::read_to_string(fixture("1b0932c/variables.env")).unwrap();
    let variables = variables.lines().map(|line| line.split_once('=').unwrap());
    let as_flag = |(name, value): (&str, &str)| {
        format!("--{}={value}", name.trim_start_matches("DOORSTEP_").to_lowercase().replace('_', "-"))
    };
    assert_same_settings("1b0932c", "variables.json", doorstep(&["check"]).envs(variables.clone()));
    assert_same_settings("1b0932c", "variables.json", doorstep(&["check"]).args(variables.map(as_flag)));
}

#[tokio::test]
async fn users_and_tokens_still_get_in() {
    let [users, tokens] = ["users", "tokens"].map(|name| fixture("43675d4").join(name).display().to_string());
    let rig = Rig::start(Wire::PLAIN, &format!("auth.users_file = '{users}'\nauth.tokens_file = '{tokens}'")).await;
    assert_eq!(rig.get("/", &[]).await.status, 401);
    // The first is alice:wonderland.
    for credential in
        ["Basic YWxpY2U6d29uZGVybGFuZA==", "Bearer doorstep_token_AllDxC4taFyuN9Ma-t499V9k5E3tfzOoyhXAIZsN1xY"]
    {
        assert_eq!(rig.get("/", &[("authorization", credential)]).await.status, 200, "{credential}");
    }
}

#[test]
fn commands_and_flags_remain() {
    let help = |command: &str| run(doorstep(&[]).args(command.split_whitespace()).arg("-h")).out;
    assert_keeps_list("doorstep-flags", commands_and_flags(help));
}

/// Since 43675d4, a route with middlewares ranks up to 3 above Traefik's default, which is the length of its rule.
fn remove_guard_priorities(object: &mut Value) {
    let routes = object.pointer_mut("/spec/routes").and_then(Value::as_array_mut);
    for route in routes.into_iter().flatten().filter(|route| route["middlewares"].is_array()) {
        let default = route["match"].as_str().unwrap().len() as u64;
        if let Some(priority) = route.as_object_mut().unwrap().remove("priority") {
            assert!((default..=default + 3).contains(&priority.as_u64().unwrap()), "{route}: {priority}");
        }
    }
}

#[test]
fn a_manifests_folder_is_rewritten_in_place_with_the_same_routes() {
    for (release, settings, namespace) in [("1b0932c", "manifests.toml", "moved"), ("43675d4", "doorstep.toml", "apps")]
    {
        let scratch = tempfile::tempdir().unwrap();
        let (stored, out) = (format!("{release}/manifests"), scratch.path().join("manifests"));
        copy_fixture(&stored, &out);
        let mut command = doorstep(&["manifests", "--json", "--config", settings, "-n", namespace, "--out"]);
        let report = run(command.arg(&out).current_dir(fixture(release))).json();
        assert!(report["ok"] == true && report["warnings"] == Value::Array(Vec::new()), "{report}");
        for file in files_in(&stored) {
            let old = fs::read_to_string(&file).unwrap().replace("namespace: apps", &format!("namespace: {namespace}"));
            let new = parse_stream(&fs::read_to_string(out.join(file.file_name().unwrap())).unwrap()).unwrap();
            for mut object in parse_stream(&old).unwrap() {
                // A transport's timeouts and pool size are tuning, and no part of the route.
                if let Some(spec) = object.get_mut("spec").and_then(Value::as_object_mut) {
                    spec.retain(|field, _| !["forwardingTimeouts", "maxIdleConnsPerHost"].contains(&field.as_str()));
                }
                // Since 1b0932c, a TCP route also offers what psql needs.
                if let ("1b0932c", Some(Value::Array(offered))) = (release, object.pointer_mut("/spec/alpnProtocols")) {
                    offered.push("postgresql".into());
                }
                let path = format!("{}: {}", file.display(), object["kind"]);
                let current = new.iter().find(|new| new["kind"] == object["kind"]);
                let mut current = current.unwrap_or_else(|| panic!("{path} is gone")).clone();
                remove_guard_priorities(&mut current);
                assert_keeps(&object, &current, &path);
            }
        }
    }
}

/// The status of a GET with the CA and the client certificate from `pair`.
async fn status_with_client_of(pair: &Path, rig: &Rig) -> u16 {
    let certificate = |name| CertificateDer::from_pem_file(pair.join(name)).unwrap();
    let mut roots = RootCertStore::empty();
    roots.add(certificate("ca.crt")).unwrap();
    #[allow(deprecated, reason = "the proxy uses ring too")]
    let config = ClientConfig::builder_with_provider(tokio_rustls::rustls::crypto::ring::default_provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots);
    let key = PrivateKeyDer::from_pem_file(pair.join("client.key")).unwrap();
    let connector =
        TlsConnector::from(Arc::new(config.with_client_auth_cert(vec![certificate("client.crt")], key).unwrap()));
    let handshake = connector.connect("doorstep.internal".try_into().unwrap(), connect(NODE, rig.address).await);
    status_of(&ask(&mut within("a handshake", handshake).await.unwrap(), GET).await)
}

const MUTUAL_TLS: &str = "tls.cert = 'pair/server.crt'\ntls.key = 'pair/server.key'\ntls.client_ca = 'pair/ca.crt'
    tls.client_names = 'traefik.doorstep.internal'";

#[tokio::test]
async fn a_pair_folder_serves_mutual_tls_and_renews() {
    for release in RELEASES {
        serve_and_renew(&format!("{release}/pair")).await;
    }
}

async fn serve_and_renew(stored: &str) {
    let mut rig = Rig::prepare(Wire::PLAIN, MUTUAL_TLS);
    copy_fixture(stored, &rig.proxy.path("pair"));
    rig.proxy.launch(|_| {}).await;
    let (released, renewed) = (fixture(stored), rig.proxy.path("pair"));
    assert_eq!(status_with_client_of(&released, &rig).await, 200);

    assert_eq!(run(doorstep(&["pair", "--renew", "--out"]).arg(&renewed)).code, 0);
    let is_kept = |name| fs::read(released.join(name)).unwrap() == fs::read(renewed.join(name)).unwrap();
    assert_eq!(["ca.crt", "ca.key", "server.crt", "client.crt"].map(is_kept), [true, true, false, false]);
    let secrets = fs::read_to_string(renewed.join("secrets.yaml")).unwrap();
    assert!(["name: test-only-tls", "namespace: apps", "namespace: media"].iter().all(|line| secrets.contains(line)));

    assert_eq!(rig.proxy.cli(&["reload"]).await.code, 0);
    for pair in [&released, &renewed] {
        assert_eq!(status_with_client_of(pair, &rig).await, 200);
    }
}

/// A line for each metric's type, each sample's label names, and each value of a label that names a case.
fn metric_names(page: &str) -> Lines {
    let mut lines: Lines = page.lines().filter_map(|line| Some(line.strip_prefix("# TYPE ")?.to_owned())).collect();
    for sample in page.lines().filter(|line| line.starts_with("doorstep_")) {
        let series = sample.rsplit_once(' ').unwrap().0;
        let (name, labels) = series.trim_end_matches('}').split_once('{').unwrap_or((series, ""));
        let labels = labels.split(',').map(|label| if label.starts_with("version=") { "version" } else { label });
        lines.extend(labels.map(|label| format!("{name} {label}").trim().to_owned()));
    }
    lines
}

#[tokio::test]
async fn json_fields_and_metrics_remain() {
    let metrics = free_address();
    let mut rig = Rig::prepare(
        Wire::PLAIN,
        &format!(
            "allow = '127.0.0.1'\nallow_file = 'nodes.allow'\nmetrics_listen = '{metrics}'\nlog_format = 'json'
            access_log = true\n---\npublic_url = 'https://{HOST}'\npass_headers = 'Remote-User'
            [apps.with-tls]\nlisten = '{}'\n{MUTUAL_TLS}",
            free_address()
        ),
    );
    // The rig puts `upstream` last, in the second app, so the first needs its own.
    let upstream = format!("[apps.web]\nupstream = '{}'", rig.app.raw.address);
    rig.proxy.write("doorstep.toml", rig.proxy.settings().replace("[apps.web]", &upstream));
    rig.proxy.write("nodes.allow", "192.0.2.10\n");
    copy_fixture("1b0932c/pair", &rig.proxy.path("pair"));
    rig.proxy.launch(|_| {}).await;
    rig.get("/", &[("x-forwarded-for", "203.0.113.7")]).await;
    rig.get("/", &[("host", "other.example.org")]).await;
    assert_closed_silently(&mut connect(OTHER, rig.address).await).await;
    assert_keeps_list(
        "metrics",
        metric_names(&ask(&mut connect(NODE, metrics).await, GET.replace("/ ", "/metrics ")).await),
    );

    let manifests = "manifests --app web --address 192.0.2.20 --port 80 --no-auth";
    let mut fields = Lines::new();
    for line in [
        "check --print",
        "check --threads 0",
        "doctor --app web",
        "status",
        "reload",
        "health",
        "explain --app web --peer 127.0.0.1 -H X-Forwarded-For:203.0.113.7 -H Proxy:x",
        "explain --app web --peer 127.0.0.1 -H Host:other.example.org",
        "explain --app web --peer 127.0.0.2",
        manifests,
        &format!("{manifests} --out {}", rig.proxy.path("out").display()),
    ] {
        let words: Vec<_> = line.split(' ').chain(["--json"]).collect();
        fields.extend(json_fields(words[0], &rig.proxy.cli(&words).await.json()));
    }
    fields.extend(json_fields("pair", &run(doorstep(&["pair", "--json", "--out"]).arg(rig.proxy.path("new"))).json()));
    for line in rig.proxy.stop().await.lines() {
        fields.extend(json_fields("log", &serde_json::from_str(line).unwrap()));
    }
    assert_keeps_list("doorstep-json", fields);
}
