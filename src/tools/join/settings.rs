//! The lines that `join` adds to the settings. They serve every later app, and change no present app's hop.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::json;

use crate::control::agent::{ALLOW_FILE, CA_FILE, Enrollment, SERVER_FILE};
use crate::kube_objects::agent::object_name;
use crate::kube_objects::names::CLIENT_NAME;
use crate::settings::{AppSettings, Fault, Files, Invalid, KeySpec, Outline, Problem, Settings, Sources, keys};
use crate::text;
use crate::tools::add::SettingsFile;

pub struct SettingsChange {
    /// The whole file.
    pub bytes: Vec<u8>,
    /// The new lines, under the headers of their tables.
    pub lines: String,
    /// What the user has to do for the present apps to gain from the agent.
    pub notes: Vec<String>,
}

type Keys = Vec<(&'static KeySpec, serde_json::Value)>;

impl SettingsChange {
    /// A key that the file has already keeps its value, but for the list of namespaces.
    pub fn plan(file: &SettingsFile, enrollment: &Enrollment, socket: &Path) -> Result<Self, Invalid> {
        let apps = load_apps(&file.path, file.bytes())?;
        let bytes = without_stale_namespaces(file.bytes(), enrollment);
        let outline = Outline::parse(&file.path, &bytes)?;
        if apps.iter().any(|app| app.cluster.is_on_standby()) {
            let what = "this is the standby, which runs without an agent";
            return Err(refuse(Fault::new(what, "give it `allow` and the files from `doorstep pair` instead")));
        }
        check_device(&outline, &apps, &enrollment.device)?;

        let path = |name| json!(socket.with_file_name(name).to_string_lossy());
        let mut top_level: Keys =
            vec![(&keys::ALLOW_FILE, path(ALLOW_FILE)), (&keys::AGENT_SOCKET, json!(socket.to_string_lossy()))];
        let mut defaults: Keys = vec![
            (&keys::CLUSTER_DEVICE, json!(enrollment.device)),
            (&keys::CLUSTER_NAMESPACE, json!(enrollment.home_namespace())),
            (&keys::CLUSTER_AGENT_NAMESPACES, json!(enrollment.namespaces)),
        ];
        let tls: Keys = vec![
            (&keys::TLS_CERT, path(SERVER_FILE)),
            (&keys::TLS_CLIENT_CA, path(CA_FILE)),
            (&keys::TLS_CLIENT_NAMES, json!([CLIENT_NAME])),
            (&keys::CLUSTER_SECRET, json!(object_name(&enrollment.device))),
        ];
        let mut notes = Vec::new();
        if outline.default_value(&keys::ALLOW_FILE).is_some_and(|value| value != path(ALLOW_FILE)) {
            notes.push(format!("For the agent's list of nodes, set allow_file = {}.", path(ALLOW_FILE)));
        }
        if !tls.iter().any(|(key, _)| outline.mentions(key)) {
            defaults.extend(tls);
        } else if outline.default_value(&keys::TLS_CERT).is_none_or(|value| value != path(SERVER_FILE)) {
            let lines = to_toml(&tls).replace('\n', "\n  ");
            notes.push(format!("For the agent's certificates, replace the TLS keys in [defaults] with:\n  {lines}"));
        }
        top_level.retain(|(key, _)| !outline.mentions(key));
        defaults.retain(|(key, _)| !outline.mentions(key));

        let mut change = Self { bytes, lines: String::new(), notes };
        change.add(&file.path, None, &to_toml(&top_level))?;
        change.add(&file.path, Some("defaults"), &to_toml(&defaults))?;
        for app in &apps {
            change.add(&file.path, Some(&format!("apps.{}", app.name)), &exemptions(app, &outline, &defaults))?;
        }
        let after = load_apps(&file.path, &change.bytes).ok().filter(|after| {
            let hop = |app: &AppSettings| (app.tls.clone(), app.cluster.namespace.clone());
            after.iter().map(|app| hop(app)).eq(apps.iter().map(|app| hop(app)))
        });
        let after = after.ok_or_else(unfit_layout)?;
        let namespaces = Outline::parse(&file.path, &change.bytes)?.default_value(&keys::CLUSTER_AGENT_NAMESPACES);
        if namespaces != Some(enrollment.namespaces.join(", ")) {
            let remedy = format!("set it to {} in [defaults], and join again", json!(enrollment.namespaces));
            return Err(refuse(Fault::new("cluster.agent_namespaces lists other namespaces than the token", remedy)));
        }
        change.notes.extend(notes_on_apps(&after, enrollment, &socket.with_file_name(SERVER_FILE)));
        Ok(change)
    }

    /// Adds lines to the table with this header, or to the top level.
    fn add(&mut self, path: &Path, table: Option<&str>, lines: &str) -> Result<(), Invalid> {
        if lines.is_empty() {
            return Ok(());
        }
        let header = table.map(|name| format!("[{name}]\n")).unwrap_or_default();
        self.lines += &format!("{header}{lines}");
        let outline = Outline::parse(path, &self.bytes).map_err(|_| unfit_layout())?;
        let position = match table {
            None => (!outline.can_append(&keys::AGENT_SOCKET) || !outline.can_append(&keys::ALLOW_FILE)).then_some(0),
            Some(name) => outline.header_line(name),
        };
        self.bytes = match position {
            Some(line) => text::insert_after_lines(&self.bytes, &[(line, lines.to_owned())].into()),
            None => text::append(&self.bytes, &format!("{header}{lines}")),
        };
        Ok(())
    }
}

fn unfit_layout() -> Invalid {
    let remedy = "write [defaults] and each [apps.NAME] as a header over dotted keys, such as `cluster.namespace`";
    refuse(Fault::new("the agent's keys do not fit into the settings file as it is laid out", remedy))
}

fn refuse(fault: Fault) -> Invalid {
    Invalid(vec![Problem::unplaced("", fault)])
}

fn load_apps(path: &Path, bytes: &[u8]) -> Result<Vec<std::sync::Arc<AppSettings>>, Invalid> {
    if Outline::parse(path, bytes)?.apps().next().is_none() {
        return Ok(Vec::new());
    }
    let sources = Sources { file: Some(path.to_owned()), draft: Some(bytes.to_vec()), ..Sources::default() };
    Ok(Settings::load(&sources, Files::Skip)?.apps)
}

/// Takes out the line that an earlier `join` wrote, if the namespaces are no longer the same.
fn without_stale_namespaces(bytes: &[u8], enrollment: &Enrollment) -> Vec<u8> {
    let (start, current) = (format!("{} = [", keys::CLUSTER_AGENT_NAMESPACES.name), json!(enrollment.namespaces));
    let is_stale = |line: &str| {
        let line = line.split('#').next().unwrap_or_default().trim();
        line.starts_with(&start) && line.ends_with(']') && !line.ends_with(&current.to_string())
    };
    let text = text::decode_lossy(bytes);
    let stale = (1..).zip(text.lines()).filter(|(_, line)| is_stale(line)).map(|(number, _)| number);
    text::remove_lines(bytes, &BTreeSet::from_iter(stale))
}

/// The live objects carry the name that the settings have, and the agent could not touch them under another.
fn check_device(outline: &Outline, apps: &[std::sync::Arc<AppSettings>], device: &str) -> Result<(), Invalid> {
    let of_apps = apps.iter().filter_map(|app| app.cluster.device.clone());
    match of_apps.chain(outline.default_value(&keys::CLUSTER_DEVICE)).find(|name| name != device) {
        Some(name) => Err(refuse(Fault::new(
            format!("cluster.device is `{name}`, but the token is for `{device}`"),
            format!("run both `kubectl doorstep enroll` commands with the name {name}"),
        ))),
        None => Ok(()),
    }
}

/// The lines that keep the new defaults from changing a present app's hop or namespace.
fn exemptions(app: &AppSettings, outline: &Outline, defaults: &Keys) -> String {
    let is_tls = |key: &KeySpec| key.name.starts_with("tls.") || key.name == keys::CLUSTER_SECRET.name;
    let changes_app = |key: &KeySpec| key.name == keys::CLUSTER_NAMESPACE.name || app.tls.is_some() && is_tls(key);
    let inherited = defaults.iter().filter(|(key, _)| changes_app(key) && outline.own_value(&app.name, key).is_none());
    let mut lines: String = inherited.map(|(key, _)| format!("{} = \"none\"\n", key.name)).collect();
    let says_no_tls = outline.lines_of(&app.name).1.lines().any(|line| line.trim_start().starts_with("tls"));
    if app.tls.is_none() && !says_no_tls && defaults.iter().any(|(key, _)| is_tls(key)) {
        lines += "tls = \"none\"\n";
    }
    lines
}

/// A JSON string, or a list of them, is TOML too.
fn to_toml(keys: &Keys) -> String {
    keys.iter().map(|(key, value)| format!("{} = {value}\n", key.name)).collect()
}

fn notes_on_apps(apps: &[std::sync::Arc<AppSettings>], enrollment: &Enrollment, certificate: &Path) -> Vec<String> {
    let note = |applies: &dyn Fn(&AppSettings) -> bool, advice: &str| {
        let names = text::list(apps.iter().filter(|app| applies(app)).map(|app| &app.name));
        (!names.is_empty()).then(|| format!("{names}: {advice}"))
    };
    let is_enrolled = |app: &AppSettings| app.cluster.namespace.iter().any(|it| enrollment.namespaces.contains(it));
    let notes = [
        note(
            &|app| !is_enrolled(app),
            "`doorstep manifests` refuses an app whose cluster.namespace is not enrolled. Set that key to the app's \
             namespace, and enroll that namespace too.",
        ),
        note(&|app| app.allow.is_some(), "to admit new nodes, remove `allow` from the app's table or from [defaults]."),
        note(
            &|app| app.cluster.standby.is_none() && app.cluster.external_name.is_none() && !app.is_address_followed(),
            "for the address to follow the Pi's, remove cluster.address, and name an interface in `listen`.",
        ),
        note(
            &|app| app.tls.as_ref().is_none_or(|tls| tls.cert != certificate),
            "the hop stays as it is. To move to the agent's mutual TLS, remove the app's `tls` lines and cluster.secret, \
             and run this where you have kubectl, with `ssh PI` before each `doorstep`:\n  \
             doorstep manifests | kubectl get -f - --ignore-not-found -o json | doorstep manifests --replaces - | \
             kubectl apply --server-side --force-conflicts -f -\n\
             Only if that succeeds, run this on the Pi. The app is down until then.\n  \
             sudo doorstep reload",
        ),
    ];
    notes.into_iter().flatten().collect()
}
