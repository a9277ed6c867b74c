//! The certificate, the key and the client CA.

use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::case::Case;
use super::wording::sentence;
use crate::text::shell_path;
use crate::tls::{Validity, is_clock_unset};
use crate::tools::doctor::facts::TlsFacts;
use crate::tools::doctor::line::{Check, Line};

pub fn lines(case: &Case) -> Vec<Line> {
    let Some((files, facts)) = case.app.tls.as_ref().zip(case.facts.tls.as_ref()) else { return Vec::new() };
    let mut lines = loading(case, facts);
    lines.push(expiry(&files.cert, facts.certificate, case.machine.now));
    lines.extend(files.client_ca.as_ref().map(|path| expiry(path, facts.client_ca, case.machine.now)));
    lines.push(key_permissions(&files.key, &facts.key_mode));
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

fn expiry(path: &Path, validity: Option<Validity>, now: SystemTime) -> Line {
    let check = Check::CertificateExpiry;
    let Some(validity) = validity else { return check.unchecked(format!("cannot read {}", path.display())) };
    let at = |seconds| UNIX_EPOCH + Duration::from_secs(seconds);
    if is_clock_unset(now) || now < at(validity.not_before) {
        return check.unchecked(format!("{} cannot be judged until the clock is right", path.display()));
    }
    let remedy = "Renew it; doorstep takes up the new file by itself. `doorstep pair` renews the ones that it made.";
    match validity.concern(path, now) {
        Some(concern) if now > at(validity.not_after) => check.fault(concern.what, remedy),
        Some(concern) => check.risk(concern.what, remedy),
        None => check.ok(format!("{} holds until {}", path.display(), validity.expiry())),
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
