//! The name, the connection, and the certificates of Traefik and of the Pi.

use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::case::Case;
use crate::kube_objects::agent::{AGENT_RENEWS, is_agents_secret};
use crate::policy::host::{Scheme, Site};
use crate::text;
use crate::tls::client::HandshakeError;
use crate::tls::is_clock_unset;
use crate::tools::report::Grade;
use crate::tools::verify::facts::{Lookup, Reached, Unreached, Visit};
use crate::tools::verify::report::{Line, Link};

pub fn lines(visit: &Visit) -> Vec<Line> {
    let mut lines = Vec::new();
    if let Some(site) = &visit.site {
        lines.extend([dns(site, &visit.lookup), certificate(site, visit.reach.as_ref())]);
    }
    if let Some(Err(Unreached::NoConnection(failures))) = &visit.reach {
        let failures = text::list(failures.iter().map(|(address, why)| format!("{address} ({why})")));
        let line = Link::Traefik.line(Grade::Fault, format!("cannot connect to {failures}")).advise(
            "Check that Traefik runs, and has that address. Some routers do not let the LAN reach their own public \
             address; then name Traefik's address in the LAN:",
        );
        lines.push(line.quote("--via ADDRESS:PORT"));
    }
    lines
}

fn dns(site: &Site, lookup: &Lookup) -> Line {
    match lookup {
        Lookup::Via(address) => Link::Dns.line(Grade::Note, format!("not asked, since --via names {address}")),
        Lookup::Found(addresses) => {
            let addresses = text::list(addresses.iter().map(|address| address.ip()));
            Link::Dns.line(Grade::Ok, format!("{} is {addresses}", site.name))
        }
        Lookup::Failed(why) => Link::Dns
            .line(Grade::Fault, format!("{} does not resolve: {why}", site.name))
            .advise("Point the name at Traefik. To try the rest before that, name Traefik's address:")
            .quote(&format!("--via ADDRESS:{}", site.port)),
    }
}

fn certificate(site: &Site, reach: Option<&Result<Reached, Unreached>>) -> Line {
    let link = Link::Certificate;
    match reach {
        _ if site.scheme == Scheme::Http => link.line(Grade::Note, "there is none, since the URL is http://"),
        Some(Ok(Reached { ends, now, .. })) => {
            let validity = ends.validity.unwrap_or_default();
            match validity.warning(Path::new("the certificate"), *now) {
                Some(warning) => link.line(Grade::Risk, warning.what).advise(format!("You must {}.", warning.remedy)),
                None => link.line(Grade::Ok, format!("trusted for {}, until {}", site.name, validity.expiry())),
            }
        }
        Some(Err(Unreached::NoHandshake(address, error))) => {
            let line = link.line(Grade::Fault, format!("no TLS with {address}: {error}"));
            match error {
                HandshakeError::Certificate(_) => line
                    .advise(format!(
                        "Traefik shows its default certificate when it has none for {}: see cluster.cert_secret and \
                         cluster.cert_resolver. If the certificate is from a CA of your own, pass:",
                        site.name
                    ))
                    .quote("--cacert FILE"),
                _ => line.advise("Check that this port is Traefik's entry point for TLS."),
            }
        }
        None | Some(Err(Unreached::NoConnection(_))) => link.line(Grade::Unchecked, "unproven without a connection"),
    }
}

/// A pooled connection outlives the certificates, so a request that arrives proves nothing. `None` without TLS.
pub fn pi_certificate(case: &Case, now: SystemTime) -> Option<Line> {
    let link = Link::PiCertificate;
    let Some(tls) = case.running.and_then(|running| running.tls.as_ref()) else {
        let unseen = link.line(Grade::Unchecked, "only the running proxy on the Pi knows its certificates");
        return case.app.tls.as_ref().map(|_| unseen);
    };
    if is_clock_unset(now) {
        return Some(link.line(Grade::Unchecked, "it cannot be checked until the clock is set"));
    }
    let all = [
        ("the Pi's certificate", Some(tls.certificate_expires)),
        ("the CA in tls.client_ca", tls.client_ca_expires),
        ("Traefik's client certificate", tls.client_certificate.as_ref().map(|shown| shown.expires)),
    ];
    let (which, seconds) = all.into_iter().filter_map(|(which, end)| Some((which, end?))).min_by_key(|it| it.1)?;
    let end = UNIX_EPOCH + Duration::from_secs(seconds);
    Some(match now > end {
        true => link
            .line(Grade::Fault, format!("{which} expired on {}, so each new connection fails", text::date(end)))
            .advise(match is_agents_secret(case.app.cluster.secret()) && !case.is_on_standby {
                true => AGENT_RENEWS,
                false => "Run `doorstep pair --renew`, and follow both of its steps.",
            }),
        false => link.line(Grade::Ok, format!("the first to expire is {which}, on {}", text::date(end))),
    })
}
