//! Which step the user has reached, for programs and for people.

use serde::Serialize;

use super::coverage::{self, Unverified};
use super::handover;
use super::plan::Pruning;
use super::steps::{Guide, TITLES};
use super::swap::Swap;
use super::todo::Todo;
use super::verify::Verification;
use crate::plugin::object::{Live, ObjectRef};
use crate::plugin::output::{Page, some_of};
use crate::text::counted;

const SWAP: usize = 5;
const FINISH: usize = 6;
const FILES_SHOWN: usize = 50;

#[derive(Serialize)]
pub struct CutoverReport {
    workload: ObjectRef,
    owner: Option<ObjectRef>,
    /// `None` once the workload is gone, when there is no overview to give.
    #[serde(skip)]
    owner_in_words: Option<String>,
    claims: Vec<ObjectRef>,
    secrets: Vec<ObjectRef>,
    unverified: Vec<Unverified>,
    /// The first step that is not done, from 1 to 6, or `None` when the move is complete.
    step: Option<usize>,
    /// Safe to merge, or complete.
    pub ok: bool,
    #[serde(flatten)]
    todo: Todo,
    verify: Option<Checked<Verification>>,
    next: Option<Checked<Pruning>>,
}

#[derive(Serialize)]
struct Checked<T> {
    passed: bool,
    #[serde(flatten)]
    found: T,
}

impl CutoverReport {
    pub fn new(guide: &Guide, verify: Option<Verification>, next: Option<Pruning>) -> Self {
        let facts = guide.facts;
        let unverified = coverage::unverified(verify.as_ref(), facts);
        let failed_plan = next.as_ref().filter(|next| !next.passed());
        let (step, mut todo) = if let Swap::Done(leftovers) = &facts.swap {
            (FINISH, guide.finish(leftovers, verify.as_ref(), next.as_ref()))
        } else {
            let before_swap =
                [guide.protect(), guide.stop(failed_plan.is_some()), guide.copy(), guide.verify(verify.as_ref())];
            let open = (1..).zip(before_swap).find(|(_, todo)| !todo.problems.is_empty());
            open.unwrap_or_else(|| (SWAP, guide.swap(next.as_ref(), &unverified)))
        };
        if let Some(plan) = failed_plan.filter(|_| step < SWAP) {
            guide.advise_on_failed_plan(plan, &mut todo);
        }
        match (&facts.swap, &next) {
            (Swap::Unproven(hint), None) => todo.advice.insert(0, hint.clone()),
            (Swap::Weaker(losses), None) => {
                todo.problems.extend(losses.iter().cloned());
                todo.advice.insert(0, format!("Keep the old route and its Service. {}", handover::REMEDY));
            }
            _ => {}
        }
        let owner = facts.owners.of(&facts.workload.live);
        let names = |objects: &[Live]| objects.iter().map(|live| live.object.clone()).collect();
        Self {
            workload: facts.object().clone(),
            owner: facts.owners.reference(&facts.workload.live),
            owner_in_words: Some(owner.map_or_else(|| "none found".into(), |owner| owner.to_string())),
            claims: names(&facts.claims),
            secrets: names(&facts.secrets),
            unverified,
            step: Some(step),
            ok: todo.problems.is_empty(),
            todo,
            verify: verify.map(|found| Checked { passed: found.passed(), found }),
            next: next.map(|found| Checked { passed: found.passed(), found }),
        }
    }

    pub fn without_workload(workload: ObjectRef, todo: Todo) -> Self {
        let ok = todo.problems.is_empty();
        Self {
            workload,
            owner: None,
            owner_in_words: None,
            claims: Vec::new(),
            secrets: Vec::new(),
            unverified: Vec::new(),
            step: (!ok).then_some(FINISH),
            ok,
            todo,
            verify: None,
            next: None,
        }
    }

