//! What the new objects would lose against those that they replace, in a folder or in the cluster.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::Value;

use super::bundle::Bundle;
use crate::kube_objects::document::{parse_stream, yaml_stream};
use crate::kube_objects::exposure::{self, LossKind};
use crate::kube_objects::fields::{find, given, string};
use crate::settings::MAX_SHOWN;
use crate::text::{self, Fault, printable};

#[derive(Default)]
pub struct Comparison {
    /// Each way in which a route gets weaker, or may.
    losses: Vec<String>,
    warnings: Vec<Fault>,
}

impl Comparison {
    /// Returns the warnings. With `allow_weaker`, the losses are among them.
    pub fn verdict(mut self, allow_weaker: bool) -> Result<Vec<Fault>, Fault> {
        if self.losses.is_empty() || allow_weaker {
            self.warnings.extend(self.losses.into_iter().map(|loss| Fault::new(loss, "--allow-weaker accepts this")));
            return Ok(self.warnings);
        }
        let others = self.losses.len().checked_sub(MAX_SHOWN + 1).map(|more| format!("and {} more", more + 1));
        let shown = self.losses.iter().take(MAX_SHOWN).chain(&others);
        let lines: String = shown.map(|loss| format!("\n  {}", printable(loss))).collect();
        Err(Fault::new(
            format!("this could weaken a route:{lines}\nNothing was written"),
            "put what is missing into the settings, as in cluster.middleware, or pass --allow-weaker if this is meant",
        ))
    }

    fn add(&mut self, place: &str, old: &[Value], new: &[Value]) {
        // The user's own route takes over, and nothing here shows what guards it.
        if exposure::routes(new, "").is_empty() {
            let guards = exposure::routes(old, "").into_iter().flat_map(|route| route.guards);
            let labels: BTreeSet<_> = guards.map(|guard| guard.label).collect();
            self.losses.extend(labels.iter().map(|label| format!("{place}: the route is removed, with {label}")));
        }
        for loss in self.losses_across_namespaces(place, old, new) {
            match loss.weakens() {
                true => self.losses.push(format!("{place}: {loss}")),
                false => {
                    self.warnings.push(Fault::new(format!("{place}: {loss}"), "check public_url, unless that is meant"))
                }
            }
        }
    }

    /// A route that moves to another namespace names the Middlewares there, which is a warning and no loss.
    fn losses_across_namespaces(&mut self, place: &str, old: &[Value], new: &[Value]) -> Vec<exposure::Loss> {
        let losses = exposure::losses(old, new);
        let is_middleware = |loss: &exposure::Loss| loss.kind == LossKind::Middleware;
        if !losses.iter().any(is_middleware) {
            return losses;
        }
        let once_moved = exposure::losses(&old.iter().map(|object| moved(object, new)).collect::<Vec<_>>(), new);
        if once_moved.iter().any(is_middleware) {
            return losses;
        }
        let what = format!("{place}: the route now takes its Middlewares from another namespace");
        self.warnings.push(Fault::new(what, "see that they are there, and guard as well as the old ones"));
        once_moved
    }

    fn parse(&mut self, name: &str, text: &str) -> Option<Vec<Value>> {
        let unreadable = |why| self.losses.push(format!("{name} cannot be compared: {why}"));
        parse_stream(text).map_err(unreadable).ok()
    }
}

/// The object as it would be in the namespace of its namesake among `new`.
fn moved(object: &Value, new: &[Value]) -> Value {
    let is_namesake =
        |it: &&Value| it["kind"] == object["kind"] && it["metadata"]["name"] == object["metadata"]["name"];
    let from = given(&object["metadata"]["namespace"]);
    let to = new.iter().find(is_namesake).and_then(|it| given(&it["metadata"]["namespace"]));
    let (mut object, Some((from, to))) = (object.clone(), from.zip(to)) else { return object.clone() };
    object["metadata"]["namespace"] = to.into();
    // Traefik's annotations write the namespace before each name.
    let annotations = object["metadata"].get_mut("annotations").and_then(Value::as_object_mut);
    for (_, value) in annotations.into_iter().flatten().filter(|(_, value)| string(value).contains("@kubernetescrd")) {
        let rename = |name: &str| name.strip_prefix(&format!("{from}-")).map_or(name.into(), |it| format!("{to}-{it}"));
        *value = string(value).split(',').map(rename).collect::<Vec<String>>().join(",").into();
    }
    object
}

/// What is lost when `stale` objects go, and their requests pass to the routes among `kept`.
pub fn of_pruning(stale: &[Value], kept: &[Value]) -> Comparison {
    let mut comparison = Comparison::default();
    if !stale.is_empty() {
        let losses = comparison.losses_across_namespaces("pruning", &[kept, stale].concat(), kept);
        let losses = losses.iter().filter(|loss| loss.weakens());
        comparison.losses = losses.map(|loss| format!("without the stale objects, {loss}")).collect();
    }
    comparison
}

