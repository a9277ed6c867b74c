//! Loads the settings: the top-level keys, each app, and then the rules that span several apps.

use std::sync::Arc;

use tracing::level_filters::LevelFilter;

use super::app::{AppSettings, Files};
use super::key::KeySpec;
use super::keywords::Mode;
use super::layer::Origin;
use super::problem::{Invalid, Problems};
use super::reader::Reader;
use super::sources::Sources;
use super::table::{KeyFault, Table};
use super::top_level::Settings;
use super::{allow_file, auth_routes, conflicts, keys, merge, shared_upstreams, sharing};
use crate::policy::client::Trust;
use crate::text::Fault;

impl Settings {
    pub fn load(sources: &Sources, files: Files) -> Result<Self, Invalid> {
        let mut problems = Problems::default();
        let tables = merge::merge(sources, &mut problems)?;
        let top_level = &tables.top_level;
        let mut settings = read_top_level(top_level, sources, files, &mut problems);

        let has_shared_list = top_level.is_set(&keys::ALLOW) || top_level.is_on(&keys::ALLOW_FILE);
        // A default is checked even if every app replaces it.
        Reader::new(&tables.defaults, &mut problems).finish();
        let read = |table: &Table, problems: &mut Problems, files| {
            let name = table.app_name().unwrap_or_default().to_owned();
            AppSettings::read(&mut Reader::new(table, problems), name, has_shared_list, files)
        };
        let mut apps: Vec<_> = tables.apps.iter().map(|table| read(table, &mut problems, files)).collect();
        apps.extend(tables.hidden_apps.iter().map(|table| read(table, &mut Problems::default(), Files::Skip)));
        auth_routes::place_login_pages(&mut apps);
        let listeners = sharing::listeners(&apps);
        let problem = |KeyFault { app, key, fault }| {
            Some(app.map_or(Some(top_level), |index| tables.apps.get(index))?.problem(key, fault))
        };
        problems.warnings.extend(auth_routes::risks(&listeners, &apps).into_iter().filter_map(problem));
        for listener in listeners {
            sharing::place_health_paths(&listener, &mut apps);
            let faults = sharing::faults(&listener, &apps);
            // With `--app` the proxy would serve that app alone, so what keeps it from sharing is only a warning.
            let of_faults = if tables.hidden_apps.is_empty() { &mut problems.errors } else { &mut problems.warnings };
            of_faults.extend(faults.into_iter().filter_map(problem));
        }
        problems.warnings.extend(shared_upstreams::confine(&mut apps).into_iter().filter_map(problem));
        tables.apps.iter().zip(&mut apps).for_each(|(table, app)| check_open_upgrades(table, app, &mut problems));
        settings.hidden_apps = apps.split_off(tables.apps.len()).into_iter().map(Arc::new).collect();
        settings.listeners = sharing::listeners(&apps);
        settings.apps = apps.into_iter().map(Arc::new).collect();
        problems.errors.extend(conflicts::find(&settings).into_iter().filter_map(problem));
        if settings.apps.iter().all(|app| app.allow.is_some()) {
            report_unused_shared_list(top_level, sources, &mut problems);
        }
        if tables.hidden_apps.is_empty() {
            report_unused_defaults(&tables.defaults, &settings, &mut problems);
        }
        settings.warnings = problems.finish()?;
        Ok(settings)
    }
}

fn read_top_level(table: &Table, sources: &Sources, files: Files, problems: &mut Problems) -> Settings {
    let mut reader = Reader::new(table, problems);
    let allow = reader.allow_list().unwrap_or_default();
    let allow_file = reader.get(&keys::ALLOW_FILE);
    if let Some(path) = allow_file.as_ref().filter(|_| files == Files::Check)
        && let Err(allow_file::AllowFileError::TooLarge(fault)) = allow_file::read(path)
    {
        reader.reject(&keys::ALLOW_FILE, fault);
    }
    let service_socket = sources.service_socket().filter(|_| !table.is_set(&keys::CONTROL_SOCKET));
    Settings {
        file: table.file().map(|file| file.path.clone()),
        allow,
        allow_file,
        trust: Arc::new(Trust {
            peers: reader.networks(&keys::TRUST_PEERS),
            hops: reader.networks(&keys::TRUST_HOPS).unwrap_or_default(),
        }),
        threads: reader.get(&keys::THREADS).flatten(),
        max_connections: reader.get(&keys::MAX_CONNECTIONS).unwrap_or_default(),
        max_memory: reader.get(&keys::MAX_MEMORY),
        drain_timeout: reader.get(&keys::DRAIN_TIMEOUT).unwrap_or_default(),
        control_socket: reader.get(&keys::CONTROL_SOCKET).or(service_socket),
        state_dir: reader.get(&keys::STATE_DIR).or(sources.service_state().filter(|_| !table.is_set(&keys::STATE_DIR))),
        agent_socket: reader.get(&keys::AGENT_SOCKET),
        metrics_listen: reader.get(&keys::METRICS_LISTEN).unwrap_or_default(),
        log_format: reader.get(&keys::LOG_FORMAT).unwrap_or_default(),
        log_level: reader.get(&keys::LOG_LEVEL).unwrap_or(LevelFilter::INFO),
        access_log: reader.get(&keys::ACCESS_LOG).unwrap_or_default(),
        apps: Vec::new(),
        hidden_apps: Vec::new(),
        listeners: Vec::new(),
        warnings: Vec::new(),
        printed: reader.finish(),
    }
}

/// The key needs a login to be an exception from, which may be another app's.
fn check_open_upgrades(table: &Table, app: &mut AppSettings, problems: &mut Problems) {
    let key = &keys::AUTH_OPEN_UPGRADES;
    if app.auth.is_some() || app.http.confinement().is_some() && !app.open_upgrades.is_empty() {
        return;
    }
    app.printed.insert(key.name, serde_json::Value::Null);
    if !app.open_upgrades.is_empty() && !table.is_inherited(key) && app.mode == Mode::Http {
        let remedy = "set auth.users_file, auth.tokens_file or auth.forward, or remove this key";
        problems.errors.push(table.problem(key, Fault::new("the app has no login, so every upgrade is open", remedy)));
    }
}

/// An app skips a default that does not fit it. If all do, the file promises something that is not so.
fn report_unused_defaults(defaults: &Table, settings: &Settings, problems: &mut Problems) {
    for key in keys::specs().filter(|key| defaults.is_on(key) && !settings.apps.iter().any(|app| app.uses(key))) {
        let remedy = "remove it, or check that the apps have what it needs, such as https:// or a login";
        problems.warnings.push(defaults.problem(key, Fault::new("no app uses this default", remedy)));
    }
}

/// An unused flag is an error. An unused key in the file is a warning, unless `--app` hides apps that may use it.
fn report_unused_shared_list(top_level: &Table, sources: &Sources, problems: &mut Problems) {
    let shared: [&KeySpec; _] = [&keys::ALLOW, &keys::ALLOW_FILE];
    for key in shared.into_iter().filter(|key| top_level.is_on(key)) {
        let fault = Fault::new("no app uses this, since each has an `allow` of its own", "remove one or the other");
        if matches!(top_level.origin(key), Origin::Given(_)) {
            problems.errors.push(top_level.problem(key, fault));
        } else if sources.app.is_none() {
            problems.warnings.push(top_level.problem(key, fault));
        }
    }
}
