//! What is wrong with a setting, where it was written, and how to mend it.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use crate::notice::Notice;
pub use crate::text::Fault;
use crate::text::printable;

#[derive(Debug)]
pub struct SourceFile {
    pub path: PathBuf,
    pub text: String,
}

#[derive(Clone, Debug)]
pub enum Place {
    Nowhere,
    /// A flag, a variable or a whole file.
    Named(String),
    Span(Arc<SourceFile>, Range<usize>),
}

#[derive(Clone, Debug)]
pub struct Problem {
    pub place: Place,
    /// Such as `apps.dashboard.listen`. Empty if the problem is with no one key.
    pub key: String,
    pub fault: Fault,
}

impl Problem {
    /// For what is found after the settings were read, or belongs to no line of them.
    pub fn unplaced(key: &str, fault: Fault) -> Self {
        Self { place: Place::Nowhere, key: key.to_owned(), fault }
    }

    pub fn line(&self) -> Option<usize> {
        let Place::Span(file, span) = &self.place else { return None };
        Some(1 + file.text.bytes().take(span.start).filter(|&byte| byte == b'\n').count())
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

    /// Several lines for a terminal, with the line of the file in them.
    pub fn render(&self, is_error: bool, colour: bool) -> String {
        let level = if is_error { Level::ERROR } else { Level::WARNING };
        let mut group = Group::with_title(level.primary_title(printable(&self.title()).into_owned()));
        let source = printable(&self.source().unwrap_or_default()).into_owned();
        group = match &self.place {
            Place::Nowhere => group,
            Place::Named(_) => group.element(annotate_snippets::Origin::path(source)),
            Place::Span(file, span) => group.element(
                Snippet::source(&file.text).path(source).annotation(AnnotationKind::Primary.span(span.clone())),
            ),
        };
        group = group.element(Level::HELP.message(printable(&self.fault.remedy)));
        let text = if colour { Renderer::styled() } else { Renderer::plain() }.render(&[group]);
        // With no source line to show, the margin is only noise.
        let is_noise =
            |line: &&str| !matches!(self.place, Place::Span(..)) && line.trim_end_matches("\x1b[0m").ends_with('|');
        text.lines().filter(|line| !is_noise(line)).collect::<Vec<_>>().join("\n")
    }
}

pub fn notices(problems: &[Problem]) -> Vec<Notice> {
    problems.iter().map(Problem::to_notice).collect()
}

/// Every error in the settings. Never empty.
#[derive(Debug)]
pub struct Invalid(pub Vec<Problem>);
