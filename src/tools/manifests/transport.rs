//! Traefik's ServersTransport: TLS and the PROXY header towards the Pi, and the time-outs that notice a dead one.

use std::time::Duration;

use serde::Serialize;

use super::plan::{AppPlan, Hop, Pi};
use crate::kube_objects::document::{Document, Spec};
use crate::settings::{Reference, RouteApi};

const DIAL_TIMEOUT: &str = "5s";
/// On a pooled HTTP/1.1 connection nothing tells a dead Pi from a slow app, so one stays in the pool only briefly.
pub const HTTP1_POOL_TIME: Duration = Duration::from_secs(3);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct HttpTransport<'a> {
    #[serde(flatten)]
    tls: Option<TransportTls<'a>>,
    #[serde(rename = "disableHTTP2", skip_serializing_if = "Option::is_none")]
    disable_http2: Option<bool>,
    max_idle_conns_per_host: u32,
    forwarding_timeouts: Timeouts,
}

/// No time-out covers the wait for a response, so a slow app is never cut.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Timeouts {
    dial_timeout: &'static str,
    idle_conn_timeout: String,
    /// Traefik pings an HTTP/2 connection that has gone quiet, and doorstep answers whatever the app is doing.
    #[serde(skip_serializing_if = "Option::is_none")]
    read_idle_timeout: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ping_timeout: Option<&'static str>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct TcpTransport<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    proxy_protocol: Option<ProxyProtocol>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tls: Option<TransportTls<'a>>,
    dial_timeout: &'static str,
}

#[derive(Serialize)]
struct ProxyProtocol {
    version: u8,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
struct TransportTls<'a> {
    server_name: &'a str,
    #[serde(rename = "rootCAs")]
    root_cas: [RootCa<'a>; 1],
    #[serde(skip_serializing_if = "Option::is_none")]
    certificates_secrets: Option<[&'a str; 1]>,
}

#[derive(Clone, Copy, Serialize)]
struct RootCa<'a> {
    secret: &'a str,
}

/// Time-outs alone earn a transport only where the route needs Traefik's CRDs anyway, since a cluster may lack them.
pub fn is_written(plan: &AppPlan) -> bool {
    let is_needed = plan.app.tls.is_some() || plan.app.proxy_protocol;
    let is_crd = |middleware: &Reference| !middleware.has_provider() || middleware.name.ends_with("@kubernetescrd");
    match plan.cluster.route {
        RouteApi::Traefik => true,
        // An Ingress can name a transport only with its namespace.
        RouteApi::Ingress => {
            is_needed || plan.cluster.namespace.is_some() && plan.cluster.middleware.iter().any(is_crd)
        }
        RouteApi::None => is_needed,
        RouteApi::Gateway | RouteApi::Contour => false,
    }
}

pub fn documents(plan: &AppPlan) -> Vec<Document> {
    if !is_written(plan) {
        return Vec::new();
    }
    let mut documents = Vec::new();
    for pi in plan.pis() {
        let tls = plan.app.tls.as_ref().map(|files| TransportTls {
            server_name: plan.cluster.server_name(),
            root_cas: [RootCa { secret: pi.secret }],
            certificates_secrets: files.client_ca.is_some().then_some([pi.secret]),
        });
        match plan.frontend.is_tcp {
            true => documents.push(for_tcp(plan, tls)),
            false => documents.extend(plan.hops().iter().map(|hop| for_http(plan, &pi, hop, tls))),
        }
    }
    documents
}

fn for_tcp(plan: &AppPlan, tls: Option<TransportTls>) -> Document {
    let proxy_protocol = plan.app.proxy_protocol.then_some(ProxyProtocol { version: 2 });
    let spec = TcpTransport { proxy_protocol, tls, dial_timeout: DIAL_TIMEOUT };
    Document::new("traefik.io/v1alpha1", "ServersTransportTCP", plan.metadata(), Spec { spec })
}

fn for_http(plan: &AppPlan, pi: &Pi, hop: &Hop, tls: Option<TransportTls>) -> Document {
    let ping = hop.is_http2.then_some("4s");
    let forwarding_timeouts = Timeouts {
        dial_timeout: DIAL_TIMEOUT,
        idle_conn_timeout: format!("{}s", if hop.is_http2 { 90 } else { HTTP1_POOL_TIME.as_secs() }),
        read_idle_timeout: ping,
        ping_timeout: ping,
    };
    let spec = HttpTransport {
        tls,
        // On HTTP/2 all visitors share a connection, which one of them can end. A listener with an h2c app prefers it.
        disable_http2: (tls.is_some() && !hop.is_http2).then_some(true),
        // Traefik's own transport keeps 200 idle connections, but one from a CRD only 2 unless it says otherwise.
        max_idle_conns_per_host: 200,
        forwarding_timeouts,
    };
    let metadata = plan.metadata_named(pi.transport(hop));
    Document::new("traefik.io/v1alpha1", "ServersTransport", metadata, Spec { spec })
}
