//! The command line. Each command's own arguments live beside the command.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand};

use super::{audit, cutover, nodes, policy};

pub const BINARY: &str = "kubectl-doorstep";

/// The cluster's side of moving an app to a Pi behind doorstep. Never writes to the cluster.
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
    /// Print the nodes' addresses for doorstep's allow_file, or keep that file current
    Nodes(nodes::Args),
    /// Find broken endpoints, GitOps leftovers and needlessly open ports, and print their remedies
    Audit(audit::Args),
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

/// Which cluster to ask, and as whom.
#[derive(Args, Default)]
#[command(next_help_heading = "Cluster access")]
pub struct Access {
    /// The kubeconfig file [default: $KUBECONFIG, then ~/.kube/config, then the pod's service account]
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context [default: the current one]
    #[arg(long, global = true, value_name = "NAME")]
    pub context: Option<String>,
    /// The namespace [default: the context's]
    #[arg(short, long, global = true, value_name = "NAME", value_parser = object_name)]
    pub namespace: Option<String>,
    /// The user to impersonate
    #[arg(long = "as", global = true, value_name = "USER")]
    pub impersonate: Option<String>,
    /// How long to wait for each answer of the API server; 0 waits for ever
    #[arg(long, global = true, value_name = "DURATION", default_value = "15s", value_parser = timeout)]
    pub request_timeout: Duration,
}

/// Accepts what Kubernetes accepts as most objects' names, so that a name is safe in a request's path.
pub fn object_name(text: &str) -> Result<String, String> {
    let name = text.trim();
    let inner = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || matches!(c, '-' | '.');
    if (1..=253).contains(&name.len()) && name.chars().all(inner) && name.trim_matches(['-', '.']) == name {
        Ok(name.to_owned())
    } else {
        Err("a name has lower-case letters and digits, with '-' or '.' between them".into())
    }
}

fn timeout(text: &str) -> Result<Duration, String> {
    let text = text.trim();
    let duration = text.parse().map(Duration::from_secs).or_else(|_| humantime::parse_duration(text));
    match duration {
        Ok(Duration::ZERO) => Ok(Duration::MAX),
        Ok(duration) => Ok(duration),
        Err(_) => Err("expected a duration such as 30s or 2m".into()),
    }
}
