//! Fetches each `public_url` as a visitor would, and says how far the request got.
//!
//! `gather` does all the I/O and returns `facts`. `judge` turns those into the report, with no I/O.

mod client;
mod credential;
mod facts;
mod gather;
mod judge;
mod proxy;
mod report;

use std::path::Path;
use std::time::SystemTime;

pub use credential::Credential;
pub use gather::{Options, Via};
pub use report::{Line, Link, Report};

use self::judge::Case;
use self::proxy::Proxy;
use crate::settings::{DEFAULT_FILE, Listen, Settings};
use crate::sys::interfaces::is_own;

/// A report for each URL, and for each app that has none. The error says why the running proxy cannot help.
///
/// Without a control socket, only what a visitor sees is judged.
pub fn verify(settings: &Settings, control_socket: Option<&Path>, options: &Options) -> Result<Vec<Report>, String> {
    let mut proxy = control_socket.map(Proxy::find).transpose()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(|error| format!("cannot start the runtime: {error}"))?;
    // One at a time, since a refused connection shows only in counts that apps may share.
    let mut reports = Vec::new();
    for app in &settings.apps {
        let visits = runtime.block_on(gather::visits(app, proxy.as_mut(), options, settings.apps.len() == 1))?;
        let case = Case::new(settings, app, proxy.as_ref().map(Proxy::status), app.cluster.is_on_standby());
        reports.extend(judge::reports(&case, &visits, SystemTime::now()));
    }
    Ok(reports)
}

/// Whether the settings show this machine to be the Pi, where a proxy that does not run is a failure.
pub fn is_on_pi(settings: &Settings) -> bool {
    let addresses = settings.apps.iter().flat_map(|app| {
        let listed =
            app.listen.iter().filter_map(|it| if let Listen::Address(own) = it { Some(own.ip()) } else { None });
        listed.chain(app.cluster.address).chain(app.cluster.standby)
    });
    settings.file.as_deref() == Some(Path::new(DEFAULT_FILE))
        || addresses.filter(|address| !address.is_unspecified()).any(|address| is_own(address).unwrap_or(true))
}
