//! `doorstep manifests`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde_json::{Value, json};

use super::cluster_flags::ClusterArgs;
use super::output::{self, CommandError, Exit, Palette};
use super::source::SettingsArgs;
use crate::kube_objects::document::{parse_stream, to_yaml, yaml_stream};
use crate::settings::{Files, Problem, Settings, all_notices, keys};
use crate::text::{self, Fault, printable};
use crate::tools::manifests::{self, Generated, kustomize, prune, weakening};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("compared").args(["out", "replaces", "stale"]).multiple(true))]
pub struct Args {
    /// Write a file for each app and a kustomization.yaml, instead of printing
    #[arg(long, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    out: Option<PathBuf>,
    /// Refuse unless each route is in FILE, the output of `kubectl get`, and gets no weaker; `-` is stdin
    #[arg(long, value_name = "FILE", value_hint = clap::ValueHint::FilePath)]
    replaces: Option<PathBuf>,
    /// Print only this device's objects in FILE that the settings no longer describe, for `kubectl delete`; `-` is stdin
    #[arg(long, value_name = "FILE", value_hint = clap::ValueHint::FilePath, conflicts_with_all = ["out", "replaces"])]
    stale: Option<PathBuf>,
    /// With --out, --replaces or --stale: accept a route that loses a middleware, TLS or a client certificate, or gains paths
    #[arg(long, requires = "compared")]
    allow_weaker: bool,
    /// Print the objects as a JSON List; with --out, report in JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    flags: ClusterArgs,
    #[command(flatten)]
    settings: SettingsArgs,
}

pub fn run(args: Args) -> Result<Exit, CommandError> {
    let (settings, ClusterArgs(flags)) = (args.settings.load(Files::Skip)?, &args.flags);
    if let Some(app) = settings.apps.iter().find(|app| flags.over(app).is_on_standby()) {
        let what = format!("this machine is the standby of {}, and its settings may be out of date", app.name);
        return Err(CommandError::usage(Fault::new(what, "write the manifests from the first Pi's settings")));
    }
    let mut generated = manifests::generate(&settings, flags)?;
    let device = prunable_device(&args, &settings);
    if let Some(file) = &args.stale {
        // A pipe has no date of its own.
        let saved = settings.file.as_ref().and_then(|file| file.metadata().ok()).filter(|file| file.is_file());
        let saved = saved.and_then(|file| file.modified().ok()).unwrap_or_else(SystemTime::now);
        return print_stale(file, &generated, device.map_err(CommandError::usage)?, saved, &args);
    }
    let device = device.ok();
    let prune = device.map(|device| prune::command(device, settings.file.as_deref()));
    if let Some(file) = &args.replaces {
        let comparison = weakening::against_cluster(&generated.bundles, &read_objects("--replaces", file)?);
        let warnings = comparison.verdict(args.allow_weaker).map_err(CommandError::failed)?;
        generated.warnings.extend(warnings.into_iter().map(|fault| Problem::unplaced("--replaces", fault)));
    }
    match &args.out {
        Some(out) => write(out, generated, device, prune.as_deref(), &args)?,
        None => print(&generated, args.json)?,
    }
    // Flux and Argo CD prune what leaves a folder.
    if let Some(command) = prune.filter(|_| args.out.is_none()) {
        let note = "note: once these are applied, this deletes what a removed, renamed or moved app has left behind.\n\
                    Where kubectl is not on the Pi, put `ssh PI` before `doorstep`:";
        let _ = writeln!(io::stderr(), "{note}\n  {}", printable(&command));
    }
    if let Some(note) = how_to_keep_flags(&args, settings) {
        let _ = io::stderr().write_all(note.as_bytes());
    }
    Ok(Exit::Success)
}

/// Only a run that describes all of a device's objects can tell which are stale.
fn prunable_device<'a>(args: &Args, settings: &'a Settings) -> Result<&'a str, Fault> {
    let sources = &args.settings.sources;
    let has_overrides =
        !args.flags.0.given.is_empty() || keys::specs().any(|key| key.is_per_app() && sources.is_given(key));
    if settings.file.is_none() || sources.app.is_some() || has_overrides {
        let remedy = "leave out --app, and the flags and variables that change an app";
        return Err(Fault::new("only a run over the whole settings file can tell what is stale", remedy));
    }
    prune::device(settings)
}

