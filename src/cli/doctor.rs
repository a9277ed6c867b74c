//! `doorstep doctor`.

use clap::ValueEnum;
use serde_json::json;

use super::output::{self, CommandError, Exit, Palette};
use super::source::SettingsArgs;
use crate::settings::{self, Files};
use crate::text::{printable, wrap};
use crate::tools::doctor::{self, Check, Grade, Line};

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

pub fn run(args: Args) -> Result<Exit, CommandError> {
    // The checks report an unreadable TLS or allow file as a finding, so loading must not stop at one.
    let settings = args.settings.load(Files::Skip)?;
    let socket = settings::control_socket(&args.settings.sources)?;
    let lines = doctor::examine(&settings, socket.as_deref(), &args.skip)
        .map_err(|error| CommandError::failed(format!("cannot run the checks: {error}")))?;
    let is_ok = !lines.iter().any(|line| line.result.is_finding());
    if args.json {
        output::print_report(is_ok, &[], &json!({ "checks": lines }))?;
    } else {
        output::print(&render(&lines, Palette::stdout()))?;
    }
    Ok(if is_ok { Exit::Success } else { Exit::Failed })
}

fn render(lines: &[Line], palette: Palette) -> String {
    let mut text = String::new();
    for section in lines.chunk_by(|a, b| a.app == b.app) {
        text += &format!("{}\n", palette.heading(&printable(section[0].app.as_deref().unwrap_or("this machine"))));
        for line in section {
            let label = match line.result {
                Grade::Ok => palette.good("ok   "),
                Grade::Note => "note ".into(),
                Grade::Unchecked => palette.heading("?    "),
                Grade::Risk => palette.caution("RISK "),
                Grade::Fault => palette.bad("FAULT"),
            };
            let id = line.id.to_possible_value().unwrap_or_default();
            text += &format!("  {label}  {:<19}{}\n", id.get_name(), printable(&line.message));
            text.extend(line.remedy.iter().map(|paragraph| render_remedy(paragraph)));
        }
        text += "\n";
    }
    text + &summary(lines)
}

fn render_remedy(paragraph: &str) -> String {
    // An indented paragraph is a command or a line of settings, which must stay on one line to be copied.
    if paragraph.starts_with(' ') {
        return format!("{REMEDY_INDENT}{}\n", printable(paragraph));
    }
    wrap(REMEDY_INDENT, paragraph, WIDTH)
}

fn summary(lines: &[Line]) -> String {
    let count = |result, noun| match lines.iter().filter(|line| line.result == result).count() {
        0 => format!("no {noun}s"),
        1 => format!("1 {noun}"),
        many => format!("{many} {noun}s"),
    };
    let has_gaps = lines.iter().any(|line| line.result == Grade::Unchecked);
    let gaps = has_gaps.then(|| format!("; {} (?) could not be made", count(Grade::Unchecked, "check")));
    let is_stopped = lines.iter().any(|line| line.id == Check::ProxyRunning && line.result == Grade::Note);
    let stopped = if is_stopped { " doorstep is not running." } else { "" };
    let (faults, risks) = (count(Grade::Fault, "fault"), count(Grade::Risk, "risk"));
    format!("Found {faults} and {risks}{}.{stopped}\n", gaps.unwrap_or_default())
}
