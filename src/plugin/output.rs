//! Everything that reaches stdout or stderr passes through here.

use std::io::Write;
use std::time::Duration;

use clap::ValueEnum;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;
use serde_json::{Value, json};

use super::Error;
use crate::kube_objects::document::to_yaml;
use crate::text::{self, printable};

const WIDTH: usize = 100;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Text,
    Json,
    Yaml,
}

#[derive(clap::Args)]
pub struct Output {
    /// The output format; as text, Kubernetes objects are YAML
    #[arg(short, long, value_name = "FORMAT", default_value = "text", ignore_case = true)]
    output: Format,
    /// The same as --output json
    #[arg(long, conflicts_with = "output")]
    json: bool,
}

impl Output {
    fn format(&self) -> Format {
        if self.json { Format::Json } else { self.output }
    }

    /// Prints `value` as JSON or YAML if that was asked for, and otherwise what `text` makes.
    pub fn report(&self, value: &impl Serialize, text: impl FnOnce() -> String) -> Result<(), Error> {
        match self.format() {
            Format::Text => print(&text()),
            Format::Json => print_json(value),
            Format::Yaml => print_yaml(value),
        }
    }

    /// Prints Kubernetes objects in a form that `kubectl apply -f -` takes.
    pub fn objects(&self, objects: &[Value]) -> Result<(), Error> {
        if self.format() == Format::Json {
            return print_json(&json!({"apiVersion": "v1", "kind": "List", "items": objects}));
        }
        print(&objects.iter().map(to_yaml).collect::<Vec<_>>().join("---\n"))
    }
}

fn print_json(value: &impl Serialize) -> Result<(), Error> {
    text::print_json(value).map_err(Error::Failed)
}

fn print_yaml(value: &impl Serialize) -> Result<(), Error> {
    // A folded command could not be copied.
    let options = serde_saphyr::ser_options! { prefer_block_scalars: false };
    let yaml =
        serde_saphyr::to_string_with_options(value, options).map_err(|error| Error::Failed(error.to_string()))?;
    // The marker keeps the reports of `nodes --watch` apart. JSON's escapes are YAML's too.
    print(&format!("---\n{}", text::printable_json(&yaml)))
}

pub fn print(text: &str) -> Result<(), Error> {
    text::print(text).map_err(Error::Failed)
}

/// Writes one line to stderr.
pub fn log(message: &str) {
    let _ = writeln!(std::io::stderr(), "{}", printable(message));
}

/// Progress through a number of bytes, on stderr: a bar on a terminal, and a line every few seconds elsewhere.
pub struct Progress {
    bar: ProgressBar,
    next_line_at: Duration,
}

impl Progress {
    const LINE_INTERVAL: Duration = Duration::from_secs(5);

    /// `verb` says what has been done to the bytes, such as "verified".
    pub fn start(verb: &'static str, total: u64) -> Self {
        let style = ProgressStyle::with_template("{prefix} {bytes}, {percent}% {wide_bar} {eta} left")
            .unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = ProgressBar::new(total).with_style(style).with_prefix(verb).with_finish(ProgressFinish::AndClear);
        Self { bar, next_line_at: Self::LINE_INTERVAL }
    }

    pub fn advance(&mut self, bytes: u64) {
        self.bar.inc(bytes);
        if self.bar.elapsed() >= self.next_line_at && self.bar.is_hidden() {
            self.next_line_at = self.bar.elapsed() + Self::LINE_INTERVAL;
            let done = self.bar.position();
            let percent = done * 100 / self.bar.length().unwrap_or_default().max(done).max(1);
            log(&format!("{} {}, {percent}%", self.bar.prefix(), text::size(done)));
        }
    }
}

/// The first few items, and how many more there are.
pub fn some_of<T: ToString>(items: &[T]) -> String {
    const SHOWN: usize = 5;
    let shown = items.iter().take(SHOWN).map(T::to_string).collect::<Vec<_>>().join(", ");
    if items.len() > SHOWN { format!("{shown} and {} more", items.len() - SHOWN) } else { shown }
}

/// A report for people. Whatever is added stays text: control characters are escaped.
#[derive(Default)]
pub struct Page(String);

impl Page {
    /// Adds one line, however long, so that it can be copied.
    pub fn line(&mut self, indent: usize, text: &str) {
        self.0.extend([&" ".repeat(indent), &*printable(text), "\n"]);
    }

    pub fn blank(&mut self) {
        self.0.push('\n');
    }

    /// Adds wrapped prose, its later lines aligned with the end of `label`.
    pub fn paragraph(&mut self, label: &str, text: &str) {
        self.0 += &text::wrap(label, text, WIDTH);
    }

    pub fn finish(self) -> String {
        self.0
    }
}
