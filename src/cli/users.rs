//! `doorstep user` and `doorstep token`.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::output::{self, CommandError, Exit};
use super::password;
use super::source::SettingsArgs;
use crate::notice::Notice;
use crate::policy::login::entries::Kind;
use crate::settings::{AppSettings, Fault, Files, Problem, Settings, keys, login_file};
use crate::text::{self, printable};
use crate::tools::users;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    /// Report in JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Add one. A user's password, which may replace an old one, comes from a prompt or stdin; a token is shown once
    Add(Named),
    /// Remove one, which ends its sessions and tunnels
    Remove(Named),
    /// List the names
    List(FileArgs),
}

#[derive(clap::Args)]
struct Named {
    /// What the app gets as Remote-User
    name: String,
    #[command(flatten)]
    file: FileArgs,
}

#[derive(clap::Args)]
#[command(mut_arg("control_socket", |flag| flag.hide(true)), after_help = None)]
struct FileArgs {
    /// The file to edit [default: the one that the settings name]
    #[arg(long, value_name = "FILE")]
    file: Option<PathBuf>,
    #[command(flatten)]
    settings: SettingsArgs<false>,
}

impl FileArgs {
    /// With `--file` the settings need not load, since they only tell who else uses the file.
    fn load(&self, kind: Kind) -> Result<(PathBuf, Option<Settings>), CommandError> {
        match (&self.file, Settings::load(&self.settings.sources, Files::Skip)) {
            (Some(path), settings) => Ok((path.clone(), settings.ok())),
            (None, Ok(settings)) => Ok((named_file(kind, &settings)?, Some(settings))),
            // Only settings without an app give errors that name a key and have no source.
            (None, Err(invalid))
                if invalid.0.iter().all(|problem| !problem.key.is_empty() && problem.to_notice().source.is_none()) =>
            {
                let remedy = "pass --file, or name the settings with --config";
                Err(CommandError::usage(Fault::new(format!("no app has {}", key_of(kind)), remedy)))
            }
            (None, Err(invalid)) => Err(invalid.into()),
        }
    }
}

fn key_of(kind: Kind) -> &'static str {
    if kind == Kind::User { keys::AUTH_USERS_FILE.name } else { keys::AUTH_TOKENS_FILE.name }
}

/// Which apps a user may enter, if that is not all of those that have the file.
fn where_allowed(name: &str, apps: &[&AppSettings]) -> Option<String> {
    let allowed = apps.iter().filter(|app| app.auth.as_ref().is_some_and(|auth| auth.rules.lets_in_name(name)));
    let names = Vec::from_iter(allowed.map(|app| &app.name));
    let list = if names.is_empty() { "no app".to_owned() } else { format!("only {}", text::list(&names)) };
    let how = "To change that, edit auth.users in the settings, and run `doorstep reload`.";
    (names.len() < apps.len()).then(|| format!("{name} may enter {list}. {how}"))
}

fn named_file(kind: Kind, settings: &Settings) -> Result<PathBuf, CommandError> {
    let named = || settings.apps.iter().filter_map(|app| Some((&app.name, app.auth.as_ref()?.file(kind)?)));
    let paths: BTreeMap<_, _> =
        named().rev().map(|(_, path)| (users::resolve(path, false).unwrap_or(path.into()), path)).collect();
    let key = key_of(kind);
    let fault = match Vec::from_iter(paths.into_values())[..] {
        [path] => return Ok(path.to_owned()),
        [] => {
            let remedy = format!("set {key} = \"/etc/doorstep/{}s\" for the app, or pass --file", kind.noun());
            Fault::new(format!("the settings have no {key}"), remedy)
        }
        _ => {
            let remedy = format!("pick one with --app: {}", text::list(named().map(|(app, _)| app)));
            Fault::new(format!("the apps differ in {key}"), remedy)
        }
    };
    Err(CommandError::usage(fault))
}

/// What a command did.
struct Report {
    /// For stdout, which a script may capture.
    text: String,
    /// For stderr.
    notes: Vec<String>,
    fields: Value,
    warnings: Vec<Fault>,
}

