//! Probes of this machine and the app, and what they mean.
//!
//! `gather` does all the I/O and returns `facts`. `judge` turns those into the report's lines, with no I/O.

mod access;
mod facts;
mod gather;
mod judge;
mod known_apps;
mod line;
mod survey;

use std::io;
use std::path::Path;

pub use line::{Check, Line};
pub use survey::{Listening, Survey, listening, survey};

use crate::settings::Settings;

/// The lines about the machine come first, then those of each shared listener, then those of each app.
pub fn examine(settings: &Settings, control_socket: Option<&Path>, skipped: &[Check]) -> io::Result<Vec<Line>> {
    let (machine, apps) = gather::all(settings, control_socket, !skipped.contains(&Check::TcpMode))?;
    let mut lines = judge::all(settings, &machine, &apps);
    lines.retain(|line| !skipped.contains(&line.id));
    Ok(lines)
}
