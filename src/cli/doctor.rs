//! `doorstep doctor`.

use std::collections::BTreeSet;

use super::output::{CommandError, Exit};
use super::source::SettingsArgs;
use super::{brief, report};
use crate::settings::{self, Files};
use crate::text;
use crate::tools::doctor::{self, Check, Line};
use crate::tools::report::Grade;

#[derive(clap::Args)]
pub struct Args {
    /// Leave these checks out, such as one whose finding you accept
    #[arg(long, value_name = "ID", value_delimiter = ',', ignore_case = true)]
    skip: Vec<Check>,
    /// With several apps, show every check and not only what needs attention
    #[arg(long)]
    all: bool,
    /// Report in JSON, with every check
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    settings: SettingsArgs,
}

pub fn run(args: Args) -> Result<Exit, CommandError> {
    // The checks report an unreadable TLS or allow file as a finding, so loading must not stop at one.
    let settings = args.settings.load(Files::Skip)?;
    let socket = settings::control_socket(&args.settings.sources)?;
    let lines = doctor::examine(&settings, socket.as_deref(), &args.skip)
        .map_err(|error| CommandError::failed(format!("cannot run the checks: {error}")))?;
    let is_brief = settings.apps.len() > 1 && !args.all;
    report::print(&lines, args.json, |palette| {
        let body = if is_brief { brief::render(&lines, palette) } else { report::sections(&lines, palette) };
        body + &summary(&lines, &args.skip, is_brief)
    })
}

fn summary(lines: &[Line], skipped: &[Check], is_brief: bool) -> String {
    let with = |id, result| lines.iter().filter(move |line| line.id == id && line.result == result);
    let mut sentences = vec![report::summary(lines)];
    let unchecked = with(Check::AnonymousAccess, Grade::Unchecked).filter_map(|line| line.app.as_ref());
    match &Vec::from_iter(unchecked.map(|app| format!("`{app}`")))[..] {
        [] => {}
        [app] => sentences.push(format!("Could not check whether {app} requires a login.")),
        apps if apps.len() <= 3 => {
            sentences.push(format!("Could not check whether {} require a login.", text::list(apps)))
        }
        apps => sentences.push(format!("Could not check whether {} apps require a login.", apps.len())),
    }
    if !skipped.is_empty() {
        sentences.push(format!("Skipped: {}.", text::list(skipped.iter().map(report::name).collect::<BTreeSet<_>>())));
    }
    sentences.extend(with(Check::ProxyRunning, Grade::Note).map(|_| "doorstep is not running.".into()));
    sentences.extend(is_brief.then(|| "--all shows every check.".into()));
    sentences.join("\n") + "\n"
}
