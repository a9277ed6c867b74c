//! Apps that share a listener and a host name.
//!
//! Traefik chooses a route, and doorstep then chooses the app for itself. So whatever one sibling's route lets through
//! may reach another, unless the route leaves that app's paths out.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Bound::{Included, Unbounded};

use super::findings::Findings;
use super::fit;
use super::guards::Guards;
use super::kind::RouteKind;
use crate::settings::{AppSettings, ClusterFlags, Listen, Settings};

pub struct Sibling<'a> {
    pub app: &'a AppSettings,
    pub kind: RouteKind,
    /// Whether `cluster.path_prefix` keeps some of the app's paths unpublished.
    pub is_narrowed: bool,
    guards: Guards,
    /// Whether `--app` leaves it out of this run.
    is_hidden: bool,
}

/// The apps on one host of one listener, as positions in [`Siblings::apps`].
#[derive(Default)]
struct Group<'a> {
    by_path: BTreeMap<&'a str, usize>,
    /// One app for each way in which the apps are guarded.
    by_guards: BTreeMap<(Guards, bool), usize>,
    http_proxies: BTreeSet<usize>,
}

/// Every app on a shared listener.
#[derive(Default)]
pub struct Siblings<'a> {
    apps: Vec<Sibling<'a>>,
    by_name: HashMap<&'a str, usize>,
    groups: HashMap<(&'a Listen, &'a str), Group<'a>>,
    /// Apps whose paths are unknown. Only one that `--app` leaves out gets this far.
    without_url: HashMap<&'a Listen, &'a str>,
    with_h2c: HashMap<&'a Listen, &'a str>,
}

impl<'a> Siblings<'a> {
    pub fn new(settings: &'a Settings, flags: &ClusterFlags) -> Self {
        let mut users = HashMap::<&Listen, BTreeSet<&str>>::new();
        for app in settings.apps.iter().chain(settings.hidden_apps()) {
            app.listen.iter().for_each(|listen| _ = users.entry(listen).or_default().insert(&app.name));
        }
        let mut siblings = Self::default();
        let shown = settings.apps.iter().map(|app| (app, false));
        for (app, is_hidden) in shown.chain(settings.hidden_apps().iter().map(|app| (app, true))) {
            let shared: Vec<_> = app.listen.iter().filter(|listen| users[listen].len() > 1).collect();
            if !shared.is_empty() {
                siblings.add(Sibling::new(app, flags, is_hidden), &shared);
            }
        }
        siblings
    }

