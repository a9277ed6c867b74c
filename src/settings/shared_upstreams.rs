//! Apps that lead to one program through different logins. Each is kept to its own paths, on whichever listener.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::address::Target;
use super::app::AppSettings;
use super::keys;
use super::keywords::{Login, Mode};
use super::table::KeyFault;
use crate::policy::path::is_under;
use crate::policy::shared_upstream::{Confinement, GuardId, OpenPaths, Publishers, SharedUpstream, UNGUARDED};
use crate::text::Fault;

/// One program may listen on many addresses and names, so only the port tells TCP upstreams apart.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Program {
    Port(u16),
    Socket(PathBuf),
}

impl Program {
    fn of(target: &Target) -> Option<Self> {
        match target {
            Target::Address(address) => Some(Self::Port(address.port())),
            Target::Localhost(port) | Target::Named(_, port) => Some(Self::Port(*port)),
            Target::Unix(path) => Some(Self::Socket(without_links(path))),
            Target::Echo => None,
        }
    }
}

/// The socket, and even its folder, may not exist until the app starts.
fn without_links(path: &Path) -> PathBuf {
    let resolve = |start: &Path| Some(start.canonicalize().ok()?.join(path.strip_prefix(start).ok()?));
    path.ancestors().find_map(resolve).unwrap_or_else(|| path.to_owned())
}

/// All that a visitor must pass. The default is nothing.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Guard {
    files: [Option<PathBuf>; 2],
    service: Option<String>,
    is_in_traefik: bool,
    /// Those that not all apps on the upstream have. Any of them may be a login.
    middlewares: BTreeSet<String>,
}

impl Guard {
    fn is_known_login(&self) -> bool {
        self.files != [None, None] || self.service.is_some() || self.is_in_traefik
    }
}

/// One of the apps on an upstream.
struct Member<'a> {
    app: &'a AppSettings,
    guard: Guard,
    id: GuardId,
    paths: Vec<Published<'a>>,
}

struct Published<'a> {
    /// Empty for an app without `public_url`.
    host: &'a str,
    path: &'a str,
    /// What is left of `path` after `strip_prefix`.
    upstream_path: &'a str,
}

fn members<'a>(apps: &[&'a AppSettings]) -> Vec<Member<'a>> {
    let middlewares = |app: &AppSettings| BTreeSet::from_iter(app.cluster.middleware.iter().map(ToString::to_string));
    let common = apps.iter().map(|app| middlewares(app)).reduce(|all, own| &all & &own).unwrap_or_default();
    let mut ids = HashMap::from([(Guard::default(), UNGUARDED)]);
    let member = |&app: &&'a AppSettings| {
        let auth = app.auth.as_ref();
        let guard = Guard {
            files: auth.map(|auth| [auth.users_file.clone(), auth.tokens_file.clone()]).unwrap_or_default(),
            service: auth.and_then(|auth| Some(auth.forward.as_ref()?.url.to_string())),
            is_in_traefik: app.login == Some(Login::Traefik),
            middlewares: if app.login == Some(Login::Nobody) { BTreeSet::new() } else { &middlewares(app) - &common },
        };
        let next = ids.len();
        Member { app, id: *ids.entry(guard.clone()).or_insert(next), guard, paths: published(app) }
    };
    apps.iter().map(member).collect()
}

fn published(app: &AppSettings) -> Vec<Published<'_>> {
    let mut all = Vec::new();
    for site in &app.http.public_urls {
        let stripped = if app.http.stripped_sites.is_some() { site.path.len() } else { 0 };
        let paths = app.published_paths(site).into_iter();
        all.extend(paths.map(|path| Published { host: &site.name, path, upstream_path: &path[stripped..] }));
    }
    if app.http.public_urls.is_empty() {
        let paths = app.cluster.path_prefix.iter().map(String::as_str);
        let paths = paths.chain(app.cluster.path_prefix.is_empty().then_some(""));
        all.extend(paths.map(|path| Published { host: "", path, upstream_path: path }));
    }
    all
}

/// The upstream's paths for those that an app with a login leaves open.
fn opened(app: &AppSettings) -> impl Iterator<Item = &str> {
    let open = app.auth.iter().flat_map(|auth| auth.open_paths.iter().chain(&app.open_upgrades));
    open.map(|path| {
        let sites =
            app.http.public_urls.iter().filter(|site| app.http.stripped_sites.is_some() && is_under(path, &site.path));
        &path[sites.map(|site| site.path.len()).max().unwrap_or(0)..]
    })
}

/// Sets `shared_upstream` in the rules of the apps that need it. Returns a warning for each app that it cannot confine.
pub fn confine(all: &mut [AppSettings]) -> Vec<KeyFault> {
    let mut groups: BTreeMap<Program, Vec<usize>> = BTreeMap::new();
    for (index, app) in all.iter().enumerate().filter(|(_, app)| !app.has_separate_upstream) {
        Program::of(&app.upstream.target)
            .into_iter()
            .for_each(|program| groups.entry(program).or_default().push(index));
    }
    let mut warnings = Vec::new();
    for group in groups.into_values().filter(|group| group.len() > 1) {
        let members = members(&Vec::from_iter(group.iter().map(|&index| &all[index])));
        if members.iter().all(|member| member.id == members[0].id && opened(member.app).next().is_none()) {
            continue;
        }
        warnings.extend(overlaps(&members).map(|(at, fault)| KeyFault::of_app(group[at], &keys::UPSTREAM, fault)));
        for (index, rules) in group.iter().zip(rules(&members)) {
            all[*index].http.shared_upstream = Some(rules);
        }
    }
    warnings
}

