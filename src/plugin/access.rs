//! The flags that every command shares with kubectl.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;

use crate::kube_objects::names;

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
    #[arg(short, long, global = true, value_name = "NAME", value_parser = names::subdomain)]
    pub namespace: Option<String>,
    /// The user to impersonate
    #[arg(long = "as", global = true, value_name = "USER")]
    pub impersonate: Option<String>,
    /// How long to wait for each response of the API server; 0 waits for ever
    #[arg(long, global = true, value_name = "DURATION", default_value = "15s", value_parser = timeout)]
    pub request_timeout: Duration,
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
