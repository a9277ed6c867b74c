//! Probes of this machine and the app, and what they mean.
//!
//! `gather` does all the looking and comes back with `facts`. `judge` turns those into lines, and touches nothing.

mod answer;
mod facts;
mod gather;
mod judge;
mod known;
mod line;

use std::io;
use std::path::Path;

pub use line::{Check, Line, Outcome};

use crate::settings::Settings;

/// The lines about the machine come first, then those of each app.
pub fn examine(settings: &Settings, control_socket: Option<&Path>, skipped: &[Check]) -> io::Result<Vec<Line>> {
    let (machine, apps) = gather::all(settings, control_socket, !skipped.contains(&Check::TcpMode))?;
    let mut lines = judge::all(settings, &machine, &apps);
    lines.retain(|line| !skipped.contains(&line.id));
    Ok(lines)
}
