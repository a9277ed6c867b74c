//! Whether the app and `upstream` agree on TLS, and whether the proxy trusts the app's certificate.

use super::case::{Case, sentence};
use crate::settings::{Target, Verification};
use crate::tools::doctor::facts::{Handshake, Protocol, TlsProbe};
use crate::tools::doctor::line::{Check, Line};

fn pin_line(probe: &TlsProbe) -> String {
    probe.pin.map(|pin| format!("upstream_tls.pin = \"{pin}\"")).unwrap_or_default()
}

/// The `upstream_protocol` line of an app that TLS kept from being asked anything.
pub fn protocol(case: &Case, probe: Option<&TlsProbe>) -> Line {
    let (check, name, upstream) = (Check::UpstreamProtocol, case.name(), &case.app.upstream);
    let target = &upstream.target;
    let speaks_tls = format!("{name} speaks TLS on {target}, which is not what `upstream` says");
    let no_handshake = "doorstep speaks TLS 1.2 and 1.3 with ECDHE and HTTP/1.1, and shows no client certificate. Read \
                        the app's log, or turn its TLS off.";
    match probe.map(|probe| (probe, &probe.handshake)) {
        _ if matches!(target, Target::Unix(_)) => {
            check.fault(speaks_tls, "Turn the app's TLS off, or have it listen on a loopback port.")
        }
        Some((_, Handshake::SpeaksInstead(Protocol::Other(words)))) => {
            check.fault(format!("{name} speaks neither TLS nor HTTP; it says \"{words}\""), "Correct `upstream`.")
        }
        Some((_, Handshake::SpeaksInstead(plain))) => check
            .fault(format!("{name} does not speak TLS on {target}"), "Remove any `upstream_tls` keys, and set:")
            .quote(&format!("upstream = \"{}{target}\"", if *plain == Protocol::Http2 { "h2c://" } else { "" })),
        Some((_, Handshake::Failed(why))) if upstream.is_tls => {
            check.fault(format!("doorstep cannot speak TLS with {name}: {why}"), no_handshake)
        }
        _ if upstream.is_tls => check.unchecked("needs a certificate that the proxy trusts"),
        probe => {
            let line = check.fault(speaks_tls, "Set:").quote(&format!("upstream = \"https://{target}\""));
            match probe {
                Some((_, Handshake::Failed(why))) => {
                    line.advise(format!("That will not work yet: {why}. {no_handshake}"))
                }
                Some((probe, _)) if upstream.is_remote() => line
                    .quote(&pin_line(probe))
                    .advise("That is the key of whoever answered. Compare it with the key on the app's own machine."),
                Some((probe, _)) => line
                    .advise("On loopback any certificate is then accepted. To accept only its present key, add:")
                    .quote(&pin_line(probe)),
                None => line,
            }
        }
    }
}

/// `None` unless the upstream is `https://`.
pub fn certificate(case: &Case) -> Option<Line> {
    let (check, name, tls) = (Check::UpstreamCertificate, case.name(), case.app.upstream_tls.as_ref()?);
    let Some(probe) = case.probe().and_then(|probe| probe.tls.as_ref()) else {
        return Some(check.unchecked("needs an app that accepts connections"));
    };
    let key = probe.pin.map_or("a key that cannot be read".into(), |pin| format!("the key {pin}"));
    let unloaded = case.status().and_then(|app| app.upstream_tls.as_ref()?.problem.as_ref());
    if let (Handshake::Done, Some(problem)) = (&probe.handshake, unloaded) {
        return Some(check.fault("the running proxy cannot load upstream_tls.ca, and keeps an older one", problem));
    }
    Some(match (&probe.handshake, &tls.verification) {
        (Handshake::SpeaksInstead(_) | Handshake::Failed(_), _) => check.unchecked("needs a TLS handshake"),
        (Handshake::NoCa(fault), _) => check.fault(&fault.what, sentence(&fault.remedy)),
        (Handshake::Untrusted(why), verification) => {
            let remedy = match verification {
                Verification::Ca(_) => {
                    "Correct upstream_tls.ca or upstream_tls.server_name. If you are sure that the app itself \
                     answered, you can replace both with:"
                }
                _ => "If you know that the app has a new key, and that nothing else answers in its place, set:",
            };
            check.fault(format!("doorstep does not trust {name}: {why}"), remedy).quote(&pin_line(probe))
        }
        (Handshake::Done, Verification::None) => check
            .note(format!("any certificate is accepted, which on loopback is no weaker than HTTP; {name} shows {key}")),
        (Handshake::Done, Verification::Pins(_)) => check.ok(format!("{name} shows {key}, which is pinned")),
        (Handshake::Done, Verification::Ca(path)) => {
            let (path, server) = (path.display(), tls.server_name.to_str());
            check.ok(format!("{name} shows a certificate for {server} from {path}, with {key}"))
        }
    })
}
