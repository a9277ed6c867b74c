//! The settings as TOML, with what they leave behind in comments.

use serde::Serialize;

use super::draft::Draft;
use super::layout::Layout;
use super::proof;
use crate::kube_objects::exposure::Route;
use crate::plugin::Error;
use crate::plugin::live_routes::LiveRoutes;
use crate::plugin::object::ObjectRef;
use crate::plugin::output::some_of;
use crate::text::wrap;

const WIDTH: usize = 98;

#[derive(Serialize)]
pub struct ImportReport {
    workload: ObjectRef,
    /// Whether nothing is lost.
    pub ok: bool,
    /// The TOML, without the comments.
    settings: String,
    losses: Vec<String>,
    notes: Vec<String>,
}

impl ImportReport {
    pub fn new(
        workload: ObjectRef,
        Draft { apps, mut notes }: Draft,
        routes: &[Route],
        live: &LiveRoutes,
        layout: &Layout,
    ) -> Result<Self, Error> {
        let mut losses = proof::losses(&apps, routes, live, &workload.namespace)?;
        losses.extend(live.not_compared());
        if !live.only_here.is_empty() {
            let (home, kinds) = (&workload.namespace, some_of(&live.only_here));
            notes.push(format!("You may not list these outside {home}, so none there was read: {kinds}."));
        }
        let settings = layout.write(apps, &workload.namespace, &mut losses)?;
        Ok(Self { workload, ok: losses.is_empty(), settings, losses, notes })
    }

    /// For stderr, since the output usually goes to a file.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let losses = self.losses.iter().map(|loss| format!("not carried over: {loss}"));
        losses.chain(self.notes.iter().map(|note| format!("note: {note}")))
    }

    pub fn to_toml(&self) -> String {
        let mut comments = wrap("", &format!("Imported from {}.", self.workload), WIDTH);
        comments.extend(self.losses.iter().map(|loss| wrap("NOT CARRIED OVER: ", loss, WIDTH)));
        comments.extend(self.notes.iter().map(|note| wrap("Note: ", note, WIDTH)));
        comments.lines().map(|line| format!("# {line}\n")).chain([self.settings.clone()]).collect()
    }
}
