//! What every command shares: exit codes, errors, colour and JSON.

use std::io::{self, IsTerminal, Write};

use clap::builder::styling::{AnsiColor, Style};
use serde::Serialize;
use serde_json::json;

use crate::notice::Notice;
use crate::settings::{Invalid, Problem, notices};
use crate::text::{self, printable};

#[derive(Clone, Copy)]
pub enum Exit {
    Fine = 0,
    /// A failure, or findings.
    Failed = 1,
    /// Wrong usage, or invalid settings.
    Usage = 2,
}

/// Why a command stopped.
pub enum Failure {
    Failed(Notice),
    Usage(Notice),
    Settings(Invalid),
}

impl From<Invalid> for Failure {
    fn from(invalid: Invalid) -> Self {
        Self::Settings(invalid)
    }
}

impl Failure {
    pub fn failed(why: impl Into<Notice>) -> Self {
        Self::Failed(why.into())
    }

    pub fn usage(why: impl Into<Notice>) -> Self {
        Self::Usage(why.into())
    }

    /// To stderr and, with `as_json`, to stdout too.
    pub fn report(self, as_json: bool) -> Exit {
        let exit = if matches!(self, Self::Failed(_)) { Exit::Failed } else { Exit::Usage };
        let errors = match self {
            Self::Failed(why) | Self::Usage(why) => {
                print_error(&why.to_string());
                vec![why]
            }
            Self::Settings(Invalid(errors)) => {
                print_problems(&errors, true);
                notices(&errors)
            }
        };
        if as_json {
            let _ = print_json(&json!({ "ok": false, "errors": errors, "warnings": [] }));
        }
        exit
    }
}

/// To stderr, with each line as plain text.
pub fn print_error(message: &str) {
    let lines: Vec<_> = message.lines().map(printable).collect();
    let label = Palette::for_stream(&io::stderr()).bad("error");
    let _ = writeln!(io::stderr(), "{label}: {}", lines.join("\n"));
}

/// To stderr.
pub fn print_problems(problems: &[Problem], are_errors: bool) {
    let colour = Palette::for_stream(&io::stderr()).is_on;
    for problem in problems {
        let _ = writeln!(io::stderr(), "{}\n", problem.render(are_errors, colour));
    }
}

pub fn print(text: &str) -> Result<(), Failure> {
    text::print(text).map_err(Failure::failed)
}

pub fn print_json(report: &impl Serialize) -> Result<(), Failure> {
    text::print_json(report).map_err(Failure::failed)
}

/// Prints a report's own fields beside those that every command's JSON has.
pub fn print_report(is_ok: bool, warnings: &[Notice], fields: &impl Serialize) -> Result<(), Failure> {
    #[derive(Serialize)]
    struct Report<'a, T> {
        ok: bool,
        errors: [Notice; 0],
        warnings: &'a [Notice],
        #[serde(flatten)]
        fields: T,
    }
    print_json(&Report { ok: is_ok, errors: [], warnings, fields })
}

/// Colour, only on a terminal and unless `NO_COLOR` is set.
#[derive(Clone, Copy)]
pub struct Palette {
    is_on: bool,
}

impl Palette {
    pub fn for_stream(stream: &impl IsTerminal) -> Self {
        let is_declined = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        Self {
            is_on: stream.is_terminal() && !is_declined && std::env::var_os("TERM").is_none_or(|term| term != "dumb"),
        }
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
