//! `kubectl doorstep audit`: fetch a snapshot, run pure checks over it, and report.

mod check_id;
mod checks;
mod finding;
mod report;
mod snapshot;
mod traefik_instance;

use clap::ValueEnum;

use super::access::Access;
use super::api::Cluster;
use super::output::Output;
use super::shell::Kubectl;
use super::{Conclusion, Error};
use check_id::CheckId;
use report::AuditReport;
use snapshot::Snapshot;

#[derive(clap::Args)]
#[command(after_help = "Exits 1 if there are findings, or if the cluster refused or failed a request.

Examples:
  kubectl doorstep audit -A
  kubectl doorstep audit -n apps --skip loadbalancer-node-ports -o json")]
pub struct Args {
    /// Audit every namespace, and the objects that are in none
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Run only these checks
    #[arg(long, value_name = "ID", value_delimiter = ',', ignore_case = true)]
    only: Vec<CheckId>,
    /// Leave these checks out
    #[arg(long, value_name = "ID", value_delimiter = ',', ignore_case = true, hide_possible_values = true)]
    skip: Vec<CheckId>,
    #[command(flatten)]
    output: Output,
}

pub async fn run(access: &Access, args: &Args) -> Result<Conclusion, Error> {
    let chosen = |check: &CheckId| (args.only.is_empty() || args.only.contains(check)) && !args.skip.contains(check);
    let checks: Vec<CheckId> = CheckId::value_variants().iter().copied().filter(chosen).collect();
    if checks.is_empty() {
        return Err(Error::Usage("--skip leaves no check to run".into()));
    }

    let cluster = Cluster::open(access).await?;
    let scope = (!args.all_namespaces).then(|| cluster.namespace());
    let mut snapshot = Snapshot::fetch(&cluster, scope, &checks).await?;
    snapshot.find_guarding(&cluster, checks::orphan_objects(&snapshot)).await;
    let report = AuditReport::new(&snapshot, &checks, &Kubectl::new(access));
    args.output.report(&report, || report.to_text())?;
    Ok(report.verdict())
}
