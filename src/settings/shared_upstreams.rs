//! Apps that lead to one program through different logins. Each is kept to its own paths, on whichever listener.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::address::Target;
use super::app::AppSettings;
use super::keys;
use super::keywords::{Login, Mode};
use super::sharing::Finding;
use crate::policy::shared_upstream::{GuardId, OpenPaths, SharedUpstream, UNGUARDED};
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
#[derive(Default, PartialEq, Eq, Hash)]
struct Guard {
    files: [Option<PathBuf>; 2],
    service: Option<String>,
    is_in_traefik: bool,
    middlewares: BTreeSet<String>,
}

/// A middleware that only some of these apps have counts as a login, unless the app says `login = "none"`.
fn guard_ids(apps: &[&AppSettings]) -> Vec<GuardId> {
    let middlewares = |app: &AppSettings| BTreeSet::from_iter(app.cluster.middleware.iter().map(ToString::to_string));
    let common = apps.iter().map(|app| middlewares(app)).reduce(|all, own| &all & &own).unwrap_or_default();
    let mut ids = HashMap::from([(Guard::default(), UNGUARDED)]);
    let id = |app: &&AppSettings| {
        let auth = app.auth.as_ref();
        let guard = Guard {
            files: auth.map(|auth| [auth.users_file.clone(), auth.tokens_file.clone()]).unwrap_or_default(),
            service: auth.and_then(|auth| Some(auth.forward.as_ref()?.url.to_string())),
            is_in_traefik: app.login == Some(Login::Traefik),
            middlewares: if app.login == Some(Login::Nobody) { BTreeSet::new() } else { &middlewares(app) - &common },
        };
        let next = ids.len();
        *ids.entry(guard).or_insert(next)
    };
    apps.iter().map(id).collect()
}

/// The host name under which the app publishes a path, that path, and the upstream's path for it. An app without
/// `public_url` has the empty name.
fn published(app: &AppSettings) -> Vec<(&str, &str, &str)> {
    let mut all = Vec::new();
    for site in &app.http.public_urls {
        let stripped = if app.http.stripped_sites.is_some() { site.path.len() } else { 0 };
        all.extend(app.published_paths(site).into_iter().map(|path| (&*site.name, path, &path[stripped..])));
    }
    if app.http.public_urls.is_empty() {
        all.extend(app.cluster.path_prefix.iter().map(|path| ("", &**path, &**path)));
        all.extend(all.is_empty().then_some(("", "", "")));
    }
    all
}

/// Sets `shared_upstream` in the rules of the apps that need it. The findings are the apps that it cannot confine.
pub fn confine(all: &mut [AppSettings]) -> Vec<Finding> {
    let mut groups: BTreeMap<Program, Vec<usize>> = BTreeMap::new();
    for (index, app) in all.iter().enumerate() {
        Program::of(&app.upstream.target)
            .into_iter()
            .for_each(|program| groups.entry(program).or_default().push(index));
    }
    let mut findings = Vec::new();
    for members in groups.into_values().filter(|members| members.len() > 1) {
        let apps: Vec<_> = members.iter().map(|&index| &all[index]).collect();
        let guards = guard_ids(&apps);
        if guards.iter().all(|&guard| guard == guards[0]) {
            continue;
        }
        findings.extend(overlaps(&apps, &guards).map(|(position, fault)| (members[position], &*keys::UPSTREAM, fault)));
        for (index, rules) in members.iter().zip(rules(&apps, &guards)) {
            all[*index].http.shared_upstream = rules;
        }
    }
    findings
}

fn rules(apps: &[&AppSettings], guards: &[GuardId]) -> Vec<Option<SharedUpstream>> {
    let mut by_host: HashMap<&str, HashMap<&str, BTreeSet<GuardId>>> = HashMap::new();
    for (app, &guard) in apps.iter().zip(guards) {
        for (host, _, path) in published(app) {
            for host in [host, ""] {
                by_host.entry(host).or_default().entry(path).or_default().insert(guard);
            }
        }
    }
    let with_guards = |paths: HashMap<&str, BTreeSet<GuardId>>| {
        let guards: BTreeSet<_> = paths.values().flatten().copied().filter(|&guard| guard != UNGUARDED).collect();
        (guards, Arc::new(paths.into_iter().collect()))
    };
    let by_host: HashMap<_, _> = by_host.into_iter().map(|(host, paths)| (host, with_guards(paths))).collect();
    let of_app = |(app, &guard): (&&AppSettings, &GuardId)| {
        let own = published(app);
        let contested = own.iter().filter_map(|&(host, ..)| {
            let (guards, publishers) = &by_host[host];
            guards.iter().any(|&other| other != guard).then(|| (host.to_owned(), Arc::clone(publishers)))
        });
        let paths: Vec<_> = own.iter().map(|&(_, path, _)| path.to_owned()).collect();
        let open = (guard == UNGUARDED).then(|| OpenPaths::new(&paths, &app.open_upgrades));
        let shared = SharedUpstream { guard, publishers: contested.collect(), open };
        (shared.open.is_some() || !shared.publishers.is_empty()).then_some(shared)
    };
    apps.iter().zip(guards).map(of_app).collect()
}

/// The unguarded apps that publish just what a guarded one does, by their position.
fn overlaps<'a>(apps: &'a [&AppSettings], guards: &'a [GuardId]) -> impl Iterator<Item = (usize, Fault)> + 'a {
    let mut guarded = HashMap::new();
    for (app, _) in apps.iter().zip(guards).filter(|(_, guard)| **guard != UNGUARDED) {
        for (host, _, path) in published(app) {
            guarded.extend([host, ""].map(|host| ((host, path.to_lowercase()), &app.name)));
        }
    }
    let any_guarded = apps.iter().zip(guards).find(|(_, guard)| **guard != UNGUARDED).map(|(app, _)| &app.name);
    let unguarded = apps.iter().enumerate().filter(|(position, _)| guards[*position] == UNGUARDED);
    unguarded.filter_map(move |(position, app)| {
        let (owner, remedy) = if app.mode == Mode::Tcp {
            (any_guarded?, "use http mode, in which the proxy sees the paths")
        } else {
            let owner =
                published(app).into_iter().find_map(|(host, _, path)| guarded.get(&(host, path.to_lowercase())));
            (*owner?, "narrow it with cluster.path_prefix, or give it a login")
        };
        let what =
            format!("this app has no login, and reaches the same paths of the upstream as `{owner}`, which has one");
        Some((position, Fault::new(what, remedy)))
    })
}
