//! The effective settings as JSON, as a file that loads to the same settings, and compared with others.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use serde_json::Value;

use super::app::AppSettings;
use super::key::{Key, Scope, full_name};
use super::keys;
use super::keywords::Mode;
use super::reader::PrintedValues;
use super::top_level::Settings;

fn top_level_values(settings: &Settings) -> PrintedValues {
    fn entry<T>(key: &Key<T>, value: Option<&T>) -> (&'static str, Value) {
        (key.name, value.map_or(Value::Null, key.value_type.print))
    }
    let mut values = settings.printed.clone();
    // These keys need a restart. A reload overwrites their fields with the running values, which are the ones in
    // effect.
    values.extend([
        entry(&keys::THREADS, Some(&settings.threads)),
        entry(&keys::CONTROL_SOCKET, settings.control_socket.as_ref()),
        entry(&keys::LOG_FORMAT, Some(&settings.log_format)),
    ]);
    values
}

fn app_values(app: &AppSettings) -> PrintedValues {
    let mut values = app.printed.clone();
    let unused = keys::specs().filter(|key| key.scope == Scope::Http && app.mode == Mode::Tcp);
    values.extend(unused.map(|key| (key.name, Value::Null)));
    values
}

/// A key with no value is `null`, and so is a nested table in which no key has one.
pub fn to_json(settings: &Settings) -> Value {
    let mut all = nest(&top_level_values(settings));
    all["apps"] = settings.apps.iter().map(|app| (app.name.clone(), nest(&app_values(app)))).collect();
    all
}

/// Turns names such as `tls.cert` into nested objects.
fn nest(values: &PrintedValues) -> Value {
    let has_value = |table| keys::in_table(table).any(|key| values.get(key.name).is_some_and(|value| !value.is_null()));
    let mut object = Value::Null;
    for (&name, value) in values {
        let empty_table = name.match_indices('.').map(|(dot, _)| &name[..dot]).find(|table| !has_value(table));
        *empty_table.unwrap_or(name).split('.').fold(&mut object, |parent, part| &mut parent[part]) = value.clone();
    }
    object
}

pub fn to_toml(settings: &Settings) -> String {
    let mut text = String::new();
    write_keys(&mut text, &top_level_values(settings));
    for app in &settings.apps {
        let _ = writeln!(text, "\n[apps.{}]", app.name);
        write_keys(&mut text, &app_values(app));
    }
    text
}

/// Writes each value as JSON, whose strings, numbers, booleans and arrays are valid TOML too.
pub fn write_keys(text: &mut String, values: &PrintedValues) {
    for key in keys::specs() {
        let _ = match values.get(key.name) {
            None | Some(Value::Null) => Ok(()),
            Some(Value::Array(items)) => writeln!(text, "{} = [{}]", key.name, crate::text::list(items)),
            Some(value) => writeln!(text, "{} = {value}", key.name),
        };
    }
}

/// The full names of the keys whose values differ, such as `allow` and `apps.web.upstream`. An app that only one side
/// has is listed as `apps.NAME`.
pub fn differing_keys(one: &Settings, other: &Settings) -> Vec<String> {
    let differing = |app: Option<&str>, one: PrintedValues, other: PrintedValues| -> Vec<String> {
        let keys = keys::specs().filter(|key| one.get(key.name) != other.get(key.name));
        keys.map(|key| full_name(app, key.name)).collect()
    };
    let mut names = differing(None, top_level_values(one), top_level_values(other));
    let [one, other] =
        [one, other].map(|settings| settings.apps.iter().map(|app| (&app.name, app)).collect::<BTreeMap<_, _>>());
    for app in one.keys().chain(other.keys()).collect::<BTreeSet<_>>() {
        match one.get(app).zip(other.get(app)) {
            Some((one, other)) => names.extend(differing(Some(app), app_values(one), app_values(other))),
            None => names.push(format!("apps.{app}")),
        }
    }
    names
}
