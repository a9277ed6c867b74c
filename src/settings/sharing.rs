//! Apps with the same `listen` share that listener.

use std::collections::HashMap;

use super::address::Listen;
use super::app::AppSettings;
use super::key::KeySpec;
use super::keys;
use super::keywords::Mode;
use super::table::KeyFault;
use crate::text::{self, Fault};

/// The entries of `listen` that serve one set of apps.
#[derive(Debug)]
pub struct ListenerSettings {
    pub listen: Vec<Listen>,
    /// Positions in `Settings::apps`, in ascending order. There is at least one.
    pub apps: Vec<usize>,
}

impl ListenerSettings {
    pub fn is_shared(&self) -> bool {
        self.apps.len() > 1
    }

    /// What logs, `status` and the metrics call a shared listener. No app's name has a colon.
    pub fn name(&self) -> String {
        text::list(&self.listen)
    }
}

/// In the order of the apps.
pub fn listeners(apps: &[AppSettings]) -> Vec<ListenerSettings> {
    let entries = apps.iter().enumerate().flat_map(|(index, app)| app.listen.iter().map(move |listen| (index, listen)));
    let mut users: HashMap<&Listen, Vec<usize>> = HashMap::new();
    entries.clone().for_each(|(index, listen)| users.entry(listen).or_default().push(index));
    let (mut listeners, mut positions) = (Vec::new(), HashMap::new());
    for (_, listen) in entries {
        let Some(mut apps) = users.remove(listen) else { continue };
        apps.dedup();
        let position = *positions.entry(apps.clone()).or_insert_with(|| {
            listeners.push(ListenerSettings { listen: Vec::new(), apps });
            listeners.len() - 1
        });
        listeners[position].listen.push(listen.clone());
    }
    listeners
}

/// Where apps share a host name, `health_path` can name only one of them. So each also answers under its own path.
pub fn place_health_paths(listener: &ListenerSettings, all: &mut [AppSettings]) {
    for &index in listener.apps.iter().filter(|_| listener.is_shared()) {
        let rules = &mut all[index].http;
        let Some(health) = &rules.health_path else { continue };
        let prefixes = rules.public_urls.iter().map(|site| &site.path).filter(|path| !path.is_empty());
        rules.more_health_paths = prefixes.map(|path| format!("{path}{health}")).collect();
    }
}

/// What keeps these apps from sharing the listener.
pub fn faults(listener: &ListenerSettings, all: &[AppSettings]) -> Vec<KeyFault> {
    let [first, second, ..] = listener.apps[..] else { return Vec::new() };
    let (listen, mut faults, mut urls) = (&listener.listen[0], Vec::new(), HashMap::new());
    for &index in &listener.apps {
        let (app, other) = (&all[index], &all[if index == first { second } else { first }]);
        let mut refuse = |key: &'static KeySpec, why: &str, remedy: &str| {
            let what = format!("{listen} is taken by app `{}` too, and `{}` {why}", other.name, app.name);
            let fault = Fault::new(what, format!("{remedy}, or give the app a port of its own"));
            faults.push(KeyFault::of_app(index, key, fault));
        };
        if app.mode == Mode::Tcp {
            refuse(&keys::MODE, "cannot share it in tcp mode", "set mode = \"http\"");
        } else if app.proxy_protocol {
            refuse(&keys::PROXY_PROTOCOL, "cannot share it with proxy_protocol", "remove this key");
        } else if app.http.public_urls.is_empty() && !app.has_bad_public_url {
            // Two apps that both lack one are most likely a port that was given twice, which is one error.
            if index != first || !other.http.public_urls.is_empty() {
                refuse(&keys::LISTEN, "has no public_url to tell them apart", "set public_url for each");
            }
        } else if let Some(key) =
            keys::in_table("tls").find(|key| app.printed.get(key.name) != other.printed.get(key.name))
        {
            refuse(key, &format!("differs in {}", key.name), "set the same tls keys for both, as in [defaults]");
        }
        for site in &app.http.public_urls {
            let earlier = *urls.entry((&site.name, &site.path)).or_insert(index);
            if earlier != index {
                let (host, path, owner) = (&site.name, &site.path, &all[earlier].name);
                let what = format!("the apps `{owner}` and `{}` both have {host}{path} on {listen}", app.name);
                let remedy = "give one of them another host name or path; a port or a scheme tells no apps apart";
                faults.extend(
                    [earlier, index].map(|app| KeyFault::of_app(app, &keys::PUBLIC_URL, Fault::new(&what, remedy))),
                );
            }
        }
    }
    faults
}
