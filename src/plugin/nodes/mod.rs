//! `kubectl doorstep nodes`: the addresses that the cluster's traffic comes from.

mod file;
mod list;
mod rbac;
mod watch;

use std::path::PathBuf;

use k8s_openapi::api::core::v1::Node;
use kube::api::ListParams;
use kube::core::Request;

use super::Error;
use super::api::{ApiError, Connection};
use super::cli::Access;
use super::output::{self, Output};
use list::NodeList;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl doorstep nodes
  kubectl doorstep nodes --rbac | kubectl apply -f -
  kubectl doorstep nodes --watch --write /var/lib/doorstep-nodes/nodes.allow")]
pub struct Args {
    /// Keep running, and follow nodes as they come and go
    #[arg(short, long)]
    watch: bool,
    /// Replace FILE atomically instead of printing; an empty list is never written
    #[arg(long, value_name = "FILE", conflicts_with_all = ["output", "json"])]
    write: Option<PathBuf>,
    /// Add each node's pod ranges, for networks that do not hide pods behind the node's address
    #[arg(long)]
    pod_cidrs: bool,
    /// Only nodes with these labels, such as kubernetes.io/arch=arm64
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    selector: Option<String>,
    /// Print a service account that may only list and watch nodes, in kube-system unless -n is given
    #[arg(long, conflicts_with_all = ["watch", "write", "pod_cidrs", "selector"])]
    rbac: bool,
    #[command(flatten)]
    output: Output,
}

pub async fn run(access: &Access, args: &Args) -> Result<(), Error> {
    if args.rbac {
        return args.output.objects(&rbac::objects(access.namespace.as_deref().unwrap_or("kube-system")));
    }
    let connection = Connection::open(access).await?;
    let request = Request::new("/api/v1/nodes");
    let params = ListParams { label_selector: args.selector.clone(), ..ListParams::default() };
    let nodes: Vec<Node> =
        connection.pages(params, |params| request.list(params), |_| true).await.map_err(|e| refused(e, "list"))?;

    let mut list = NodeList::new(args.pod_cidrs);
    nodes.iter().for_each(|node| list.insert(node));
    if args.pod_cidrs && !list.is_empty() && !list.has_pod_ranges() {
        output::log("warning: no node has a pod range; your network plugin assigns them, so add its pool to `allow`");
    }
    if args.watch {
        watch::follow(&connection, args, list).await
    } else if list.is_empty() {
        Err(Error::Failed(args.nobody()))
    } else {
        args.publish(&list)
    }
}

impl Args {
    fn publish(&self, list: &NodeList) -> Result<(), Error> {
        let Some(path) = &self.write else {
            return self.output.report(&list.to_json(), || list.to_allow_file());
        };
        let changed = file::replace(path, &list.to_allow_file())
            .map_err(|error| Error::Failed(format!("cannot write {}: {error}", path.display())))?;
        if changed {
            output::log(&format!("wrote the addresses of {} to {}", output::count(list.len(), "node"), path.display()));
        }
        Ok(())
    }

    /// What to say when the list would admit nobody.
    fn nobody(&self) -> String {
        let which = self.selector.as_ref().map(|selector| format!(" that matches {selector}")).unwrap_or_default();
        let file = self.write.as_ref().map(|path| format!("; {} is left as it is", path.display())).unwrap_or_default();
        format!("no node{which} has an address{file}")
    }
}

fn refused(error: ApiError, verb: &str) -> Error {
    match error {
        ApiError::Forbidden(message) => {
            Error::Failed(format!("{message}; `kubectl doorstep nodes --rbac` prints a role that may"))
        }
        error => error.during(format_args!("{verb} nodes")),
    }
}
