//! The command line. Each command's own arguments live beside the command.

use std::path::PathBuf;

use clap::{Parser, Subcommand};

use super::access::Access;
use super::{agent, audit, cutover, enroll, import, nodes, policy};

pub const BINARY: &str = "kubectl-doorstep";

/// The cluster's side of moving an app to a Pi behind doorstep. Only `agent` changes objects in the cluster.
#[derive(Parser)]
#[command(name = BINARY, bin_name = "kubectl doorstep", display_name = BINARY, max_term_width = 110)]
#[command(version, propagate_version = true)]
#[command(after_help = "Exit codes: 0 fine, 1 failure or findings, 2 wrong usage.")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub access: Access,
}

#[derive(Subcommand)]
pub enum Command {
    /// Print the objects that let a Pi keep its nodes, address and certificates current, or the token for `doorstep join`
    Enroll(enroll::Args),
    /// Run on the Pi as doorstep-agent.service, and keep those current
    Agent(agent::Args),
    /// Print the nodes' addresses for doorstep's allow_file, or keep that file current
    Nodes(nodes::Args),
    /// Find broken endpoints, GitOps leftovers and needlessly open ports, and print their remedies
    Audit(audit::Args),
    /// Print doorstep's settings for a workload, from the routes that lead to it
    Import(import::Args),
    /// Say how far a workload's move has come, and print the next step's commands
    Cutover(cutover::Args),
    /// Print an admission policy that keeps node ports off LoadBalancer Services
    Policy(policy::Args),
    /// Print a shell's completion script for kubectl-doorstep
    Completions { shell: clap_complete::Shell },
    /// Write the man pages
    #[command(hide = true)]
    Man {
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
    },
}
