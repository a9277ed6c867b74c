//! The `doorstep` commands that a report tells the user to run next.

use std::path::Path;

use crate::settings::DEFAULT_FILE;
use crate::text::shell_path;

/// The subcommand, with `--config` unless the file is the default one.
pub fn for_file(subcommand: &str, file: Option<&Path>) -> String {
    let config =
        file.filter(|file| *file != Path::new(DEFAULT_FILE)).map(|file| format!(" --config {}", shell_path(file)));
    format!("doorstep {subcommand}{}", config.unwrap_or_default())
}

/// An app's name needs no quotes, but may start with a hyphen.
pub fn for_app(subcommand: &str, file: Option<&Path>, app: &str) -> String {
    format!("{} --app{}{app}", for_file(subcommand, file), if app.starts_with('-') { '=' } else { ' ' })
}

/// Applies only the objects that hold the Pi's address, so that each route keeps whatever flags gave it, such as a login.
pub fn apply_addresses(file: Option<&Path>) -> String {
    format!("{} | kubectl apply -l kubernetes.io/service-name -f -", for_file("manifests", file))
}
