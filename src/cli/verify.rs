//! `doorstep verify`.

use std::path::PathBuf;

use serde::Serialize;
use serde_json::json;

use super::output::{self, CommandError, Exit, Palette};
use super::source::SettingsArgs;
use super::{password, report};
use crate::control::client::IS_OFF;
use crate::policy::host::Scheme;
use crate::settings::{self, Fault, Files, Settings, keys};
use crate::tls::client::ServerTrust;
use crate::tools::verify::{self, Credential, Line, Link, Options, Report, Via};

#[derive(clap::Args)]
pub struct Args {
    /// Connect here instead of asking DNS; without a port, to the URL's
    #[arg(long, value_name = "ADDRESS:PORT")]
    via: Option<Via>,
    /// Trust the CAs in this PEM file, beside the system's
    #[arg(long, value_name = "FILE", value_hint = clap::ValueHint::FilePath)]
    cacert: Option<PathBuf>,
    /// A credential for a second request, as 'NAME: VALUE', or @FILE to read such lines
    #[arg(long, short = 'H', value_name = "HEADER")]
    header: Vec<String>,
    /// Log in as this user in a second request; the password comes from a prompt or stdin
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// Judge only what a visitor sees, without the running proxy; this is the default away from the Pi
    #[arg(long)]
    remote: bool,
    /// Leave these checks out, such as one whose finding you accept
    #[arg(long, value_name = "ID", value_delimiter = ',', ignore_case = true)]
    skip: Vec<Link>,
    /// Report in JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    settings: SettingsArgs<false>,
}

pub fn run(args: Args) -> Result<Exit, CommandError> {
    let sources = &args.settings.sources;
    let settings = Settings::load(sources, Files::Skip)?;
    let credential = credential(&settings, &args)?;
    let tls = trust(&settings, &args).map_err(CommandError::usage)?.map(|trust| trust.config());
    let is_off = || CommandError::usage(Fault::new(IS_OFF, "give it a path"));
    let socket = settings::control_socket(sources)?;
    let has_socket = socket.as_ref().is_some_and(|path| path.try_exists().unwrap_or(true));
    let is_remote =
        args.remote || !has_socket && !sources.is_given(&keys::CONTROL_SOCKET) && !verify::is_on_pi(&settings);
    let socket = if is_remote { None } else { Some(socket.ok_or_else(is_off)?) };

    let options = Options { via: args.via, tls, credential };
    let mut reports = verify::verify(&settings, socket.as_deref(), &options).map_err(CommandError::failed)?;
    reports.iter_mut().for_each(|report| report.lines.retain(|line| !args.skip.contains(&line.id)));
    let is_ok = !reports.iter().flat_map(|report| &report.lines).any(|line| line.result.is_finding());
    if args.json {
        output::print_report(is_ok, &[], &json!({ "checks": checks(&reports), "visits": reports }))?;
    } else {
        output::print(&render(&reports, Palette::stdout()))?;
    }
    Ok(if is_ok { Exit::Success } else { Exit::Failed })
}

fn credential(settings: &Settings, args: &Args) -> Result<Credential, CommandError> {
    if args.user.is_some() || !args.header.is_empty() {
        Credential::check_audience(settings).map_err(CommandError::usage)?;
    }
    let mut credential = Credential::read(&args.header).map_err(CommandError::usage)?;
    if let Some(user) = &args.user {
        if user.contains(':') {
            return Err(CommandError::usage(Fault::new("--user takes only a name", "the password is asked for")));
        }
        credential.add_password(user, &password::read(user)?).map_err(CommandError::usage)?;
    }
    Ok(credential)
}

/// `None` if no URL needs TLS, so that a system without root certificates can verify the others.
fn trust(settings: &Settings, args: &Args) -> Result<Option<ServerTrust>, Fault> {
    let has_https = settings.apps.iter().flat_map(|app| &app.http.public_urls).any(|site| site.scheme == Scheme::Https);
    (has_https || args.cacert.is_some()).then(|| ServerTrust::system(args.cacert.as_deref())).transpose()
}

/// Each line as `doctor` gives it, and its URL.
fn checks(reports: &[Report]) -> Vec<impl Serialize> {
    #[derive(Serialize)]
    struct Check<'a> {
        #[serde(flatten)]
        line: &'a Line,
        url: &'a Option<String>,
    }
    reports.iter().flat_map(|report| report.lines.iter().map(|line| Check { line, url: &report.url })).collect()
}

fn render(reports: &[Report], palette: Palette) -> String {
    let mut lines = Vec::new();
    for report in reports {
        let heading = report.url.as_ref().map_or(report.app.clone(), |url| format!("{}: {url}", report.app));
        lines.extend(report.lines.iter().map(|line| Line { app: Some(heading.clone()), ..line.clone() }));
    }
    let verdict = match (reports.iter().filter(|report| report.proven).count(), reports.len()) {
        (0, 1) => "The route to the app is not proven.".into(),
        (1, 1) => "The route to the app is proven.".into(),
        (proven, all) => format!("Routes proven: {proven} of {all}."),
    };
    format!("{}{} {verdict}\n", report::sections(&lines, palette), report::summary(&lines))
}
