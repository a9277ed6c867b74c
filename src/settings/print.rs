//! The effective settings, as JSON and as a file that loads to the same settings.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::Path;
use std::time::Duration;

use serde_json::{Map, Value, json};

use super::keys::{KEYS, Key, Scope};
use super::layers::full_key;
use super::{AppSettings, Mode, ProxyVersion, Settings};

fn texts<T: ToString>(items: &[T]) -> Vec<String> {
    items.iter().map(T::to_string).collect()
}

fn time(duration: Duration) -> String {
    humantime::format_duration(duration).to_string()
}

fn path(path: impl AsRef<Path>) -> String {
    path.as_ref().display().to_string()
}

/// A key with no value is `null`.
pub fn to_json(settings: &Settings) -> Value {
    let apps: Map<_, _> = settings.apps.iter().map(|app| (app.name.clone(), app_to_json(app))).collect();
    json!({
        "allow": Some(texts(settings.allow.nets())).filter(|nets| !nets.is_empty()),
        "allow_file": settings.allow_file.as_ref().map(path),
        "trust_peers": settings.trust.peers.as_ref().map(|peers| texts(peers.nets())),
        "trust_hops": texts(settings.trust.hops.nets()),
        "threads": settings.threads.map_or(json!("auto"), Value::from),
        "max_connections": settings.max_connections,
        "drain_timeout": time(settings.drain_timeout),
        "control_socket": settings.control_socket.as_ref().map(path),
        "metrics_listen": texts(&settings.metrics_listen),
        "log_format": settings.log_format.as_str(),
        "log_level": settings.log_level.to_string(),
        "access_log": settings.access_log,
        "apps": apps,
    })
}

fn app_to_json(app: &AppSettings) -> Value {
    let tls = app.tls.as_ref().map(|tls| {
        json!({
            "cert": path(&tls.cert),
            "key": path(&tls.key),
            "client_ca": tls.client_ca.as_ref().map(path),
            "client_names": Some(&tls.client_names).filter(|names| !names.is_empty()),
        })
    });
    let mut printed = json!({
        "allow": app.allow.as_ref().map(|allow| texts(allow.nets())),
        "listen": texts(&app.listen),
        "upstream": app.upstream.to_string(),
        "mode": app.mode.as_str(),
        "public_url": texts(&app.http.public_urls),
        "host_header": if app.http.upstream_site.is_some() { "upstream" } else { "keep" },
        "allow_origins": app.http.allow_origins,
        "pass_headers": texts(&app.http.pass_headers),
        "strip_headers": texts(&app.http.strip_headers),
        "emit_forwarded": app.http.emit_forwarded,
        "health_path": app.http.health_path,
        "proxy_protocol": app.proxy_protocol,
        "send_proxy_protocol": app.send_proxy_protocol.map(|v| if v == ProxyVersion::V1 { "v1" } else { "v2" }),
        "allow_remote_upstream": app.allow_remote_upstream,
        "connect_timeout": time(app.timeouts.connect),
        "header_timeout": time(app.timeouts.header),
        "idle_timeout": time(app.timeouts.idle),
        "response_timeout": app.timeouts.response.map(time),
        "max_body_size": app.http.max_body_size,
        "tls": tls,
    });
    for key in KEYS.iter().filter(|key| key.scope == Scope::Http && app.mode == Mode::Tcp) {
        printed[key.name] = Value::Null;
    }
    printed
}

pub fn to_toml(settings: &Settings) -> String {
    let all = to_json(settings);
    let mut text = String::new();
    write_keys(&mut text, &all);
    for app in &settings.apps {
        let _ = writeln!(text, "\n[apps.{}]", app.name);
        write_keys(&mut text, &all["apps"][&app.name]);
    }
    text
}

/// Such as `allow` and `apps.web.upstream`. An app that only one of the two has is named whole.
pub fn differing_keys(one: &Settings, other: &Settings) -> Vec<String> {
    let names: BTreeSet<_> = one.apps.iter().chain(&other.apps).map(|app| &app.name).collect();
    let (one, other) = (to_json(one), to_json(other));
    let differing = |one, other| KEYS.iter().filter(move |key| value_of(one, key) != value_of(other, key));
    let mut keys: Vec<_> = differing(&one, &other).map(|key| key.name.to_owned()).collect();
    for name in names {
        match (&one["apps"][name], &other["apps"][name]) {
            (Value::Null, _) | (_, Value::Null) => keys.push(format!("apps.{name}")),
            (one, other) => keys.extend(differing(one, other).map(|key| full_key(Some(name), key.name))),
        }
    }
    keys
}

fn value_of<'a>(table: &'a Value, key: &Key) -> &'a Value {
    key.name.split('.').fold(table, |table, name| &table[name])
}

/// JSON writes text, numbers, switches and lists as TOML does.
fn write_keys(text: &mut String, table: &Value) {
    for key in &KEYS {
        let _ = match value_of(table, key) {
            Value::Null => Ok(()),
            Value::Array(items) => writeln!(text, "{} = [{}]", key.name, crate::text::list(items)),
            value => writeln!(text, "{} = {value}", key.name),
        };
    }
}
