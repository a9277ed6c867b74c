//! `kubectl doorstep nodes`: the addresses that the cluster's traffic comes from.

mod args;
pub mod file;
mod list;
mod rbac;
mod watch;

use k8s_openapi::api::core::v1::Node;
use kube::api::ListParams;
use kube::core::Request;

use super::Error;
use super::access::Access;
use super::api::ApiConnection;
use super::output;
pub use args::Args;
pub use list::NodeList;
use rbac::refused;

pub async fn run(access: &Access, args: &Args) -> Result<(), Error> {
    if args.rbac {
        return args.output.objects(&rbac::objects(access.namespace.as_deref().unwrap_or("kube-system")));
    }
    let connection = ApiConnection::open(access).await?;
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
        Err(Error::Failed(args.empty_list_message()))
    } else {
        args.publish(&list)
    }
}