    fn add(&mut self, sibling: Sibling<'a>, listeners: &[&'a Listen]) {
        let (app, index) = (sibling.app, self.apps.len());
        for &listen in listeners {
            if app.http.public_urls.is_empty() {
                self.without_url.insert(listen, &app.name);
            }
            if app.upstream.is_h2c {
                self.with_h2c.insert(listen, &app.name);
            }
            for url in &app.http.public_urls {
                let group = self.groups.entry((listen, url.name.trim_matches(['[', ']']))).or_default();
                group.by_path.insert(&url.path, index);
                group.by_guards.entry((sibling.guards.clone(), app.auth.is_some())).or_insert(index);
                group.http_proxies.extend((sibling.kind == RouteKind::HttpProxy).then_some(index));
            }
        }
        self.by_name.insert(&app.name, index);
        self.apps.push(sibling);
    }

    pub fn has(&self, app: &AppSettings) -> bool {
        self.by_name.contains_key(app.name.as_str())
    }

    /// An h2c app on one of the app's listeners, which makes that listener prefer HTTP/2.
    pub fn h2c_neighbour(&self, app: &AppSettings) -> Option<&'a str> {
        app.listen.iter().find_map(|listen| self.with_h2c.get(listen).copied())
    }

    fn groups_of<'s>(&'s self, app: &'s AppSettings, host: &'s str) -> impl Iterator<Item = &'s Group<'s>> {
        let groups: &'s HashMap<(&'s Listen, &'s str), Group<'s>> = &self.groups;
        app.listen.iter().filter_map(move |listen| groups.get(&(listen, host)))
    }

    /// The siblings' paths that lie below `path`, each with its app.
    pub fn below<'s>(&'s self, app: &'s AppSettings, host: &'s str, path: &str) -> BTreeMap<&'s str, &'s Sibling<'a>> {
        let start = format!("{path}/");
        let mut found = BTreeMap::new();
        for group in self.groups_of(app, host) {
            let paths = group
                .by_path
                .range::<str, _>((Included(&*start), Unbounded))
                .take_while(|(path, _)| path.starts_with(&start));
            let paths = paths.map(|(&path, &index)| (path, &self.apps[index]));
            found.extend(paths.filter(|(_, sibling)| sibling.app.name != app.name));
        }
        found
    }

    /// The same paths in order, without those that lie below one another.
    pub fn outermost_below(&self, app: &AppSettings, host: &str, path: &str) -> Vec<String> {
        let below = self.below(app, host, path);
        let is_outermost = |path: &&&str| !ancestors(path).skip(1).any(|ancestor| below.contains_key(ancestor));
        below.keys().filter(is_outermost).map(|&path| path.to_owned()).collect()
    }

    /// The sibling to which doorstep would give `path`, if it is not the app's own.
    pub fn other_owner(&self, app: &AppSettings, host: &str, path: &str) -> Option<&'a str> {
        let owner = |group: &Group| ancestors(path).find_map(|ancestor| group.by_path.get(ancestor).copied());
        let owners = self.groups_of(app, host).filter_map(owner);
        owners.map(|index| self.apps[index].app.name.as_str()).find(|owner| *owner != app.name)
    }

    /// Checks that no sibling's route is a way around this app's guards, nor the other way round.
    pub fn check(&self, app: &AppSettings, findings: &mut Findings) {
        let Some(&index) = self.by_name.get(app.name.as_str()) else { return };
        let own = &self.apps[index];
        if let Some(name) = app.listen.iter().find_map(|listen| self.without_url.get(listen)) {
            let what = format!("{name} has the same listener but no valid public_url, so its paths are unknown");
            findings.reject(what, "run `doorstep check` without --app");
        }
        let hosts: BTreeSet<_> = app.http.public_urls.iter().map(|url| url.name.trim_matches(['[', ']'])).collect();
        let groups = || hosts.iter().flat_map(|host| self.groups_of(app, host).map(move |group| (host, group)));

        let bypass = |(host, group): (_, &Group)| Some((host, self.bypass(own, group)?));
        if let Some((host, (guarded, other, difference))) = groups().find_map(bypass) {
            let (guarded, other) = (&guarded.app.name, &other.app.name);
            findings.reject(
                format!("{guarded} and {other} share {host} and a listener, but {difference}"),
                format!(
                    "a request that Traefik takes for {other}'s could reach {guarded}; give {guarded} a port of its own, \
                     or a login of its own with auth.users_file, or give both the same cluster.* keys"
                ),
            );
        }
        if let Some(name) = self.hidden_above(app) {
            let what = format!("the route of {name} must leave out this app's path, and --app does not write it");
            findings.warn(what, "if the path is new, run this once without --app");
        }
        let has_rival = |group: &Group| group.http_proxies.len() > 1 && group.http_proxies.contains(&index);
        if let Some((host, _)) = groups().find(|(_, group)| has_rival(group)) {
            let what = format!("another app has an HTTPProxy for {host} too, and Contour would serve neither");
            findings
                .reject(what, "give each a host name of its own, or write one HTTPProxy with cluster.route = \"none\"");
        }
    }

    /// A sibling that is not part of this run, and would have this app's path if this app were not there.
    fn hidden_above(&self, app: &AppSettings) -> Option<&str> {
        app.http.public_urls.iter().find_map(|url| {
            let groups = self.groups_of(app, url.name.trim_matches(['[', ']']));
            let above = groups.flat_map(|group| ancestors(&url.path).filter_map(|path| group.by_path.get(path)));
            above.map(|&index| &self.apps[index]).find(|above| above.is_hidden).map(|above| above.app.name.as_str())
        })
    }

    /// An app that relies on guards which another's route lacks, that other app, and the difference.
    fn bypass<'s>(&'s self, own: &'s Sibling<'a>, group: &Group) -> Option<(&'s Sibling<'a>, &'s Sibling<'a>, String)> {
        let others = group.by_guards.values().map(|&index| &self.apps[index]);
        let around_own = own.app.auth.is_none().then(|| others.clone().map(|other| (own, other)));
        // A sibling that is part of this run reports its own case.
        let is_alone_in_run = self.apps.last().is_some_and(|last| last.is_hidden);
        let through_own =
            is_alone_in_run.then(|| others.filter(|other| other.app.auth.is_none()).map(|other| (other, own)));
        let mut pairs = around_own.into_iter().flatten().chain(through_own.into_iter().flatten());
        pairs.find_map(|(guarded, other)| {
            Some((guarded, other, guarded.guards.beyond(&other.guards, &guarded.app.name, &other.app.name)?))
        })
    }
}

impl<'a> Sibling<'a> {
    fn new(app: &'a AppSettings, flags: &ClusterFlags, is_hidden: bool) -> Self {
        let mut cluster = flags.over(app);
        // The flags are for the one app of this run, though a namespace is likely to be everyone's.
        if is_hidden {
            let namespace = app.cluster.namespace.clone().or(cluster.namespace);
            cluster = app.cluster.clone();
            cluster.namespace = namespace;
        }
        let kind = RouteKind::choose(app, cluster.route).unwrap_or(RouteKind::Absent);
        let cluster = fit::to_app(cluster, app, kind, &mut Findings::default());
        let is_narrowed = !cluster.path_prefix.is_empty();
        Self { app, kind, is_narrowed, guards: Guards::new(app, &cluster, kind), is_hidden }
    }
}

/// The path itself, and then each that it lies below, down to the root, which is `""`.
fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(path), |path| Some(path.rsplit_once('/')?.0))
}