    pub fn to_text(&self) -> String {
        let mut page = Page::default();
        let Some(step) = self.step else {
            self.todo.advice.iter().for_each(|advice| page.paragraph("", advice));
            self.write_commands(&mut page);
            return page.finish();
        };
        if let Some(owner) = &self.owner_in_words {
            self.write_overview(step, owner, &mut page);
        }
        self.verify.iter().for_each(|verify| write_verification(&verify.found, &mut page));
        self.next.iter().for_each(|next| write_pruning(&next.found, &mut page));

        page.line(0, &format!("Step {step}: {}", TITLES[step - 1]));
        self.todo.problems.iter().for_each(|problem| page.paragraph("  - ", problem));
        self.todo.advice.iter().for_each(|advice| page.paragraph("  ", advice));
        self.write_commands(&mut page);
        page.blank();
        page.line(
            0,
            match (self.ok, step) {
                (true, _) if !self.unverified.is_empty() => {
                    "Safe to merge, but for what was not verified. Afterwards, run this without --verify and --next."
                }
                (true, _) => {
                    "Safe to merge. Once the cluster has the change, run this again without --verify and --next."
                }
                (false, _) if step < SWAP && self.next.as_ref().is_some_and(|next| !next.passed) => {
                    "Not yet safe to merge the swap. Fix the change, and run this again with --next."
                }
                (false, FINISH) => {
                    "The swap is in place, but the move is not complete. Run this again when the step is done."
                }
                (false, _) => "Not yet safe to merge the swap. Run this again when the step is done.",
            },
        );
        page.finish()
    }

    fn write_commands(&self, page: &mut Page) {
        if !self.todo.commands.is_empty() {
            page.blank();
            self.todo.commands.iter().for_each(|command| page.line(4, command));
        }
    }

    fn write_overview(&self, step: usize, owner: &str, page: &mut Page) {
        let names = |objects: &[ObjectRef]| match objects {
            [] => "none".into(),
            _ => some_of(&objects.iter().map(|object| &object.name).collect::<Vec<_>>()),
        };
        page.line(0, &self.workload.to_string());
        page.paragraph("  Owner:   ", owner);
        page.paragraph("  Claims:  ", &names(&self.claims));
        page.paragraph("  Secrets: ", &names(&self.secrets));
        page.blank();
        for (number, title) in (1..).zip(TITLES) {
            let state = match number.cmp(&step) {
                // After the swap we cannot tell whether the earlier steps were done, only that their time is over.
                std::cmp::Ordering::Less if step == FINISH => "past",
                std::cmp::Ordering::Less => "done",
                std::cmp::Ordering::Equal => "now",
                std::cmp::Ordering::Greater => "",
            };
            page.line(2, &format!("{state:5} {number}. {title}"));
        }
        page.blank();
    }
}

fn write_verification(result: &Verification, page: &mut Page) {
    let outcome = if result.passed() { "passed" } else { "FAILED" };
    page.line(0, &format!("--verify {outcome}: {} the same", counted(result.matching, "file")));
    for (label, files) in [("missing", &result.missing), ("extra", &result.extra), ("differs", &result.differing)] {
        files.iter().take(FILES_SHOWN).for_each(|file| page.line(2, &format!("{label:8} {file}")));
        if files.len() > FILES_SHOWN {
            page.line(2, &format!("{label:8} ... and {} more, which -o json lists", files.len() - FILES_SHOWN));
        }
    }
    if !result.problems.is_empty() {
        page.line(2, "The listing is out of date or incomplete.");
    }
    if !result.not_compared.is_empty() {
        page.paragraph("  ", &format!("Not regular files, so not compared: {}.", some_of(&result.not_compared)));
    }
    page.blank();
}

fn write_pruning(result: &Pruning, page: &mut Page) {
    let outcome = if result.passed() { "passed" } else { "FAILED" };
    page.line(0, &format!("--next {outcome}: merging would prune {}", counted(result.pruned.len(), "object")));
    for (label, objects) in [("pruned", &result.pruned), ("left behind", &result.left_behind)] {
        objects.iter().for_each(|object| page.line(2, &format!("{label:12} {object}")));
    }
    result.problems.iter().for_each(|problem| page.paragraph("  - ", problem));
    result.warnings.iter().for_each(|warning| page.paragraph("  Warning: ", warning));
    page.blank();
}
