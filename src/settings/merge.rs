//! Stacks the layers of each table: the built-in values, `[defaults]`, the file, the variables and then the flags.

use std::collections::BTreeMap;

use super::file::{self, AppSection, ParsedFile};
use super::key::{DEFAULTS, KeySpec, Scope};
use super::layer::{Layer, Origin};
use super::problem::{Invalid, Place, Problem, Problems};
use super::sources::{DEFAULT_FILE, Sources, override_layer};
use super::table::Table;
use super::{defaults, keys, values};
use crate::text::{self, Fault};

pub struct Tables {
    pub top_level: Table,
    pub defaults: Table,
    /// At least one, sorted by name.
    pub apps: Vec<Table>,
    /// Those that `--app` leaves out.
    pub hidden_apps: Vec<Table>,
}

pub fn merge(sources: &Sources, problems: &mut Problems) -> Result<Tables, Invalid> {
    let read =
        |path: &_| sources.draft.as_ref().map_or_else(|| file::read(path), |bytes| file::parse_bytes(path, bytes));
    let ParsedFile { source: file, top_level, defaults, apps: mut hidden_apps, errors } =
        sources.file_to_read().as_deref().map(read).transpose()?.unwrap_or_default();
    problems.errors.extend(errors);
    sources.check_variable_names(problems);
    let overrides = sources.overrides();
    let describes_app = overrides.iter().flatten().any(|given| !given.key.is_top_level());
    // A misspelt key or variable may be why there is no app.
    let has_mistakes = !problems.errors.is_empty() || !problems.warnings.is_empty();
    if let Some(file) = file.as_ref().filter(|_| hidden_apps.is_empty() && !describes_app && !has_mistakes) {
        let what = format!("{} has no app", file.path.display());
        let remedy = "add one with `doorstep add NAME`, or write an [apps.NAME] table with listen and upstream";
        return Err(Invalid(vec![Problem::unplaced("apps", Fault::new(what, remedy))]));
    }
    let apps = select_apps(&mut hidden_apps, sources.app.as_deref())
        .map_err(|fault| Invalid::at(Place::Named("--app".into()), fault))?;

    let only_app = apps.values().next().filter(|_| apps.len() == 1).map(|app| app.layer.clone());
    let overrides_app = |key: &KeySpec| match key.scope {
        Scope::Top => false,
        // An app's own value would hide a top-level one, and the flag must win.
        Scope::Both => only_app.as_ref().is_some_and(|app| app.has(key.name) || defaults.has(key.name)),
        Scope::App | Scope::Http => only_app.is_some(),
    };
    for given in overrides.iter().flatten().filter(|given| !given.key.is_top_level() && only_app.is_none()) {
        let fault =
            Fault::new("the file has several apps", format!("pick one with --app: {}", text::list(apps.keys())));
        problems.errors.push(Problem { place: Place::Named(given.name.clone()), key: given.key.name.into(), fault });
    }
    if file.is_none() && file::read(DEFAULT_FILE.as_ref()).is_ok_and(|skipped| skipped.sets_any_key()) {
        let what = format!("{DEFAULT_FILE} is not read, since listen and upstream are both given");
        problems.warnings.push(Fault::new(what, "name it with --config to use it too").into());
    }

    let given = |is_app: bool| {
        let is_overridden = |key: &KeySpec| key.belongs_in(is_app.then_some("")) && overrides_app(key) == is_app;
        overrides.each_ref().map(|given| override_layer(given, is_overridden))
    };
    let app_table = |(name, section): (String, AppSection), [variables, flags]: [Layer; 2]| {
        let mut own = [section.layer, variables, flags];
        let inherited = defaults::inherited(&defaults, &mut own, &section.tables_off);
        let layers = [built_in_layer(KeySpec::is_per_app), inherited.clone()].into_iter().chain(own);
        Ok(Table::merge(Some((name, section.place)), file.clone(), layers)?.inheriting(&inherited))
    };
    let top_level = [built_in_layer(KeySpec::is_top_level), top_level].into_iter().chain(given(false));
    Ok(Tables {
        top_level: Table::merge(None, file.clone(), top_level)?,
        apps: apps.into_iter().map(|app| app_table(app, given(true))).collect::<Result<_, _>>()?,
        hidden_apps: hidden_apps.into_iter().map(|app| app_table(app, Default::default())).collect::<Result<_, _>>()?,
        defaults: Table::merge(Some((DEFAULTS.into(), Place::Nowhere)), file, [defaults])?,
    })
}

fn built_in_layer(is_in_table: fn(&KeySpec) -> bool) -> Layer {
    let mut layer = Layer::default();
    for key in keys::specs().filter(|key| is_in_table(key)) {
        if let Some(default) = key.default {
            layer.set(key.name, Origin::Default.value(default));
        }
    }
    layer
}

/// Takes the app that `--app` names, or else all. If the file has no apps, makes one for the flags to describe.
fn select_apps(
    apps: &mut BTreeMap<String, AppSection>,
    wanted: Option<&str>,
) -> Result<BTreeMap<String, AppSection>, Fault> {
    if apps.is_empty() {
        return Ok([(values::app_name(wanted.unwrap_or("app"))?, AppSection::default())].into());
    }
    let Some(wanted) = wanted else { return Ok(std::mem::take(apps)) };
    apps.remove_entry(wanted).map(|app| [app].into()).ok_or_else(|| {
        Fault::new(format!("the file has no app named `{wanted}`"), format!("pick one of: {}", text::list(apps.keys())))
    })
}
