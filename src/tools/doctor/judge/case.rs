//! The settings and facts that the checks of one app read, and the wording that they share.

use crate::control::status::AppStatus;
use crate::policy::host::Site;
use crate::policy::peers::AllowList;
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

    pub fn allow_list(&self) -> AllowList {
        self.settings.allow_list(self.app, &self.machine.allow_file_entries())
    }

    /// The running proxy's view of this app: by its name or, if it was described anew with flags, by a listener.
    pub fn status(&self) -> Option<&AppStatus> {
        let proxy = self.machine.status()?;
        let addresses = || self.facts.entries.iter().flat_map(|entry| &entry.addresses);
        let is_this = |app: &&AppStatus| {
            let is_shared = || proxy.shared_listeners.iter().any(|listener| listener.apps.contains(&app.name));
            let has_url = || self.app.http.public_urls.iter().any(|site| app.public_urls.contains(&site.to_string()));
            addresses().any(|(address, _)| app.listeners.contains(address))
                && (has_url() || !is_shared() && self.settings.siblings(self.app).next().is_none())
        };
        proxy.apps.iter().find(|app| app.name == self.app.name).or_else(|| proxy.apps.iter().find(is_this))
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

/// Makes a sentence of one of the settings' remedies.
pub fn sentence(remedy: &str) -> String {
    let mut letters = remedy.chars();
    let first = letters.next().map(|first| first.to_ascii_uppercase());
    first.into_iter().chain(letters).chain((!remedy.contains(": ")).then_some('.')).collect()
}
