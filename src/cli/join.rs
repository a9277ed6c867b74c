//! `doorstep join`.

use std::io::{self, IsTerminal};
use std::path::{self, Path};

use serde_json::json;

use super::output::{self, CommandError, Exit, Palette};
use super::source::SettingsArgs;
use crate::control::agent::{DEFAULT_FOLDER, Enrollment, SOCKET};
use crate::settings::{self, DEFAULT_FILE, Fault, Outline, Sources, keys};
use crate::text::{self, printable};
use crate::tools::add::{Outcome, Service, SettingsFile};
use crate::tools::command;
use crate::tools::join::{self, SettingsChange};

const EXAMPLE: &str = "kubectl doorstep enroll NAME --token | ssh PI sudo doorstep join";

#[derive(clap::Args)]
#[command(mut_arg("app", |app| app.hide(true)), mut_arg("agent_socket", |socket| socket.hide(false)))]
pub struct Args {
    /// Report in JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    settings: SettingsArgs<false>,
}

pub fn run(args: Args) -> Result<Exit, CommandError> {
    let enrollment = read_enrollment().map_err(|why| {
        let what = format!("stdin must be the output of `kubectl doorstep enroll --token`, but {why}");
        CommandError::usage(Fault::new(what, format!("run: {EXAMPLE}")))
    })?;
    let sources = &args.settings.sources;
    let file =
        SettingsFile::open(sources.file.as_deref().unwrap_or(DEFAULT_FILE.as_ref())).map_err(CommandError::usage)?;
    let socket = agent_socket(sources, &file)?;
    let change = SettingsChange::plan(&file, &enrollment, &socket)?;
    file.check_writable().map_err(CommandError::failed)?;
    let existing = file.path.exists().then(|| file.path.clone());
    let service =
        Service { file: &file.path, socket: settings::control_socket(&Sources { file: existing, ..sources.clone() })? };

    let mut notes = join::hand_over(&socket, &enrollment).map_err(CommandError::failed)?;
    let commit = || file.write(&change.bytes).and_then(|()| service.apply_or_restore(&file, &change.bytes, false));
    let proxy = (change.bytes != file.bytes()).then(commit).transpose().map_err(CommandError::failed)?;
    notes.extend(change.notes);
    if args.json {
        let report = json!({"device": enrollment.device, "lines": change.lines, "proxy": proxy, "notes": notes});
        return output::print_report(true, &[], &report).map(|()| Exit::Success);
    }
    let mut page =
        format!("joined {} as {}; the nodes and the certificates are in place\n", enrollment.server, enrollment.device);
    if !change.lines.is_empty() {
        page += &format!("\nAdded to {}:\n", file.path.display());
        page.extend(change.lines.lines().map(|line| format!("  {line}\n")));
    }
    page.extend(notes.iter().map(|note| format!("\n{}\n", note.trim_end())));
    page += &match proxy {
        Some(Outcome::NotRunning) => format!("\nNext: sudo {} NAME\n", command::for_file("add", Some(&file.path))),
        Some(outcome) => format!("\n{}\n", outcome.in_words()),
        None => String::new(),
    };
    let page: String = page.lines().map(|line| format!("{}\n", printable(line))).collect();
    output::print(&format!("{}: {page}", Palette::stdout().good("ok"))).map(|()| Exit::Success)
}

fn read_enrollment() -> Result<Enrollment, String> {
    if io::stdin().is_terminal() {
        return Err("it is a terminal".into());
    }
    let bytes = text::read_input("-".as_ref(), 1).map_err(|error| format!("it cannot be read: {error}"))?;
    if bytes.is_empty() { Err("it is empty".into()) } else { Enrollment::parse(&text::decode_lossy(&bytes)) }
}

/// The flag, or else the settings' own, or else the service's.
fn agent_socket(sources: &Sources, file: &SettingsFile) -> Result<path::PathBuf, CommandError> {
    let outline = Outline::parse(&file.path, file.bytes())?;
    let filed = outline.default_value(&keys::AGENT_SOCKET).filter(|_| outline.provides(&keys::AGENT_SOCKET));
    let filed = filed.map(|path| file.path.with_file_name(path));
    let named = sources.flags.get(keys::AGENT_SOCKET.name).map(Into::into).or(filed);
    path::absolute(named.unwrap_or_else(|| Path::new(DEFAULT_FOLDER).join(SOCKET)))
        .map_err(|error| CommandError::usage(format!("--agent-socket: {error}")))
}