/// Compares the bundles with the cluster's objects, among which each of their routes must be.
///
/// A route that is not there would be added beside the app's real one, which may be of another kind or name.
pub fn against_cluster(bundles: &[Bundle], live: &[Value]) -> Comparison {
    let mut by_name = HashMap::<&str, Vec<&Value>>::new();
    live.iter().for_each(|object| by_name.entry(string(&object["metadata"]["name"])).or_default().push(object));
    let mut comparison = Comparison::default();
    for bundle in bundles {
        let new = bundle.objects();
        let namespace = new.iter().find_map(|object| given(&object["metadata"]["namespace"]));
        let names: BTreeSet<_> = new.iter().map(|object| string(&object["metadata"]["name"])).collect();
        let is_here = |object: &&&Value| namespace.is_none_or(|own| object["metadata"]["namespace"] == own);
        let named = names.iter().filter_map(|name| by_name.get(name)).flatten();
        let old: Vec<Value> = named.filter(is_here).map(|&object| object.clone()).collect();

        let routes = |objects| exposure::routes(objects, "").into_iter().map(|route| route.object);
        let present: BTreeSet<_> = routes(&old).map(|object| (object.kind, object.name)).collect();
        match routes(&new).find(|object| !present.contains(&(object.kind, object.name))) {
            Some(missing) => comparison.losses.push(format!(
                "{missing} is not among the objects to replace, so it cannot be compared; \
                 check cluster.namespace, cluster.route and cluster.name, or leave --replaces out for a first route"
            )),
            None => comparison.add(&bundle.name, &old, &new),
        }
    }
    comparison
}

/// Compares the bundles with a folder's `files`, which are the texts of earlier runs by file name.
///
/// `other_apps` has the file names of the apps that this run leaves out, and `stale` those that it deletes.
pub fn against_folder(
    bundles: &[Bundle],
    files: &BTreeMap<String, String>,
    other_apps: &BTreeSet<String>,
    stale: &BTreeSet<String>,
) -> Comparison {
    let deleted: Vec<_> = stale.iter().filter_map(|name| parse_stream(files.get(name)?).ok()).flatten().collect();
    let mut comparison = of_pruning(&deleted, &bundles.iter().flat_map(Bundle::objects).collect::<Vec<_>>());
    let mut added = Vec::new();
    let neighbours = Neighbours::new(bundles, files);
    let mut left: BTreeSet<_> = files.keys().filter(|name| !other_apps.contains(*name)).collect();
    for bundle in bundles {
        let name = bundle.file_name();
        left.remove(&name);
        match files.get(&name) {
            None => {
                let file = File { name, objects: bundle.objects() };
                // The other files that stay are compared in full below.
                neighbours.compare(&file, &[], |name| other_apps.contains(name), &mut comparison);
                added.push(file);
            }
            Some(text) if is_unchanged(text, bundle) => {}
            Some(text) => {
                if let Some(old) = comparison.parse(&name, text) {
                    let file = File { name, objects: bundle.objects() };
                    comparison.add(&file.name, &old, &file.objects);
                    neighbours.compare(&file, &old, |_| true, &mut comparison);
                }
            }
        }
    }
    if !added.is_empty() {
        let read = |name: &String| Some(File { objects: comparison.parse(name, &files[name])?, name: name.clone() });
        let left: Vec<_> = left.into_iter().filter_map(read).collect();
        compare_with_left(&added, &left, stale, &mut comparison);
    }
    comparison
}

/// A new file may stand for one that the user has deleted since the last run, whose route is no longer known.
pub fn after_deletion(deleted: Vec<&str>, added: Vec<&String>) -> Option<Fault> {
    (!deleted.is_empty() && !added.is_empty()).then(|| {
        let what = format!("{} could not be compared with the deleted {}", text::list(added), text::list(deleted));
        Fault::new(what, "if they are for one app, look in the diff for a lost middleware, TLS or path limit")
    })
}

/// The first line is the mark.
fn is_unchanged(text: &str, bundle: &Bundle) -> bool {
    text.split_once('\n').is_some_and(|(_, objects)| objects == yaml_stream(&bundle.documents))
}

struct File {
    name: String,
    objects: Vec<Value>,
}

/// A sign that two files are about one app.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Trace {
    /// The Pi's address or name, and the port.
    Endpoint(String),
    /// A host, and the shortest path that is published on it.
    Url(String, String),
}

impl File {
    fn traces(&self) -> BTreeSet<Trace> {
        let fields = |path| self.objects.iter().flat_map(move |object| find(object, path));
        let endpoint = ["endpoints.addresses", "spec.externalName", "spec.ports.port"].into_iter().flat_map(fields);
        let mut traces = BTreeSet::from([Trace::Endpoint(text::list(endpoint))]);
        for route in exposure::routes(&self.objects, "") {
            for host in route.rule.hosts() {
                traces.extend(published_paths(&route, host).first().map(|&path| Trace::Url(host.into(), path.into())));
            }
        }
        traces
    }
}

