//! Probes of this machine and the app, and what they mean.
//!
//! `gather` does all the I/O and returns `facts`. `judge` turns those into the report's lines, with no I/O.

mod access;
mod facts;
mod gather;
mod judge;
mod known_apps;
mod line;

use std::io;
use std::net::SocketAddr;
use std::path::Path;

use self::access::LoginTest;
use self::facts::Reachability;
pub use self::line::{Check, Line};
use crate::settings::Settings;

/// The lines about the machine come first, then those of each shared listener, then those of each app.
pub fn examine(settings: &Settings, control_socket: Option<&Path>, skipped: &[Check]) -> io::Result<Vec<Line>> {
    let (machine, apps) = gather::all(settings, control_socket, !skipped.contains(&Check::TcpMode))?;
    let mut lines = judge::all(settings, &machine, &apps);
    lines.retain(|line| !skipped.contains(&line.id));
    Ok(lines)
}

/// A listening TCP socket, for `doorstep add` to offer as an upstream.
pub struct Listening {
    pub address: SocketAddr,
    /// Such as `syncthing (pid 812)`.
    pub owner: String,
    /// The app's name, if its program is a well-known one.
    pub known: Option<&'static str>,
    /// The well-known app does not speak HTTP.
    pub is_tcp: bool,
    pub is_doorstep: bool,
}

/// Every listening TCP socket. None is contacted.
pub fn listening() -> io::Result<Vec<Listening>> {
    let sockets = gather::listening()?.into_iter().map(|socket| {
        let known = socket.holders.iter().find_map(|holder| known_apps::by_program(&holder.name));
        Listening {
            address: socket.address,
            owner: socket.owner(),
            known: known.map(|app| app.name),
            is_tcp: known.is_some_and(|app| matches!(app.login_test, LoginTest::Handshake(_))),
            is_doorstep: socket.doorstep().is_some(),
        }
    });
    Ok(sockets.collect())
}

/// What `doorstep add` learns about a new app.
pub struct Survey {
    /// The app's name, if it is a well-known one.
    pub known: Option<&'static str>,
    pub lines: Vec<Line>,
}

/// Probes the one app of these settings.
pub fn survey(settings: &Settings, control_socket: Option<&Path>) -> io::Result<Survey> {
    let (machine, apps) = gather::all(settings, control_socket, true)?;
    let known =
        apps.iter().find_map(|app| if let Reachability::Up(probe) = &app.upstream { probe.known } else { None });
    let mut lines = judge::all(settings, &machine, &apps);
    lines.retain(|line| line.app.is_some());
    Ok(Survey { known: known.map(|app| app.name), lines })
}
