//! `doorstep status`.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::time::{Duration, UNIX_EPOCH};

use super::output::{self, CommandError, Exit, Palette};
use super::running::ControlArgs;
use crate::control::agent::AgentStatus;
use crate::control::client as control;
use crate::control::status::{AppStatus, AuthStatus, ClientCertificate, Counts, LastVisit, RefusedPeer, Status};
use crate::text::{self, printable, rough_duration};

/// With more apps than this, each gets one line.
const MAX_APPS_IN_FULL: usize = 2;
const MAX_VISITS_SHOWN: usize = 12;
const LABEL_WIDTH: usize = 14;
const VALUE_WIDTH: usize = 80 - 2 - LABEL_WIDTH;

pub fn run(args: ControlArgs) -> Result<Exit, CommandError> {
    let mut status = args.ask(control::status)?;
    if let Some(wanted) = &args.settings.sources.app {
        let names = text::list(status.apps.iter().map(|app| &app.name));
        status.apps.retain(|app| app.name == *wanted);
        status.shared_listeners.retain(|listener| listener.apps.contains(wanted));
        if status.apps.is_empty() {
            return Err(CommandError::usage(format!("the proxy has no app named `{wanted}`; pick one of: {names}")));
        }
    }
    if args.json { output::print_report(true, &[], &status) } else { output::print(&render(&status)) }
        .map(|()| Exit::Success)
}

struct StatusPage {
    text: String,
    palette: Palette,
    /// Each with its label, for the overview.
    problems: Vec<(&'static str, String)>,
}

impl StatusPage {
    fn new(palette: Palette) -> Self {
        Self { text: String::new(), palette, problems: Vec::new() }
    }

    fn row(&mut self, label: &str, value: &str) {
        self.text += &format!("  {label:<LABEL_WIDTH$}{}\n", printable(value));
    }

    fn problem(&mut self, label: &'static str, value: &str) {
        for line in value.lines() {
            self.problems.push((label, line.to_owned()));
            self.text += &format!("  {label:<LABEL_WIDTH$}{}\n", self.palette.bad(&printable(line)));
        }
    }

    /// Adds the items after commas, on as many rows as they need.
    fn list(&mut self, mut label: &str, items: impl Iterator<Item = String>) {
        let mut row = String::new();
        for item in items {
            if !row.is_empty() && row.chars().count() + item.chars().count() + 3 > VALUE_WIDTH {
                self.row(std::mem::take(&mut label), &(std::mem::take(&mut row) + ","));
            }
            row.extend([if row.is_empty() { "" } else { ", " }, &item]);
        }
        if !row.is_empty() {
            self.row(label, &row);
        }
    }

