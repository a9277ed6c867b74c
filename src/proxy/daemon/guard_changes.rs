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
use crate::settings::{AppSettings, AuthSettings, Fault, ListenerSettings, Login, Settings, newly_unguarded_paths};
use crate::text;

const UNTIL_APPLIED: &str = "so anyone can reach it unless its route with Traefik's login is applied already";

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
        settings.describe_confinement().inspect(|how| info!(app = app.name(), "{how}"));
        let logins = old.get(&app.name).copied().flatten().zip(settings.auth.as_ref());
        let is_same = |part: fn(&AuthSettings, &AuthSettings) -> bool| logins.is_some_and(|(old, new)| part(old, new));
        let has_same_users = is_same(|old, new| old.users_file == new.users_file);
        let has_same_tokens = is_same(|old, new| old.tokens_file == new.tokens_file);
        let has_same_service =
            is_same(|old, new| old.forward.as_ref().map(|it| &it.url) == new.forward.as_ref().map(|it| &it.url));
        let may_continue = move |work: &Admission| {
            let is_still_logged_in = |auth: &AuthSettings| match (work.proof, &work.identity) {
                (Some(Proof::Service), _) => has_same_service,
                (Some(Proof::Token), _) => has_same_tokens,
                (_, Some(user)) => has_same_users && auth.rules.lets_in(user.account()),
                (_, None) => false,
            };
            settings
                .auth
                .as_ref()
                .is_none_or(|auth| is_still_logged_in(auth) || work.is_open_under(&auth.rules, &settings.http))
                && work.keeps_to(&settings.http)
                && !routes.iter().any(|routes| routes.leads_to_other_guard(work, &settings.name))
        };
        let cut = app.requests.review(app.settings.clone(), Box::new(may_continue));
        if cut > 0 {
            info!(app = app.name(), "cut {} that the new settings do not admit", count_work(cut));
        }
    }
}

pub fn count_work(count: usize) -> String {
    format!("{count} {}", if count == 1 { "request or tunnel" } else { "requests and tunnels" })
}

/// What the old settings kept behind a login, and the new ones let anyone reach.
pub fn lost_logins(old: &Settings, new: &Settings) -> Vec<Fault> {
    let by_name: HashMap<_, _> = new.apps.iter().map(|app| (&app.name, app)).collect();
    let new_paths: HashMap<_, _> = new.apps.iter().flat_map(|app| published(app).map(move |url| (url, app))).collect();
    let owner = |host, path: &'_ str| {
        let mut prefixes = std::iter::successors(Some(path), |path| Some(path.rsplit_once('/')?.0));
        prefixes.find_map(|prefix| new_paths.get(&(host, prefix.to_owned())))
    };
    let mut losses = Vec::new();
    for app in old.apps.iter().filter(|app| app.auth.is_some() || app.login == Some(Login::Traefik)) {
        let name = &app.name;
        match (&app.auth, by_name.get(name).map(|next| (next, &next.auth))) {
            (Some(_), Some((next, None))) if is_guarded(next) => {
                losses.push(format!("`{name}` no longer asks for a login, {UNTIL_APPLIED}"));
            }
            (Some(_), Some((_, None))) => losses.push(format!("`{name}` no longer asks for a login")),
            (Some(auth), Some((next, Some(next_auth)))) => {
                let lists = [(&auth.open_paths, &next_auth.open_paths), (&app.open_upgrades, &next.open_upgrades)];
                if auth.rules.users.is_some() && next_auth.rules.users.is_none() && next_auth.users_file.is_some() {
                    losses.push(format!("`{name}` now lets in everyone in its users file"));
                }
                for ((before, after), work) in lists.into_iter().zip(["requests", "upgrades"]) {
                    let is_new = |path: &&String| !before.iter().any(|open| is_under(path, open));
                    let opened = text::list(after.iter().filter(is_new));
                    let loss = format!("`{name}` no longer asks for a login for {work} under {opened}");
                    losses.extend((!opened.is_empty()).then_some(loss));
                }
            }
            _ => {}
        }
        let mut successors = Vec::new();
        for (host, path) in published(app) {
            let Some(next) = owner(host, &path).filter(|next| next.name != *name) else { continue };
            let moved = format!("{host}{path} moves from `{name}` to `{}`, which asks for no login", next.name);
            if !is_guarded(next) {
                losses.push(moved);
            } else if app.auth.is_some() && next.auth.is_none() {
                losses.push(format!("{moved}, {UNTIL_APPLIED}"));
            }
            successors.push(&*next.name);
        }
        // An app that is still there has had its warning above, if it has lost its login.
        if by_name.get(name).is_none_or(|next| is_guarded(next)) {
            let opened = newly_unguarded_paths(app, &old.apps, &new.apps);
            losses.extend(opened.iter().filter(|(_, other)| !successors.contains(other)).map(|(path, other)| {
                format!("`{other}` asks for no login, and now reaches {path} of the upstream that `{name}` guarded")
            }));
        }
    }
    losses.into_iter().map(|what| Fault::new(what, "if that is not meant, undo the change and reload")).collect()
}

fn published(app: &AppSettings) -> impl Iterator<Item = (&str, String)> {
    let sites = app.http.public_urls.iter();
    sites.flat_map(|site| app.published_paths(site).into_iter().map(|path| (&*site.name, path.to_owned())))
}
