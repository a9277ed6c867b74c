//! The certificate, the key, the client CA, and Traefik's certificate, which only the running proxy has seen.

use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use super::case::{Case, sentence};
use crate::control::status::AppStatus;
use crate::kube_objects::agent::{AGENT_RENEWS, is_agents_secret};
use crate::text::{self, rough_duration, shell_path};
use crate::tls::{Validity, is_clock_unset};
use crate::tools::doctor::facts::TlsFacts;
use crate::tools::doctor::line::{Check, Line};

pub fn lines(case: &Case) -> Vec<Line> {
    let Some((files, facts)) = case.app.tls.as_ref().zip(case.facts.tls.as_ref()) else { return Vec::new() };
    let mut lines = loading(case, facts);
    lines.push(expiry(case, &files.cert, facts.certificate));
    lines.extend(files.client_ca.as_ref().map(|path| expiry(case, path, facts.client_ca)));
    lines.push(key_permissions(&files.key, &facts.key_mode));
    lines.extend(client_certificate(case));
    lines
}

fn loading(case: &Case, facts: &TlsFacts) -> Vec<Line> {
    let check = Check::TlsFiles;
    let mut lines = Vec::new();
    for fault in &facts.faults {
        let is_denied = fault.what.contains("ermission denied");
        let as_root = if is_denied { "If doorstep runs as another user than you, try sudo." } else { "" };
        lines.push(check.fault(&fault.what, sentence(&fault.remedy)).advise(as_root));
    }
    if lines.is_empty() {
        lines.push(match case.status().and_then(|app| app.tls.as_ref()?.problem.as_ref()) {
            Some(problem) => check.fault("the running proxy cannot load the files, and keeps older ones", problem),
            None => check.ok("the files load, and the key matches the certificate"),
        });
    }
    lines
}

/// `by_hand` is the remedy for certificates that no agent renews.
fn renewal<'a>(case: &Case, by_hand: &'a str) -> &'a str {
    if is_agents_secret(case.app.cluster.secret()) { AGENT_RENEWS } else { by_hand }
}

fn expiry(case: &Case, path: &Path, validity: Option<Validity>) -> Line {
    let (check, now) = (Check::CertificateExpiry, case.machine.now);
    let Some(validity) = validity else { return check.unchecked(format!("cannot read {}", path.display())) };
    let at = |seconds| UNIX_EPOCH + Duration::from_secs(seconds);
    if is_clock_unset(now) || now < at(validity.not_before) {
        return check.unchecked(format!("{} cannot be checked until the clock is set", path.display()));
    }
    let remedy = "Renew it; doorstep loads the new file automatically. `doorstep pair` renews the ones that it made.";
    let remedy = renewal(case, remedy);
    match validity.warning(path, now) {
        Some(warning) if now > at(validity.not_after) => check.fault(warning.what, remedy),
        Some(warning) => check.risk(warning.what, remedy),
        None => check.ok(format!("{} is valid until {}", path.display(), validity.expiry())),
    }
}

fn key_permissions(key: &Path, mode: &Result<u32, String>) -> Line {
    let (check, path) = (Check::KeyPermissions, key.to_string_lossy());
    match mode {
        Err(why) => check.unchecked(format!("cannot look at {path}: {why}")),
        Ok(mode) if mode & 0o006 == 0 => check.ok(format!("{path} has mode {mode:o}")),
        Ok(mode) => check
            .risk(
                format!("{path} has mode {mode:o}, which opens it to every user"),
                "Leave it to its owner and the service's group:",
            )
            .quote(&format!("sudo chgrp doorstep {0} && sudo chmod 640 {0}", shell_path(key))),
    }
}

/// Those of allowed peers, on the app's own listeners and on those that it shares.
fn failed_handshakes(case: &Case, app: &AppStatus) -> u64 {
    let shared = case.machine.status().into_iter().flat_map(|proxy| &proxy.shared_listeners);
    let counts = shared.filter(|it| it.apps.contains(&app.name)).map(|it| &it.counts).chain([&app.counts]);
    counts.flat_map(|it| ["client_certificate", "tls"].map(|reason| it.connections_refused.get(reason))).flatten().sum()
}

/// `None` unless a client certificate is required.
fn client_certificate(case: &Case) -> Option<Line> {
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
            return Some(check.fault(what, renewal(case, remedy)));
        }
        let line = check.unchecked("no peer has shown a valid certificate since the proxy started");
        return Some(line.advise("Run `doorstep verify`, and then this again."));
    };
    if is_clock_unset(case.machine.now) {
        return Some(check.unchecked("Traefik's certificate cannot be checked until the clock is set"));
    }
    let expires = UNIX_EPOCH + Duration::from_secs(shown.expires);
    let which = format!("the certificate that {} showed {} ago", shown.peer, rough_duration(shown.seconds_ago));
    let date = text::date(expires);
    let remedy = "Give Traefik a new one: run `doorstep pair --renew` unless you just have, and apply its secrets.yaml \
                  in the cluster. New files on the Pi do not renew it.";
    let remedy = renewal(case, remedy);
    Some(match shown.needs_renewal {
        _ if case.machine.now > expires => check.fault(format!("{which} expired on {date}"), remedy),
        true => check.risk(format!("{which} expires on {date}"), remedy),
        false => check.ok(format!("{which} is valid until {date}")),
    })
}
