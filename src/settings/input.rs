//! One key's merged value on its way to a parser: the check of its TOML type, and the splitting of lists.

use std::ops::Range;
use std::path::PathBuf;

use config::{Value, ValueKind};

use super::layer::Origin;
use super::problem::SourceFile;
use super::values;
use crate::text::{self, Fault};

/// How a value is written in the file, and how its flag takes arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Text,
    /// Text, or a bare integer that a unit could follow.
    Quantity,
    /// An integer, quoted or not.
    Count,
    List,
    /// A list whose items may hold spaces. Only commas split one value, and an item of a TOML list stays whole.
    Names,
    Switch,
}

impl Shape {
    fn wrong_type(self) -> Fault {
        let wanted = match self {
            Self::Switch => "true or false, without quotes",
            Self::List | Self::Names => "text in quotes, or a list of them such as [\"a\", \"b\"]",
            Self::Count => "a whole number",
            Self::Text | Self::Quantity => "one value, in quotes",
        };
        Fault::new("the value has the wrong type", format!("write {wanted}"))
    }
}

/// A single value, or one item of a list.
struct Item {
    text: String,
    origin: Origin,
}

/// A value that has the right TOML type. Its methods run a parser on it, and keep the errors.
pub struct Input<'a> {
    items: Vec<Item>,
    /// The settings file, if the value was written in it.
    file: Option<&'a SourceFile>,
    pub errors: Vec<(Origin, Fault)>,
}

impl<'a> Input<'a> {
    pub fn new(value: &Value, shape: Shape, file: Option<&'a SourceFile>) -> Result<Self, Fault> {
        let origin = Origin::of(value);
        let file = file.filter(|_| matches!(origin, Origin::File(_)));
        let whole = |text: String| vec![Item { text, origin }];
        let items = match (shape, &value.kind) {
            (Shape::Switch, ValueKind::Boolean(switch)) => whole(switch.to_string()),
            (Shape::Switch, _) if file.is_some() => return Err(shape.wrong_type()),
            (Shape::List | Shape::Names, ValueKind::String(text)) if values::is_none(text) => Vec::new(),
            // An unset `${NAME}` in a script must not switch a guard off.
            (Shape::List, ValueKind::String(text)) if values::split(text).next().is_none() => return Err(empty()),
            (Shape::List, ValueKind::String(text)) => locate(value, text, values::split(text), file),
            (Shape::Names, ValueKind::String(text)) => locate(value, text, text.split(',').map(str::trim), file),
            (Shape::List | Shape::Names, ValueKind::Array(elements)) => {
                let mut items = Vec::new();
                for element in elements {
                    let ValueKind::String(text) = &element.kind else { return Err(shape.wrong_type()) };
                    items.extend(match shape {
                        Shape::Names => locate(element, text, [text.trim()], file),
                        _ => locate(element, text, values::split(text), file),
                    });
                }
                items
            }
            (_, ValueKind::String(text)) if text.trim().is_empty() => return Err(empty()),
            (_, ValueKind::String(text)) => locate(value, text, [text.trim()], file),
            (Shape::Quantity | Shape::Count, ValueKind::I128(number)) => whole(number.to_string()),
            _ => return Err(shape.wrong_type()),
        };
        Ok(Self { items, file, errors: Vec::new() })
    }

    /// Items as they stand: none is split, and no word is special.
    pub fn verbatim(texts: &[String]) -> Self {
        let items = texts.iter().map(|text| Item { text: text.clone(), origin: Origin::Default }).collect();
        Self { items, file: None, errors: Vec::new() }
    }

    /// Parses every item, so that each bad one is reported. Returns `None` if any was bad.
    pub fn list<T, C: FromIterator<T>>(&mut self, parse: impl Fn(&str) -> Result<T, Fault>) -> Option<C> {
        let mut parsed = Vec::new();
        for item in &self.items {
            let not_text = || Fault::new("this value is not UTF-8 text", "save the file as UTF-8");
            match if text::is_garbled(&item.text) { Err(not_text()) } else { parse(&item.text) } {
                Ok(value) => parsed.push(value),
                Err(fault) => self.errors.push((item.origin.clone(), fault.quoting_briefly(&item.text))),
            }
        }
        self.errors.is_empty().then(|| parsed.into_iter().collect())
    }

    pub fn one<T>(&mut self, parse: impl Fn(&str) -> Result<T, Fault>) -> Option<T> {
        self.list::<T, Vec<T>>(parse)?.pop()
    }

    /// An absolute path. A relative path in the settings file starts at that file's folder.
    pub fn path(&mut self) -> Option<PathBuf> {
        let folder = self.file.map(SourceFile::folder).unwrap_or("".as_ref());
        let fault = |error: std::io::Error| Fault::new(error.to_string(), "give an absolute path");
        self.one(|text| std::path::absolute(folder.join(text)).map_err(fault))
    }
}

fn empty() -> Fault {
    Fault::new("the value is empty", "give one, or remove it")
}

/// Gives each of `parts`, which are slices of the string `text`, its own range in the file, so that an error points at
/// the one item. In a string that was written with escapes, every part keeps the range of the whole string.
fn locate<'t>(
    value: &Value,
    text: &'t str,
    parts: impl IntoIterator<Item = &'t str>,
    file: Option<&SourceFile>,
) -> Vec<Item> {
    let origin = Origin::of(value);
    let text_start = match (&origin, file) {
        (Origin::File(span), Some(file)) => file.text[span.clone()].find(text).map(|offset| span.start + offset),
        _ => None,
    };
    let span = |part: &str| -> Option<Range<usize>> {
        let start = text_start? + (part.as_ptr().addr() - text.as_ptr().addr());
        Some(start..start + part.len())
    };
    let item = |part: &str| Item { text: part.to_owned(), origin: span(part).map_or(origin.clone(), Origin::File) };
    parts.into_iter().map(item).collect()
}
