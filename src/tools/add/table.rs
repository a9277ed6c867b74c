//! The keys of a new app, and their text in the settings file.

use std::collections::{BTreeMap, BTreeSet};
use std::path;

use serde_json::Value;

use crate::settings::{KeySpec, Shape, keys, values};
use crate::text::printable_json;

#[derive(Clone, Default)]
pub struct Table {
    /// By key name, each written as a flag's would be. Names, which may hold commas, are a TOML list already.
    values: BTreeMap<&'static str, String>,
    /// The keys that go to `[defaults]`.
    defaults: BTreeSet<&'static str>,
    /// What other apps gain, by the number of the line that it follows.
    pub(super) lines_for_others: BTreeMap<usize, String>,
}

impl Table {
    pub fn set(&mut self, key: &KeySpec, value: impl ToString) {
        let mut value = value.to_string().trim().to_owned();
        // In the file, a relative path would start at the file's folder instead of here.
        if key.value_name == "FILE" && !values::is_none(&value) {
            value = path::absolute(&value).map_or(value, |path| path.display().to_string());
        }
        if key.name == keys::UPSTREAM.name {
            value = full_upstream(&value);
        }
        if key.shape == Shape::Names && !values::is_none(&value) {
            value = toml_list(value.split(',').map(str::trim));
        }
        self.copy(key, value);
    }

    /// Adds a name to the list of a key, unless the key is `none`.
    pub fn add_name(&mut self, key: &KeySpec, name: &str) {
        let Ok(mut names) = serde_json::from_str::<Vec<String>>(self.get(key).unwrap_or("[]")) else { return };
        if !names.iter().any(|listed| listed == name) {
            names.push(name.to_owned());
        }
        self.copy(key, toml_list(names.iter().map(String::as_str)));
    }

    /// Takes a value from the file as it is.
    pub(super) fn copy(&mut self, key: &KeySpec, value: String) {
        self.values.insert(key.name, value);
    }

    pub(super) fn make_default(&mut self, key: &KeySpec) {
        self.defaults.insert(key.name);
    }

    pub fn is_default(&self, key: &KeySpec) -> bool {
        self.has(key) && self.defaults.contains(key.name)
    }

    pub fn is_on(&self, key: &KeySpec) -> bool {
        self.get(key).is_some_and(|value| !values::is_none(value))
    }

    pub fn with(mut self, key: &KeySpec, value: impl ToString) -> Self {
        self.set(key, value);
        self
    }

    pub fn get(&self, key: &KeySpec) -> Option<&str> {
        self.values.get(key.name).map(String::as_str)
    }

    pub fn has(&self, key: &KeySpec) -> bool {
        self.values.contains_key(key.name)
    }

    /// A line for each key that is chosen.
    pub(super) fn to_toml(&self, is_chosen: impl Fn(&KeySpec) -> bool) -> String {
        let keys = keys::specs().filter(|key| is_chosen(key));
        keys.filter_map(|key| Some(format!("{} = {}\n", key.name, as_toml(key.shape, self.get(key)?)))).collect()
    }
}

/// A bare port, as in `3000` or `:3000`, is one on loopback.
pub fn full_upstream(text: &str) -> String {
    let port = text.strip_prefix(':').unwrap_or(text).parse::<u16>();
    port.map_or_else(|_| text.to_owned(), |port| format!("127.0.0.1:{port}"))
}

/// A value that does not fit its shape is written as text, for the settings to refuse with their own message.
fn as_toml(shape: Shape, value: &str) -> String {
    let items: Vec<_> = values::split(value).collect();
    match (shape, values::switch(value), value.parse::<u32>()) {
        (Shape::List, ..) if items.len() > 1 => toml_list(items),
        (Shape::Names, ..) if !values::is_none(value) => value.to_owned(),
        (Shape::Switch, Ok(switch), _) => switch.to_string(),
        (Shape::Count, _, Ok(count)) => count.to_string(),
        _ => quoted(value),
    }
}

pub(super) fn toml_list<'a>(items: impl IntoIterator<Item = &'a str>) -> String {
    format!("[{}]", Vec::from_iter(items.into_iter().map(quoted)).join(", "))
}

/// A JSON string with every control character escaped is also a TOML string.
fn quoted(text: &str) -> String {
    printable_json(&Value::from(text).to_string()).into_owned()
}
