//! Whether the app rejects proxied requests for their Host header, or for their forwarded headers.

use super::case::Case;
use crate::policy::host::Scheme;
use crate::tools::doctor::facts::{HostProbe, PathProbe};
use crate::tools::doctor::line::{Check, Line};
use crate::tools::probe::{ProbeResponse, ResponseKind};

const STRIP: &str = "If the app expects to be at the root, set strip_prefix = true.";

fn accepts(response: &Option<ProbeResponse>) -> bool {
    response.as_ref().is_some_and(ProbeResponse::is_accepted)
}

/// The response that shows that the app rejects the Host: changing only that header gets the request accepted.
pub fn host_rejection(path_probe: &PathProbe) -> Option<&ProbeResponse> {
    let bare = path_probe.bare.as_ref().filter(|bare| bare.is_rejection())?;
    let names_host = bare.status == 421 || bare.status == 400 && bare.mentions("host");
    let is_cause = accepts(&path_probe.other) || accepts(&path_probe.other_bare) || names_host;
    (is_cause || matches!(bare.kind, ResponseKind::ToLoopback(_))).then_some(bare)
}

/// The response that shows that the app rejects forwarded headers: removing only those gets the request accepted.
pub fn header_rejection(path_probe: &PathProbe) -> Option<&ProbeResponse> {
    let with_other_host =
        path_probe.other.as_ref().filter(|other| other.is_rejection() && accepts(&path_probe.other_bare));
    if accepts(&path_probe.bare) { Some(&path_probe.actual) } else { with_other_host }
}

fn path_probes(host_probe: &HostProbe) -> impl Iterator<Item = &PathProbe> {
    [&host_probe.front].into_iter().chain(&host_probe.private)
}

/// Why the probes are inconclusive, if they are. `variant` keeps the header in question, and changes the other one.
///
/// Only a page or a demand for a login shows that the app accepted a request. A 404 or a redirect to another site is
/// also what many servers give a name that they do not know.
fn why_inconclusive(host_probe: &HostProbe, variant: fn(&PathProbe) -> &Option<ProbeResponse>) -> Option<String> {
    if let Some(unanswered) =
        path_probes(host_probe).find(|path_probe| path_probe.actual.kind == ResponseKind::TimedOut)
    {
        return Some(unanswered.actual.describe());
    }
    let is_served = |response: &ProbeResponse| match response.kind {
        ResponseKind::Answered => response.status.is_success() || response.status == 401,
        _ => response.kind == ResponseKind::ToItself,
    };
    if path_probes(host_probe).any(|probe| variant(probe).iter().chain([&probe.actual]).any(is_served)) {
        return None;
    }
    let front = &host_probe.front;
    let is_always_rejected = front.responses().all(ProbeResponse::is_rejection);
    let why = if is_always_rejected { "whatever the Host and the headers" } else { "so no page was seen" };
    Some(format!("{}, {why}", front.actual.describe()))
}

fn may_need_stripping(host_probe: &HostProbe) -> bool {
    !host_probe.prefix.is_empty() && !host_probe.is_stripped && host_probe.front.actual.status == 404
}

/// The line for an app that sends its visitors to a path which is not its own.
fn leaving_its_path(case: &Case, host_probe: &HostProbe) -> Option<Line> {
    let front = &host_probe.front.actual;
    let ResponseKind::ToOtherPath { has_app, .. } = front.kind else { return None };
    let (check, site) = (Check::PublicHost, &host_probe.site);
    let remedy = format!("Give {} {site} as its public URL, or give it a host name of its own.", case.name());
    Some(match has_app {
        true => check
            .unchecked(format!("{}, which belongs to another app", front.describe()))
            .advise(format!("If that is not meant: {remedy}")),
        false => check.fault(format!("{}, which the proxy gives to no app", front.describe()), remedy),
    })
}

pub fn host(case: &Case, host_probe: &HostProbe) -> Line {
    let (check, name, host) = (Check::PublicHost, case.name(), host_probe.site.host());
    let is_made_up = case.app.http.public_urls.is_empty();
    let Some((path_probe, rejection)) =
        path_probes(host_probe).find_map(|path_probe| Some((path_probe, host_rejection(path_probe)?)))
    else {
        if let Some(line) = leaving_its_path(case, host_probe) {
            return line;
        }
        return match why_inconclusive(host_probe, |probe| &probe.bare) {
            Some(why) => check.unchecked(why).advise(if may_need_stripping(host_probe) { STRIP } else { "" }),
            None if is_made_up => check.ok(format!("{name} accepts a made-up Host; set public_url to try yours")),
            None if !host_probe.front.rewrites_host => check.ok(format!("{name} accepts Host {host}")),
            None if path_probes(host_probe).all(|path_probe| accepts(&path_probe.other)) => check
                .note(format!("Host is rewritten, though {name} accepts {host} too"))
                .advise("Try without host_header = \"upstream\", so that the app's own checks stay on."),
            None => check.ok(format!("{name} accepts its own address, to which Host is rewritten")),
        };
    };
    if path_probe.rewrites_host {
        let message = format!("{name} refuses its own address as Host: {}", rejection.describe());
        return check.fault(message, format!("Remove host_header = \"upstream\", and let the app accept {host}."));
    }
    let general = "Add {name} to the app's allowed hosts, or give it {url} as its public URL.";
    let (words, literal) = case.advice(|known| known.host, general, Some(&host_probe.site));
    let mut line = if is_made_up {
        let message = format!("{name} refuses a made-up Host: {}", rejection.describe());
        check.risk(message, "Set public_url, so that the real name can be tried. If that is refused too:").advise(words)
    } else {
        check.fault(format!("{name} refuses {host}: {}", rejection.describe()), words)
    };
    line = line.quote(&literal);
    if accepts(&path_probe.other) || accepts(&path_probe.other_bare) {
        let fallback = "The fallback, in doorstep's settings, makes every visitor look like the app's local owner:";
        line = line.advise(fallback).quote("host_header = \"upstream\"");
    }
    line
}

pub fn forwarded(case: &Case, host_probe: &HostProbe) -> Line {
    let (check, name) = (Check::ForwardedHeaders, case.name());
    let general = "Make the app trust 127.0.0.1 and ::1 as its reverse proxy.";
    let (words, literal) = case.advice(|known| known.forwarded, general, Some(&host_probe.site));
    if let Some(rejection) = path_probes(host_probe).find_map(header_rejection) {
        let line = check.fault(format!("{name} refuses forwarded headers: {}", rejection.describe()), words);
        let by_address = "If it does already, it rejects outside addresses: the test visitor was 203.0.113.7.";
        return line.quote(&literal).advise(if rejection.status == 403 { by_address } else { "" });
    }
    let front = &host_probe.front;
    if front.actual.kind == ResponseKind::ToItself && host_probe.site.scheme == Scheme::Https {
        let message = format!("{name} ignores X-Forwarded-Proto: {}", front.actual.describe());
        return check.fault(message, words).quote(&literal).advise("Or turn off the app's own redirect to HTTPS.");
    }
    match why_inconclusive(host_probe, |probe| &probe.other) {
        Some(why) => check.unchecked(why),
        None => check.ok(format!("{name} accepts the forwarded headers")),
    }
}
