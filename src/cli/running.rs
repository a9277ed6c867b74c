//! `doorstep run`, and the commands that talk to it: `reload` and `health`.

use std::io;
use std::path::Path;

use serde_json::json;

use super::output::{self, CommandError, Exit, Palette};
use super::source::SettingsArgs;
use crate::control::client as control;
use crate::proxy::daemon;
use crate::settings::{self, Fault, Files, KeySpec, keys};
use crate::text::printable;

#[derive(clap::Args)]
pub struct ControlArgs {
    /// Report in JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub settings: SettingsArgs<false>,
}

// For the commands to which `--app` makes no difference. clap would show a doc comment as their help.
#[derive(clap::Args)]
#[command(mut_arg("app", |app| app.hide(true)))]
pub struct WholeProxyArgs {
    #[command(flatten)]
    pub control: ControlArgs,
}

impl ControlArgs {
    /// Runs a command on the running proxy's control socket.
    pub fn ask<T>(&self, command: fn(&Path) -> io::Result<T>) -> Result<T, CommandError> {
        let is_off = || Fault::new(control::IS_OFF, "give it a path");
        let path = settings::control_socket(&self.settings.sources)?.ok_or_else(|| CommandError::usage(is_off()))?;
        command(&path).map_err(|error| CommandError::failed(control::explain(&path, &error)))
    }
}

pub fn run(args: SettingsArgs) -> Result<Exit, CommandError> {
    let settings = args.load(Files::Check)?;
    daemon::run(args.sources, settings).map(|()| Exit::Success).map_err(CommandError::failed)
}

pub fn reload(args: ControlArgs) -> Result<Exit, CommandError> {
    let sources = &args.settings.sources;
    let has_flag = |key: &&KeySpec| key.name != keys::CONTROL_SOCKET.name && sources.flags.contains_key(key.name);
    if let Some(flag) = keys::specs().filter(has_flag).min_by_key(|key| key.name).map(KeySpec::flag) {
        let what = format!("--{flag} would do nothing, since the proxy reads its own settings again");
        return Err(CommandError::usage(Fault::new(what, "change its file, or restart it with that flag")));
    }
    let mut report = args.ask(control::reload)?;
    if let Some(named) = sources.file.as_ref().filter(|named| !is_same_file(named, report.config.as_deref())) {
        let what = format!("the proxy does not run on {}", named.display());
        report.warnings.push(Fault::new(what, "restart it with that --config, if it is meant to").into());
    }
    if args.json {
        output::print_json(&report)?;
    } else if report.ok {
        let palette = Palette::stdout();
        let restarts = report.needs_restart.iter().map(|key| format!("{key} keeps its old value until a restart"));
        let warning = |text: String| format!("{}: {}\n", palette.caution("warning"), printable(&text));
        let warnings: String = report.warnings.iter().map(ToString::to_string).chain(restarts).map(warning).collect();
        let read = printable(report.config.as_deref().unwrap_or("the flags and variables"));
        output::print(&format!("{warnings}{}: reloaded {read}\n", palette.good("ok")))?;
    }
    if !report.ok {
        let reasons: String = report.errors.iter().map(|error| format!("\n  {error}")).collect();
        output::print_error(&format!("the reload failed, and the old settings stay:{reasons}"));
    }
    Ok(if report.ok { Exit::Success } else { Exit::Failed })
}

fn is_same_file(named: &Path, running: Option<&str>) -> bool {
    running.is_some_and(|running| named.canonicalize().ok() == Path::new(running).canonicalize().ok())
}

pub fn health(args: ControlArgs) -> Result<Exit, CommandError> {
    args.ask(control::health)?;
    if args.json { output::print_report(true, &[], &json!({})) } else { output::print("ok\n") }.map(|()| Exit::Success)
}
