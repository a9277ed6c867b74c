//! The proxy that should serve the new app: reloading it, or starting the service.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::Serialize;

use super::SettingsFile;
use crate::control::client as control;
use crate::settings::{DEFAULT_FILE, Fault};
use crate::text::{self, shell_path, shell_word};
use crate::tools::command;

const START: [&str; 4] = ["systemctl", "enable", "--now", "doorstep"];

pub struct Service<'a> {
    pub file: &'a Path,
    /// `None` if the control socket is switched off.
    pub socket: Option<PathBuf>,
}

/// The names are the JSON of `doorstep add`, and must stay.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Reloaded,
    Started,
    /// No proxy on the socket runs on this file.
    NotRunning,
    /// The proxy could not be asked, or did not say how its reload went.
    Unknown,
}

impl Outcome {
    pub fn in_words(self) -> &'static str {
        match self {
            Self::Reloaded => "doorstep has reloaded.",
            Self::Started => "doorstep has started.",
            Self::NotRunning => "doorstep is not running with this file.",
            Self::Unknown => "The running doorstep could not be asked to reload.",
        }
    }
}

impl Service<'_> {
    /// Whether the file is the one that `doorstep.service` reads.
    pub fn is_installed(&self) -> bool {
        is_same_file(self.file, Path::new(DEFAULT_FILE))
    }

    /// Whether a proxy runs on this file. `None` if that cannot be told.
    pub fn is_running(&self) -> Option<bool> {
        match control::status(self.socket.as_ref()?) {
            Ok(status) => Some(status.config.is_some_and(|config| is_same_file(self.file, config.as_ref()))),
            Err(error) => matches!(error.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused).then_some(false),
        }
    }

    /// Reloads a proxy that runs on this file, or else starts the service if it may. The error says why the proxy
    /// refuses the new settings.
    pub fn apply(&self, may_start: bool) -> Result<Outcome, String> {
        match self.socket.as_ref().zip(self.is_running()) {
            Some((socket, true)) => match control::reload(socket) {
                Ok(report) if report.ok => Ok(Outcome::Reloaded),
                Ok(report) => Err(text::list(&report.errors)),
                Err(_) => Ok(Outcome::Unknown),
            },
            Some((_, false)) if may_start => Ok(if self.start() { Outcome::Started } else { Outcome::NotRunning }),
            Some((_, false)) => Ok(Outcome::NotRunning),
            None => Ok(Outcome::Unknown),
        }
    }

    /// [`Self::apply`] for a file that has just been written. Settings that a reload refuses would also stop the next
    /// start, and every app with it, so the file is then restored.
    pub fn apply_or_restore(&self, file: &SettingsFile, written: &[u8], may_start: bool) -> Result<Outcome, Fault> {
        self.apply(may_start).map_err(|why| {
            let remedy = match file.restore(written) {
                Ok(()) => "nothing was changed".to_owned(),
                Err(fault) => format!("undo the change to the file yourself: {}", fault.what),
            };
            Fault::new(format!("the running proxy refuses the new settings: {why}"), remedy)
        })
    }

    /// systemctl returns once the proxy listens, and says on stderr why it could not.
    fn start(&self) -> bool {
        let status = Command::new(START[0]).args(&START[1..]).stdin(Stdio::null()).stdout(io::stderr()).status();
        status.is_ok_and(|status| status.success()) && self.is_running() == Some(true)
    }

    pub fn add_user_command(&self, name: &str, users_file: &Path) -> String {
        let sudo = if self.is_installed() { "sudo " } else { "" };
        format!("{sudo}doorstep user add --file {} -- {}", shell_path(users_file), shell_word(name))
    }

    /// What to run from here to a verified URL. `has_socket` says that the settings name a control socket.
    pub fn next_commands(&self, outcome: Outcome, app: &str, user: Option<&str>, has_socket: bool) -> Vec<String> {
        let file = Some(self.file);
        let sudo = if self.is_installed() { "sudo " } else { "" };
        let socket = match &self.socket {
            _ if has_socket || self.is_installed() => None,
            // The service's own socket is not for a proxy that is started by hand.
            Some(socket) if outcome == Outcome::NotRunning && socket.starts_with("/run/doorstep") => {
                Some(self.file.with_extension("sock"))
            }
            socket => socket.clone(),
        };
        let socket = socket.map(|path| format!(" --control-socket {}", shell_path(&path))).unwrap_or_default();
        let first = match outcome {
            Outcome::Reloaded | Outcome::Started => None,
            Outcome::NotRunning if self.is_installed() => Some(format!("sudo {}", START.join(" "))),
            Outcome::NotRunning => Some(format!("{}{socket}", command::for_file("run", file))),
            Outcome::Unknown => Some(format!("{sudo}{}{socket}", command::for_file("reload", file))),
        };
        let manifests = format!("{} | kubectl apply -f -", command::for_app("manifests", file, app));
        let user = user.map(|user| format!(" --user={}", shell_word(user))).unwrap_or_default();
        let verify = format!("{sudo}{}{user}{socket}", command::for_app("verify", file, app));
        first.into_iter().chain([manifests, verify]).collect()
    }
}

fn is_same_file(one: &Path, other: &Path) -> bool {
    one == other || one.canonicalize().is_ok_and(|one| other.canonicalize().is_ok_and(|other| one == other))
}