/// The paths that the rule names and takes on this host, with `/` if it takes that.
fn published_paths<'a>(route: &'a exposure::Route, host: &str) -> BTreeSet<&'a str> {
    let is_published = |path: &&str| {
        let request = exposure::rule::Request { host, path: Some(path), assumed: &[] };
        route.rule.matches(&request) != exposure::rule::Verdict::No
    };
    route.rule.paths().into_iter().chain(["/"]).filter(is_published).collect()
}

/// A host, a path and an entry point. Of two routes that have all three in common, either may get a request.
type Spot = (String, String, String);

fn spots(objects: &[Value]) -> BTreeSet<Spot> {
    let mut spots = BTreeSet::new();
    for route in exposure::routes(objects, "") {
        let unnamed = route.entry_points.is_empty().then_some("");
        for host in route.rule.hosts() {
            for path in published_paths(&route, host) {
                let entry_points = route.entry_points.iter().copied().chain(unnamed);
                spots.extend(entry_points.map(|name| (host.into(), path.into(), name.into())));
            }
        }
    }
    spots
}

/// The files that this run does not write. One that is not YAML reaches no cluster, and is left out.
#[derive(Default)]
struct Neighbours {
    files: Vec<File>,
    by_spot: BTreeMap<Spot, Vec<usize>>,
}

impl Neighbours {
    fn new(bundles: &[Bundle], files: &BTreeMap<String, String>) -> Self {
        let written: BTreeSet<_> = bundles.iter().map(Bundle::file_name).collect();
        let mut neighbours = Self::default();
        for (name, text) in files.iter().filter(|(name, _)| !written.contains(*name)) {
            let Ok(objects) = parse_stream(text) else { continue };
            for spot in spots(&objects) {
                neighbours.by_spot.entry(spot).or_default().push(neighbours.files.len());
            }
            neighbours.files.push(File { name: name.clone(), objects });
        }
        neighbours
    }

    /// Records the guards that a neighbour has and `new` lacks, where `new` starts to compete with it.
    fn compare(&self, new: &File, before: &[Value], counts: impl Fn(&str) -> bool, comparison: &mut Comparison) {
        let mut hosts_by_rival = BTreeMap::<usize, BTreeSet<String>>::new();
        for spot in spots(&new.objects).difference(&spots(before)) {
            for &index in self.by_spot.get(spot).into_iter().flatten().filter(|&&it| counts(&self.files[it].name)) {
                hosts_by_rival.entry(index).or_default().insert(spot.0.clone());
            }
        }
        for (index, hosts) in hosts_by_rival {
            let rival = &self.files[index];
            // Another app may well have other paths and entry points besides.
            let is_guard = |loss: &exposure::Loss| {
                loss.weakens()
                    && !matches!(loss.kind, LossKind::Paths | LossKind::EntryPoint)
                    && hosts.contains(&loss.host)
            };
            let lost = exposure::losses(&rival.objects, &new.objects).into_iter().filter(is_guard);
            comparison.losses.extend(lost.map(|loss| format!("{}, beside {}: {loss}", new.name, rival.name)));
        }
    }
}

/// A file under a new name replaces nothing, but its route competes with those that stay behind for the same app.
fn compare_with_left(added: &[File], left: &[File], stale: &BTreeSet<String>, comparison: &mut Comparison) {
    let mut by_trace = BTreeMap::<Trace, [Vec<usize>; 2]>::new();
    for (side, files) in [left, added].into_iter().enumerate() {
        for (index, file) in files.iter().enumerate() {
            file.traces().into_iter().for_each(|trace| by_trace.entry(trace).or_default()[side].push(index));
        }
    }
    let rivals: BTreeSet<_> = by_trace.into_values().filter(|sides| !sides.iter().any(Vec::is_empty)).collect();
    for [old, new] in rivals {
        let join = |files: &[File], chosen: &[usize]| {
            let chosen = chosen.iter().map(|&index| &files[index]);
            let names = text::shorten(&text::list(chosen.clone().map(|file| &file.name)), 200).into_owned();
            File { name: names, objects: chosen.flat_map(|file| file.objects.clone()).collect() }
        };
        let stays = old.iter().any(|&index| !stale.contains(&left[index].name));
        let (old, new) = (join(left, &old), join(added, &new));
        let lost = exposure::losses(&old.objects, &new.objects).into_iter().filter(exposure::Loss::weakens);
        comparison.losses.extend(lost.map(|loss| format!("{}, beside {}: {loss}", new.name, old.name)));
        let is_guard = |loss: &exposure::Loss| loss.weakens() && loss.kind != LossKind::Paths;
        if let Some(loss) = exposure::losses(&new.objects, &old.objects).into_iter().find(is_guard).filter(|_| stays) {
            let what = format!("{} stays, and is weaker than {}: {loss}", old.name, new.name);
            comparison.warnings.push(Fault::new(what, "delete it and run this again, unless that is meant"));
        }
    }
}
