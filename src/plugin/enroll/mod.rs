//! `kubectl doorstep enroll`: the cluster's objects for a Pi's agent, and the token for `doorstep join`.

mod objects;
mod policies;

use std::io::IsTerminal;
use std::net::IpAddr;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::Uri;
use ipnet::IpNet;
use k8s_openapi::api::rbac::v1::ClusterRoleBinding;
use kube::Api;
use serde_json::json;

use super::access::Access;
use super::api::{self, ApiConnection, ApiError};
use super::object::Meta;
use super::output::{self, Output};
use super::{Error, token};
use crate::control::agent::Enrollment;
use crate::kube_objects::agent::object_name;
use crate::kube_objects::names;
use crate::text;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl doorstep enroll pi -n apps --lan 192.0.2.0/24 | kubectl apply -f -
  kubectl doorstep enroll pi -n apps --token | ssh pi sudo doorstep join")]
pub struct Args {
    /// The Pi's cluster.device, a name that no other Pi has
    #[arg(value_parser = names::label)]
    name: String,
    /// A namespace that the Pi's apps may be in; repeat it for more [default: the context's]
    #[arg(short, long, value_name = "NAME", value_delimiter = ',', value_parser = names::label)]
    namespace: Vec<String>,
    /// The network in which the Pi gets its address; repeat it for more
    #[arg(long, value_name = "CIDR", value_delimiter = ',', value_parser = network, required_unless_present = "token")]
    lan: Vec<IpNet>,
    /// The audiences of the API server's tokens [default: asked of the server]
    #[arg(long, value_name = "NAME", value_delimiter = ',', conflicts_with = "token")]
    audience: Vec<String>,
    /// Print the input for `doorstep join`, with a token that lasts ten minutes
    #[arg(long, conflicts_with_all = ["output", "json"])]
    token: bool,
    /// With --token: the API server's URL as the Pi reaches it [default: the kubeconfig's]
    #[arg(long, value_name = "URL", requires = "token")]
    server: Option<Uri>,
    #[command(flatten)]
    output: Output,
}

fn network(text: &str) -> Result<IpNet, String> {
    match text.trim().parse::<IpNet>() {
        Ok(network) if network.prefix_len() < 8 => Err("this is wider than any LAN".into()),
        Ok(network) => Ok(network.trunc()),
        Err(_) => Err("write a network, such as 192.0.2.0/24".into()),
    }
}

pub async fn run(access: &Access, args: &Args) -> Result<(), Error> {
    if args.token {
        return print_enrollment(access, args).await;
    }
    let (mut namespaces, mut audiences) = (args.namespace.clone(), args.audience.clone());
    if namespaces.is_empty() || audiences.is_empty() {
        let api = ApiConnection::open(access).await?;
        if namespaces.is_empty() {
            namespaces.push(names::label(api.client.default_namespace()).map_err(Error::Usage)?);
        }
        if audiences.is_empty() {
            audiences = server_audiences(&api).await?;
        }
    }
    let mut seen = std::collections::HashSet::new();
    namespaces.retain(|namespace| seen.insert(namespace.clone()));
    let scope = policies::Scope { device: &args.name, namespaces: &namespaces, lan: &args.lan, audiences: &audiences };
    args.output.objects(&objects::all(&scope))
}

/// The server fills them into a request before a policy sees it, and tells them only with a token. That one is dropped.
async fn server_audiences(api: &ApiConnection) -> Result<Vec<String>, Error> {
    let spec = json!({"expirationSeconds": token::SHORTEST_SECONDS});
    let token = token::request(api, "default", "default", &spec).await.map_err(|error| {
        error.during("learn the token audiences from the service account default/default (or pass --audience)")
    })?;
    Ok(token.audiences)
}

async fn print_enrollment(access: &Access, args: &Args) -> Result<(), Error> {
    if std::io::stdout().is_terminal() {
        return Err(Error::Usage("this prints a secret; pipe it to `ssh PI sudo doorstep join`".into()));
    }
    let config = api::load_config(access).await?;
    let server = args.server.clone().unwrap_or_else(|| config.cluster_url.clone());
    if server.scheme_str() != Some("https") || config.accept_invalid_certs {
        let why = "the agent sends its token only to a server whose certificate it can check";
        return Err(Error::Usage(format!("{why}; use a kubeconfig with an https:// URL and that server's CA")));
    }
    if is_local(&server) {
        output::log(&format!("warning: the Pi cannot reach {server}, which is on this machine; pass --server URL"));
    } else if config.proxy_url.is_some() && args.server.is_none() {
        output::log(&format!("warning: kubectl reaches {server} through a proxy, which the Pi will not use"));
    }
    let authorities = config.root_cert.iter().flatten().map(|der| STANDARD.encode(der)).collect();
    let tls_server_name = config.tls_server_name.clone();
    let api = ApiConnection::new(config, access.request_timeout)?;

    let (namespaces, lan) = enrolled_scope(&api, args).await?;
    let spec = token::bound_spec(&args.name, token::SHORTEST_SECONDS);
    let token = token::request(&api, &namespaces[0], &object_name(&args.name), &spec).await;
    let token = token.map_err(|error| not_enrolled(&args.name, error))?.text;
    let server = server.to_string().trim_end_matches('/').to_owned();
    let enrollment =
        Enrollment { device: args.name.clone(), namespaces, lan, server, tls_server_name, authorities, token };
    text::print_json(&enrollment).map_err(Error::Failed)
}

fn is_local(server: &Uri) -> bool {
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback() || address.is_unspecified())
}

/// The namespaces and the networks as they were applied, so that the Pi's settings cannot disagree with its rights.
async fn enrolled_scope(api: &ApiConnection, args: &Args) -> Result<(Vec<String>, Vec<String>), Error> {
    let (bindings, name) = (Api::<ClusterRoleBinding>::all(api.client.clone()), object_name(&args.name));
    let binding = api.bounded(async || bindings.get(&name).await).await;
    let binding = binding.map_err(|error| not_enrolled(&args.name, error))?;
    let list = |key| match binding.metadata.annotation(key) {
        Some(list) => Ok(Vec::from_iter(list.split(',').map(str::to_owned))),
        None => Err(not_enrolled(&args.name, ApiError::NotFound)),
    };
    let (namespaces, lan) = (list(objects::NAMESPACES_ANNOTATION)?, list(objects::LAN_ANNOTATION)?);
    let mut asked = args.namespace.iter().cloned().chain(args.lan.iter().map(IpNet::to_string));
    match asked.find(|item| !namespaces.contains(item) && !lan.contains(item)) {
        Some(item) => Err(Error::Failed(format!(
            "{} is enrolled for {}, and not for {item}; run this without --token first, and apply its output",
            args.name,
            text::list(namespaces.iter().chain(&lan))
        ))),
        None => Ok((namespaces, lan)),
    }
}

fn not_enrolled(device: &str, error: ApiError) -> Error {
    match error {
        ApiError::NotFound => Error::Failed(format!(
            "{device} is not enrolled; first run: kubectl doorstep enroll {device} -n NAMESPACE --lan CIDR | kubectl apply -f -"
        )),
        error => error.during(format_args!("get a token for {device}")),
    }
}
