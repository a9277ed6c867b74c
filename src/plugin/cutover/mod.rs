//! `kubectl doorstep cutover`: works out from the cluster how far a move has come. It keeps no state of its own.

mod applied_names;
mod args;
mod cascade;
mod copy;
mod coverage;
mod facts;
mod finish;
mod forcing;
mod forecast;
mod handover;
mod leftovers;
mod listing;
mod plan;
mod protect;
mod report;
mod source;
mod steps;
mod swap;
mod todo;
mod verify;
mod weakening;
mod wiring;

use super::access::Access;
use super::api::Cluster;
use super::live_routes::LiveRoutes;
use super::shell::Kubectl;
use super::{Conclusion, Error};
pub use args::Args;
use facts::Facts;
use listing::Listing;
use plan::Plan;
use report::CutoverReport;
use steps::Guide;

pub async fn run(access: &Access, args: &Args) -> Result<Conclusion, Error> {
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
                    let mut result = forecast::pruning(&cluster, &facts, &plan).await?;
                    let to_pi = wiring::check(&plan, &facts, args.service.as_deref(), &mut result);
                    let live = LiveRoutes::fetch(&cluster, &object.namespace).await?;
                    weakening::check(&live, &plan, &to_pi, &facts, args, &mut result);
                    Some(result)
                }
                None => None,
            };
            CutoverReport::new(&Guide { facts: &facts, args, kubectl }, verification, pruning)
        }
        None if plan.is_some() || verification.is_some() => {
            return Err(Error::Failed(format!("{object} does not exist, so --verify and --next cannot vouch for it")));
        }
        None => finish::without_workload(&cluster, kubectl, object, args).await?,
    };
    args.output.report(&report, || report.to_text())?;
    Ok(if report.ok { Conclusion::Fine } else { Conclusion::NeedsAttention })
}