    /// Adds a row of the counts that are above zero, if there are any.
    fn counts(&mut self, label: &str, counts: &BTreeMap<String, u64>) {
        let counted = text::list(
            counts.iter().filter(|(_, n)| **n > 0).map(|(reason, n)| format!("{}: {n}", reason.replace('_', " "))),
        );
        if !counted.is_empty() {
            self.row(label, &counted);
        }
    }
}

fn render(status: &Status) -> String {
    let palette = Palette::stdout();
    let title = palette.heading(&format!("doorstep {}", printable(&status.version)));
    let mut page = StatusPage::new(palette);
    page.text = format!("{title}, pid {}, up {}\n", status.pid, rough_duration(status.uptime_seconds));
    page.row("settings", status.config.as_deref().unwrap_or("from flags and variables"));
    if !status.changed_keys.is_empty() {
        page.problem("not applied", &format!("changes to {}", text::list(&status.changed_keys)));
    }
    if let Some(problem) = &status.config_problem {
        page.problem("now invalid", problem);
    }
    let budget = &status.budget;
    let [resident, most, used, limit] =
        [budget.resident_memory, budget.max_memory, budget.memory_used, budget.memory_limit].map(text::size);
    page.row("memory", &format!("{resident} resident, of at most {most}"));
    let descriptors = format!("{} of {} descriptors", budget.descriptors_used, budget.descriptor_limit);
    page.row("budget", &format!("{used} of {limit} and {descriptors} in use"));
    page.row("reloads", &format!("{} succeeded, {} failed", status.reloads.succeeded, status.reloads.failed));
    page.problem("last reload", status.reloads.last_error.as_deref().unwrap_or_default());
    if let Some(file) = &status.allow_file {
        page.row("allow_file", &format!("{}, {} in effect", file.path, text::counted(file.entries, "network")));
        page.problem("", file.problem.as_deref().unwrap_or_default());
    }
    status.agent.iter().for_each(|agent| render_agent(&mut page, agent));
    if !status.metrics_listeners.is_empty() {
        page.row("metrics", &text::list(&status.metrics_listeners));
    }
    render_logins(&mut page, status);
    if status.apps.len() > MAX_APPS_IN_FULL {
        render_overview(&mut page, status);
    } else {
        render_in_full(&mut page, status);
    }
    if status.apps.iter().any(needs_doctor)
        || status.agent.as_ref().is_some_and(|agent| !agent.problems.is_empty())
        || status.shared_listeners.iter().any(|listener| !listener.refused_peers.is_empty())
    {
        page.text += "\n`doorstep doctor` says what to do about this.\n";
    }
    page.text
}

fn render_logins(page: &mut StatusPage, Status { logins, apps, .. }: &Status) {
    let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    let files = apps.iter().flat_map(|app| &app.auth).flat_map(|auth| auth.users_file.iter().chain(&auth.tokens_file));
    let in_use: HashSet<_> = files.map(|file| &file.path).collect();
    for (label, files) in [("user visits", &logins.users), ("token visits", &logins.tokens)] {
        let mut visits: Vec<_> =
            files.iter().filter(|(path, _)| in_use.contains(path)).flat_map(|(_, all)| all).collect();
        visits.sort_by_key(|visit| std::cmp::Reverse(visit.last_visit));
        let describe = |LastVisit { name, last_visit }: &&LastVisit| match last_visit {
            Some(time) => format!("{name} {} ago", rough_duration(now.saturating_sub(*time))),
            None => format!("{name} no visit yet"),
        };
        let more = visits.len().checked_sub(MAX_VISITS_SHOWN + 1).map(|more| format!("{} more in --json", more + 1));
        page.list(label, visits.iter().take(MAX_VISITS_SHOWN).map(describe).chain(more));
    }
    page.problem("sessions", logins.state_problem.as_deref().unwrap_or_default());
}

/// One line for each app, and then each problem once.
fn render_overview(page: &mut StatusPage, status: &Status) {
    let width = status.apps.iter().map(|app| app.name.len()).max().unwrap_or(0).max(3);
    let line = |[name, state, login, requests, refused, errors, tunnels]: [&str; 7]| {
        format!("{name:<width$}  {state:<7}  {login:<9}  {requests:>9}  {refused:>8}  {errors:>7}  {tunnels:>7}")
    };
    let heading = line(["app", "state", "login", "requests", "refused", "errors", "tunnels"]);
    page.text += &format!("\n{}\n", page.palette.heading(&heading));
    let mut problems: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for app in &status.apps {
        let state = if app.upstream_up {
            "up"
        } else if app.upstream_untried {
            "untried"
        } else {
            "DOWN"
        };
        let login = match &app.auth {
            None => "-",
            Some(auth) if auth.forward.is_some() => "forward",
            Some(auth) if auth.users_file.is_some() => "passwords",
            Some(_) => "tokens",
        };
        let Counts { requests, requests_refused, upstream_errors, tunnels_open, .. } = &app.counts;
        let [requests, refused, errors] =
            [requests, requests_refused, upstream_errors].map(|it| it.values().sum::<u64>().to_string());
        page.text +=
            &printable(&line([&app.name, state, login, &requests, &refused, &errors, &tunnels_open.to_string()]));
        page.text += "\n";
        let mut details = StatusPage::new(page.palette);
        render_app(&mut details, app, true);
        details.problems.into_iter().for_each(|problem| problems.entry(problem).or_default().push(&app.name));
    }
    for ((label, problem), names) in problems {
        let label = if label.trim().is_empty() { "problem" } else { label.trim() };
        page.problem(label, &format!("{problem} ({})", text::shorten(&text::list(names), 60)));
    }
    let listeners = status.shared_listeners.iter().map(|listener| &listener.refused_peers);
    let peers = status.apps.iter().map(|app| &app.refused_peers).chain(listeners).flatten();
    let peers: BTreeSet<_> = peers.map(|peer| peer.address.to_string()).collect();
    page.list("not allowed", peers.into_iter().take(10));
    page.text += "`doorstep status --app NAME` has the details of one app.\n";
}

fn render_in_full(page: &mut StatusPage, status: &Status) {
    for listener in &status.shared_listeners {
        page.text += &format!(
            "\n{} (shared by {} apps)\n",
            page.palette.heading(&printable(&listener.name)),
            listener.apps.len()
        );
        render_connections(page, &listener.counts);
        page.counts("shed", &listener.share.shed);
        page.counts("for no app", &listener.counts.requests_refused);
        render_refused_peers(page, &listener.refused_peers);
    }
    let sharing: HashSet<_> = status.shared_listeners.iter().flat_map(|listener| &listener.apps).collect();
    for app in &status.apps {
        page.text += &format!("\n{} ({})\n", page.palette.heading(&printable(&app.name)), printable(&app.mode));
        render_app(page, app, sharing.contains(&app.name));
    }
}

fn render_agent(page: &mut StatusPage, agent: &AgentStatus) {
    if agent.problems.is_empty() {
        page.row("agent", if agent.is_healthy { "up to date with the cluster" } else { "waiting for the API server" });
    }
    page.problem("agent", &agent.problems.join("\n"));
    agent.token_expires.iter().for_each(|&expires| page.row("  its token", &expiry(expires)));
    agent.rotation.iter().for_each(|step| page.row("  rotation", step));
}

fn render_app(page: &mut StatusPage, app: &AppStatus, is_sharing: bool) {
    if is_sharing {
        page.row("serving", &text::list(&app.public_urls));
    }
    if !app.listeners.is_empty() {
        page.row("listening", &text::list(&app.listeners));
    }
    page.problem("not listening", &app.waiting.join("\n"));
    if let Some(missing) = app.missing_address() {
        page.problem("address", &missing.describe_missing());
    }
    match &app.upstream_error {
        None => page.row("app", &format!("{} is up", app.upstream)),
        Some(why) if app.upstream_untried => page.problem("app", &format!("{} was not tried: {why}", app.upstream)),
        Some(why) => page.problem("app", &format!("{} is down: {why}", app.upstream)),
    }
    if let Some(tls) = &app.upstream_tls {
        let rule = match tls.verification.as_str() {
            "none" => "any certificate is accepted".into(),
            key => format!("its certificate must match upstream_tls.{key}"),
        };
        page.row("  TLS", &rule);
        page.problem("", tls.problem.as_deref().unwrap_or_default());
    }
    page.problem("  its page", app.unavailable_page_problem.as_deref().unwrap_or_default());
    app.auth.iter().for_each(|auth| render_auth(page, auth));
    if let Some(tls) = &app.tls {
        page.row("certificate", &expiry(tls.certificate_expires));
        if let Some(expires) = tls.client_ca_expires {
            page.row("client CA", &expiry(expires));
            render_client_certificate(page, tls.client_certificate.as_ref());
        }
        page.problem("", tls.problem.as_deref().unwrap_or_default());
    }
    let counts = &app.counts;
    if !is_sharing || counts.connections_accepted > 0 {
        render_connections(page, counts);
    } else if counts.tunnels_open > 0 {
        page.row("tunnels", &format!("{} open", counts.tunnels_open));
    }
    if app.share.descriptors > 0 {
        page.row(
            "share",
            &format!("{} and {}", text::size(app.share.memory), text::counted(app.share.descriptors, "descriptor")),
        );
    }
    if app.share.queued > 0 {
        page.row("queued", &text::counted(app.share.queued, "request"));
    }
    page.counts("shed", &app.share.shed);
    page.counts("requests", &counts.requests);
    page.counts("  refused", &counts.requests_refused);
    page.counts("app errors", &counts.upstream_errors);
    page.row(
        "traffic",
        &format!("{} received, {} sent", text::size(counts.bytes_received), text::size(counts.bytes_sent)),
    );
    if !app.recent_clients.is_empty() {
        page.row("visitors", &text::list(app.recent_clients.iter().map(|client| client.address)));
    }
    render_refused_peers(page, &app.refused_peers);
}

fn render_client_certificate(page: &mut StatusPage, shown: Option<&ClientCertificate>) {
    let Some(shown) = shown else { return page.row("client cert", "none has been shown since the start") };
    let text = format!("{}; shown by {}, {} ago", expiry(shown.expires), shown.peer, rough_duration(shown.seconds_ago));
    if shown.needs_renewal { page.problem("client cert", &text) } else { page.row("client cert", &text) }
}

fn needs_doctor(app: &AppStatus) -> bool {
    let client_certificate = app.tls.as_ref().and_then(|tls| tls.client_certificate.as_ref());
    !app.upstream_up
        || !app.waiting.is_empty()
        || !app.refused_peers.is_empty()
        || app.missing_address().is_some()
        || client_certificate.is_some_and(|shown| shown.needs_renewal)
}

fn render_connections(page: &mut StatusPage, counts: &Counts) {
    let (open, tunnels, accepted) = (counts.connections_open, counts.tunnels_open, counts.connections_accepted);
    page.row("connections", &format!("{open} open ({tunnels} of them tunnels), {accepted} accepted"));
    page.counts("  refused", &counts.connections_refused);
}

fn render_refused_peers(page: &mut StatusPage, peers: &[RefusedPeer]) {
    for (index, peer) in peers.iter().take(10).enumerate() {
        let times = if peer.count == 1 { "once".into() } else { format!("{} times", peer.count) };
        let label = if index == 0 { "not allowed" } else { "" };
        page.row(label, &format!("{}, {times}, last {} ago", peer.address, rough_duration(peer.seconds_ago)));
    }
}

fn render_auth(page: &mut StatusPage, auth: &AuthStatus) {
    for (label, file) in [("users", &auth.users_file), ("tokens", &auth.tokens_file)] {
        let Some(file) = file else { continue };
        page.row(label, &format!("{}, {} in effect", file.path, file.entries));
        page.problem("", file.problem.as_deref().unwrap_or_default());
    }
    if let Some(users) = &auth.users {
        page.list("may enter", users.iter().cloned().chain(users.is_empty().then(|| "nobody".into())));
    }
    if let Some(url) = &auth.forward {
        page.row("forward auth", url);
        auth.forward_error.iter().for_each(|why| page.problem("", &format!("the latest request failed: {why}")));
    }
    if !auth.open_paths.is_empty() {
        page.row("open paths", &text::list(&auth.open_paths));
    }
    page.counts("admitted by", &auth.admitted);
}

fn expiry(seconds: u64) -> String {
    let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    let date = text::date(UNIX_EPOCH + Duration::from_secs(seconds));
    if seconds > now {
        format!("expires in {}, on {date}", rough_duration(seconds - now))
    } else {
        format!("EXPIRED on {date}")
    }
}
