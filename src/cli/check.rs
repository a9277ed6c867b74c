//! `doorstep check`.

use std::collections::HashSet;
use std::time::SystemTime;

use serde_json::json;

use super::output::{self, CommandError, Exit, Palette};
use super::source::SettingsArgs;
use crate::settings::{Files, Problem, Settings, all_notices, allow_file, keys, print, values};
use crate::text::{self, printable};
use crate::tls::Identity;

#[derive(clap::Args)]
pub struct Args {
    /// Show the effective settings, as a file that could be loaded
    #[arg(long)]
    print: bool,
    /// Exit 1 on warnings too
    #[arg(long)]
    strict: bool,
    /// Report in JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    settings: SettingsArgs,
}

pub fn run(args: Args) -> Result<Exit, CommandError> {
    let mut settings = args.settings.load(Files::Check)?;
    let file_entries = settings.allow_file.as_deref().map(allow_file::read).transpose().unwrap_or_else(|unusable| {
        settings.warnings.push(Problem::unplaced(keys::ALLOW_FILE.name, unusable.into_fault()));
        None
    });
    settings.warnings.extend(
        file_entries
            .as_ref()
            .and_then(values::means_everyone)
            .map(|fault| Problem::unplaced(keys::ALLOW_FILE.name, fault)),
    );
    settings.warnings.extend(certificate_warnings(&settings));

    let is_ok = !args.strict || settings.warnings.is_empty();
    if args.json {
        let mut report = json!({});
        if args.print {
            report["settings"] = print::to_json(&settings);
            report["allow_file_entries"] =
                json!(file_entries.map(|set| set.nets().iter().map(|n| n.to_string()).collect::<Vec<_>>()));
        }
        output::print_report(is_ok, &all_notices(&settings.warnings), &report)?;
    } else {
        output::print_problems(&settings.warnings, false);
        output::print(&if args.print { print::to_toml(&settings) } else { summary(&settings) })?;
    }
    Ok(if is_ok { Exit::Success } else { Exit::Failed })
}

fn certificate_warnings(settings: &Settings) -> Vec<Problem> {
    let mut seen = HashSet::new();
    let warnings = settings.apps.iter().filter_map(|app| {
        let files = app.tls.as_ref().filter(|files| seen.insert(&files.cert))?;
        let fault = Identity::load(files).ok()?.validity.warning(&files.cert, SystemTime::now())?;
        Some(Problem::unplaced(&format!("apps.{}.{}", app.name, keys::TLS_CERT.name), fault))
    });
    warnings.collect()
}

fn summary(settings: &Settings) -> String {
    let mut text = format!("{}: the settings are valid\n", Palette::stdout().good("ok"));
    let shared = settings.listeners.iter().filter(|listener| listener.is_shared());
    let sharing: HashSet<_> = shared.flat_map(|listener| &listener.apps).collect();
    for (index, app) in settings.apps.iter().enumerate() {
        let (listen, peers) = (text::list(&app.listen), settings.describe_peers(app));
        let urls =
            if sharing.contains(&index) { format!(" as {}", text::list(&app.http.public_urls)) } else { String::new() };
        text += &printable(&format!("  {}: {listen}{urls} -> {} for {peers}", app.name, app.upstream));
        text += "\n";
        text.extend(app.describe_confinement().map(|how| format!("    {how}\n")));
    }
    text
}
