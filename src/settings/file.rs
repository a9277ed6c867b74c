//! Reads the settings file into a layer for the top level, `[defaults]` and each app, and refuses unknown keys.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use config::{Value, ValueKind};
use toml::Spanned;
use toml::de::{DeString, DeTable, DeValue};

use super::key::{self, AsDefault, DEFAULTS, KeySpec, full_name};
use super::layer::{Layer, Origin};
use super::problem::{Invalid, MAX_SHOWN, Place, Problem, SourceFile};
use super::{keys, values};
use crate::text::{self, Fault};

#[derive(Default)]
pub struct ParsedFile {
    pub source: Option<Arc<SourceFile>>,
    pub top_level: Layer,
    pub defaults: Layer,
    pub apps: BTreeMap<String, AppSection>,
    pub errors: Vec<Problem>,
}

/// An `[apps.NAME]` table.
#[derive(Default)]
pub struct AppSection {
    pub layer: Layer,
    /// The nested tables that are switched off whole, as by `tls = "none"`.
    pub tables_off: Vec<String>,
    /// Where the app's name is written.
    pub place: Place,
}

impl ParsedFile {
    pub fn sets_any_key(&self) -> bool {
        let of_apps = self.apps.values().map(|app| &app.layer);
        of_apps.chain([&self.top_level, &self.defaults]).any(|layer| !layer.is_empty())
    }
}

pub fn read(path: &Path) -> Result<ParsedFile, Invalid> {
    parse(path, read_text(path)?)
}

/// As [`read`] would, if the file held these bytes.
pub fn parse_bytes(path: &Path, bytes: &[u8]) -> Result<ParsedFile, Invalid> {
    parse(path, text::decode_lossy(bytes))
}

/// Reads only the line of one top-level key, so that errors in the other lines do not matter.
pub fn read_one_key(path: &Path, key: &KeySpec) -> Result<ParsedFile, Invalid> {
    let text = read_text(path)?;
    let sets_key =
        |line: &&str| line.split('=').next().is_some_and(|name| canonical(name).trim_matches(['"', '\'']) == key.name);
    // The other lines become blank, which keeps the line number right.
    parse(path, text.lines().flat_map(|line| [Some(line).filter(sets_key).unwrap_or_default(), "\n"]).collect())
}

fn read_text(path: &Path) -> Result<String, Invalid> {
    let bytes =
        text::read_file(path, 1).map_err(|error| Invalid::at(Place::Nowhere, Fault::unreadable(path, &error)))?;
    Ok(text::decode_lossy(&bytes))
}

fn parse(path: &Path, text: String) -> Result<ParsedFile, Invalid> {
    if text.contains('\0') {
        let fault = Fault::new("the settings file is not text", "check the path, or save the file as UTF-8");
        return Err(Invalid::at(Place::Named(path.display().to_string()), fault));
    }
    let file = Arc::new(SourceFile::new(path, fix_common_mistakes(truncate_garbage(text))));
    let (table, syntax_errors) = DeTable::parse_recoverable(&file.text);
    let mut visitor = KeyVisitor { file: &file, errors: Vec::new(), unknown: Vec::new() };
    if syntax_errors.is_empty() {
        return Ok(visitor.document(table.get_ref()));
    }
    // After a syntax error the parser guesses at the rest, so the keys are not checked.
    for error in syntax_errors {
        let remedy = "this is TOML: write `key = \"value\"` with straight quotes, each key once";
        visitor.reject(String::new(), error.span().unwrap_or_default(), Fault::new(error.message(), remedy));
    }
    visitor.errors.sort_by_cached_key(Problem::line);
    visitor.errors.dedup_by_key(|problem| problem.line());
    Err(Invalid(visitor.errors))
}

/// Keeps only the start of a large file that is full of syntax errors, since the parser holds every error in memory.
fn truncate_garbage(mut text: String) -> String {
    // Cutting a valid file causes a few errors, but never this many.
    const MAX_ERRORS: usize = 1000;
    let mut length = 16 << 10;
    while length < text.len() {
        let end = text.floor_char_boundary(length);
        if DeTable::parse_recoverable(&fix_common_mistakes(text[..end].to_owned())).1.len() > MAX_ERRORS {
            text.truncate(end);
        }
        length *= 2;
    }
    text
}

