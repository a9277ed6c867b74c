//! What the settings cannot tell: how the cluster is laid out.

use std::net::IpAddr;

use super::flag_values::{self, Reference};
use crate::kube_objects::names::{self, DEFAULT_SECRET, SERVER_NAME};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum RouteApi {
    /// IngressRoute, or IngressRouteTCP for tcp mode and the PROXY protocol
    Traefik,
    /// Ingress, with Traefik's annotations
    Ingress,
    /// The Gateway API's HTTPRoute
    Gateway,
    /// Contour's HTTPProxy
    Contour,
    /// No route, for one of your own
    None,
}

#[derive(clap::Args)]
pub struct Options {
    /// The kind of route
    #[arg(long, value_name = "KIND", default_value = "traefik", ignore_case = true)]
    pub route: RouteApi,
    /// The objects' namespace [default: left to kubectl or Kustomize]
    #[arg(long, short, value_name = "NAME", value_parser = names::label)]
    pub namespace: Option<String>,
    /// The objects' name [default: APP-doorstep]
    #[arg(long, value_parser = names::service)]
    pub name: Option<String>,

    /// The Pi's address, when this is another machine or `listen` does not tell
    #[arg(long, value_name = "IP", value_parser = flag_values::address, help_heading = TO_THE_PI)]
    pub address: Option<IpAddr>,
    /// The Pi's port, when `listen` does not tell
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..), help_heading = TO_THE_PI)]
    pub port: Option<u16>,
    /// Reach the Pi by this DNS name, with an ExternalName Service and no EndpointSlice
    #[arg(long, value_name = "HOST", conflicts_with = "address", value_parser = names::host, help_heading = TO_THE_PI)]
    pub external_name: Option<String>,
    /// With tls.cert: the Secret from `doorstep pair` [default: doorstep-tls]
    #[arg(long, value_name = "NAME", value_parser = names::subdomain, help_heading = TO_THE_PI)]
    pub secret: Option<String>,
    /// With tls.cert: the name in the Pi's certificate [default: doorstep.internal]
    #[arg(long, value_name = "HOST", value_parser = names::host, help_heading = TO_THE_PI)]
    pub server_name: Option<String>,

    /// Traefik's entry points, or the Gateway's listeners [default: websecure, or web for an http:// URL]
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = flag_values::token, help_heading = PUBLIC)]
    pub entrypoint: Vec<String>,
    /// Middlewares, such as the login in front: NAME, NAMESPACE/NAME or NAME@PROVIDER
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = Reference::parse, help_heading = PUBLIC)]
    pub middleware: Vec<Reference>,
    /// The same for an IngressRouteTCP, such as an IP allow-list
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = Reference::parse, help_heading = PUBLIC)]
    pub tcp_middleware: Vec<Reference>,
    /// Publish with no login in front, despite pass_headers or host_header = "upstream"
    #[arg(long, conflicts_with = "middleware", help_heading = PUBLIC)]
    pub no_auth: bool,
    /// Publish only these paths and what lies below them
    #[arg(long, value_name = "PATH", value_delimiter = ',', value_parser = flag_values::path, help_heading = PUBLIC)]
    pub path_prefix: Vec<String>,
    /// Where external-dns should point the host names
    #[arg(long, value_name = "HOST|IP", value_delimiter = ',', value_parser = flag_values::target, help_heading = PUBLIC)]
    pub dns_target: Vec<String>,
    /// The Secret with the certificate that visitors see [default: Traefik's own]
    #[arg(long, value_name = "NAME", value_parser = Reference::object, help_heading = PUBLIC)]
    pub cert_secret: Option<Reference>,
    /// Traefik's resolver for that certificate
    #[arg(long, value_name = "NAME", conflicts_with = "cert_secret", value_parser = flag_values::token)]
    #[arg(help_heading = PUBLIC)]
    pub cert_resolver: Option<String>,
    /// In tcp mode: leave the visitor's TLS to the app
    #[arg(long, conflicts_with_all = ["cert_secret", "cert_resolver", "alpn"], help_heading = PUBLIC)]
    pub passthrough: bool,
    /// What an IngressRouteTCP offers visitors by ALPN [default: http/1.1, and h2 for an h2c:// upstream]
    #[arg(long, value_name = "PROTOCOL", value_delimiter = ',', value_parser = flag_values::protocol, help_heading = PUBLIC)]
    pub alpn: Vec<String>,
    /// With --route ingress or contour: the class [default: the cluster's]
    #[arg(long, value_name = "NAME", value_parser = names::subdomain, help_heading = PUBLIC)]
    pub ingress_class: Option<String>,
    /// With --route gateway: the Gateway, as NAME or NAMESPACE/NAME
    #[arg(long, value_name = "NAME", value_parser = Reference::object, help_heading = PUBLIC)]
    pub gateway: Option<Reference>,
}

const TO_THE_PI: &str = "From the cluster to the Pi";
const PUBLIC: &str = "From visitors to the cluster";

impl Options {
    pub fn secret(&self) -> &str {
        self.secret.as_deref().unwrap_or(DEFAULT_SECRET)
    }

    pub fn server_name(&self) -> &str {
        self.server_name.as_deref().unwrap_or(SERVER_NAME)
    }

    pub fn cert_secret_name(&self) -> Option<&str> {
        self.cert_secret.as_ref().map(|secret| secret.name.as_str())
    }

    /// Whether the reference names a namespace that is not known to be the objects' own.
    pub fn is_foreign(&self, reference: &Reference) -> bool {
        reference.namespace.is_some() && reference.namespace != self.namespace
    }
}
