//! `--config`, `--app`, and a flag for every key.

use std::collections::BTreeMap;
use std::path::PathBuf;

use clap::{Arg, ArgAction, ArgMatches, Command, FromArgMatches, ValueHint, value_parser};

use crate::settings::cluster::short_flag;
use crate::settings::keys;
use crate::settings::{DEFAULT_FILE, Fault, Files, Invalid, KeySpec, Settings, Shape, Sources};

/// The flags of the settings. With `ALL` off, `--help` shows only those that find the running proxy.
pub struct SettingsArgs<const ALL: bool = true> {
    pub sources: Sources,
}

impl SettingsArgs {
    pub fn load(&self, files: Files) -> Result<Settings, Invalid> {
        if self.sources.is_empty() {
            let remedy = "run this on the Pi, pass --config FILE, or pass --listen, --upstream and --allow";
            return Err(Invalid(vec![Fault::new(format!("there are no settings at {DEFAULT_FILE}"), remedy).into()]));
        }
        Settings::load(&self.sources, files)
    }
}

fn flag(key: &'static KeySpec) -> Arg {
    let default = key.shown_default().map(|default| format!(" [default: {default}]")).unwrap_or_default();
    let arg = Arg::new(key.name)
        .long(key.flag())
        .value_name(key.value_name)
        .help(format!("{}{default}", key.help))
        .help_heading(if key.is_top_level() { "Proxy settings" } else { "App settings" })
        .value_hint(if key.value_name == "FILE" { ValueHint::FilePath } else { ValueHint::Other });
    match key.shape {
        Shape::Text | Shape::Quantity | Shape::Count => arg,
        Shape::List | Shape::Names => arg.action(ArgAction::Append).num_args(1..),
        Shape::Switch => arg.num_args(0..=1).default_missing_value("true"),
    }
}

impl<const ALL: bool> clap::Args for SettingsArgs<ALL> {
    fn augment_args(command: Command) -> Command {
        let config = Arg::new("config")
            .long("config")
            .short('c')
            .value_name("FILE")
            .value_parser(value_parser!(PathBuf))
            .help(format!("The settings file [default: {DEFAULT_FILE}]"));
        let app = Arg::new("app").long("app").value_name("NAME").help("Only this one of the file's apps");
        // `manifests` lists the `cluster.*` keys, under shorter flags.
        let is_hidden = |key: &KeySpec| short_flag(key).is_some() || !ALL && key.name != keys::CONTROL_SOCKET.name;
        let hide_unless_needed = |key: &'static KeySpec| flag(key).hide(is_hidden(key));
        let command = command.arg(config).arg(app).args(keys::specs().map(hide_unless_needed));
        command.after_help("Each setting is also a variable: --control-socket is DOORSTEP_CONTROL_SOCKET.")
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<const ALL: bool> FromArgMatches for SettingsArgs<ALL> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let lossy = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
        let environment: BTreeMap<_, _> =
            std::env::vars_os().map(|(name, value)| (lossy(name), unquoted(lossy(value)))).collect();
        let joined = |key: &KeySpec| Some(matches.get_many::<String>(key.name)?.cloned().collect::<Vec<_>>().join(","));
        let sources = Sources {
            file: matches.get_one("config").cloned().or_else(|| environment.get("DOORSTEP_CONFIG").map(PathBuf::from)),
            app: matches.get_one("app").or_else(|| environment.get("DOORSTEP_APP")).cloned(),
            flags: keys::specs().filter_map(|key| Some((key.name, joined(key)?))).collect(),
            environment,
            draft: None,
        };
        Ok(Self { sources })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|updated| *self = updated)
    }
}

/// Docker's `--env-file` keeps the quotes around a value, where a shell and systemd remove them.
fn unquoted(value: String) -> String {
    let inside =
        |quote| value.trim().strip_prefix(quote)?.strip_suffix(quote).filter(|text: &&str| !text.contains(quote));
    inside('"').or_else(|| inside('\'')).map(str::to_owned).unwrap_or(value)
}
