//! Finds the cluster and the credentials as kubectl does.

use std::net::IpAddr;

use http::Uri;
use hyper_util::client::proxy::matcher::Matcher;
use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};

use crate::plugin::Error;
use crate::plugin::access::Access;

pub async fn load(access: &Access) -> Result<Config, Error> {
    let mut config = match read(access)? {
        Some(file) => select(file, access).await?,
        None => Config::incluster().map_err(|_| {
            Error::Usage("found no kubeconfig: pass --kubeconfig, set KUBECONFIG or create ~/.kube/config".into())
        })?,
    };
    if let Some(namespace) = &access.namespace {
        config.default_namespace.clone_from(namespace);
    }
    if access.impersonate.is_some() {
        config.auth_info.impersonate.clone_from(&access.impersonate);
    }
    // With no authority named, kube loads the system's, which a small machine may lack. `kubectl proxy` needs none.
    if [&config.cluster_url].into_iter().chain(&config.proxy_url).all(|url| url.scheme_str() == Some("http")) {
        config.root_cert.get_or_insert_default();
    }
    Ok(config)
}

fn read(access: &Access) -> Result<Option<Kubeconfig>, Error> {
    let paths = match (&access.kubeconfig, std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty())) {
        (Some(path), _) => vec![path.clone()],
        (None, Some(list)) => std::env::split_paths(&list).collect(),
        (None, None) => std::env::home_dir().map(|home| home.join(".kube/config")).into_iter().collect(),
    };
    let mut merged: Option<Kubeconfig> = None;
    // Only a file named by the flag has to exist.
    for path in paths.iter().filter(|path| access.kubeconfig.is_some() || path.exists()) {
        let file = Kubeconfig::read_from(path).and_then(|file| merged.take().unwrap_or_default().merge(file));
        let file = file.map_err(|error| {
            Error::Usage(format!("cannot read the kubeconfig {}: {}", path.display(), describe(&error)))
        })?;
        merged = Some(file);
    }
    Ok(merged)
}

fn describe(error: &KubeconfigError) -> String {
    match error {
        KubeconfigError::ReadConfig(cause, _) => cause.to_string(),
        // The parser's own message quotes the lines around the fault, which may hold a token.
        KubeconfigError::Parse(cause) => match cause.location() {
            Some(place) => format!("line {} is not valid in a kubeconfig", place.line()),
            None => "it is not a valid kubeconfig".into(),
        },
        other => other.to_string(),
    }
}

async fn select(file: Kubeconfig, access: &Access) -> Result<Config, Error> {
    let wanted = access.context.clone().or_else(|| file.current_context.clone()).unwrap_or_default();
    let Some(context) = file.contexts.iter().find(|context| context.name == wanted) else {
        let names: Vec<_> = file.contexts.iter().map(|context| context.name.as_str()).collect();
        let problem = if wanted.is_empty() { "no current context".into() } else { format!("no context {wanted:?}") };
        return Err(Error::Usage(format!("the kubeconfig has {problem}; pick one of {names:?} with --context")));
    };
    let cluster = file.clusters.iter().find(|c| context.context.as_ref().is_some_and(|used| used.cluster == c.name));
    let names_a_proxy = cluster.and_then(|c| c.cluster.as_ref()?.proxy_url.as_ref()).is_some_and(|url| !url.is_empty());

    let options = KubeConfigOptions { context: Some(wanted), ..KubeConfigOptions::default() };
    let mut config = Config::from_custom_kubeconfig(file, &options)
        .await
        .map_err(|error| Error::Usage(format!("cannot use the kubeconfig: {error}")))?;
    if !names_a_proxy && bypasses_proxy(&config.cluster_url) {
        config.proxy_url = None;
    }
    Ok(config)
}

/// kubectl takes no proxy from the environment for a server on loopback or in NO_PROXY. kube would.
fn bypasses_proxy(server: &Uri) -> bool {
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    let loopback = host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback());
    loopback || Matcher::from_env().intercept(server).is_none()
}
