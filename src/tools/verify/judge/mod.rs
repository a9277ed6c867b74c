//! Turns facts into the lines of the report. Nothing here reads a socket, a file or the clock.

mod anonymous;
mod arrival;
mod case;
mod failover;
mod front;
mod missed;
mod remote;

use std::time::SystemTime;

pub use self::case::Case;
use super::facts::{Observation, Reached, Requests, Traffic, Visit};
use super::report::{Line, Link, Report};
use crate::settings::Mode;
use crate::text;
use crate::tools::report::Grade;

pub fn reports(case: &Case, visits: &[Visit], now: SystemTime) -> Vec<Report> {
    let mut reports: Vec<_> = visits.iter().map(|visit| of_visit(case, visit)).collect();
    if reports.is_empty() {
        reports.push(Report { lines: vec![without_url(case)], ..Report::default() });
    }
    for report in &mut reports {
        report.app.clone_from(&case.app.name);
        report.lines.splice(..0, stale_settings(case).into_iter().chain(front::pi_certificate(case, now)));
        report.lines.sort_by_key(|line| line.id as u8);
        report.lines.iter_mut().for_each(|line| line.app = Some(case.app.name.clone()));
        report.proven &= report.lines.iter().all(|line| line.result != Grade::Fault);
    }
    reports
}

fn without_url(case: &Case) -> Line {
    let line = Link::Settings.line(Grade::Unchecked, "the app has no public_url, so nothing was tried");
    match case.app.mode {
        Mode::Http => line.advise("Set public_url to the URL that users type."),
        Mode::Tcp => line
            .advise("Name Traefik's entry point for it:")
            .quote(&format!("{} --via ADDRESS:PORT", case.command("verify"))),
    }
}

/// The other lines judge the running proxy by the settings that this command has read.
fn stale_settings(case: &Case) -> Option<Line> {
    let Some(status) = case.status else {
        return Some(
            Link::Settings.line(Grade::Note, "this is not running on the Pi, so it sees only what a visitor sees"),
        );
    };
    let prefix = format!("apps.{}.", case.app.name);
    let is_relevant = |key: &&String| key.starts_with(&prefix) || !key.starts_with("apps.");
    let changed = text::list(status.changed_keys.iter().filter(is_relevant));
    let line = match case.running {
        None => Link::Settings.line(Grade::Fault, "the running proxy does not serve this app"),
        Some(_) if changed.is_empty() => return None,
        Some(_) => Link::Settings.line(Grade::Note, format!("the running proxy still has the old {changed}")),
    };
    Some(line.advise("Have it read its settings again:").quote(&case.reload_command()))
}

fn of_visit(case: &Case, visit: &Visit) -> Report {
    let mut report = Report { url: visit.site.as_ref().map(ToString::to_string), ..Report::default() };
    report.lines = front::lines(visit);
    match &visit.reach {
        Some(Ok(reached @ Reached { traffic: Traffic::Http(requests), .. })) => {
            add_requests(&mut report, case, reached, requests);
        }
        Some(Ok(Reached { ends, traffic: Traffic::Tcp(Some(change)), .. })) => {
            report.lines.extend(missed::of_tcp_app(case, ends.remote, change));
        }
        Some(Ok(Reached { ends, traffic: Traffic::Tcp(None), .. })) => {
            report.lines.push(Link::Traefik.line(Grade::Note, format!("{} accepts connections", ends.remote)));
        }
        _ => {}
    }
    // Each link that no line covers lies behind the one that failed.
    let of_http = [Link::ClientAddress, Link::MutualTls, Link::AnonymousAccess];
    let links = [Link::Traefik, Link::ThisPi, Link::App].into_iter();
    for link in links.chain(of_http.into_iter().filter(|_| case.app.mode == Mode::Http)) {
        if report.lines.iter().all(|line| line.id != link) {
            let why = if case.status.is_some() { "since no request got that far" } else { "away from the Pi" };
            report.lines.push(link.line(Grade::Unchecked, format!("unproven, {why}")));
        }
    }
    report
}

fn add_requests(report: &mut Report, case: &Case, reached: &Reached, requests: &Requests) {
    let furthest = requests.furthest();
    let mut anonymous = anonymous::judge(case, requests);
    match &furthest.observation {
        Observation::Arrived(arrival) => {
            report.lines.extend(arrival::lines(case, &reached.ends, requests, arrival));
            (report.peer, report.client, report.hop) = (Some(arrival.peer), Some(arrival.client), Some(arrival.hop));
            let is_shown = |link| report.lines.iter().any(|line| line.id == link && line.result < Grade::Unchecked);
            report.proven = [Link::Traefik, Link::ThisPi, Link::App].into_iter().all(is_shown);
        }
        Observation::Missed(change) if !case.is_on_standby => {
            report.lines.extend(missed::lines(case, reached.ends.remote, requests, change));
        }
        Observation::Missed(_) | Observation::Unobserved => {
            report.lines.extend(remote::lines(case, reached.ends.remote, requests));
            anonymous = remote::anonymous(case, &requests.anonymous);
            if case.is_on_standby && case.status.is_some() {
                report.lines.retain(|line| line.id != Link::ThisPi || line.result.is_finding());
                report.lines.push(failover::waiting(case));
            }
        }
    }
    report.lines.extend(requests.probes.iter().flat_map(|probes| failover::lines(case, probes)));
    report.status = requests.anonymous.status();
    if let Some((stopped_by, line)) = anonymous {
        report.stopped_by = stopped_by;
        report.lines.push(line);
    }
}
