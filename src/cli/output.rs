//! What every command shares: exit codes, errors, colour and JSON.

use std::io::{self, Write};

use anstream::stream::RawStream;
use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};
use serde::Serialize;
use serde_json::json;

use crate::notice::Notice;
use crate::settings::{Invalid, Problem, all_notices, first_problems};
use crate::text::{self, printable};

#[derive(Clone, Copy)]
pub enum Exit {
    Success = 0,
    /// A failure, or findings.
    Failed = 1,
    /// Wrong usage, or invalid settings.
    Usage = 2,
}

/// Why a command stopped.
pub enum CommandError {
    Failed(Notice),
    Usage(Notice),
    Settings(Invalid),
}

impl From<Invalid> for CommandError {
    fn from(invalid: Invalid) -> Self {
        Self::Settings(invalid)
    }
}

impl CommandError {
    pub fn failed(why: impl Into<Notice>) -> Self {
        Self::Failed(why.into())
    }

    pub fn usage(why: impl Into<Notice>) -> Self {
        Self::Usage(why.into())
    }

    /// Prints the error to stderr and, with `as_json`, to stdout too. Returns the exit code.
    pub fn report(self, as_json: bool) -> Exit {
        let exit = if matches!(self, Self::Failed(_)) { Exit::Failed } else { Exit::Usage };
        let errors = match self {
            Self::Failed(why) | Self::Usage(why) => {
                print_error(&why.to_string());
                vec![why]
            }
            Self::Settings(Invalid(errors)) => {
                print_problems(&errors, true);
                all_notices(&errors)
            }
        };
        if as_json {
            let _ = print_json(&json!({ "ok": false, "errors": errors, "warnings": [] }));
        }
        exit
    }
}

/// Prints an error to stderr, with its control characters escaped.
pub fn print_error(message: &str) {
    let lines: Vec<_> = message.lines().map(printable).collect();
    let label = Palette::for_stream(&io::stderr()).bad("error");
    let _ = writeln!(io::stderr(), "{label}: {}", lines.join("\n"));
}

/// Prints the first errors or warnings about the settings to stderr, and counts the others.
pub fn print_problems(problems: &[Problem], are_errors: bool) {
    let colour = Palette::for_stream(&io::stderr()).is_on;
    let (shown, others) = first_problems(problems);
    for problem in shown {
        let _ = writeln!(io::stderr(), "{}\n", problem.render(are_errors, colour));
    }
    if let Some(others) = others {
        let _ = writeln!(io::stderr(), "{}: {others}", if are_errors { "error" } else { "warning" });
    }
}

pub fn print(text: &str) -> Result<(), CommandError> {
    text::print(text).map_err(CommandError::failed)
}

pub fn print_json(report: &impl Serialize) -> Result<(), CommandError> {
    text::print_json(report).map_err(CommandError::failed)
}

/// Prints a report's own fields beside those that every command's JSON has.
pub fn print_report(is_ok: bool, warnings: &[Notice], fields: &impl Serialize) -> Result<(), CommandError> {
    #[derive(Serialize)]
    struct JsonEnvelope<'a, T> {
        ok: bool,
        errors: [Notice; 0],
        warnings: &'a [Notice],
        #[serde(flatten)]
        fields: T,
    }
    print_json(&JsonEnvelope { ok: is_ok, errors: [], warnings, fields })
}

/// Colours text, if the stream and the environment (`NO_COLOR`, `CLICOLOR`, `TERM`) allow it.
#[derive(Clone, Copy)]
pub struct Palette {
    is_on: bool,
}

impl Palette {
    fn for_stream(stream: &impl RawStream) -> Self {
        Self { is_on: AutoStream::choice(stream) != ColorChoice::Never }
    }

    pub fn stdout() -> Self {
        Self::for_stream(&io::stdout())
    }

    fn paint(self, style: Style, text: &str) -> String {
        if self.is_on { format!("{style}{text}{style:#}") } else { text.to_owned() }
    }

    pub fn good(self, text: &str) -> String {
        self.paint(AnsiColor::Green.on_default().bold(), text)
    }

    pub fn caution(self, text: &str) -> String {
        self.paint(AnsiColor::Yellow.on_default().bold(), text)
    }

    pub fn bad(self, text: &str) -> String {
        self.paint(AnsiColor::Red.on_default().bold(), text)
    }

    pub fn heading(self, text: &str) -> String {
        self.paint(Style::new().bold(), text)
    }
}
