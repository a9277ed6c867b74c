//! Arguments, rendering and exit codes.

mod add;
mod brief;
mod check;
mod cluster_flags;
mod doctor;
mod explain;
mod join;
mod manifests;
mod output;
mod pair;
mod password;
mod remove;
mod report;
mod running;
mod source;
mod status;
mod users;
mod verify;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use output::{CommandError, Exit};

use crate::policy::login::entries::Kind;
use crate::sys::raw;

/// Lets a Kubernetes cluster, and nobody else, reach an app that listens on loopback.
#[derive(Parser)]
#[command(name = "doorstep", version, max_term_width = 120, after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

const AFTER_HELP: &str = "Example:
  doorstep run --listen eth0:9119 --upstream 127.0.0.1:9119 --allow 192.0.2.0/28 \\
               --public-url https://dashboard.example.org

Exit codes: 0 fine, 1 failure or findings, 2 wrong usage or invalid settings.";

// `defer` builds only the chosen command's flags. All of them would take over a megabyte of memory.
#[derive(Subcommand)]
#[command(defer = true)]
#[allow(clippy::large_enum_variant, reason = "a run makes only one value of this type")]
enum Command {
    /// Serve. SIGHUP reloads; SIGTERM and SIGINT drain, and a second one exits at once
    Run(source::SettingsArgs),
    /// Give the agent its credential, from `kubectl doorstep enroll --token` on stdin
    Join(join::Args),
    /// Add an app to the settings, with its URL and its login, and reload
    Add(add::Args),
    /// Take an app out of the settings, reload, and print the command that deletes its objects from the cluster
    Remove(remove::Args),
    /// Validate the settings and the files that they name, without binding anything
    Check(check::Args),
    /// Probe this machine and the app, and say what is wrong and how to fix it
    Doctor(doctor::Args),
    /// Fetch each public URL as a visitor would, and say how far the request got
    Verify(verify::Args),
    /// Ask the running proxy for its listeners, the apps' health, counts and refused peers
    Status(running::ControlArgs),
    /// Have the running proxy read its settings again, and exit 1 if that fails
    Reload(running::WholeProxyArgs),
    /// Exit 0 if the running proxy answers
    Health(running::WholeProxyArgs),
    /// Show what would happen to a request, and the headers that the app would get
    Explain(explain::Args),
    /// Add, remove or list the users in auth.users_file
    User(users::Args),
    /// Add, remove or list the tokens in auth.tokens_file
    Token(users::Args),
    /// Make a private CA, and certificates for the Pi and for Traefik
    Pair(pair::Args),
    /// Print the cluster's objects for the configured apps
    Manifests(manifests::Args),
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Write the man pages, for packages
    #[command(hide = true)]
    Man {
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
    },
}

pub fn main() -> ExitCode {
    raw::use_built_in_name_services();
    // `run` takes SIGHUP for a reload, and one may come before it has a handler.
    raw::block_sighup(true);
    let matches = Cli::command().get_matches();
    raw::block_sighup(matches.subcommand_name() == Some("run"));
    let as_json = matches.subcommand().is_some_and(|(_, flags)| matches!(flags.try_get_one("json"), Ok(Some(true))));
    let result = match Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit()).command {
        Command::Join(args) => join::run(args),
        Command::Add(args) => add::run(args),
        Command::Remove(args) => remove::run(args),
        Command::Check(args) => check::run(args),
        Command::Run(args) => running::run(args),
        Command::Doctor(args) => doctor::run(args),
        Command::Verify(args) => verify::run(args),
        Command::Status(args) => status::run(args),
        Command::Reload(args) => running::reload(args.control),
        Command::Health(args) => running::health(args.control),
        Command::Explain(args) => explain::run(args),
        Command::User(args) => users::run(Kind::User, args),
        Command::Token(args) => users::run(Kind::Token, args),
        Command::Pair(args) => pair::run(args),
        Command::Manifests(args) => manifests::run(args),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "doorstep", &mut script);
            output::print(&String::from_utf8_lossy(&script)).map(|()| Exit::Success)
        }
        Command::Man { out } => std::fs::create_dir_all(&out)
            .and_then(|()| clap_mangen::generate_to(Cli::command(), &out))
            .map(|()| Exit::Success)
            .map_err(|error| CommandError::failed(format!("cannot write to {}: {error}", out.display()))),
    };
    ExitCode::from(result.unwrap_or_else(|error| error.report(as_json)) as u8)
}
