//! Runs the drafted settings through the real loader and `manifests`, and compares the result with the live routes.

use std::collections::BTreeSet;

use serde_json::Value;

use super::draft::DraftApp;
use super::layout::as_flag;
use crate::kube_objects::exposure::{self, Loss, Route};
use crate::plugin::Error;
use crate::plugin::live_routes::{LiveRoutes, mark_own, reference};
use crate::settings::{ClusterFlags, Files, Invalid, Problem, Settings, Sources, keys};
use crate::text::list;
use crate::tools::manifests;

/// Stands for the Pi and the nodes, whose addresses make no difference to a route's guards.
const ANY_ADDRESS: &str = "192.0.2.1";

/// What the route from these settings would lose, in sentences. Settings that do not load are an error.
pub fn losses(apps: &[DraftApp], old: &[Route], live: &LiveRoutes, home: &str) -> Result<Vec<String>, Error> {
    let unfit = |Invalid(problems)| {
        Error::Failed(format!("the route cannot be written as settings: {}", list(problems.iter().map(describe))))
    };
    let loaded: Vec<_> = apps.iter().map(load).collect::<Result<_, _>>().map_err(unfit)?;
    let all = loaded.into_iter().reduce(|mut all, one| {
        all.apps.extend(one.apps);
        all
    });
    let bundles = match all.map(|settings| manifests::generate(&settings, &ClusterFlags::default())).transpose() {
        Ok(generated) => generated.map(|generated| generated.bundles).unwrap_or_default(),
        Err(Invalid(problems)) => {
            return Ok(problems
                .iter()
                .map(|it| format!("`doorstep manifests` will refuse {}.", describe(it)))
                .collect());
        }
    };
    let written = bundles.iter().flat_map(|bundle| &bundle.documents).map(|document| &document.json);
    let replaced: BTreeSet<_> = old.iter().filter(|route| route.is_own).map(|it| reference(it.object.value)).collect();
    let is_replaced = |object: &Value| replaced.contains(&reference(object));
    let mut new = exposure::routes(live.objects.iter().filter(|object| !is_replaced(object)).chain(written), home);
    mark_own(&mut new, home, |name| bundles.iter().any(|bundle| bundle.name == name));

    let in_words = |loss: &Loss| {
        let remedy = " No setting avoids this, and `cutover --allow-weaker` accepts it.";
        format!("With these settings, {}{}", loss.explained(), if loss.bare_path.is_some() { remedy } else { "" })
    };
    let mut losses: Vec<_> = exposure::compare(old, &new).iter().map(in_words).collect();
    // A route to another Service goes when the object that holds it is replaced.
    let others = old.iter().filter(|route| !route.is_own && is_replaced(route.object.value));
    losses.extend(
        others.map(|route| format!("{} also has rules for other services, which you must keep.", route.object)),
    );
    losses.dedup();
    Ok(losses)
}

fn load(app: &DraftApp) -> Result<Settings, Invalid> {
    let flags = app.keys.iter().map(|(key, value)| (*key, as_flag(value)));
    let addresses =
        [(keys::LISTEN.name, format!("{ANY_ADDRESS}:{}", app.port)), (keys::ALLOW.name, ANY_ADDRESS.into())];
    let sources =
        Sources { app: Some(app.name.clone()), flags: flags.chain(addresses).collect(), ..Sources::default() };
    Settings::load(&sources, Files::Skip)
}

fn describe(problem: &Problem) -> String {
    format!("{}: {}", problem.key, problem.fault)
}
