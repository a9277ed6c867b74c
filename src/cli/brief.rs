//! The short report for several apps: what needs attention, and then a line for each app.

use std::collections::HashMap;

use clap::ValueEnum;

use super::output::Palette;
use super::report::{self, label, name};
use crate::text::{list, printable};
use crate::tools::report::{Grade, Line};

/// The most apps that are named under a finding which they share.
const MAX_NAMED: usize = 12;

pub fn render<Id: ValueEnum>(lines: &[Line<Id>], palette: Palette) -> String {
    let mut text = report::sections(&needing_attention(lines), palette);
    let width = lines.iter().filter_map(|line| line.app.as_ref()).map(String::len).max().unwrap_or_default();
    for of_app in lines.chunk_by(|a, b| a.app == b.app) {
        let Some(app) = &of_app[0].app else { continue };
        // A note asks for nothing, so it does not mark its app.
        let worst = of_app.iter().map(|line| line.result).filter(|result| *result != Grade::Note).max();
        text +=
            &format!("{}  {:<width$}  {}\n", label(worst.unwrap_or(Grade::Ok), palette), printable(app), tally(of_app));
    }
    text + "\n"
}

/// The findings, and the unmade checks that the user can do something about. Nothing is said twice.
fn needing_attention<Id: ValueEnum>(lines: &[Line<Id>]) -> Vec<Line<Id>> {
    let needs_attention = |line: &&Line<Id>| match line.result {
        Grade::Unchecked => line.app.is_none() || !line.remedy.is_empty(),
        result => result.is_finding(),
    };
    let mut shown: Vec<(Line<Id>, Vec<&str>)> = Vec::new();
    let (mut by_text, mut by_remedy) = (HashMap::new(), HashMap::new());
    for line in lines.iter().filter(needs_attention) {
        let Some(app) = line.app.as_deref() else {
            shown.push((line.clone(), Vec::new()));
            continue;
        };
        let index = *by_text.entry((name(&line.id), &line.message, &line.remedy)).or_insert(shown.len());
        if let Some((_, other_apps)) = shown.get_mut(index) {
            other_apps.push(app);
            continue;
        }
        let first = *by_remedy.entry((name(&line.id), &line.remedy)).or_insert(app);
        let remedy =
            if first == app { line.remedy.clone() } else { vec![format!("The fix is the same as for {first}.")] };
        shown.push((Line { remedy, ..line.clone() }, Vec::new()));
    }
    let name_others = |(line, apps): (Line<Id>, Vec<&str>)| match apps.len() {
        0 => line,
        1..=MAX_NAMED => line.advise(format!("The same applies to {}.", list(apps))),
        many => line.advise(format!("The same applies to {many} more apps.")),
    };
    shown.into_iter().map(name_others).collect()
}

/// Such as `risk: anonymous_access; 7 ok; unchecked: client_addresses`.
fn tally<Id: ValueEnum>(lines: &[Line<Id>]) -> String {
    let with = |result| lines.iter().filter(move |line| line.result == result);
    let count = |result, one, many| match with(result).count() {
        0 => None,
        count => Some(format!("{count} {}", if count == 1 { one } else { many })),
    };
    let named = |result, word| {
        let mut ids: Vec<_> = with(result).map(|line| name(&line.id)).collect();
        ids.dedup();
        (!ids.is_empty()).then(|| format!("{word}: {}", list(ids)))
    };
    let parts = [
        named(Grade::Fault, "fault"),
        named(Grade::Risk, "risk"),
        count(Grade::Ok, "ok", "ok"),
        count(Grade::Note, "note", "notes"),
        match with(Grade::Unchecked).count() {
            ..=3 => named(Grade::Unchecked, "unchecked"),
            _ => count(Grade::Unchecked, "unchecked", "unchecked"),
        },
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join("; ")
}
