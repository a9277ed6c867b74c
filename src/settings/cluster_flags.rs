//! The flags of `manifests`, such as `--namespace`, which beat the `cluster.*` keys.
//! Unlike the flags of other keys, each holds for every app.

use std::collections::BTreeMap;

use serde_json::Value;

use super::app::AppSettings;
use super::cluster::{CONFLICTING_KEYS, ClusterSettings, GivenBy, ValueSource, short_flag};
use super::input::{Input, Shape};
use super::key::{AnyKey, AsDefault, Key, KeySpec};
use super::top_level::Settings;
use super::{keys, values};
use crate::text;

#[derive(Default)]
pub struct ClusterFlags {
    /// The values of each flag that was given, by key name. Each has passed [`Self::check`].
    pub given: BTreeMap<&'static str, Vec<String>>,
}

impl ValueSource for &ClusterFlags {
    fn value_of<T>(&mut self, key: &Key<T>) -> Option<(Option<T>, GivenBy)> {
        let given = self.given.get(key.name)?;
        let value = if switches_off(key, given) { None } else { (key.value_type.parse)(&mut Input::verbatim(given)) };
        Some((value, GivenBy::Flag))
    }
}

/// `none` is a value of its own only for the kind of route.
fn switches_off(key: &KeySpec, given: &[String]) -> bool {
    key.name != keys::CLUSTER_ROUTE.name && matches!(given, [only] if values::is_none(only))
}

impl ClusterFlags {
    /// Checks one value of a flag. The error says what to write instead.
    pub fn check(key: &dyn AnyKey, text: &str) -> Result<String, String> {
        if short_flag(key).is_some() && switches_off(key, &[text.to_owned()]) {
            return Ok(text.to_owned());
        }
        let mut input = Input::verbatim(&[text.to_owned()]);
        key.normalize(&mut input);
        input.errors.pop().map_or(Ok(text.to_owned()), |(_, fault)| Err(fault.remedy))
    }

    /// The app's keys, with the flags over them.
    pub fn over(&self, app: &AppSettings) -> ClusterSettings {
        let mut cluster = app.cluster.clone();
        cluster.take_from(&mut &*self);
        cluster
    }

    /// The lines that would make the flags needless, by the header of the table that they belong in.
    ///
    /// `long_flags` has the flags of the settings, such as `--cluster-middleware`. `settings` is loaded without those
    /// of the `cluster.*` keys.
    pub fn as_lines(&self, settings: &Settings, long_flags: &BTreeMap<&str, String>) -> BTreeMap<String, Vec<String>> {
        let mut tables = BTreeMap::<String, Vec<String>>::new();
        for any_key in keys::KEYS {
            let (key, long): (&KeySpec, _) = (any_key, long_flags.get(any_key.name));
            let normal = |given: &[String]| any_key.normalize(&mut Input::verbatim(given));
            // `None` switches the key off.
            let value = match (self.given.get(key.name), long) {
                (Some(given), _) if switches_off(key, given) => None,
                (Some(given), _) => normal(given),
                (None, Some(long)) if values::is_none(long) && key.is_per_app() => None,
                (None, Some(long)) if short_flag(key).is_some() => {
                    normal(&values::split(long).map(str::to_owned).collect::<Vec<_>>())
                }
                _ => continue,
            };
            let line =
                value.as_ref().map_or_else(|| off_line(key), |value| format!("{} = {}", key.name, as_toml(value)));
            let is_needed = |app: &AppSettings| match &value {
                Some(value) => app.printed.get(key.name) != Some(value),
                None => app.cluster.written_by(key).is_none() || app.cluster.given_by(key).is_some(),
            };
            let is_default = can_be_default(settings, key);
            for app in settings.apps.iter().filter(|app| is_needed(app)) {
                let header = if is_default { "[defaults]".into() } else { format!("[apps.{}]", app.name) };
                let lines = tables.entry(header).or_default();
                for line in conflicting_keys(app, key).filter(|_| value.is_some()).map(off_line).chain([line.clone()]) {
                    if !lines.contains(&line) {
                        lines.push(line);
                    }
                }
            }
        }
        tables
    }
}

/// Whether a line in `[defaults]` would reach every app, as the flag does.
fn can_be_default(settings: &Settings, key: &KeySpec) -> bool {
    let all_have = |by| settings.apps.iter().all(|app| app.cluster.written_by(key) == by);
    settings.apps.len() > 1
        && key.as_default != AsDefault::Refused
        && (all_have(None) || all_have(Some(GivenBy::Defaults)))
        && settings.apps.iter().all(|app| conflicting_keys(app, key).next().is_none())
}

/// Those of the app's keys that are on, and exclude `key`.
fn conflicting_keys<'a>(app: &'a AppSettings, key: &'a KeySpec) -> impl Iterator<Item = &'static KeySpec> + 'a {
    let pairs = CONFLICTING_KEYS.iter().flat_map(|&[one, other]| [(one, other), (other, one)]);
    pairs.filter(|(own, rival)| own.name == key.name && app.cluster.given_by(rival).is_some()).map(|(_, rival)| rival)
}

fn off_line(key: &KeySpec) -> String {
    format!("{} = {}", key.name, if key.shape == Shape::Switch { "false" } else { "\"none\"" })
}

fn as_toml(value: &Value) -> String {
    match value {
        Value::Array(items) => format!("[{}]", text::list(items)),
        value => value.to_string(),
    }
}
