//! From facts to lines. Nothing here reads a socket, a file or the clock.

mod exposure;
mod listen;
mod login;
mod machine;
mod peers;
mod rebuffs;
mod tls;
mod upstream;

use super::facts::{AppFacts, Machine, Probe, Reach};
use super::known::{Advice, Known};
use super::line::{Check, Line};
use crate::control::status::AppStatus;
use crate::policy::host::Site;
use crate::settings::{AppSettings, Mode, Settings};

pub fn all(settings: &Settings, machine: &Machine, apps: &[AppFacts]) -> Vec<Line> {
    let mut lines = machine::lines(settings, machine, apps);
    lines.extend(machine.metrics.iter().flat_map(|entry| listen::lines(entry, machine, None)));
    for (app, facts) in settings.apps.iter().zip(apps) {
        let case = Case { settings, machine, app, facts };
        lines.extend(case.lines().into_iter().map(|line| Line { app: Some(app.name.clone()), ..line }));
    }
    lines
}

/// Everything that bears on one app.
struct Case<'a> {
    settings: &'a Settings,
    machine: &'a Machine,
    app: &'a AppSettings,
    facts: &'a AppFacts,
}

impl Case<'_> {
    fn lines(&self) -> Vec<Line> {
        let of_entry = |entry| listen::lines(entry, self.machine, Some(self));
        let mut lines: Vec<_> = self.facts.entries.iter().flat_map(of_entry).collect();
        lines.push(upstream::up(self));
        if !matches!(self.facts.upstream, Reach::BuiltIn) {
            lines.push(exposure::line(self));
            if self.app.mode == Mode::Tcp {
                lines.push(upstream::tcp_mode(self));
            } else {
                lines.push(upstream::protocol(self));
                lines.extend(self.http_lines());
            }
        }
        lines.extend(login::pass_headers(self.app));
        lines.extend(tls::lines(self));
        lines.extend(peers::lines(self));
        lines
    }

    fn http_lines(&self) -> Vec<Line> {
        let surveys = self.probe().map_or(&[][..], |probe| &probe.surveys);
        if surveys.is_empty() {
            let checks = [Check::PublicHost, Check::ForwardedHeaders, Check::AnonymousAccess];
            return checks.map(|check| check.unchecked("needs an app that answers HTTP")).into();
        }
        let worst = |judge: fn(&Self, _) -> Line| surveys.iter().rev().map(|s| judge(self, s)).max_by_key(|l| l.result);
        let mut lines: Vec<_> = surveys.iter().map(|survey| rebuffs::host(self, survey)).collect();
        lines.dedup();
        lines.extend(worst(rebuffs::forwarded));
        lines.extend(worst(login::anonymous));
        lines
    }

    fn probe(&self) -> Option<&Probe> {
        if let Reach::Up(probe) = &self.facts.upstream { Some(probe) } else { None }
    }

    fn known(&self) -> Option<&'static Known> {
        self.probe()?.known
    }

    fn name(&self) -> &'static str {
        self.known().map_or("the app", |known| known.name)
    }

    /// The running proxy's view of this app: by its name or, if it was described anew with flags, by a listener.
    fn status(&self) -> Option<&AppStatus> {
        let apps = &self.machine.status()?.apps;
        let addresses = || self.facts.entries.iter().flat_map(|entry| &entry.addresses);
        let by_listener = || apps.iter().find(|app| addresses().any(|(address, _)| app.listeners.contains(address)));
        apps.iter().find(|app| app.name == self.app.name).or_else(by_listener)
    }

    /// The app's own setting if it is known, else the general advice.
    fn advice(&self, pick: fn(&Known) -> Advice, general: &str, site: Option<&Site>) -> (String, String) {
        let (words, literal) = self.known().map(pick).filter(|(words, _)| !words.is_empty()).unwrap_or((general, ""));
        let port = self.app.upstream.addresses().first().map_or("PORT".into(), |address| address.port().to_string());
        let site = site.filter(|_| !self.app.http.public_urls.is_empty());
        let (name, url) = site.map_or(("NAME", "URL".into()), |site| (&site.name, site.to_string()));
        let fill = |text: &str| text.replace("{port}", &port).replace("{name}", name).replace("{url}", &url);
        (fill(words), fill(literal))
    }
}

/// Makes a sentence of one of the settings' remedies.
fn sentence(remedy: &str) -> String {
    let mut letters = remedy.chars();
    let first = letters.next().map(|first| first.to_ascii_uppercase());
    first.into_iter().chain(letters).chain((!remedy.contains(": ")).then_some('.')).collect()
}

/// Such as `1 request` or `2 requests`.
fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
