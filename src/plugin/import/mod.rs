//! `kubectl doorstep import`: doorstep's settings for a workload, from the routes that lead to it.

mod app;
mod draft;
mod layout;
mod notes;
mod proof;
mod report;

use std::net::IpAddr;
use std::path::PathBuf;

use k8s_openapi::api::core::v1::Node;

use super::access::Access;
use super::api::{ApiError, Cluster};
use super::live_routes::{LiveRoutes, mark_own};
use super::nodes::NodeList;
use super::object::Kind;
use super::output::{self, Output, some_of};
use super::workload::{Workload, WorkloadName};
use super::{Conclusion, Error};
use crate::kube_objects::exposure;
use crate::settings::Listen;
use crate::tools::manifests;
use draft::Draft;
use layout::Layout;
use report::ImportReport;

#[derive(clap::Args)]
#[command(after_help = "Exits 1 if the route that these settings give would lose something, and names it.

Examples:
  kubectl doorstep import -n apps deployment/notes --address 192.0.2.20 > doorstep.toml
  kubectl doorstep import -n apps deployment/wiki --config doorstep.toml >> doorstep.toml")]
pub struct Args {
    /// The Deployment or StatefulSet that is moving, such as deployment/notes
    #[arg(value_name = "KIND/NAME", value_parser = WorkloadName::parse)]
    workload: WorkloadName,
    /// The Pi's address on the LAN, for `cluster.address` [default: that of its interface, which only the Pi itself can tell]
    #[arg(long, value_name = "IP", value_parser = lan_address)]
    address: Option<IpAddr>,
    /// The Pi's interface on the LAN, for `listen` [default: as in --config, or eth0]
    #[arg(long, value_name = "NAME", value_parser = interface)]
    interface: Option<String>,
    /// The Pi's settings, if it has some: print only what the app adds to them, to be appended
    #[arg(long, short, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
}

fn lan_address(text: &str) -> Result<IpAddr, String> {
    let address = text.parse().map_err(|_| "write the Pi's IP address on the LAN, with no port")?;
    manifests::address_refusal(address).map_or(Ok(address), |fault| Err(fault.to_string()))
}

fn interface(text: &str) -> Result<String, String> {
    match Listen::parse(&format!("{}:1", text.trim())) {
        Ok(Listen::Interface { name, .. }) => Ok(name),
        _ => Err("write the name of a network interface, such as eth0 or wlan0".into()),
    }
}

pub async fn run(access: &Access, args: &Args) -> Result<Conclusion, Error> {
    let cluster = Cluster::open(access).await?;
    let object = args.workload.in_namespace(cluster.namespace());
    let found = cluster.get(&object).await?;
    let found = found.ok_or_else(|| Error::Failed(format!("{object} does not exist; check the name and -n")))?;
    let workload = Workload::new(&object, found);
    let live = LiveRoutes::fetch(&cluster, &object.namespace).await?;
    if !live.forbidden.is_empty() {
        let kinds = some_of(&live.forbidden);
        return Err(Error::Failed(format!("you may not list these kinds, one of which may guard the app: {kinds}")));
    }
    let services = live.services_of(&workload);
    let mut routes = exposure::routes(&live.objects, &object.namespace);
    mark_own(&mut routes, &object.namespace, |name| services.contains_key(name));
    if !routes.iter().any(|route| route.is_own) {
        if let Some(unread) = live.not_compared() {
            return Err(Error::Failed(format!("found no route of {object} that can be imported. {unread}")));
        }
        let cause =
            if services.is_empty() { "no Service selects the pods of" } else { "no route leads to a Service of" };
        return Err(Error::Failed(format!("{cause} {object}; for a new route, run `doorstep add` on the Pi")));
    }

    let draft = Draft::new(&workload, &services, &routes);
    if draft.apps.is_empty() {
        return Err(Error::Failed(format!("no route of {object} can be carried over. {}", draft.notes.join(" "))));
    }
    let nodes = node_addresses(&cluster).await?;
    let layout = Layout { nodes, address: args.address, interface: args.interface.clone(), file: args.config.clone() };
    let report = ImportReport::new(object.clone(), draft, &routes, &live, &layout)?;
    report.warnings().for_each(|warning| output::log(&warning));
    args.output.report(&report, || report.to_toml())?;
    Ok(if report.ok { Conclusion::Fine } else { Conclusion::NeedsAttention })
}

/// Empty if the user may not list nodes.
async fn node_addresses(cluster: &Cluster) -> Result<Vec<String>, Error> {
    let nodes: Vec<Node> = match cluster.list(Kind("", "Node"), None).await {
        Err(ApiError::Forbidden(_)) => Vec::new(),
        listed => listed.map_err(|error| error.during("list nodes"))?,
    };
    let mut list = NodeList::new(false);
    nodes.iter().for_each(|node| list.insert(node));
    Ok(list.addresses().iter().map(IpAddr::to_string).collect())
}
