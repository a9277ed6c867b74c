//! The audit's result, for programs and for people.

use std::collections::BTreeMap;

use serde::Serialize;

use super::check_id::{CheckId, Severity};
use super::checks;
use super::finding::{Finding, Gap, Reason};
use super::snapshot::Snapshot;
use crate::plugin::Conclusion;
use crate::plugin::output::{Page, some_of};
use crate::plugin::shell::Kubectl;
use crate::text::counted;

#[derive(Default, Serialize)]
pub struct AuditReport {
    namespace: Option<String>,
    findings: Vec<Finding>,
    not_checked: Vec<Gap>,
    /// The checks that saw all they need and found nothing.
    clean: Vec<CheckId>,
}

impl AuditReport {
    pub fn new(snapshot: &Snapshot, checks: &[CheckId], kubectl: &Kubectl) -> Self {
        let mut report = Self { namespace: snapshot.namespace.clone(), ..Self::default() };
        for &check in checks {
            let mut results = checks::run(check, snapshot, kubectl);
            if results.findings.is_empty() && results.gaps.is_empty() {
                report.clean.push(check);
            }
            results.findings.sort_by(|a, b| a.object.cmp(&b.object));
            report.findings.append(&mut results.findings);
            report.not_checked.append(&mut results.gaps);
        }
        report.not_checked.sort();
        report.not_checked.dedup();
        report
    }

    /// A kind that is not installed has no objects to be wrong. One that we could not list may have.
    fn is_incomplete(&self) -> bool {
        self.not_checked
            .iter()
            .any(|gap| matches!(gap.reason, Reason::Forbidden | Reason::Failed | Reason::Unsupported))
    }

    pub fn verdict(&self) -> Conclusion {
        if self.findings.is_empty() && !self.is_incomplete() { Conclusion::Fine } else { Conclusion::NeedsAttention }
    }

    pub fn to_text(&self) -> String {
        let mut page = Page::default();
        for finding in &self.findings {
            let risk = if finding.severity == Severity::Risk { " (risk)" } else { "" };
            page.line(0, &format!("{}{risk}: {}", finding.id, finding.object));
            page.paragraph("  ", &finding.problem);
            page.paragraph("  Why: ", finding.why);
            page.paragraph("  Fix: ", &finding.remedy);
            finding.commands.iter().for_each(|command| page.line(4, command));
            page.blank();
        }
        self.write_gaps(&mut page);
        if !self.clean.is_empty() {
            page.paragraph("Clean: ", &self.clean.iter().map(CheckId::to_string).collect::<Vec<_>>().join(", "));
        }

        let found =
            if self.findings.is_empty() { "No findings".into() } else { counted(self.findings.len(), "finding") };
        let place = self.namespace.as_ref().map_or("the cluster".into(), |name| format!("namespace {name}"));
        let caveat = if self.is_incomplete() { ", but the audit is incomplete" } else { "" };
        let hint = if self.namespace.is_some() { " -A audits every namespace." } else { "" };
        page.line(0, &format!("{found} in {place}{caveat}.{hint}"));
        page.finish()
    }

    fn write_gaps(&self, page: &mut Page) {
        if self.not_checked.is_empty() {
            return;
        }
        let mut groups: BTreeMap<(CheckId, &str), Vec<&str>> = BTreeMap::new();
        for gap in &self.not_checked {
            let cause = match gap.reason {
                Reason::Forbidden => "forbidden to you",
                Reason::NotInstalled => "not installed",
                Reason::Failed | Reason::Absent | Reason::Unsupported => &gap.message,
            };
            groups.entry((gap.id, cause)).or_default().push(&gap.subject);
        }
        page.line(0, "Not checked, or only in part:");
        for ((check, cause), subjects) in groups {
            page.paragraph(&format!("  {check}: "), &format!("{} ({cause})", some_of(&subjects)));
        }
        page.blank();
    }
}
