//! Where the settings come from: the path of the file, the flags and the environment.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::key::{self, KeySpec};
use super::keys;
use super::layer::{Layer, Origin};
use super::problem::{Place, Problem, Problems};
use crate::text::Fault;

pub const DEFAULT_FILE: &str = "/etc/doorstep/doorstep.toml";

/// A reload reads the same sources again.
#[derive(Clone, Debug, Default)]
pub struct Sources {
    pub file: Option<PathBuf>,
    /// Replaces the file's content, to try settings before they are written.
    pub draft: Option<Vec<u8>>,
    /// The one app to load, from `--app`.
    pub app: Option<String>,
    /// The flags' values, by key name.
    pub flags: BTreeMap<&'static str, String>,
    pub environment: BTreeMap<String, String>,
}

/// A key that a flag or a variable sets.
pub struct Override<'a> {
    pub key: &'static KeySpec,
    /// The name of the flag or the variable.
    pub name: String,
    text: &'a str,
}

impl Sources {
    /// Whether a flag or a variable sets the key.
    pub fn is_given(&self, key: &KeySpec) -> bool {
        self.flags.contains_key(key.name) || self.environment.contains_key(&key.variable())
    }

    /// Whether there is neither a file nor any key.
    pub fn is_empty(&self) -> bool {
        self.file_to_read().is_none() && !keys::specs().any(|key| self.is_given(key))
    }

    /// What the variables set, and then what the flags set, which is their order of precedence.
    pub(super) fn overrides(&self) -> [Vec<Override<'_>>; 2] {
        let variable = |key: &'static KeySpec| {
            Some(Override { key, text: self.environment.get(&key.variable())?, name: key.variable() })
        };
        let flag = |key: &'static KeySpec| {
            Some(Override { key, text: self.flags.get(key.name)?, name: format!("--{}", key.flag()) })
        };
        [keys::specs().filter_map(variable).collect(), keys::specs().filter_map(flag).collect()]
    }

    /// The control socket's path in the runtime directory, when systemd provides one.
    pub(super) fn service_socket(&self) -> Option<PathBuf> {
        let folder = self.environment.get("RUNTIME_DIRECTORY")?.split(':').next()?;
        Some(Path::new(folder).join("control.sock"))
    }

    /// The state directory, when systemd provides one.
    pub(super) fn service_state(&self) -> Option<PathBuf> {
        Some(self.environment.get("STATE_DIRECTORY")?.split(':').next()?.into())
    }

    /// The named file, or else the default one. The default is skipped when the command line describes a whole app,
    /// which must not inherit an installed service's allow-list.
    pub(super) fn file_to_read(&self) -> Option<PathBuf> {
        let is_whole_app = self.is_given(&keys::LISTEN) && self.is_given(&keys::UPSTREAM);
        let is_installed = || Path::new(DEFAULT_FILE).try_exists().unwrap_or(true);
        self.file.clone().or_else(|| (!is_whole_app && is_installed()).then(|| DEFAULT_FILE.into()))
    }

    /// Reports unknown `DOORSTEP_` variables. A near miss is an error, since it may be a guard that the user believes
    /// is on. The others get a warning: Kubernetes sets `DOORSTEP_PORT` for a Service of that name.
    pub(super) fn check_variable_names(&self, problems: &mut Problems) {
        let known: Vec<String> =
            keys::specs().map(KeySpec::variable).chain(["DOORSTEP_CONFIG", "DOORSTEP_APP"].map(Into::into)).collect();
        for variable in self.environment.keys().filter(|variable| !known.contains(variable)) {
            let Some(name) = variable.strip_prefix("DOORSTEP_") else { continue };
            let stems = known.iter().filter_map(|known| known.strip_prefix("DOORSTEP_"));
            let (nearest, similarity) = key::nearest(&name.to_ascii_uppercase(), stems).unwrap_or_default();
            let fault = Fault::new("unknown variable", format!("the nearest real one is DOORSTEP_{nearest}"));
            // A script's own DOORSTEP_NAMESPACE is no attempt at DOORSTEP_CLUSTER_NAMESPACE.
            let is_near = similarity >= 0.7 && (!nearest.starts_with("CLUSTER_") || name.starts_with("CLUSTER_"));
            let list = if is_near { &mut problems.errors } else { &mut problems.warnings };
            list.push(Problem { place: Place::Named(variable.clone()), key: String::new(), fault });
        }
    }
}

/// A layer of those overrides whose keys pass `is_wanted`.
pub fn override_layer(overrides: &[Override<'_>], is_wanted: impl Fn(&KeySpec) -> bool) -> Layer {
    let mut layer = Layer::default();
    for Override { key, name, text } in overrides.iter().filter(|given| is_wanted(given.key)) {
        layer.set(key.name, Origin::Given(name.clone()).value(*text));
    }
    layer
}
