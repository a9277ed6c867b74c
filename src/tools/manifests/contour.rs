//! Contour's HTTPProxy, one for each host.

use serde::Serialize;

use super::plan::AppPlan;
use super::sites::{PathMatch, PublicHost};
use super::transport::HTTP1_POOL_TIME;
use crate::kube_objects::document::{Document, Spec};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct HttpProxy<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    ingress_class_name: Option<&'a str>,
    virtualhost: VirtualHost<'a>,
    routes: Vec<ProxyRoute<'a>>,
}

#[derive(Serialize)]
struct VirtualHost<'a> {
    fqdn: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    tls: Option<VirtualHostTls>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct VirtualHostTls {
    secret_name: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ProxyRoute<'a> {
    conditions: [PathMatch; 1],
    enable_websockets: bool,
    timeout_policy: &'a TimeoutPolicy,
    request_headers_policy: HeadersPolicy,
    services: [ProxyService<'a>; 1],
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct TimeoutPolicy {
    /// Envoy ends a response after 15 s unless told otherwise, which cuts downloads and event streams.
    response: &'static str,
    /// It also ends a stream or a WebSocket after 5 minutes of silence.
    idle: &'static str,
    /// It keeps an idle connection for an hour, and would send a request on one that doorstep is closing.
    idle_connection: String,
}

#[derive(Serialize)]
struct HeadersPolicy {
    remove: &'static [&'static str],
}

/// doorstep believes these from its peer, and Envoy passes on whatever a visitor puts in them.
const UNCLEANED_HEADERS: &[&str] = &["X-Forwarded-Host", "X-Forwarded-Port", "X-Forwarded-Prefix"];

#[derive(Clone, Copy, Serialize)]
struct ProxyService<'a> {
    name: &'a str,
    port: u16,
    #[serde(skip_serializing_if = "Option::is_none")]
    protocol: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    validation: Option<UpstreamValidation<'a>>,
}

/// Contour wants the name in both its old field and its new one.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
struct UpstreamValidation<'a> {
    ca_secret: &'a str,
    subject_name: &'a str,
    subject_names: [&'a str; 1],
}

pub fn documents(plan: &AppPlan) -> Vec<Document> {
    plan.frontend.hosts.iter().enumerate().map(|(index, host)| proxy(plan, index, host)).collect()
}

fn proxy(plan: &AppPlan, index: usize, host: &PublicHost) -> Document {
    let (cluster, has_tls) = (&plan.cluster, plan.app.tls.is_some());
    let (ca_secret, subject_name) = (cluster.secret(), cluster.server_name());
    let services = [ProxyService {
        name: &plan.name,
        port: plan.endpoint.port,
        protocol: match (has_tls, plan.app.upstream.is_h2c) {
            (true, true) => Some("h2"),
            (true, false) => Some("tls"),
            (false, true) => Some("h2c"),
            (false, false) => None,
        },
        validation: has_tls.then_some(UpstreamValidation { ca_secret, subject_name, subject_names: [subject_name] }),
    }];
    let before_doorstep = plan.app.timeouts.idle * 3 / 4;
    let pool_time = if plan.hop().is_http2 { before_doorstep } else { before_doorstep.min(HTTP1_POOL_TIME) };
    let idle_connection = format!("{}ms", pool_time.as_millis().max(1));
    let timeout_policy = TimeoutPolicy { response: "infinity", idle: "infinity", idle_connection };
    let route = |condition| ProxyRoute {
        conditions: [condition],
        enable_websockets: true,
        timeout_policy: &timeout_policy,
        request_headers_policy: HeadersPolicy { remove: UNCLEANED_HEADERS },
        services,
    };
    let tls = cluster.cert_secret.as_ref().map(|secret| VirtualHostTls { secret_name: secret.to_string() });
    let spec = HttpProxy {
        ingress_class_name: cluster.ingress_class.as_deref(),
        virtualhost: VirtualHost { fqdn: &host.name, tls },
        routes: host.matches().map(route).collect(),
    };
    Document::new("projectcontour.io/v1", "HTTPProxy", plan.route_metadata(index), Spec { spec })
}
