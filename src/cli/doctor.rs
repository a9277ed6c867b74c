//! `doorstep doctor`.

use clap::ValueEnum;
use serde_json::json;

use super::output::{self, Exit, Failure, Palette};
use super::source::SettingsArgs;
use crate::settings::{self, Files};
use crate::text::printable;
use crate::tools::doctor::{self, Check, Line, Outcome};

const REMEDY_INDENT: &str = "           ";
const WIDTH: usize = 80;

#[derive(clap::Args)]
pub struct Args {
    /// Leave these checks out, such as one whose finding you accept
    #[arg(long, value_name = "ID", value_delimiter = ',', ignore_case = true)]
    skip: Vec<Check>,
    /// Report in JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    settings: SettingsArgs,
}

pub fn run(args: Args) -> Result<Exit, Failure> {
    // A file that cannot be read is a finding here, not a reason to stop.
    let settings = args.settings.load(Files::Skip)?;
    let socket = settings::control_socket(&args.settings.sources)?;
    let lines = doctor::examine(&settings, socket.as_deref(), &args.skip)
        .map_err(|error| Failure::failed(format!("cannot run the checks: {error}")))?;
    let is_fine = !lines.iter().any(|line| line.result.is_finding());
    if args.json {
        output::print_report(is_fine, &[], &json!({ "checks": lines }))?;
    } else {
        output::print(&render(&lines, Palette::stdout()))?;
    }
    Ok(if is_fine { Exit::Fine } else { Exit::Failed })
}

fn render(lines: &[Line], palette: Palette) -> String {
    let mut text = String::new();
    for section in lines.chunk_by(|a, b| a.app == b.app) {
        text += &format!("{}\n", palette.heading(&printable(section[0].app.as_deref().unwrap_or("this machine"))));
        for line in section {
            let label = match line.result {
                Outcome::Ok => palette.good("ok   "),
                Outcome::Note => "note ".into(),
                Outcome::Unchecked => palette.heading("?    "),
                Outcome::Risk => palette.caution("RISK "),
                Outcome::Fault => palette.bad("FAULT"),
            };
            let id = line.id.to_possible_value().unwrap_or_default();
            text += &format!("  {label}  {:<19}{}\n", id.get_name(), printable(&line.message));
            for row in line.remedy.iter().flat_map(|paragraph| wrap(&printable(paragraph))) {
                text += &format!("{REMEDY_INDENT}{row}\n");
            }
        }
        text += "\n";
    }
    text + &summary(lines)
}

fn wrap(paragraph: &str) -> Vec<String> {
    if paragraph.starts_with(' ') {
        return vec![paragraph.to_owned()];
    }
    let mut rows: Vec<String> = Vec::new();
    for word in paragraph.split(' ') {
        match rows.last_mut().filter(|row| REMEDY_INDENT.len() + row.len() + 1 + word.len() <= WIDTH) {
            Some(row) => *row += &format!(" {word}"),
            None => rows.push(word.to_owned()),
        }
    }
    rows
}

fn summary(lines: &[Line]) -> String {
    let count = |result, noun| match lines.iter().filter(|line| line.result == result).count() {
        0 => format!("no {noun}s"),
        1 => format!("1 {noun}"),
        many => format!("{many} {noun}s"),
    };
    let has_gaps = lines.iter().any(|line| line.result == Outcome::Unchecked);
    let gaps = has_gaps.then(|| format!("; {} (?) could not be made", count(Outcome::Unchecked, "check")));
    let is_stopped = lines.iter().any(|line| line.id == Check::ProxyRunning && line.result == Outcome::Note);
    let stopped = if is_stopped { " doorstep is not running." } else { "" };
    let (faults, risks) = (count(Outcome::Fault, "fault"), count(Outcome::Risk, "risk"));
    format!("Found {faults} and {risks}{}.{stopped}\n", gaps.unwrap_or_default())
}
