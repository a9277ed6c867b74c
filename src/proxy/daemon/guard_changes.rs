//! What a reload that changes the logins means: work in flight that must end, and paths that have lost their guard.

use std::collections::HashMap;
use std::sync::Arc;

use tracing::info;

use crate::policy::admission::Admission;
use crate::policy::login::Proof;
use crate::policy::path::is_under;
use crate::policy::refusal::Refusal;
use crate::policy::router::Router;
use crate::proxy::snapshot::App;
use crate::settings::{AppSettings, Fault, ListenerSettings, Login, Settings};
use crate::text;

/// A shared listener's choice of app.
struct Routes {
    router: Router,
    apps: Vec<Arc<AppSettings>>,
}

impl Routes {
    /// `None` unless one of the listener's apps is guarded against another.
    fn new(settings: &Settings, listener: &ListenerSettings) -> Option<Self> {
        (listener.is_shared() && settings.apps_of(listener).any(is_guarded)).then(|| Self {
            router: Router::new(settings.apps_of(listener).map(|app| &app.http)),
            apps: listener.apps.iter().map(|&index| settings.apps[index].clone()).collect(),
        })
    }

    /// Whether the request would now go to a guarded app other than `name`.
    fn leads_to_other_guard(&self, work: &Admission, name: &str) -> bool {
        match self.router.choose(work.host(), work.path()) {
            Ok(index) => self.apps[index].name != name && is_guarded(&self.apps[index]),
            Err(refusal) => refusal == Refusal::AmbiguousPath,
        }
    }
}

fn is_guarded(app: &AppSettings) -> bool {
    let has_middleware = !app.cluster.middleware.is_empty() && app.login != Some(Login::Nobody);
    app.auth.is_some() || app.login == Some(Login::Traefik) || has_middleware
}

/// Cuts the requests and tunnels that the new settings would not have admitted. All others go on.
pub fn review_requests(old: &Settings, new: &Settings, apps: &[Arc<App>]) {
    let mut routes = vec![Vec::new(); apps.len()];
    for listener in &new.listeners {
        let Some(own) = Routes::new(new, listener).map(Arc::new) else { continue };
        listener.apps.iter().for_each(|&index| routes[index].push(own.clone()));
    }
    let old: HashMap<_, _> = old.apps.iter().map(|app| (&app.name, app.auth.as_ref())).collect();
    for (app, routes) in apps.iter().zip(routes) {
        let settings = app.settings.clone();
        let logins = old.get(&app.name).copied().flatten().zip(settings.auth.as_ref());
        let had_login = logins.is_some();
        let has_same_service = logins.is_some_and(|(old, new)| {
            old.forward.as_ref().map(|service| &service.url) == new.forward.as_ref().map(|service| &service.url)
        });
        let may_go_on = move |work: &Admission| {
            let is_still_logged_in = match work.proof {
                None | Some(Proof::OpenPath) => false,
                Some(Proof::Service) => has_same_service,
                // The users and tokens files decide.
                Some(_) => had_login,
            };
            settings.auth.as_ref().is_none_or(|auth| is_still_logged_in || work.is_open_under(&auth.rules))
                && work.keeps_to(&settings.http)
                && !routes.iter().any(|routes| routes.leads_to_other_guard(work, &settings.name))
        };
        let cut = app.requests.review(app.settings.clone(), Box::new(may_go_on));
        if cut > 0 {
            info!(app = app.name(), "cut {} that the new settings do not admit", count_work(cut));
        }
    }
}

pub fn count_work(count: usize) -> String {
    format!("{count} {}", if count == 1 { "request or tunnel" } else { "requests and tunnels" })
}

/// What the old settings kept behind doorstep's login, and the new ones let anyone reach.
pub fn lost_logins(old: &Settings, new: &Settings) -> Vec<Fault> {
    let by_name: HashMap<_, _> = new.apps.iter().map(|app| (&app.name, app)).collect();
    let mut without_login: HashMap<_, Vec<_>> = HashMap::new();
    for app in new.apps.iter().filter(|app| app.auth.is_none()) {
        app.http.public_urls.iter().for_each(|site| without_login.entry(&site.name).or_default().push(app));
    }
    let mut losses = Vec::new();
    for (app, auth) in old.apps.iter().filter_map(|app| Some((app, app.auth.as_ref()?))) {
        let name = &app.name;
        match by_name.get(name).map(|next| (next, &next.auth)) {
            Some((_, None)) => losses.push(format!("`{name}` no longer asks for a login")),
            Some((next, Some(next_auth))) => {
                let lists = [(&auth.open_paths, &next_auth.open_paths), (&app.open_upgrades, &next.open_upgrades)];
                for ((before, after), work) in lists.into_iter().zip(["requests", "upgrades"]) {
                    let is_new = |path: &&String| !before.iter().any(|open| is_under(path, open));
                    let opened = text::list(after.iter().filter(is_new));
                    let loss = format!("`{name}` no longer asks for a login for {work} under {opened}");
                    losses.extend((!opened.is_empty()).then_some(loss));
                }
            }
            None => losses.extend(app.http.public_urls.iter().find_map(|site| {
                let heir = without_login.get(&site.name)?.iter().find(|other| {
                    let mut sites = other.http.public_urls.iter().filter(|own| own.name == site.name);
                    sites.any(|own| other.published_paths(own).iter().any(|path| is_under(&site.path, path)))
                })?;
                Some(format!("`{name}` is gone, so {site} falls to `{}`, which asks for no login", heir.name))
            })),
        }
    }
    losses.into_iter().map(|what| Fault::new(what, "if that is not meant, undo the change and reload")).collect()
}