pub fn run(kind: Kind, args: Args) -> Result<Exit, CommandError> {
    let (Action::Add(Named { file, .. }) | Action::Remove(Named { file, .. }) | Action::List(file)) = &args.action;
    let (path, settings) = file.load(kind)?;
    // Those that `--app` leaves out count too.
    let apps = users::apps_using(kind, &path, settings.iter().flat_map(|all| all.apps.iter().chain(all.hidden_apps())));
    let mut report = match &args.action {
        Action::Add(Named { name, .. }) => {
            users::check_name(name).map_err(CommandError::usage)?;
            let others: BTreeSet<_> = apps.iter().filter_map(|app| app.auth.as_ref()?.file(kind.other())).collect();
            users::check_unused(kind, &path, name, others.into_iter()).map_err(CommandError::failed)?;
            if kind == Kind::User { add_user(&path, name, &password::read_new(name)?) } else { add_token(&path, name) }
        }
        Action::Remove(Named { name, .. }) => remove(kind, &path, name),
        Action::List(_) => list(kind, &path),
    }
    .map_err(CommandError::failed)?;
    if let (Kind::User, Action::Add(Named { name, .. })) = (kind, &args.action) {
        report.notes.extend(where_allowed(name, &apps));
    }
    if apps.iter().any(|app| app.cluster.standby.is_some()) && !matches!(args.action, Action::List(_)) {
        let what = "the other Pi of the failover pair has a file of its own, which is unchanged";
        let remedy = if matches!(args.action, Action::Remove(_)) {
            "repeat this on the standby"
        } else {
            "copy this file to it"
        };
        report.warnings.push(Fault::new(what, remedy));
    }
    report.fields["file"] = path.display().to_string().into();
    if let Some(chosen) = file.settings.sources.app.as_ref().filter(|_| !matches!(args.action, Action::List(_))) {
        let others = Vec::from_iter(apps.iter().map(|app| &app.name).filter(|name| *name != chosen));
        if !others.is_empty() {
            let note = format!("The change also applies to the apps that share this file: {}.", text::list(&others));
            report.notes.push(note);
        }
        report.fields["shared_with"] = json!(others);
    }
    let printed = print(report, args.json);
    if let (Err(_), Kind::Token, Action::Add(Named { name, .. })) = (&printed, kind, &args.action) {
        // Nobody has seen the token, and its name should be free for the next try.
        users::remove(kind, &path, name).map_err(CommandError::failed)?;
        let _ = writeln!(io::stderr(), "The token was not kept, since it could not be shown.");
    }
    printed.map(|()| Exit::Success)
}

fn print(report: Report, as_json: bool) -> Result<(), CommandError> {
    if as_json {
        return output::print_report(
            true,
            &Vec::from_iter(report.warnings.into_iter().map(Notice::from)),
            &report.fields,
        );
    }
    if report.fields.get("token").is_some() {
        // `output::print` forgives a closed pipe, which here loses the token.
        io::stdout()
            .write_all(report.text.as_bytes())
            .map_err(|error| CommandError::failed(format!("cannot print: {error}")))?;
    } else {
        output::print(&report.text)?;
    }
    report.notes.iter().for_each(|note| _ = writeln!(io::stderr(), "{}", printable(note)));
    let warnings = report.warnings.into_iter().map(Problem::from);
    output::print_problems(&Vec::from_iter(warnings), false);
    Ok(())
}

fn line(text: &str) -> String {
    format!("{}\n", printable(text))
}

fn add_user(path: &Path, name: &str, password: &str) -> Result<Report, Fault> {
    let users::Changed { existed, warnings } = users::add_user(path, name, password)?;
    let done = if existed { format!("changed the password of {name} in") } else { format!("added the user {name} to") };
    let fields = json!({ "name": name, "replaced": existed });
    Ok(Report { text: line(&format!("{done} {}", path.display())), notes: Vec::new(), fields, warnings })
}

fn add_token(path: &Path, name: &str) -> Result<Report, Fault> {
    let (token, users::Changed { warnings, .. }) = users::add_token(path, name)?;
    let usage = "It is shown only this once. Send it as `Authorization: Bearer TOKEN` or `Doorstep-Token: TOKEN`.";
    let notes = vec![format!("Added the token {name} to {}. {usage}", path.display())];
    Ok(Report { text: line(&token), notes, fields: json!({ "name": name, "token": token }), warnings })
}

fn remove(kind: Kind, path: &Path, name: &str) -> Result<Report, Fault> {
    let warnings = users::remove(kind, path, name)?.warnings;
    let text = line(&format!("removed the {} {name} from {}", kind.noun(), path.display()));
    Ok(Report { text, notes: Vec::new(), fields: json!({ "name": name }), warnings })
}

fn list(kind: Kind, path: &Path) -> Result<Report, Fault> {
    let entries = login_file::read(kind, path)?;
    let fault = login_file::fault(&entries, path);
    if let Some(fault) = fault.clone().filter(|_| entries.is_other_format) {
        return Err(fault);
    }
    let names: Vec<_> = entries.valid.iter().map(|entry| &entry.name).collect();
    Ok(Report {
        text: names.iter().map(|name| line(name)).collect(),
        notes: Vec::from_iter(names.is_empty().then(|| format!("{} has no {}s", path.display(), kind.noun()))),
        fields: json!({ "names": names }),
        warnings: Vec::from_iter(fault),
    })
}
