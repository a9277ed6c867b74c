//! The checks, which turn facts into the lines of the report. Nothing here reads a socket, a file or the clock.

mod auth;
mod case;
mod cluster_address;
mod evidence;
mod exposure;
mod listen;
mod login;
mod machine;
mod peers;
mod rejections;
mod tls;
mod upstream;
mod upstream_tls;

use std::collections::HashSet;

use self::case::Case;
use super::facts::{AppFacts, HostProbe, Machine, Reachability, Socket};
use super::line::{Check, Line};
use crate::settings::{Listen, ListenerSettings, Mode, Settings};

pub fn all(settings: &Settings, machine: &Machine, apps: &[AppFacts]) -> Vec<Line> {
    let mut lines = machine::lines(settings, machine, apps);
    lines.extend(machine.metrics.iter().flat_map(|entry| listen::lines(entry, machine, None)));
    let cases: Vec<_> =
        settings.apps.iter().zip(apps).map(|(app, facts)| Case { settings, machine, app, facts }).collect();
    let under =
        |name: String, lines: Vec<Line>| lines.into_iter().map(move |line| Line { app: Some(name.clone()), ..line });
    let shared = || settings.listeners.iter().filter(|listener| listener.is_shared());
    lines.extend(shared().flat_map(|listener| under(listener.name(), shared_listener_lines(listener, &cases))));
    let shared = shared().flat_map(|listener| &listener.listen).collect();
    lines.extend(cases.iter().flat_map(|case| under(case.app.name.clone(), app_lines(case, &shared))));
    lines
}

/// The entries of `listen` in `shared` have had their checks already.
fn app_lines(case: &Case, shared: &HashSet<&Listen>) -> Vec<Line> {
    let own: Vec<_> = case.facts.entries.iter().filter(|entry| !shared.contains(&entry.listen)).collect();
    let mut lines: Vec<_> = own.iter().flat_map(|entry| listen::lines(entry, case.machine, Some(case))).collect();
    lines.extend(cluster_address::line(case).filter(|_| !own.is_empty()));
    lines.push(upstream::up(case));
    if !matches!(case.facts.upstream, Reachability::BuiltIn) {
        lines.push(exposure::line(case));
        if case.app.mode == Mode::Tcp {
            lines.extend([upstream::tcp_mode(case), login::of_tcp_app(case)]);
        } else {
            lines.push(upstream::protocol(case));
            lines.extend(upstream_tls::certificate(case));
            lines.extend(http_lines(case));
        }
    }
    lines.extend(auth::lines(case));
    lines.extend(login::pass_headers(case.app));
    let shares_none = own.len() == case.facts.entries.len();
    if shares_none {
        lines.extend(tls::lines(case));
    }
    lines.push(peers::allow_list(case));
    lines.extend(if own.is_empty() { peers::of_sharing_app(case) } else { peers::of_app(case, shares_none) });
    lines
}

fn http_lines(case: &Case) -> Vec<Line> {
    let host_probes = case.probe().map_or(&[][..], |probe| &probe.host_probes);
    if host_probes.is_empty() {
        let why = "needs an app that answers HTTP";
        return vec![
            Check::PublicHost.unchecked(why),
            Check::ForwardedHeaders.unchecked(why),
            login::untried(case, why),
        ];
    }
    let worst = |judge: fn(&Case, &HostProbe) -> Line| {
        host_probes.iter().rev().map(|s| judge(case, s)).max_by_key(|l| l.result)
    };
    let mut lines: Vec<_> = host_probes.iter().map(|host_probe| rejections::host(case, host_probe)).collect();
    lines.dedup();
    lines.extend(worst(rejections::forwarded));
    lines.extend(worst(login::of_http_app));
    lines
}

/// The checks that are made once for all apps on a listener. `cases` are in the order of the settings.
fn shared_listener_lines(listener: &ListenerSettings, cases: &[Case]) -> Vec<Line> {
    let cases: Vec<_> = listener.apps.iter().map(|&index| &cases[index]).collect();
    // The apps have the same addresses and TLS files, so any that the running proxy knows represents all.
    let representative = cases.iter().find(|case| case.status().is_some()).unwrap_or(&cases[0]);
    let mut lines = Vec::new();
    for entry in representative.facts.entries.iter().filter(|entry| listener.listen.contains(&entry.listen)) {
        let overlaps = |socket: &&Socket| entry.addresses.iter().any(|(address, _)| socket.overlaps(*address));
        let in_the_way: Vec<_> = representative.machine.sockets().filter(overlaps).collect();
        let holder = cases.iter().find(|case| in_the_way.iter().any(|socket| socket.serves(&case.app.upstream)));
        lines.extend(listen::lines(entry, representative.machine, Some(holder.unwrap_or(representative))));
    }
    // Each app may have a `cluster.address` of its own.
    let mut stated = HashSet::new();
    let distinct = [representative].into_iter().chain(&cases).filter(|case| stated.insert(case.app.cluster.address));
    lines.extend(distinct.filter_map(|case| cluster_address::line(case)));
    lines.extend(tls::lines(representative));
    lines.extend(peers::of_shared_listener(listener, &cases));
    lines
}
