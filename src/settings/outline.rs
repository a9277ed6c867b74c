//! What a settings file has in it, for the commands that edit one. It need not name an app yet.

use std::collections::BTreeSet;
use std::path::Path;

use config::{Value, ValueKind};
use toml::Spanned;
use toml::de::{DeString, DeTable, DeValue};

use super::file::{self, ParsedFile};
use super::key::KeySpec;
use super::problem::Invalid;
use super::values;

pub struct Outline(ParsedFile);

impl Outline {
    /// Fails on an error of syntax or an unknown key. The values are not checked.
    pub fn parse(path: &Path, bytes: &[u8]) -> Result<Self, Invalid> {
        let parsed = file::parse_bytes(path, bytes)?;
        if parsed.errors.is_empty() { Ok(Self(parsed)) } else { Err(Invalid(parsed.errors)) }
    }

    pub fn apps(&self) -> impl Iterator<Item = &String> {
        self.0.apps.keys()
    }

    /// Whether the top level or `[defaults]` switches the key on for a new app.
    pub fn provides(&self, key: &KeySpec) -> bool {
        let value = self.0.defaults.get(key.name).or(self.0.top_level.get(key.name));
        value.is_some_and(|value| !values::is_none(&value.to_string()))
    }

    /// Whether the top level or `[defaults]` has the key, even if only to switch it off.
    pub fn mentions(&self, key: &KeySpec) -> bool {
        self.default_value(key).is_some()
    }

    /// What the top level or `[defaults]` gives a new app, as a flag's value would be written.
    pub fn default_value(&self, key: &KeySpec) -> Option<String> {
        self.0.defaults.get(key.name).or(self.0.top_level.get(key.name)).map(as_flag)
    }

    /// The same for what an app's own table has.
    pub fn own_value(&self, app: &str, key: &KeySpec) -> Option<String> {
        self.0.apps.get(app)?.layer.get(key.name).map(as_flag)
    }

    /// The number of the line `[table]`, counted from 1.
    pub fn header_line(&self, table: &str) -> Option<usize> {
        let bare = |line: &str| line.split('#').next().unwrap_or_default().replace([' ', '\t', '"', '\''], "");
        let is_header = |line: &str| bare(line).eq_ignore_ascii_case(&format!("[{table}]"));
        Some(self.0.source.as_ref()?.text.lines().position(is_header)? + 1)
    }

    /// The numbers and the text of an app's lines, with the comments among them and a blank line before them.
    pub fn lines_of(&self, app: &str) -> (BTreeSet<usize>, String) {
        let Some(file) = &self.0.source else { return Default::default() };
        let (document, _) = DeTable::parse_recoverable(&file.text);
        let tables = document.get_ref().iter().filter(|(name, _)| name.get_ref().trim().eq_ignore_ascii_case("apps"));
        let apps = tables.filter_map(|(_, value)| value.get_ref().as_table()).flatten();
        let mut open: Vec<(&Spanned<DeString>, &Spanned<DeValue>)> = apps.filter(|it| it.0.get_ref() == app).collect();
        let mut own = BTreeSet::new();
        while let Some((key, value)) = open.pop() {
            // The span of a table that has a header is that header.
            let (first, last) = (file.line_at(value.span().start), file.line_at(value.span().end.saturating_sub(1)));
            own.extend((first..=last).chain([file.line_at(key.span().start)]));
            open.extend(value.get_ref().as_table().into_iter().flatten());
        }
        let lines: Vec<_> = [""].into_iter().chain(file.text.lines().map(str::trim_end)).collect();
        let is_filler = |number: usize| lines[number].is_empty() || lines[number].trim_start().starts_with('#');
        for pair in Vec::from_iter(own.clone()).windows(2).filter(|pair| (pair[0] + 1..pair[1]).all(is_filler)) {
            own.extend(pair[0]..pair[1]);
        }
        let text = own.iter().map(|&number| format!("{}\n", lines[number])).collect();
        own.extend(own.first().map(|first| first - 1).filter(|&before| lines[before].is_empty()));
        (own, text)
    }

    /// The line after which an app can get a key of its `auth` table, and what to write before the key's last word.
    pub fn place_for_auth_key(&self, app: &str) -> Option<(usize, String)> {
        let (numbers, lines) = (self.lines_of(app).0, Vec::from_iter(self.0.source.as_ref()?.text.lines()));
        let own = || numbers.iter().map(|&number| (number, lines[number - 1].split('#').next().unwrap_or_default()));
        let beside_file = own()
            .find_map(|(number, line)| Some((number, line.split_once('=')?.0.trim_end().strip_suffix("users_file")?)));
        let headers = || own().filter(|(_, line)| line.trim_start().starts_with('['));
        let is_auth = |line: &str| line.replace([' ', '\t'], "").ends_with(&format!("{app}.auth]"));
        let under_auth = || headers().find(|(_, line)| is_auth(line)).map(|(number, _)| (number, ""));
        let place = beside_file.or_else(under_auth).or_else(|| headers().next().map(|(number, _)| (number, "auth.")));
        place.map(|(number, prefix)| (number, prefix.to_owned()))
    }

    /// Whether the key could still be written at the top level, by appending it.
    pub fn can_append(&self, key: &KeySpec) -> bool {
        let starts_table = |line: &str| line.trim_start().starts_with('[');
        !self.0.top_level.has(key.name) && self.0.source.iter().all(|file| !file.text.lines().any(starts_table))
    }
}

fn as_flag(value: &Value) -> String {
    match &value.kind {
        ValueKind::Array(items) => items.iter().map(as_flag).collect::<Vec<_>>().join(", "),
        _ => value.to_string(),
    }
}