/// Corrects two harmless mistakes that TOML refuses: `True`, and the no-break spaces in text pasted from a web page.
fn fix_common_mistakes(text: String) -> String {
    if DeTable::parse(&text).is_ok() {
        return text;
    }
    let fix_line = |line: &str| {
        let mut line = line.replace(['\u{A0}', '\u{202F}'], " ");
        let value_start = line.find('=').map_or(line.len(), |equals| equals + 1);
        let value_end = line[value_start..].find('#').map_or(line.len(), |hash| value_start + hash);
        let value = &mut line[value_start..value_end];
        if ["true", "false"].iter().any(|word| value.trim().eq_ignore_ascii_case(word)) {
            value.make_ascii_lowercase();
        }
        line
    };
    text.split_inclusive('\n').map(fix_line).collect()
}

/// A key's name as it is declared: in lower case, and with `_` for `-`.
fn canonical(key: &str) -> String {
    key.trim().to_ascii_lowercase().replace('-', "_")
}

/// Sorts the document's keys into layers, and collects the errors of those that fit nowhere.
struct KeyVisitor<'a> {
    file: &'a Arc<SourceFile>,
    errors: Vec<Problem>,
    /// Each unknown key's index in `errors`, and its name.
    unknown: Vec<(usize, String)>,
}

type Entry<'a, 'i> = (&'a Spanned<DeString<'i>>, &'a Spanned<DeValue<'i>>);

