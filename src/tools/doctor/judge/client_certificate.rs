//! The expiry of Traefik's certificate, which only the running proxy has seen.

use std::time::{Duration, UNIX_EPOCH};

use super::case::Case;
use crate::control::status::AppStatus;
use crate::text::{self, rough_duration};
use crate::tls::is_clock_unset;
use crate::tools::doctor::line::{Check, Line};

/// Those of allowed peers, on the app's own listeners and on those that it shares.
fn failed_handshakes(case: &Case, app: &AppStatus) -> u64 {
    let shared = case.machine.status().into_iter().flat_map(|proxy| &proxy.shared_listeners);
    let counts = shared.filter(|it| it.apps.contains(&app.name)).map(|it| &it.counts).chain([&app.counts]);
    counts.flat_map(|it| ["client_certificate", "tls"].map(|reason| it.connections_refused.get(reason))).flatten().sum()
}

/// `None` unless a client certificate is required.
pub fn line(case: &Case) -> Option<Line> {
    case.app.tls.as_ref()?.client_ca.as_ref()?;
    let check = Check::ClientCertificate;
    let Some(app) = case.status() else {
        return Some(check.unchecked("only the running proxy sees Traefik's certificate"));
    };
    let Some(shown) = app.tls.as_ref().and_then(|tls| tls.client_certificate.as_ref()) else {
        if let refused @ 1.. = failed_handshakes(case, app) {
            let what =
                format!("every TLS handshake since the start has failed ({refused}), so visitors get 500 or 502");
            let remedy = "Traefik's certificate may have expired, or its Secret may be missing from the route's \
                          namespace. The log has the cause. `doorstep pair --renew` makes a new Secret to apply.";
            return Some(check.fault(what, remedy));
        }
        let line = check.unchecked("no peer has shown a valid certificate since the proxy started");
        return Some(line.advise("Run `doorstep verify`, and then this again."));
    };
    if is_clock_unset(case.machine.now) {
        return Some(check.unchecked("Traefik's certificate cannot be judged until the clock is right"));
    }
    let expires = UNIX_EPOCH + Duration::from_secs(shown.expires);
    let which = format!("the certificate that {} showed {} ago", shown.peer, rough_duration(shown.seconds_ago));
    let date = text::date(expires);
    let remedy = "Give Traefik a new one: run `doorstep pair --renew` unless you just have, and apply its secrets.yaml \
                  in the cluster. New files on the Pi do not renew it.";
    Some(match shown.needs_renewal {
        _ if case.machine.now > expires => check.fault(format!("{which} expired on {date}"), remedy),
        true => check.risk(format!("{which} expires on {date}"), remedy),
        false => check.ok(format!("{which} holds until {date}")),
    })
}
