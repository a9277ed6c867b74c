//! `kubectl doorstep cutover`: works out from the cluster how far a move has come. It keeps no state of its own.

mod cascade;
mod copy;
mod coverage;
mod facts;
mod finish;
mod forcing;
mod leftovers;
mod listing;
mod placement;
mod plan;
mod protect;
mod pruning;
mod report;
mod source;
mod steps;
mod swap;
mod verify;
mod wiring;
mod workload;

use std::path::PathBuf;

use super::api::Cluster;
use super::cli::{Access, object_name};
use super::output::Output;
use super::shell::Kubectl;
use super::{Error, Verdict};
use facts::Facts;
use listing::Listing;
use plan::Plan;
use report::Report;
use steps::Guide;
use workload::Target;

#[derive(clap::Args)]
#[command(after_help = "Run it again after each step. Before the swap it exits 0 only when the data is protected, \
the app is stopped, and --verify and --next both pass. After the swap it exits 0 once the old workload is gone.

Examples:
  kubectl doorstep cutover -n apps deployment/notes
  kubectl doorstep cutover -n apps deployment/notes --verify copy --sums sums --next next.yaml")]
pub struct Args {
    /// The Deployment or StatefulSet that is moving, such as deployment/notes
    #[arg(value_name = "KIND/NAME", value_parser = Target::parse)]
    workload: Target,
    /// Compare the copy of the data in DIR with the listing from --sums
    #[arg(long, value_name = "DIR", requires = "sums")]
    verify: Option<PathBuf>,
    /// What sha256sum printed in the pod
    #[arg(long, value_name = "FILE", requires = "verify")]
    sums: Option<PathBuf>,
    /// The proposed `kustomize build` output, or - for stdin; checks what it would prune, and its wiring
    #[arg(long, value_name = "FILE")]
    next: Option<PathBuf>,
    /// The Service that points at the Pi, as proof of the swap [default: NAME-doorstep]
    #[arg(long, value_name = "NAME", value_parser = object_name)]
    service: Option<String>,
    /// A Secret whose values you have saved elsewhere, so that it need not be protected
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = object_name)]
    saved_secret: Vec<String>,
    /// The image of the pod that copies the data out; it needs sh, tar, find and sha256sum
    #[arg(long, value_name = "IMAGE", default_value = copy::DEFAULT_IMAGE)]
    image: String,
    #[command(flatten)]
    output: Output,
}

pub async fn run(access: &Access, args: &Args) -> Result<Verdict, Error> {
    let plan = args.next.as_deref().map(Plan::read).transpose()?;
    let listing = args.sums.as_deref().map(Listing::read).transpose()?;
    let cluster = Cluster::open(access).await?;
    // Hashing can take an hour. It goes first, so that the verdict rests on a fresh look at the cluster.
    let mut verification =
        args.verify.as_deref().zip(listing).map(|(dir, sums)| verify::compare(dir, sums)).transpose()?;

    let kubectl = &Kubectl::new(access);
    let object = args.workload.in_namespace(cluster.namespace());
    let report = match Facts::fetch(&cluster, &object, args).await? {
        Some(facts) => {
            if let Some(verification) = &mut verification {
                coverage::judge(verification, &facts);
            }
            let pruning = match plan {
                Some(plan) => {
                    let mut result = pruning::forecast(&cluster, &facts, &plan).await?;
                    wiring::check(&plan, &facts, args.service.as_deref(), &mut result);
                    Some(result)
                }
                None => None,
            };
            Report::new(&Guide { facts: &facts, args, kubectl }, verification, pruning)
        }
        None if plan.is_some() || verification.is_some() => {
            return Err(Error::Failed(format!("{object} does not exist, so --verify and --next cannot vouch for it")));
        }
        None => finish::without_workload(&cluster, kubectl, object, args.service.as_deref()).await?,
    };
    args.output.report(&report, || report.to_text())?;
    Ok(if report.ok { Verdict::Fine } else { Verdict::NeedsAttention })
}
