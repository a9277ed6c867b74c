//! The certificates on the hop to the Pi. A pooled connection outlives them, so a request that arrives proves nothing.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::case::Case;
use crate::text;
use crate::tls::is_clock_unset;
use crate::tools::report::Grade;
use crate::tools::verify::link::{Line, Link};

const LINK: Link = Link::PiCertificate;

/// `None` for an app without TLS.
pub fn line(case: &Case, now: SystemTime) -> Option<Line> {
    let Some(tls) = case.running.and_then(|running| running.tls.as_ref()) else {
        let unseen = LINK.line(Grade::Unchecked, "only the running proxy on the Pi knows its certificates");
        return case.app.tls.as_ref().map(|_| unseen);
    };
    if is_clock_unset(now) {
        return Some(LINK.line(Grade::Unchecked, "it cannot be judged until the clock is right"));
    }
    let all = [
        ("the Pi's certificate", Some(tls.certificate_expires)),
        ("the CA in tls.client_ca", tls.client_ca_expires),
        ("Traefik's client certificate", tls.client_certificate.as_ref().map(|shown| shown.expires)),
    ];
    let (which, seconds) = all.into_iter().filter_map(|(which, end)| Some((which, end?))).min_by_key(|it| it.1)?;
    let end = UNIX_EPOCH + Duration::from_secs(seconds);
    Some(match now > end {
        true => LINK
            .line(Grade::Fault, format!("{which} expired on {}, so each new connection fails", text::date(end)))
            .advise("Run `doorstep pair --renew`, and follow both of its steps."),
        false => LINK.line(Grade::Ok, format!("the first to expire is {which}, on {}", text::date(end))),
    })
}
