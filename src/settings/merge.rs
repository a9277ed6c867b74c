//! Stacks the layers of each table: the defaults, then the file, then the variables, then the flags.

use std::collections::BTreeMap;

use super::file::{self, AppSection, ParsedFile};
use super::key::{KeySpec, Scope};
use super::layer::{Layer, Origin};
use super::problem::{Invalid, Place, Problem, Problems};
use super::sources::{DEFAULT_FILE, Sources, override_layer};
use super::table::Table;
use super::{keys, values};
use crate::text::{self, Fault};

pub struct Tables {
    pub top_level: Table,
    /// At least one, sorted by name.
    pub apps: Vec<Table>,
}

pub fn merge(sources: &Sources, problems: &mut Problems) -> Result<Tables, Invalid> {
    let ParsedFile { source: file, top_level, apps, errors } =
        sources.file_to_read().as_deref().map(file::read).transpose()?.unwrap_or_default();
    let apps =
        select_apps(apps, sources.app.as_deref()).map_err(|fault| Invalid::at(Place::Named("--app".into()), fault))?;
    problems.errors.extend(errors);

    let overrides = sources.overrides();
    let only_app = apps.values().next().filter(|_| apps.len() == 1).map(|app| app.layer.clone());
    let overrides_app = |key: &KeySpec| match key.scope {
        Scope::Top => false,
        // An app's own value would hide a top-level one, and the flag must win.
        Scope::Both => only_app.as_ref().is_some_and(|app| app.has(key.name)),
        Scope::App | Scope::Http => only_app.is_some(),
    };
    for given in overrides.iter().flatten().filter(|given| !given.key.is_top_level() && only_app.is_none()) {
        let fault =
            Fault::new("the file has several apps", format!("pick one with --app: {}", text::list(apps.keys())));
        problems.errors.push(Problem { place: Place::Named(given.name.clone()), key: given.key.name.into(), fault });
    }
    sources.check_variable_names(problems);
    if file.is_none() && file::read(DEFAULT_FILE.as_ref()).is_ok_and(|skipped| skipped.sets_any_key()) {
        let what = format!("{DEFAULT_FILE} is not read, since listen and upstream are both given");
        problems.warnings.push(Problem::unplaced("", Fault::new(what, "name it with --config to use it too")));
    }

    let table = |app: Option<(String, Place)>, from_file: Layer| {
        let is_app = app.is_some();
        let is_in_table = if is_app { KeySpec::is_per_app } else { KeySpec::is_top_level };
        let is_overridden = |key: &KeySpec| is_in_table(key) && overrides_app(key) == is_app;
        let [variables, flags] = overrides.each_ref().map(|given| override_layer(given, is_overridden));
        Table::merge(app, file.clone(), [default_layer(is_in_table), from_file, variables, flags])
    };
    let apps = apps.into_iter().map(|(name, section)| table(Some((name, section.place)), section.layer));
    Ok(Tables { top_level: table(None, top_level)?, apps: apps.collect::<Result<_, _>>()? })
}

fn default_layer(is_in_table: fn(&KeySpec) -> bool) -> Layer {
    let mut layer = Layer::default();
    for key in keys::specs().filter(|key| is_in_table(key)) {
        if let Some(default) = key.default {
            layer.set(key.name, Origin::Default.value(default));
        }
    }
    layer
}

/// Keeps only the app that `--app` names. If the file has no apps, makes one for the flags to describe.
fn select_apps(
    mut apps: BTreeMap<String, AppSection>,
    wanted: Option<&str>,
) -> Result<BTreeMap<String, AppSection>, Fault> {
    if apps.is_empty() {
        let section = AppSection { layer: Layer::default(), place: Place::Nowhere };
        return Ok([(values::app_name(wanted.unwrap_or("app"))?, section)].into());
    }
    let Some(wanted) = wanted else { return Ok(apps) };
    apps.remove_entry(wanted).map(|app| [app].into()).ok_or_else(|| {
        Fault::new(format!("the file has no app named `{wanted}`"), format!("pick one of: {}", text::list(apps.keys())))
    })
}
