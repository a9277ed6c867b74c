//! The merged values of the top level, or of one app.

use std::sync::Arc;

use config::{Config, Value, ValueKind};

use super::key::{DEFAULTS, KeySpec, full_name};
use super::layer::{Layer, Origin};
use super::problem::{Invalid, Place, Problem, SourceFile};
use super::{keys, values};
use crate::text::Fault;

/// A fault that a rule over several apps has found. The table that has the key turns it into a [`Problem`].
pub struct KeyFault {
    /// The index of the app that has the key, or `None` for the top level.
    pub app: Option<usize>,
    pub key: &'static KeySpec,
    pub fault: Fault,
}

impl KeyFault {
    pub fn of_app(index: usize, key: &'static KeySpec, fault: Fault) -> Self {
        Self { app: Some(index), key, fault }
    }
}

/// The winning value of each key, not yet parsed.
pub struct Table {
    /// The app's name and where it is written, or `None` for the top level.
    app: Option<(String, Place)>,
    file: Option<Arc<SourceFile>>,
    merged: Config,
    /// The keys whose value comes from `[defaults]`.
    inherited: Vec<&'static str>,
}

impl Table {
    /// Merges the layers key by key. A later layer wins.
    pub fn merge(
        app: Option<(String, Place)>,
        file: Option<Arc<SourceFile>>,
        layers: impl IntoIterator<Item = Layer>,
    ) -> Result<Self, Invalid> {
        let builder = layers.into_iter().fold(Config::builder(), |builder, layer| builder.add_source(layer));
        let failed = |error| Invalid::at(Place::Nowhere, Fault::new(format!("{error}"), "check the settings"));
        Ok(Self { app, file, merged: builder.build().map_err(failed)?, inherited: Vec::new() })
    }

    /// Notes which of the merged layers came from `[defaults]`.
    pub fn inheriting(self, layer: &Layer) -> Self {
        Self { inherited: keys::specs().map(|key| key.name).filter(|name| layer.has(name)).collect(), ..self }
    }

    pub fn is_inherited(&self, key: &KeySpec) -> bool {
        self.inherited.contains(&key.name)
    }

    pub fn app_name(&self) -> Option<&str> {
        self.app.as_ref().map(|(name, _)| name.as_str())
    }

    pub fn file(&self) -> Option<&SourceFile> {
        self.file.as_deref()
    }

    /// Borrows a value from the merged tree. `Config::get` would return a copy without its origin.
    pub fn value(&self, key: &KeySpec) -> Option<&Value> {
        key.name.split('.').try_fold(&self.merged.cache, |parent, name| match &parent.kind {
            ValueKind::Table(table) => table.get(name),
            _ => None,
        })
    }

    pub fn origin(&self, key: &KeySpec) -> Origin {
        self.value(key).map_or(Origin::Default, Origin::of)
    }

    /// Whether the user wrote the key anywhere.
    pub fn is_set(&self, key: &KeySpec) -> bool {
        self.origin(key) != Origin::Default
    }

    /// Whether the key has a value other than `none`.
    pub fn is_on(&self, key: &KeySpec) -> bool {
        self.value(key).is_some_and(|value| !matches!(&value.kind, ValueKind::String(text) if values::is_none(text)))
    }

    /// A problem that points at the key's value or, if the key is not set, at its app.
    pub fn problem(&self, key: &KeySpec, fault: Fault) -> Problem {
        self.placed(self.app_name(), self.origin(key), key, fault)
    }

    /// A problem with a value itself, whichever app has it.
    pub fn value_problem(&self, origin: Origin, key: &KeySpec, fault: Fault) -> Problem {
        self.placed(if self.is_inherited(key) { Some(DEFAULTS) } else { self.app_name() }, origin, key, fault)
    }

    fn placed(&self, app: Option<&str>, origin: Origin, key: &KeySpec, fault: Fault) -> Problem {
        let place = match (origin, &self.file) {
            (Origin::File(span), Some(file)) => Place::Span(file.clone(), span),
            (Origin::Given(name), _) => Place::Named(name),
            _ => self.app.as_ref().map_or(Place::Nowhere, |(_, place)| place.clone()),
        };
        // A flag or a variable names no app, so its error does not either.
        let app = app.filter(|_| matches!(place, Place::Span(..)));
        Problem { place, key: full_name(app, key.name), fault }
    }
}
