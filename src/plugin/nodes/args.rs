//! The flags of `nodes`, and the output that they select.

use std::path::PathBuf;

use super::file;
use super::list::NodeList;
use crate::plugin::Error;
use crate::plugin::output::{self, Output};
use crate::text::counted;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl doorstep nodes
  kubectl doorstep nodes --rbac | kubectl apply -f -
  kubectl doorstep nodes --watch --write /var/lib/doorstep-nodes/nodes.allow")]
pub struct Args {
    /// Keep running, and follow nodes as they come and go
    #[arg(short, long)]
    pub watch: bool,
    /// Replace FILE atomically instead of printing; an empty list is never written
    #[arg(long, value_name = "FILE", conflicts_with_all = ["output", "json"])]
    pub write: Option<PathBuf>,
    /// Add each node's pod ranges, for networks that do not hide pods behind the node's address
    #[arg(long)]
    pub pod_cidrs: bool,
    /// Only nodes with these labels, such as kubernetes.io/arch=arm64
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    pub selector: Option<String>,
    /// Print a service account that may only list and watch nodes, in kube-system unless -n is given
    #[arg(long, conflicts_with_all = ["watch", "write", "pod_cidrs", "selector"])]
    pub rbac: bool,
    #[command(flatten)]
    pub output: Output,
}

impl Args {
    pub fn publish(&self, list: &NodeList) -> Result<(), Error> {
        let Some(path) = &self.write else {
            return self.output.report(&list.to_json(), || list.to_allow_file());
        };
        let changed = file::replace(path, &list.to_allow_file(), 0o644)
            .map_err(|error| Error::Failed(format!("cannot write {}: {error}", path.display())))?;
        if changed {
            output::log(&format!("wrote the addresses of {} to {}", counted(list.len(), "node"), path.display()));
        }
        Ok(())
    }

    /// The message for a list without any address.
    pub fn empty_list_message(&self) -> String {
        let which = self.selector.as_ref().map(|selector| format!(" that matches {selector}")).unwrap_or_default();
        let file = self.write.as_ref().map(|path| format!("; {} is left as it is", path.display())).unwrap_or_default();
        format!("no node{which} has an address{file}")
    }
}
