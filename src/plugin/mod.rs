//! The `kubectl doorstep` plugin. It reads from a cluster and prints. Only the agent changes an object.

mod access;
mod agent;
mod api;
mod audit;
mod cli;
mod cutover;
mod data_owners;
mod enroll;
mod gitops;
mod import;
mod live_routes;
mod managers;
mod nodes;
mod object;
mod outcome;
mod output;
mod policy;
mod routes;
mod shell;
mod token;
mod workload;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use cli::{Cli, Command};
use outcome::{Conclusion, Error};

/// Runs the plugin with the process's arguments.
pub fn main() -> ExitCode {
    crate::sys::raw::use_built_in_name_services();
    let (code, message) = match run(Cli::parse()) {
        Ok(Conclusion::Fine) => return ExitCode::SUCCESS,
        Ok(Conclusion::NeedsAttention) => return ExitCode::FAILURE,
        Err(Error::Failed(message)) => (1, message),
        Err(Error::Usage(message)) => (2, message),
    };
    output::log(&format!("error: {message}"));
    ExitCode::from(code)
}

fn run(Cli { access, command }: Cli) -> Result<Conclusion, Error> {
    match command {
        Command::Enroll(args) => block_on(enroll::run(&access, &args))?,
        Command::Agent(args) => block_on(agent::run(&access, &args))?,
        Command::Nodes(args) => block_on(nodes::run(&access, &args))?,
        Command::Audit(args) => return block_on(audit::run(&access, &args)),
        Command::Import(args) => return block_on(import::run(&access, &args)),
        Command::Cutover(args) => return block_on(cutover::run(&access, &args)),
        Command::Policy(args) => policy::run(&args)?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), cli::BINARY, &mut script);
            // For bash, clap_complete spells a hyphenated name in two ways, and then completes no subcommand's flags.
            output::print(&String::from_utf8_lossy(&script).replace("kubectl__subcmd__doorstep", "kubectl__doorstep"))?;
        }
        Command::Man { out } => std::fs::create_dir_all(&out)
            .and_then(|()| clap_mangen::generate_to(Cli::command(), &out))
            .map_err(|error| Error::Failed(format!("cannot write man pages to {}: {error}", out.display())))?,
    }
    Ok(Conclusion::Fine)
}

fn block_on<T>(work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(|error| Error::Failed(format!("cannot start: {error}")))?;
    let result = runtime.block_on(work);
    // Dropping the runtime would wait for a name look-up that has already timed out.
    runtime.shutdown_background();
    result
}