fn print_stale(
    file: &Path,
    generated: &Generated,
    device: &str,
    saved: SystemTime,
    args: &Args,
) -> Result<Exit, CommandError> {
    let live = read_objects("--stale", file)?;
    let (items, comparison) = prune::stale(&generated.bundles, device, &live, saved).map_err(CommandError::failed)?;
    let warnings = comparison.verdict(args.allow_weaker).map_err(CommandError::failed)?;
    output::print_problems(&Vec::from_iter(warnings.into_iter().map(|it| Problem::unplaced("--stale", it))), false);
    let list = json!({ "apiVersion": "v1", "kind": "List", "items": items });
    if args.json { output::print_json(&list) } else { output::print(&to_yaml(&list)) }.map(|()| Exit::Success)
}

fn read_objects(flag: &str, file: &Path) -> Result<Vec<Value>, CommandError> {
    const MAX_MIB: u64 = 32;
    let bytes =
        text::read_input(file, MAX_MIB).map_err(|error| CommandError::usage(Fault::unreadable(file, &error)))?;
    parse_stream(&text::decode_lossy(&bytes)).map_err(|why| {
        let remedy = "give the output of `kubectl get` with -o yaml or -o json";
        CommandError::usage(Fault::new(format!("{flag} {}: {why}", file.display()), remedy))
    })
}

fn how_to_keep_flags(args: &Args, settings: Settings) -> Option<String> {
    let (ClusterArgs(flags), file) = (&args.flags, settings.file.clone()?);
    let mut sources = args.settings.sources.clone();
    sources.flags.retain(|key, _| !key.starts_with("cluster."));
    // A pipe cannot be read again.
    let is_overridden = sources.flags.len() < args.settings.sources.flags.len() && file.is_file();
    let filed = is_overridden.then(|| Settings::load(&sources, Files::Skip).ok()).flatten();
    let app = settings.apps.first()?.clone();
    let filed = filed.unwrap_or(settings);

    let filed_cluster = &filed.apps.first()?.cluster;
    let is_renamed = manifests::object_name(&app, &flags.over(&app)) != manifests::object_name(&app, filed_cluster);
    // The flags of a second route would take the place of the one that the file describes.
    if is_renamed && filed_cluster.has_keys() {
        return None;
    }
    let tables = Some(flags.as_lines(&filed, &args.settings.sources.flags)).filter(|tables| !tables.is_empty())?;
    let unless = if is_renamed { "If this is an additional route for the app, leave the file as it is. " } else { "" };
    let file = file.to_string_lossy();
    let mut text =
        format!("note: the next run forgets these flags. {unless}To keep them, set in {}:\n", printable(&file));
    for (header, lines) in &tables {
        text.extend([header].into_iter().chain(lines).map(|line| format!("  {line}\n")));
    }
    Some(text)
}

fn print(generated: &Generated, as_json: bool) -> Result<(), CommandError> {
    output::print_problems(&generated.warnings, false);
    let documents = generated.bundles.iter().flat_map(|bundle| &bundle.documents);
    if as_json {
        let items: Vec<_> = documents.map(|document| &document.json).collect();
        output::print_json(&json!({ "apiVersion": "v1", "kind": "List", "items": items }))
    } else {
        output::print(&yaml_stream(documents))
    }
}

fn write(
    out: &Path,
    generated: Generated,
    device: Option<&str>,
    prune: Option<&str>,
    args: &Args,
) -> Result<(), CommandError> {
    let Generated { bundles, mut warnings, other_apps } = generated;
    let written =
        kustomize::write(out, &bundles, &other_apps, device, args.allow_weaker).map_err(CommandError::failed)?;
    warnings.extend(written.warnings.into_iter().map(|fault| Problem::unplaced("--out", fault)));
    let paths = |names: &[String]| Vec::from_iter(names.iter().map(|name| out.join(name).display().to_string()));
    let (files, removed) = (paths(&written.files), paths(&written.removed));
    if args.json {
        output::print_report(
            true,
            &all_notices(&warnings),
            &json!({ "files": files, "removed": removed, "prune": prune }),
        )
    } else {
        output::print_problems(&warnings, false);
        let removed = if removed.is_empty() { String::new() } else { format!("; deleted {}", removed.join(", ")) };
        let done = format!("wrote {}{removed}", files.join(", "));
        output::print(&format!("{}: {}\n", Palette::stdout().good("ok"), printable(&done)))
    }
}
