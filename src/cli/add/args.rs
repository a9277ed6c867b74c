//! The flags of `doorstep add`.

use clap::Arg;

use crate::cli::source::SettingsArgs;
use crate::settings::cluster::short_flag;
use crate::settings::{Fault, KeySpec, keys};
use crate::tools::add::{Draft, Table};

#[derive(clap::Args)]
#[command(mut_args = arrange, after_help = AFTER_HELP)]
pub struct Args {
    /// The new app's name
    pub name: String,
    /// Have doorstep ask for a password, and let this user in; a new user's password comes from a prompt or stdin
    #[arg(long, value_name = "NAME")]
    pub user: Option<String>,
    /// Enable and start the service if it is not running
    #[arg(long, conflicts_with = "dry_run")]
    pub start: bool,
    /// Print the lines, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Report in JSON, and ask no questions
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub settings: SettingsArgs<false>,
}

const AFTER_HELP: &str = "On a terminal, it asks for what the flags leave out. The flag of any other app setting is \
written to the file too: see `doorstep run --help`.

Example:
  sudo doorstep add notes --upstream 127.0.0.1:3000 --public-url https://notes.example.org \\
                          --allow 192.0.2.0/28 --user ann --start";

/// Shows the few keys that most apps need, and gives the `cluster.*` keys the names that they have in `manifests`.
fn arrange(arg: Arg) -> Arg {
    let usual: [&KeySpec; _] = [
        &keys::UPSTREAM,
        &keys::PUBLIC_URL,
        &keys::ALLOW,
        &keys::LISTEN,
        &keys::MODE,
        &keys::LOGIN,
        &keys::AUTH_USERS_FILE,
        &keys::AUTH_FORWARD,
    ];
    let shown = |arg: Arg| arg.hide(false).help_heading("App settings");
    match arg.get_id().as_str() {
        "app" => arg.hide(true),
        id if id == keys::CLUSTER_MIDDLEWARE.name => shown(arg).visible_alias("middleware"),
        id if id == keys::CLUSTER_NAMESPACE.name => shown(arg).visible_alias("namespace").short('n'),
        id if id == keys::CLUSTER_ENTRYPOINT.name => shown(arg).visible_alias("entrypoint"),
        id if usual.iter().any(|key| key.name == id) => shown(arg),
        id => match keys::specs().find(|key| key.name == id).and_then(short_flag) {
            Some(flag) => arg.alias(flag),
            None => arg,
        },
    }
}

impl Args {
    /// The keys that the flags set. `--control-socket` only finds the proxy.
    pub fn table(&self, draft: &Draft) -> Result<Table, Fault> {
        let mut table = Table::default();
        for key in keys::specs().filter(|key| key.name != keys::CONTROL_SOCKET.name) {
            let Some(value) = self.settings.sources.flags.get(key.name) else { continue };
            if !key.is_per_app() && !draft.outline.can_append(key) {
                let what = format!("--{} is for the whole proxy, and cannot be appended to this file", key.flag());
                return Err(Fault::new(what, format!("set {} at the top of the file yourself", key.name)));
            }
            table.set(key, value);
        }
        Ok(table)
    }
}
