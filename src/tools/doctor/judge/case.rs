//! The settings and facts that the checks of one app read.

use crate::control::status::AppStatus;
use crate::policy::host::Site;
use crate::settings::{AppSettings, Settings};
use crate::tools::doctor::facts::{AppFacts, Machine, Probe, Reachability};
use crate::tools::doctor::known_apps::{Advice, KnownApp};

pub struct Case<'a> {
    pub settings: &'a Settings,
    pub machine: &'a Machine,
    pub app: &'a AppSettings,
    pub facts: &'a AppFacts,
}

impl Case<'_> {
    pub fn probe(&self) -> Option<&Probe> {
        if let Reachability::Up(probe) = &self.facts.upstream { Some(probe) } else { None }
    }

    pub fn known(&self) -> Option<&'static KnownApp> {
        self.probe()?.known
    }

    pub fn name(&self) -> &'static str {
        self.known().map_or("the app", |known| known.name)
    }

    /// The running proxy's view of this app: by its name or, if it was described anew with flags, by a listener.
    pub fn status(&self) -> Option<&AppStatus> {
        let apps = &self.machine.status()?.apps;
        let addresses = || self.facts.entries.iter().flat_map(|entry| &entry.addresses);
        let by_listener = || apps.iter().find(|app| addresses().any(|(address, _)| app.listeners.contains(address)));
        apps.iter().find(|app| app.name == self.app.name).or_else(by_listener)
    }

    /// The app's own setting if it is known, else the general advice.
    pub fn advice(&self, pick: fn(&KnownApp) -> Advice, general: &str, site: Option<&Site>) -> (String, String) {
        let (words, literal) = self.known().map(pick).filter(|(words, _)| !words.is_empty()).unwrap_or((general, ""));
        let port = self.app.upstream.addresses().first().map_or("PORT".into(), |address| address.port().to_string());
        let site = site.filter(|_| !self.app.http.public_urls.is_empty());
        let (name, url) = site.map_or(("NAME", "URL".into()), |site| (&site.name, site.to_string()));
        let fill = |text: &str| text.replace("{port}", &port).replace("{name}", name).replace("{url}", &url);
        (fill(words), fill(literal))
    }
}
