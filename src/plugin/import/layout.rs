//! The drafted apps as a settings file, or as tables to append to one. What apps have in common is said once.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use encoding_rs::{Encoding, UTF_8};

use super::app::Keys;
use super::draft::DraftApp;
use crate::plugin::Error;
use crate::settings::keys::*;
use crate::settings::{ClusterFlags, Files, Invalid, KeySpec, Listen, Settings, Sources, print};
use crate::text::{self, list};
use crate::tools::add::{self, Draft, SettingsFile};
use crate::tools::manifests;

pub struct Layout {
    pub nodes: Vec<String>,
    pub address: Option<IpAddr>,
    pub interface: Option<String>,
    /// The settings that the Pi has already.
    pub file: Option<PathBuf>,
}

impl Layout {
    /// The TOML. What it lacks goes to `losses`.
    pub fn write(&self, apps: Vec<DraftApp>, home: &str, losses: &mut Vec<String>) -> Result<String, Error> {
        match &self.file {
            Some(path) => self.tables_for(path, apps, losses),
            None => Ok(self.whole_file(apps, home, losses)),
        }
    }

    fn allow(&self, losses: &mut Vec<String>) -> Value {
        if self.nodes.is_empty() {
            losses.push("No node with an address could be listed, so set `allow` yourself.".into());
            return Value::Null;
        }
        json!(self.nodes)
    }

    fn whole_file(&self, apps: Vec<DraftApp>, home: &str, losses: &mut Vec<String>) -> String {
        // No table takes `allow_file`. Appended to other settings, these lines thus fail, and cannot change their apps.
        let mut toml = table("", &[(ALLOW.name, self.allow(losses)), (ALLOW_FILE.name, json!("none"))].into());
        let defaults = [
            (CLUSTER_DEVICE.name, json!(add::new_device_name())),
            (CLUSTER_NAMESPACE.name, json!(home)),
            (CLUSTER_ADDRESS.name, json!(self.address)),
        ];
        toml += &table("[defaults]\n", &defaults.into());
        for mut app in apps {
            app.keys.remove(CLUSTER_NAMESPACE.name);
            app.keys
                .insert(LISTEN.name, json!(format!("{}:{}", self.interface.as_deref().unwrap_or("eth0"), app.port)));
            toml += &table(&format!("[apps.{}]\n", app.name), &app.keys);
        }
        toml
    }

    fn tables_for(&self, path: &Path, apps: Vec<DraftApp>, losses: &mut Vec<String>) -> Result<String, Error> {
        let unusable = |Invalid(problems)| {
            Error::Usage(format!("--config {}: {}", path.display(), list(problems.iter().map(|it| it.to_notice()))))
        };
        let file = SettingsFile::open(path).map_err(|fault| Error::Usage(fault.to_string()))?;
        if Encoding::for_bom(file.bytes()).is_some_and(|(encoding, _)| encoding != UTF_8) {
            let path = path.display();
            return Err(Error::Usage(format!("{path} is UTF-16, so nothing can be appended to it; save it as UTF-8")));
        }
        let (mut toml, mut ports) = (String::new(), BTreeSet::new());
        for mut app in apps {
            let existing = Draft::new(&file, &app.name).map_err(unusable)?;
            // `doorstep join` writes shared keys before there is any app.
            if existing.others.is_empty() && !existing.outline.provides(&CLUSTER_DEVICE) {
                return Err(Error::Usage(format!("{} has no app yet, so leave out --config", path.display())));
            }
            let listeners = || existing.others.iter().flat_map(|other| &other.listen);
            ports.extend(listeners().filter_map(Listen::port));
            let port = (app.port..=u16::MAX).chain(1024..app.port).find(|port| ports.insert(*port)).unwrap_or(app.port);
            let usual =
                listeners().find_map(|it| if let Listen::Interface { name, .. } = it { Some(name) } else { None });
            let interface = self.interface.as_ref().or(usual).map_or("eth0", String::as_str);
            app.keys.insert(LISTEN.name, json!(format!("{interface}:{port}")));
            app.keys.insert(CLUSTER_ADDRESS.name, json!(self.address));
            if !existing.outline.provides(&ALLOW) && !existing.outline.provides(&ALLOW_FILE) {
                app.keys.insert(ALLOW.name, self.allow(losses));
            }
            against_defaults(&mut app.keys, &existing);
            toml += &table(&format!("[apps.{}]\n", app.name), &app.keys);
        }
        let joined =
            Sources { file: Some(path.into()), draft: Some(text::append(file.bytes(), &toml)), ..Sources::default() };
        losses.extend(refusals(&Settings::load(&joined, Files::Skip).map_err(unusable)?));
        Ok(toml)
    }
}

/// What `manifests` would refuse in the joined file, but for the Pi's address, which only the Pi may know.
fn refusals(joined: &Settings) -> Vec<String> {
    let Err(Invalid(problems)) = manifests::generate(joined, &ClusterFlags::default()) else { return Vec::new() };
    let of_address: Vec<_> = joined.apps.iter().filter_map(|app| manifests::endpoint_fault(joined, app)).collect();
    let others = problems.iter().filter(|problem| of_address.iter().all(|fault| fault.what != problem.fault.what));
    others.map(|problem| format!("`doorstep manifests` will refuse {}.", problem.to_notice())).collect()
}

/// Drops the keys that the defaults give anyway, and switches off the defaults that would change the route.
fn against_defaults(keys: &mut Keys, existing: &Draft) {
    let is_tcp = keys.contains_key(MODE.name);
    let middleware: &KeySpec = if is_tcp { &CLUSTER_TCP_MIDDLEWARE } else { &CLUSTER_MIDDLEWARE };
    let of_route: [(&KeySpec, &str); _] = [
        (&MODE, "http"),
        (&CLUSTER_ROUTE, "traefik"),
        (middleware, "none"),
        (&CLUSTER_MIDDLEWARE, "none"),
        (&CLUSTER_PATH_PREFIX, "none"),
        (&CLUSTER_ENTRYPOINT, "none"),
        (&CLUSTER_INGRESS_CLASS, "none"),
    ];
    for (key, unset) in of_route.into_iter().filter(|(key, _)| existing.outline.provides(key)) {
        keys.entry(key.name).or_insert(json!(unset));
    }
    for key in specs().filter(|key| key.name != LISTEN.name) {
        if keys.get(key.name).is_some_and(|value| existing.outline.default_value(key) == Some(as_flag(value))) {
            keys.remove(key.name);
        }
    }
}

pub fn as_flag(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => list(items.iter().map(as_flag)),
        other => other.to_string(),
    }
}

fn table(header: &str, keys: &Keys) -> String {
    let mut text = format!("\n{header}");
    print::write_keys(&mut text, keys);
    text
}
