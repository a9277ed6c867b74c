//! What the declaration of a key holds, and hints for misspelt names.

use std::ops::Deref;

use serde_json::Value;

use super::input::{Input, Shape};
use super::types::ValueType;

/// Where a key may be written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Top,
    /// At the top level, and again in an app.
    Both,
    App,
    /// In an app, and an error in `tcp` mode.
    Http,
}

/// What a key of an app does in `[defaults]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AsDefault {
    Inherited,
    /// It protects an HTTP app, so a `tcp` app must switch it off by name.
    Guard,
    /// Each app must state it for itself.
    Refused,
}

/// The part of a key that does not depend on its type, for code that handles every key alike.
#[derive(Debug)]
pub struct KeySpec {
    /// A dot puts the key into a nested table, as in `tls.cert`.
    pub name: &'static str,
    pub scope: Scope,
    pub as_default: AsDefault,
    pub shape: Shape,
    pub value_name: &'static str,
    /// Written as a flag's value would be.
    pub default: Option<&'static str>,
    pub help: &'static str,
}

impl KeySpec {
    /// The flag's name, without the leading dashes.
    pub fn flag(&self) -> String {
        self.name.replace(['_', '.'], "-")
    }

    pub fn variable(&self) -> String {
        format!("DOORSTEP_{}", self.name.replace('.', "_").to_ascii_uppercase())
    }

    pub fn is_top_level(&self) -> bool {
        matches!(self.scope, Scope::Top | Scope::Both)
    }

    pub fn is_per_app(&self) -> bool {
        self.scope != Scope::Top
    }

    /// Whether the key may be written in an app's table or, for `None`, at the top level.
    pub fn belongs_in(&self, app: Option<&str>) -> bool {
        if app.is_some() { self.is_per_app() } else { self.is_top_level() }
    }

    /// Whether the key is in this nested table, as `tls.cert` is in `tls`.
    pub(super) fn is_in_table(&self, table: &str) -> bool {
        self.name.strip_prefix(table).is_some_and(|rest| rest.starts_with('.'))
    }

    /// The default for `--help`, which leaves out those that only mean "off".
    pub fn shown_default(&self) -> Option<&'static str> {
        self.default.filter(|default| !matches!(*default, "none" | "false"))
    }

    /// Whether the word `none` stands for no value. In a list it always stands for no items.
    pub(super) fn is_optional(&self) -> bool {
        self.shape != Shape::List && self.default == Some("none")
    }
}

/// A key whose value is a `T`.
pub struct Key<T> {
    pub(super) spec: KeySpec,
    pub(super) value_type: ValueType<T>,
}

pub const fn key<T>(name: &'static str, scope: Scope, value_type: ValueType<T>, help: &'static str) -> Key<T> {
    let ValueType { shape, value_name, .. } = value_type;
    let default = if matches!(shape, Shape::Switch) { Some("false") } else { None };
    Key {
        spec: KeySpec { name, scope, as_default: AsDefault::Inherited, shape, value_name, default, help },
        value_type,
    }
}

impl<T> Key<T> {
    /// Sets the default. With `"none"` the key is off by default, and users can write `none` to switch it off again.
    pub(super) const fn or(mut self, default: &'static str) -> Self {
        self.spec.default = Some(default);
        self
    }

    /// Keeps the key out of `[defaults]`.
    pub(super) const fn own(mut self) -> Self {
        self.spec.as_default = AsDefault::Refused;
        self
    }

    /// Marks an HTTP-only key whose default a `tcp` app may not drop in silence.
    pub(super) const fn guard(mut self) -> Self {
        self.spec.as_default = AsDefault::Guard;
        self
    }
}

impl<T> Deref for Key<T> {
    type Target = KeySpec;

    fn deref(&self) -> &KeySpec {
        &self.spec
    }
}

/// A key of any type.
pub trait AnyKey: Deref<Target = KeySpec> + Sync {
    /// Parses a value, and returns it as it is printed.
    fn normalize(&self, input: &mut Input<'_>) -> Option<Value>;
}

impl<T> AnyKey for Key<T> {
    fn normalize(&self, input: &mut Input<'_>) -> Option<Value> {
        (self.value_type.parse)(input).as_ref().map(self.value_type.print)
    }
}

/// A key's name from the top of the file, such as `apps.web.listen`.
pub fn full_name(app: Option<&str>, name: &str) -> String {
    match app {
        None => name.to_owned(),
        Some(DEFAULTS) => format!("defaults.{name}"),
        Some(app) => format!("apps.{app}.{name}"),
    }
}

/// Takes the place of an app's name for `[defaults]`, which is read like an app. No app can have this name.
pub(super) const DEFAULTS: &str = "[defaults]";

/// The candidate most like `name`, and their similarity, from 0 to 1.
pub fn nearest<'a>(name: &str, candidates: impl Iterator<Item = &'a str>) -> Option<(&'a str, f64)> {
    // No real name is this long, and the cost of a comparison grows with the length.
    let name = &name[..name.floor_char_boundary(100)];
    let similarity = |candidate: &str| {
        let spelling = strsim::normalized_damerau_levenshtein(name, candidate);
        // `url` is far from `public_url` by edits, but is what the user meant.
        let is_part = name.len() > 2 && candidate.contains(name) || name.contains(candidate);
        if is_part { 0.5 + spelling / 2.0 } else { spelling }
    };
    candidates.map(|candidate| (candidate, similarity(candidate))).max_by(|a, b| a.1.total_cmp(&b.1))
}
