//! Whether the app is there, and speaks what the settings say.

use super::case::Case;
use super::upstream_tls;
use crate::settings::Target;
use crate::tools::doctor::facts::{Protocol, Reachability};
use crate::tools::doctor::line::{Check, Line};

pub fn up(case: &Case) -> Line {
    let (check, target) = (Check::UpstreamUp, &case.app.upstream.target);
    let why = match &case.facts.upstream {
        Reachability::BuiltIn => return check.note("the upstream is the built-in echo, so no real app was examined"),
        Reachability::Up(probe) => {
            if let Some(running) = case.status().filter(|running| running.upstream != case.app.upstream.to_string()) {
                let message =
                    format!("the running proxy forwards to {}, not to {}", running.upstream, case.app.upstream);
                return check.fault(message, "Reload it. If that changes nothing, it was started with other settings.");
            }
            // A handshake that fails for us too has a line of its own.
            let is_tls_at_fault = case.app.upstream.is_tls && probe.protocol == Some(Protocol::Tls);
            let error = case.status().and_then(|running| running.upstream_error.as_ref());
            let Some(why) = error.filter(|_| !is_tls_at_fault) else {
                return check.ok(format!("{} accepts connections on {target}", case.name()));
            };
            if case.status().is_some_and(|running| running.upstream_untried) {
                return check
                    .unchecked(format!("{target} accepts connections, but the running proxy did not try: {why}"));
            }
            let remedy = match case.app.upstream.is_tls {
                true => "If you have changed `upstream_tls`, run `doorstep reload`.",
                false => "Let doorstep's user write to it and enter its folders. The service cannot see /home or /tmp.",
            };
            return check
                .fault(format!("this user can connect to {target}, but the running proxy cannot: {why}"), remedy);
        }
        Reachability::Forbidden => {
            return check
                .unchecked(format!("this user may not open {target}; try sudo"))
                .advise("The user that runs doorstep must be able to write to it.");
        }
        Reachability::Untried(why) => return check.unchecked(format!("{target} was not tried: {why}")),
        Reachability::Down(why) => why.split(" (os error").next().unwrap_or(why),
    };
    let port = case.app.upstream.addresses().first().map(|address| address.port());
    let on_port = case.machine.sockets().filter(|socket| Some(socket.address.port()) == port);
    let is_ours = |address| case.facts.entries.iter().flat_map(|e| &e.addresses).any(|(own, _)| *own == address);
    let mut others = on_port.filter(|socket| {
        let may_be_proxy = socket.doorstep().is_some() || socket.holders.is_empty() && is_ours(socket.address);
        !may_be_proxy && !case.machine.is_served(socket.address) && !socket.serves(&case.app.upstream)
    });
    let Some(found) = others.next().filter(|_| !case.app.upstream.is_remote()) else {
        let remedy = match target {
            Target::Unix(_) => "Start the app, or correct the socket's path in `upstream`.",
            _ => "Start the app, or correct `upstream`. `sudo ss -ltnp` lists what listens where.",
        };
        return check.fault(format!("cannot connect to {target}: {why}"), remedy);
    };
    let message = format!("nothing listens on {target}, but {} does on {}", found.owner(), found.address);
    let (ip, port) = (found.address.ip(), found.address.port());
    let prefix = case.app.upstream.prefix();
    if ip.is_loopback() {
        check.fault(message, "If that is the app, set:").quote(&format!("upstream = \"{prefix}{}\"", found.address))
    } else {
        check.fault(
            message,
            format!("If that is the app, make it listen on 127.0.0.1:{port}, and set `upstream` to that."),
        )
    }
}

pub fn protocol(case: &Case) -> Line {
    let (check, name, target) = (Check::UpstreamProtocol, case.name(), &case.app.upstream.target);
    let Some((probe, protocol)) = case.probe().and_then(|probe| Some((probe, probe.protocol.as_ref()?))) else {
        return check.unchecked("needs an app that accepts connections");
    };
    let as_tcp = "Correct the port in `upstream`. If this is the right app, pass its bytes unchanged:";
    let not_http = |message: String| check.fault(message, as_tcp).quote("mode = \"tcp\"");
    let version = if *protocol == Protocol::Http1 { "HTTP/1" } else { "HTTP/2" };
    let version = if case.app.upstream.is_tls { format!("{version} over TLS") } else { version.into() };
    match protocol {
        _ if *protocol == Protocol::expected_of(&case.app.upstream) => {
            let responses = || probe.host_probes.iter().flat_map(|host_probe| host_probe.front.responses());
            match responses().next() {
                Some(first)
                    if responses().all(|response| response.status.is_server_error() || !response.has_status()) =>
                {
                    check.fault(format!("{name} speaks {version}, but {}", first.describe()), "Read the app's log.")
                }
                _ => check.ok(format!("{name} speaks {version}")),
            }
        }
        Protocol::Http2 if case.app.upstream.is_tls => check.fault(
            format!("{name} speaks only {version}, and doorstep speaks HTTP/1.1 there"),
            "Turn the app's TLS off, and start `upstream` with h2c://.",
        ),
        Protocol::Http1 | Protocol::Http2 => {
            let prefix = if *protocol == Protocol::Http2 { "h2c://" } else { "" };
            check
                .fault(format!("{name} speaks {version}, which is not what `upstream` says"), "Set:")
                .quote(&format!("upstream = \"{prefix}{target}\""))
        }
        Protocol::Tls => upstream_tls::protocol(case, probe.tls.as_ref()),
        Protocol::Other(words) => not_http(format!("{name} does not speak HTTP; it says \"{words}\"")),
        Protocol::Closes => not_http(format!("{name} closes the connection on an HTTP request")),
        Protocol::Silent => check.fault(
            format!("{name} accepts a connection, but did not respond to a GET in time"),
            "It may be starting or stuck: read its log. If it is not an HTTP app, set mode = \"tcp\".",
        ),
    }
}

pub fn tcp_mode(case: &Case) -> Line {
    let (check, name) = (Check::TcpMode, case.name());
    match case.probe().and_then(|probe| probe.protocol.as_ref()) {
        None => check.unchecked("needs an app that accepts connections"),
        Some(Protocol::Http1 | Protocol::Http2) => {
            let remedy = "In tcp mode no header is cleaned, so a visitor can forge X-Forwarded-For, Host or a login \
                          header, and the app sees it come from loopback. Set:";
            check.risk(format!("{name} speaks HTTP, but the mode is tcp"), remedy).quote("mode = \"http\"")
        }
        Some(Protocol::Silent) => {
            check.unchecked(format!("{name} did not respond to a GET in time, in HTTP or otherwise"))
        }
        Some(Protocol::Tls) => check.note(format!("{name} speaks TLS; if HTTP is inside, its headers are not cleaned")),
        Some(Protocol::Closes) => check.unchecked(format!("{name} closes on a GET, as a server for HTTPS may too")),
        Some(Protocol::Other(_)) => check.ok(format!("{name} does not answer in HTTP")),
    }
}
