//! A folder with a file for each app, and a `kustomization.yaml` that lists them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use serde::Serialize;

use super::bundle::Bundle;
use super::weakening;
use crate::kube_objects::document::{parse_stream, to_yaml, yaml_stream};
use crate::kube_objects::names;
use crate::text::{self, Fault};
use crate::tools::folder::{Folder, NewFile};

/// Only a file that starts with this line is ours to replace.
const MARK: &str = "# Written by `doorstep manifests`, which replaces this file as long as it starts with this line.";
const INDEX: &str = "kustomization.yaml";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Kustomization<'a> {
    api_version: &'static str,
    kind: &'static str,
    resources: BTreeSet<&'a String>,
}

pub struct Written {
    pub files: Vec<String>,
    /// The files that were deleted as stale.
    pub removed: Vec<String>,
    pub warnings: Vec<Fault>,
}

/// `other_apps` has the file names of the apps that this run leaves out. With `device`, the bundles are all that
/// this device has, so its other files are stale.
pub fn write(
    out: &Path,
    bundles: &[Bundle],
    other_apps: &BTreeSet<String>,
    device: Option<&str>,
    allow_weaker: bool,
) -> Result<Written, Fault> {
    let folder = Folder::open(out, 0o777)?;
    let read = |name: &str| text::decode(&text::read_file(&out.join(name), 1).ok()?).ok();
    let is_ours = |name: &str| read(name).is_some_and(|text| text.starts_with(MARK));
    let is_foreign = |name: &str| folder.has(name) && !is_ours(name);
    let marked = |name, yaml| NewFile { name, text: format!("{MARK}\n{yaml}"), is_private: false };

    let mut files: Vec<_> =
        bundles.iter().map(|bundle| marked(bundle.file_name(), yaml_stream(&bundle.documents))).collect();
    let names: BTreeSet<_> = files.iter().map(|file| file.name.clone()).collect();
    if let Some(name) = names.iter().find(|name| is_foreign(name) || *name == INDEX) {
        let what = format!("{} is not a file that this command may replace", out.join(name).display());
        return Err(Fault::new(what, "move it, or pick another --name or --out"));
    }

    let entries = fs::read_dir(out).map_err(|error| Fault::unreadable(out, &error))?;
    let here = entries.flatten().map(|entry| entry.file_name().to_string_lossy().into_owned());
    let here = here.filter(|name| !name.starts_with('.') && name != INDEX && !names.contains(name));
    let (earlier, others): (BTreeSet<_>, BTreeSet<_>) = here.partition(|name| name.ends_with(".yaml") && is_ours(name));

    let texts: BTreeMap<_, _> =
        names.iter().chain(&earlier).filter_map(|name| Some((name.clone(), read(name)?))).collect();
    let is_stale = |name: &String| {
        let objects = texts.get(name).and_then(|text| parse_stream(text).ok()).unwrap_or_default();
        device.is_some() && !objects.is_empty() && objects.iter().all(|object| names::device_of(object) == device)
    };
    let (stale, earlier): (BTreeSet<_>, BTreeSet<_>) = earlier.into_iter().partition(is_stale);
    let mut warnings = weakening::against_folder(bundles, &texts, other_apps, &stale).verdict(allow_weaker)?;

    let listed = read(INDEX).filter(|index| index.starts_with(MARK)).unwrap_or_default();
    let listed = listed.lines().filter_map(|line| line.trim().strip_prefix("- "));
    let deleted = listed.filter(|name| is_our_name(name) && !folder.has(name));
    warnings
        .extend(weakening::after_deletion(deleted.collect(), names.iter().filter(|name| !folder.has(name)).collect()));

    // Whatever drops out of the list, Flux or Argo CD deletes: another app's route, or a claim.
    let was_extended = read(INDEX).is_some_and(|text| !holds_only_our_lines(&text, is_foreign));
    let is_theirs = |name: &&str| is_foreign(name) || (*name == INDEX && was_extended);
    let may_hold_objects =
        |name: &&String| out.join(name).is_dir() || [".yaml", ".yml", ".json"].iter().any(|end| name.ends_with(end));
    if let Some(index) = [INDEX, "kustomization.yml", "Kustomization"].into_iter().find(is_theirs) {
        let listing = read(index).unwrap_or_default();
        let words: BTreeSet<_> = listing.split(|c: char| c.is_whitespace() || "/\"',[]".contains(c)).collect();
        let missing: Vec<_> = names.iter().filter(|name| !words.contains(&name.as_str())).collect();
        let gone: Vec<_> = stale.iter().filter(|name| words.contains(&name.as_str())).collect();
        let what = format!("{} is your own, and was left as it is", out.join(index).display());
        if !missing.is_empty() {
            warnings.push(Fault::new(&what, format!("add {} to its resources", text::list(missing))));
        }
        if !gone.is_empty() {
            warnings.push(Fault::new(what, format!("take {} out of its resources", text::list(gone))));
        }
    } else if let Some(other) = others.iter().find(may_hold_objects).filter(|_| !folder.has(INDEX)) {
        let what = format!("no {INDEX} was written: Flux or Argo CD would prune what it left out, such as {other}");
        warnings.push(Fault::new(what, "both take the folder without one; for Kustomize, write your own"));
    } else {
        if !earlier.is_empty() {
            let what = format!("{INDEX} still lists {} from an earlier run", text::list(&earlier));
            warnings.push(Fault::new(what, "to withdraw an app, delete its file and run this again"));
        }
        let resources = names.iter().chain(&earlier).collect();
        let index = Kustomization { api_version: "kustomize.config.k8s.io/v1beta1", kind: "Kustomization", resources };
        files.push(marked(INDEX.into(), to_yaml(&index)));
    }
    folder.write(&files)?;
    for path in stale.iter().map(|name| out.join(name)) {
        let kept = |error| Fault::new(format!("cannot delete {}: {error}", path.display()), "delete it yourself");
        fs::remove_file(&path).map_err(kept)?;
    }
    Ok(Written { files: files.into_iter().map(|file| file.name).collect(), removed: Vec::from_iter(stale), warnings })
}

fn is_our_name(name: &str) -> bool {
    name.strip_suffix(".yaml").is_some_and(|stem| names::service(stem).is_ok())
}

/// Whether an index is as this command writes it: no other key, and no resource that is someone else's.
fn holds_only_our_lines(index: &str, is_foreign: impl Fn(&str) -> bool) -> bool {
    index.lines().map(str::trim).all(|line| match line.strip_prefix("- ") {
        Some(name) => is_our_name(name) && !is_foreign(name),
        None => {
            ["", MARK, "resources:"].contains(&line) || ["apiVersion:", "kind:"].iter().any(|k| line.starts_with(k))
        }
    })
}
