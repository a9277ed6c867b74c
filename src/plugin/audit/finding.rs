//! A check's results: findings, and the gaps in what it could see.

use kube::core::ObjectMeta;
use serde::Serialize;

use super::check_id::{CheckId, Severity};
use super::snapshot::{Listed, Snapshot};
use crate::plugin::api::ApiError;
use crate::plugin::gitops::Owner;
use crate::plugin::live_routes::LiveRoutes;
use crate::plugin::object::{Kind, ObjectRef};
use crate::plugin::output::some_of;
use crate::plugin::routes::TRAEFIK_2_REMEDY;

#[derive(Serialize)]
pub struct Finding {
    pub id: CheckId,
    pub severity: Severity,
    pub object: ObjectRef,
    pub problem: String,
    pub why: &'static str,
    pub remedy: String,
    /// Run in order, these clear the finding. Empty where that takes a decision or a change elsewhere.
    pub commands: Vec<String>,
}

impl Finding {
    pub fn advise(&mut self, sentence: impl AsRef<str>) -> &mut Self {
        if !self.remedy.is_empty() {
            self.remedy.push(' ');
        }
        self.remedy.push_str(sentence.as_ref());
        self
    }

    pub fn run(&mut self, commands: impl IntoIterator<Item = String>) -> &mut Self {
        self.commands.extend(commands);
        self
    }

    /// Warns that an edit to the object will not last, if a tool applies it.
    pub fn edits(&mut self, kind: Kind, meta: &ObjectMeta) -> &mut Self {
        match Owner::of(&kind.of(meta), meta) {
            Some(owner) => self.advise(format!("Change its source too, or {owner} will undo this.")),
            None => self,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    Forbidden,
    Failed,
    NotInstalled,
    /// What the check looks at is not in the audited namespaces, or not yet filled in.
    Absent,
    /// The objects are of a kind that the audit cannot read.
    Unsupported,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Gap {
    pub id: CheckId,
    pub reason: Reason,
    /// What could not be seen.
    pub subject: String,
    pub message: String,
}

/// Collects one check's results.
pub struct CheckResults {
    check: CheckId,
    pub findings: Vec<Finding>,
    pub gaps: Vec<Gap>,
}

impl CheckResults {
    pub fn new(check: CheckId) -> Self {
        Self { check, findings: Vec::new(), gaps: Vec::new() }
    }

    /// The only way to a list's items, so that no check can mistake a failed list for an empty one.
    pub fn read<'a, T>(&mut self, listed: &'a Listed<T>) -> Option<&'a [T]> {
        listed.items(|subject, error| {
            let reason = match error {
                ApiError::NotInstalled => Reason::NotInstalled,
                ApiError::Forbidden(_) => Reason::Forbidden,
                ApiError::NotFound | ApiError::Failed(_) => Reason::Failed,
            };
            self.gap(reason, subject, &error.to_string());
        })
    }

    /// The cluster's routes, with a gap for those that could not be read.
    pub fn read_routes<'a>(&mut self, snapshot: &'a Snapshot) -> Option<&'a LiveRoutes> {
        let live = self.read(&snapshot.live_routes)?.first()?;
        live.of_traefik_2.iter().for_each(|route| self.gap_for_traefik_2(route));
        if !live.only_here.is_empty() {
            let reason = if snapshot.namespace.is_some() { Reason::Absent } else { Reason::Forbidden };
            self.gap(reason, &some_of(&live.only_here), "you may not list them in other namespaces");
        }
        Some(live)
    }

    pub fn gap_for_traefik_2(&mut self, route: &ObjectRef) {
        let why = format!("Traefik 2's group traefik.containo.us cannot be read. {TRAEFIK_2_REMEDY}");
        self.gap(Reason::Unsupported, &route.to_string(), &why);
    }

    pub fn gap(&mut self, reason: Reason, subject: &str, message: &str) {
        self.gaps.push(Gap { id: self.check, reason, subject: subject.into(), message: message.into() });
    }

    pub fn report(&mut self, object: ObjectRef, problem: String) -> &mut Finding {
        let (id, index) = (self.check, self.findings.len());
        let (severity, why) = id.impact();
        self.findings.push(Finding { id, severity, object, problem, why, remedy: String::new(), commands: Vec::new() });
        &mut self.findings[index]
    }
}
