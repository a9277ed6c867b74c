//! What is wrong with a setting, where it was written, and how to fix it.

use std::collections::HashSet;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use annotate_snippets::{Annotation, AnnotationKind, Group, Level, Renderer, Snippet};

use crate::notice::Notice;
use crate::text::{Fault, printable};

/// The most errors, or warnings, that a terminal, a log or the reply to a reload gets.
pub const MAX_SHOWN: usize = 100;

#[derive(Debug)]
pub struct SourceFile {
    pub path: PathBuf,
    pub text: String,
    /// The offset of each line's first byte.
    line_starts: Vec<usize>,
}

impl SourceFile {
    pub fn new(path: &Path, text: String) -> Self {
        let line_starts = std::iter::once(0).chain(text.match_indices('\n').map(|(offset, _)| offset + 1)).collect();
        Self { path: path.to_owned(), text, line_starts }
    }

    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    /// The number, from 1, of the line that holds this byte.
    pub fn line_at(&self, offset: usize) -> usize {
        self.line_starts.partition_point(|&start| start <= offset)
    }

    /// The lines of `span`, with one more on each side, unless they are too long to quote.
    /// The renderer's time grows with the text that it is given.
    fn snippet(&self, span: &Range<usize>) -> Option<Snippet<'_, Annotation<'_>>> {
        const MAX_BYTES: usize = 4096;
        let first_line = self.line_at(span.start).saturating_sub(1).max(1);
        let start = self.line_starts[first_line - 1];
        let end = self.line_starts.get(self.line_at(span.end) + 1).copied().unwrap_or(self.text.len());
        let annotation = AnnotationKind::Primary.span(span.start - start..span.end - start);
        (end - start <= MAX_BYTES)
            .then(|| Snippet::source(&self.text[start..end]).line_start(first_line).annotation(annotation))
    }
}

/// Where an error points.
#[derive(Clone, Debug, Default)]
pub enum Place {
    #[default]
    Nowhere,
    /// A flag, a variable or a whole file.
    Named(String),
    Span(Arc<SourceFile>, Range<usize>),
}

/// An error or a warning about the settings.
#[derive(Clone, Debug)]
pub struct Problem {
    pub place: Place,
    /// The key's full name, such as `apps.dashboard.listen`, or empty if no single key is at fault.
    pub key: String,
    pub fault: Fault,
}

impl Problem {
    /// A problem that points at no line, flag or variable.
    pub fn unplaced(key: &str, fault: Fault) -> Self {
        Self { place: Place::Nowhere, key: key.to_owned(), fault }
    }

    pub fn line(&self) -> Option<usize> {
        let Place::Span(file, span) = &self.place else { return None };
        Some(file.line_at(span.start))
    }

    pub fn is_in_last_lines(&self, count: usize) -> bool {
        let Place::Span(file, span) = &self.place else { return false };
        file.text.get(span.start..).is_some_and(|rest| rest.lines().count() <= count)
    }

    /// Points at this flag, which is given without its dashes, or else at nothing.
    pub fn place_at_flag(&mut self, flag: Option<String>) {
        self.place = flag.map_or(Place::Nowhere, |flag| Place::Named(format!("--{flag}")));
    }

    fn source(&self) -> Option<String> {
        match &self.place {
            Place::Nowhere => None,
            Place::Named(name) => Some(name.clone()),
            Place::Span(file, _) => Some(file.path.display().to_string()),
        }
    }

    fn title(&self) -> String {
        if self.key.is_empty() { self.fault.what.clone() } else { format!("{}: {}", self.key, self.fault.what) }
    }

    pub fn to_notice(&self) -> Notice {
        let key = Some(self.key.clone()).filter(|key| !key.is_empty());
        Notice { source: self.source(), line: self.line(), key, ..self.fault.clone().into() }
    }

    /// Formats the problem for a terminal, quoting its line of the file.
    pub fn render(&self, is_error: bool, colour: bool) -> String {
        let level = if is_error { Level::ERROR } else { Level::WARNING };
        let mut group = Group::with_title(level.primary_title(printable(&self.title()).into_owned()));
        let source = printable(&self.source().unwrap_or_default()).into_owned();
        group = match &self.place {
            Place::Nowhere => group,
            Place::Named(_) => group.element(annotate_snippets::Origin::path(source)),
            Place::Span(file, span) => match file.snippet(span) {
                Some(snippet) => group.element(snippet.path(source)),
                None => group.element(annotate_snippets::Origin::path(source).line(file.line_at(span.start))),
            },
        };
        group = group.element(Level::HELP.message(printable(&self.fault.remedy)));
        let text = if colour { Renderer::styled() } else { Renderer::plain() }.render(&[group]);
        // With no source line to show, the margin is only noise.
        let is_noise =
            |line: &&str| !matches!(self.place, Place::Span(..)) && line.trim_end_matches("\x1b[0m").ends_with('|');
        text.lines().filter(|line| !is_noise(line)).collect::<Vec<_>>().join("\n")
    }
}

impl From<Fault> for Problem {
    fn from(fault: Fault) -> Self {
        Self::unplaced("", fault)
    }
}

/// The problems to show, and a line that counts the others, if there are any.
pub fn first_problems(problems: &[Problem]) -> (&[Problem], Option<String>) {
    let (shown, others) = problems.split_at(problems.len().min(MAX_SHOWN));
    let count = others.len();
    (shown, (count > 0).then(|| format!("and {count} more, which are not shown")))
}

/// The first problems, and then a notice that counts the others. It bounds what a log or a control message holds.
pub fn notices(problems: &[Problem]) -> Vec<Notice> {
    let (shown, others) = first_problems(problems);
    shown.iter().map(Problem::to_notice).chain(others.map(Notice::from)).collect()
}

pub fn all_notices(problems: &[Problem]) -> Vec<Notice> {
    problems.iter().map(Problem::to_notice).collect()
}

/// Every error in the settings. Never empty.
#[derive(Debug)]
pub struct Invalid(pub Vec<Problem>);

impl Invalid {
    /// An error that is about no single key, and stops the reading.
    pub(super) fn at(place: Place, fault: Fault) -> Self {
        Self(vec![Problem { place, key: String::new(), fault }])
    }
}

/// The problems that were found so far.
#[derive(Default)]
pub struct Problems {
    pub errors: Vec<Problem>,
    pub warnings: Vec<Problem>,
}

impl Problems {
    /// Returns the warnings, or else the errors in the order of the file's lines.
    pub fn finish(mut self) -> Result<Vec<Problem>, Invalid> {
        self.errors.sort_by_cached_key(Problem::line);
        // Each app that inherits a bad default finds the same error.
        let mut seen = HashSet::new();
        self.errors.retain(|error| {
            let Place::Span(_, span) = &error.place else { return true };
            !error.key.starts_with("defaults.") || seen.insert((span.clone(), error.fault.what.clone()))
        });
        if self.errors.is_empty() { Ok(self.warnings) } else { Err(Invalid(self.errors)) }
    }
}