impl KeyVisitor<'_> {
    fn document(mut self, document: &DeTable<'_>) -> ParsedFile {
        let (mut top_level, mut defaults, mut apps) = (Layer::default(), Layer::default(), BTreeMap::new());
        for (name, value) in document {
            match (canonical(name.get_ref()).as_str(), value.get_ref()) {
                ("apps", DeValue::Table(table)) => table.iter().for_each(|app| self.app(&mut apps, app)),
                ("apps", _) => self.reject("apps".into(), name.span(), not_an_app()),
                ("defaults", DeValue::Table(table)) => {
                    table.iter().for_each(|entry| self.entry(&mut defaults, Some(DEFAULTS), "", entry));
                }
                ("defaults", _) => {
                    let fault = Fault::new("this is a table", "write [defaults] on a line, and the keys below it");
                    self.reject("defaults".into(), name.span(), fault);
                }
                _ => self.entry(&mut top_level, None, "", (name, value)),
            }
        }
        self.suggest_nearest_keys();
        ParsedFile { source: Some(self.file.clone()), top_level, defaults, apps, errors: self.errors }
    }

    fn app(&mut self, apps: &mut BTreeMap<String, AppSection>, (name, value): Entry<'_, '_>) {
        let (span, key) = (name.span(), format!("apps.{}", name.get_ref()));
        match (values::app_name(name.get_ref()), value.get_ref()) {
            (Ok(name), DeValue::Table(table)) => {
                let empty = AppSection { place: self.place(span), ..AppSection::default() };
                let section = apps.entry(name.clone()).or_insert(empty);
                for entry in table {
                    match switched_off_table(entry) {
                        Some(table) => section.tables_off.push(table),
                        None => self.entry(&mut section.layer, Some(&name), "", entry),
                    }
                }
            }
            (Ok(_), _) => self.reject(key, span, not_an_app()),
            (Err(fault), _) => self.reject(key, span, fault.quoting_briefly(name.get_ref())),
        }
    }

    /// Adds a key, or all keys of a nested table, to `layer`. `prefix` names the enclosing table, as in `tls.`.
    fn entry(&mut self, layer: &mut Layer, app: Option<&str>, prefix: &str, (written, value): Entry<'_, '_>) {
        let name = format!("{prefix}{}", canonical(written.get_ref()));
        if let DeValue::Table(table) = value.get_ref()
            && keys::in_table(&name).any(|key| key.belongs_in(app))
        {
            return table.iter().for_each(|entry| self.entry(layer, app, &format!("{name}."), entry));
        }
        let fault = match keys::specs().find(|key| key.name == name) {
            Some(_) if layer.has(&name) => Fault::new("this key is set twice", "remove one of the two"),
            Some(key) if app == Some(DEFAULTS) && key.as_default == AsDefault::Refused => {
                Fault::new("this key cannot be a default", "set it under each [apps.NAME] that needs it")
            }
            Some(key) if key.belongs_in(app) => return layer.set(&name, self.value(value)),
            Some(_) if app.is_some() => {
                Fault::new("this key is for the whole proxy", "move it above [defaults] and the first [apps.NAME]")
            }
            Some(key) => {
                let or_defaults = if key.as_default == AsDefault::Refused { "" } else { ", or under [defaults]" };
                Fault::new("this key belongs to an app", format!("move it under [apps.NAME]{or_defaults}"))
            }
            None => misused_table(&name).unwrap_or_else(|| {
                self.unknown.push((self.errors.len(), text::excerpt(&name).into_owned()));
                Fault::new("unknown key", "correct it, or remove it")
            }),
        };
        self.reject(full_name(app, &name), written.span(), fault);
    }

    /// The search for the nearest key is slow, so only the errors that a terminal can show get one.
    fn suggest_nearest_keys(&mut self) {
        self.unknown.sort_by_cached_key(|&(index, _)| self.errors[index].line());
        for (index, name) in self.unknown.iter().take(MAX_SHOWN) {
            // In a small table, naming every key helps more than a far-off guess.
            if let Some((table, _)) = name.split_once('.').filter(|(table, _)| keys::in_table(table).count() < 10) {
                let known: Vec<_> = keys::in_table(table).map(|key| key.name).collect();
                if key::nearest(name, known.iter().copied()).is_some_and(|(_, similarity)| similarity < 0.85) {
                    self.errors[*index].fault.remedy = format!("{table} has only {}", text::list(known));
                    continue;
                }
            }
            let names = keys::specs().map(|key| key.name).chain(["apps", "defaults"]);
            // Below this similarity, the nearest key has nothing to do with what was meant.
            if let Some((nearest, 0.4..)) = key::nearest(name, names) {
                self.errors[*index].fault.remedy = format!("the nearest real key is `{nearest}`");
            }
        }
    }

    /// Converts a TOML value. The types that no key takes become `Nil`, which is refused when the key is read.
    fn value(&self, value: &Spanned<DeValue<'_>>) -> Value {
        let kind = match value.get_ref() {
            DeValue::String(text) => ValueKind::String(text.to_string()),
            DeValue::Boolean(switch) => ValueKind::Boolean(*switch),
            DeValue::Integer(n) => i128::from_str_radix(n.as_str(), n.radix()).map_or(ValueKind::Nil, ValueKind::I128),
            DeValue::Array(items) => ValueKind::Array(items.iter().map(|item| self.value(item)).collect()),
            DeValue::Float(_) | DeValue::Datetime(_) | DeValue::Table(_) => ValueKind::Nil,
        };
        Origin::File(self.whole_characters(value.span())).value(kind)
    }

    fn whole_characters(&self, span: Range<usize>) -> Range<usize> {
        self.file.text.floor_char_boundary(span.start)..self.file.text.ceil_char_boundary(span.end)
    }

    fn place(&self, span: Range<usize>) -> Place {
        Place::Span(self.file.clone(), self.whole_characters(span))
    }

    fn reject(&mut self, key: String, span: Range<usize>, fault: Fault) {
        self.errors.push(Problem { place: self.place(span), key: text::shorten(&key, 200).into_owned(), fault });
    }
}

/// The name of the nested table, if the entry is one such as `tls = "none"`.
fn switched_off_table((written, value): Entry<'_, '_>) -> Option<String> {
    let is_none = matches!(value.get_ref(), DeValue::String(text) if values::is_none(text));
    is_none.then(|| canonical(written.get_ref())).filter(|name| keys::in_table(name).any(KeySpec::is_per_app))
}

/// The error for a nested table that is given a plain value or is in the wrong place, if `name` is such a table.
fn misused_table(name: &str) -> Option<Fault> {
    let (level, position) = match keys::in_table(name).next()?.is_per_app() {
        true => ("inside an app", "under [apps.NAME] or [defaults]"),
        false => ("for the whole proxy", "above the first [apps.NAME]"),
    };
    let examples = match name {
        "auth" => "auth.users_file, auth.tokens_file or auth.forward".to_owned(),
        _ => Vec::from_iter(keys::in_table(name).take(2).map(|key| key.name)).join(" and "),
    };
    Some(Fault::new(
        format!("{name} is a table {level}"),
        format!("set {examples} {position}; {name} = \"none\" switches its defaults off"),
    ))
}

fn not_an_app() -> Fault {
    Fault::new("each app is a table with a name", "start it with a line such as [apps.dashboard]")
}