fn publishers<'a>(paths: impl Iterator<Item = (&'a str, GuardId)>) -> Arc<Publishers> {
    let mut guards: HashMap<_, BTreeSet<_>> = HashMap::new();
    paths.for_each(|(path, id)| _ = guards.entry(path).or_default().insert(id));
    Arc::new(guards.into_iter().collect())
}

fn rules(members: &[Member]) -> Vec<SharedUpstream> {
    let each_path = || members.iter().flat_map(|member| member.paths.iter().map(|it| (it, member.id)));
    let open_paths = members.iter().flat_map(|member| opened(member.app)).map(|path| (path, UNGUARDED));
    let all = publishers(each_path().map(|(it, id)| (it.upstream_path, id)).chain(open_paths));
    let mut hosts: HashMap<_, Vec<_>> = HashMap::new();
    for (published, id) in each_path() {
        for host in [published.host, ""] {
            hosts.entry(host).or_default().push((published.upstream_path, id));
        }
    }
    let with_guards = |paths: Vec<(&str, GuardId)>| {
        let guards: BTreeSet<_> = paths.iter().map(|&(_, id)| id).filter(|&id| id != UNGUARDED).collect();
        (guards, publishers(paths.into_iter()))
    };
    let hosts: HashMap<_, _> = hosts.into_iter().map(|(host, paths)| (host, with_guards(paths))).collect();
    // The upstream itself checks a credential, so a visitor's own may pass.
    let copied = members.iter().flat_map(|member| &member.app.auth).flat_map(|auth| &auth.rules.copy_headers);
    let mut service_headers: Vec<_> =
        copied.filter(|it| !it.matches("authorization") && !it.matches("cookie")).cloned().collect();
    service_headers.dedup();

    let known_login = members.iter().find(|member| member.guard.is_known_login());
    let of_member = |own: &Member| {
        let contested = own.paths.iter().filter_map(|Published { host, .. }| {
            let (guards, publishers) = &hosts[host];
            guards.iter().any(|&other| other != own.id).then(|| (host.to_string(), Arc::clone(publishers)))
        });
        // A middleware may be a rate limit and no login. That is likely where the app publishes only a few paths.
        let may_be_hook = own.id == UNGUARDED || !own.app.cluster.path_prefix.is_empty();
        let has_more = |other: &&Member| may_be_hook && !other.guard.middlewares.is_subset(&own.guard.middlewares);
        let guarded_by = (!own.guard.is_known_login()).then(|| known_login.or_else(|| members.iter().find(has_more)));
        let confinement = guarded_by.flatten().map(|other| Confinement {
            open: OpenPaths::new(
                &Vec::from_iter(own.paths.iter().map(|it| it.path.to_owned())),
                &own.app.open_upgrades,
            ),
            because_of: other.app.name.clone(),
            service_headers: service_headers.clone(),
        });
        SharedUpstream { guard: own.id, by_host: contested.collect(), all: all.clone(), confinement }
    };
    members.iter().map(of_member).collect()
}

/// The unguarded apps that publish just what a guarded one does, by their position.
fn overlaps<'a>(members: &'a [Member]) -> impl Iterator<Item = (usize, Fault)> + 'a {
    let guarded = members.iter().filter(|member| member.id != UNGUARDED);
    let paths =
        guarded.flat_map(|member| member.paths.iter().map(|it| (it.upstream_path.to_lowercase(), &member.app.name)));
    let owners: BTreeMap<_, _> = paths.collect();
    members.iter().enumerate().filter(|(_, member)| member.id == UNGUARDED).filter_map(move |(position, member)| {
        let (owner, remedy) = match member.app.mode {
            Mode::Tcp => (owners.values().next()?, "use http mode, in which the proxy sees the paths"),
            Mode::Http => (
                member.paths.iter().find_map(|it| owners.get(&it.upstream_path.to_lowercase()))?,
                "narrow it with cluster.path_prefix, or give it a login",
            ),
        };
        let what =
            format!("this app has no login, and reaches the same paths of the upstream as `{owner}`, which has one");
        let remedy = format!("{remedy}; if it is another program or virtual host, set separate_upstream = true");
        Some((position, Fault::new(what, remedy)))
    })
}

/// The paths of `guarded`'s upstream that lose their login when the apps change, each with the app that lets it through.
pub fn newly_unguarded_paths<'a>(
    guarded: &'a AppSettings,
    before: &'a [Arc<AppSettings>],
    after: &'a [Arc<AppSettings>],
) -> BTreeSet<(&'a str, &'a str)> {
    &unguarded_paths(guarded, after) - &unguarded_paths(guarded, before)
}

/// The paths of `guarded`'s upstream that one of `apps` lets through without its login, under whichever host name.
fn unguarded_paths<'a>(guarded: &'a AppSettings, apps: &'a [Arc<AppSettings>]) -> BTreeSet<(&'a str, &'a str)> {
    let has_login = |app: &AppSettings| app.auth.is_some() || app.login == Some(Login::Traefik);
    let program = |app: &AppSettings| Program::of(&app.upstream.target).filter(|_| !app.has_separate_upstream);
    let Some(own) = program(guarded).filter(|_| has_login(guarded)) else { return BTreeSet::new() };
    let mut found = BTreeSet::new();
    for other in apps.iter().filter(|other| !has_login(other) && other.name != guarded.name) {
        let reaches = |path: &&str| {
            published(other).iter().any(|outer| is_under(path, outer.upstream_path) || *path == outer.upstream_path)
                && other.http.shared_upstream.as_ref().is_none_or(|it| it.is_unguarded(path) == Ok(true))
        };
        if program(other).as_ref() == Some(&own) {
            let paths = published(guarded).into_iter().map(|it| it.upstream_path);
            found.extend(paths.filter(reaches).map(|path| (if path.is_empty() { "/" } else { path }, &*other.name)));
        }
    }
    found
}
