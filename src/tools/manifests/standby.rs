//! What a second Pi needs, for Traefik's own failover to lead to it.

use super::endpoint;
use super::findings::Findings;
use super::kind::RouteKind;
use crate::kube_objects::agent::is_agents_secret;
use crate::kube_objects::names;
use crate::policy::host::{Scheme, Site, is_plain_path};
use crate::settings::{AppSettings, ClusterSettings};

pub fn service_name(first: &str) -> String {
    format!("{first}-standby")
}

/// Whether the app's route fails over. Only an IngressRoute can.
pub fn is_used(app: &AppSettings) -> bool {
    app.cluster.standby.is_some() && matches!(RouteKind::choose(app, app.cluster.route), Ok(RouteKind::IngressRoute))
}

/// The site and the path at which Traefik checks a Pi's health.
pub fn health_url(app: &AppSettings) -> Option<(&Site, String)> {
    let health = app.http.health_path.as_ref()?;
    let site = app.http.public_urls.iter().min_by_key(|site| site.scheme != Scheme::Https)?;
    // On a shared listener the bare path may belong to another app.
    let own = format!("{}{health}", site.path);
    Some((site, if app.http.is_health_path(&own) { own } else { health.clone() }))
}

pub(super) fn check(app: &AppSettings, cluster: &ClusterSettings, name: &str, findings: &mut Findings) {
    let Some(standby) = cluster.standby else { return };
    findings.errors.extend(endpoint::refusal(standby));
    if cluster.address.is_none() && cluster.external_name.is_none() {
        findings.reject("with a standby, both Pis need a fixed address", "put the first Pi's in cluster.address");
    } else if cluster.address == Some(standby) {
        findings.reject("cluster.standby is the first Pi's own address", "give it the second Pi's");
    }
    if cluster.address.into_iter().chain([standby]).any(|address| address.is_ipv6()) {
        let what = "failover needs ExternalName Services, which cannot hold an IPv6 address";
        findings.reject(what, "use the IPv4 address of each Pi");
    }
    match &app.http.health_path {
        None => findings.reject(
            "Traefik needs a health check to fail over to cluster.standby",
            "set health_path = \"/.doorstep/health\" on both Pis",
        ),
        Some(path) if !is_plain_path(path.as_bytes()) => {
            findings.reject("a rule of Traefik's cannot hold this health_path", "use letters, digits and `/-._~`");
        }
        Some(_) => {}
    }
    if app.tls.is_some() && is_agents_secret(cluster.standby_secret()) {
        findings.reject(
            "the standby cannot use the first Pi's agent's certificates",
            "make its own with `doorstep pair --secret standby-tls`, and set cluster.standby_secret",
        );
    }
    if names::service(&service_name(name)).is_err() {
        findings.reject(format!("`{name}` is too long to name the standby's Service"), "shorten it in cluster.name");
    }
}
