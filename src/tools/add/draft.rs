//! The settings as they would be with one more app, without writing them.

use std::sync::Arc;

use super::file::SettingsFile;
use super::table::Table;
use crate::settings::{AppSettings, Fault, Files, Invalid, KeySpec, Outline, Problem, Settings, Sources, keys, values};
use crate::text;

pub struct Draft<'a> {
    pub file: &'a SettingsFile,
    pub name: String,
    pub outline: Outline,
    /// The apps that the file has already.
    pub others: Vec<Arc<AppSettings>>,
    /// `None` while the file has no app.
    pub settings: Option<Settings>,
}

impl<'a> Draft<'a> {
    /// Fails if the name cannot be used, or the file has an error already.
    pub fn new(file: &'a SettingsFile, name: &str) -> Result<Self, Invalid> {
        let refuse = |fault| Invalid(vec![Problem::unplaced("", fault)]);
        let name = values::app_name(name).map_err(|fault| refuse(fault.quoting_briefly(name)))?;
        let outline = Outline::parse(&file.path, file.bytes())?;
        // The cluster's objects are named in lower case and with hyphens.
        let object_name = |name: &str| name.to_ascii_lowercase().replace('_', "-");
        if let Some(taken) = outline.apps().find(|taken| object_name(taken) == object_name(&name)) {
            let what = format!("{} has an app named `{taken}` already", file.path.display());
            return Err(refuse(Fault::new(what, "choose another name, or edit that app in the file")));
        }
        let mut draft = Self { file, name, outline, others: Vec::new(), settings: None };
        if draft.outline.apps().next().is_some() {
            let settings = draft.load_bytes(file.bytes().to_vec(), None, Files::Skip)?;
            (draft.others, draft.settings) = (settings.apps.clone(), Some(settings));
        }
        Ok(draft)
    }

    /// Whether the new app would have the key switched on, by its own table or by what the file provides.
    pub fn has(&self, table: &Table, key: &KeySpec) -> bool {
        table.get(key).map_or_else(|| self.outline.provides(key), |value| !values::is_none(value))
    }

    /// The first app's nodes go to the top level, for later apps to share.
    pub(super) fn goes_to_top_level(&self, key: &KeySpec) -> bool {
        let can_share = || self.outline.can_append(key) && !self.outline.provides(&keys::ALLOW_FILE);
        key.is_top_level() && (!key.is_per_app() || can_share())
    }

    /// The new lines, under the headers of their tables.
    pub fn lines(&self, table: &Table) -> String {
        self.lines_with(table, &table.to_toml(|key| table.is_default(key)))
    }

    fn lines_with(&self, table: &Table, defaults: &str) -> String {
        let top_level = table.to_toml(|key| self.goes_to_top_level(key));
        let defaults = if defaults.is_empty() { String::new() } else { format!("[defaults]\n{defaults}") };
        let own = table.to_toml(|key| !self.goes_to_top_level(key) && !table.is_default(key));
        let parts = [top_level, defaults, format!("[apps.{}]\n{own}", self.name)];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
    }

    /// The lines are appended, but for those that belong in a table that the file has.
    pub fn bytes(&self, table: &Table) -> Vec<u8> {
        let (defaults, mut inserted) = (table.to_toml(|key| table.is_default(key)), table.lines_for_others.clone());
        let appended = match self.outline.header_line("defaults").filter(|_| !defaults.is_empty()) {
            Some(line) => {
                inserted.insert(line, defaults);
                self.lines_with(table, "")
            }
            None => self.lines(table),
        };
        text::insert_after_lines(&text::append(self.file.bytes(), &appended), &inserted)
    }

    /// Every app, as the proxy would load them.
    pub fn load(&self, table: &Table, files: Files) -> Result<Settings, Invalid> {
        self.load_bytes(self.bytes(table), None, files).map_err(|invalid| self.blame_flags(table, invalid))
    }

    /// The new app alone, as `--app` would load it.
    pub fn load_alone(&self, table: &Table) -> Result<Settings, Invalid> {
        let loaded = self.load_bytes(self.bytes(table), Some(self.name.clone()), Files::Skip);
        loaded.map_err(|invalid| self.blame_flags(table, invalid))
    }

    /// The new lines are not in the file, so an error in one of them names its flag.
    fn blame_flags(&self, table: &Table, Invalid(mut problems): Invalid) -> Invalid {
        let new_lines = self.lines(table).lines().count();
        for problem in problems.iter_mut().filter(|problem| problem.is_in_last_lines(new_lines)) {
            let name = problem.key.strip_prefix(&format!("apps.{}.", self.name)).unwrap_or(&problem.key);
            let key = keys::specs().find(|key| key.name == name && table.has(key));
            problem.place_at_flag(key.map(KeySpec::flag));
        }
        Invalid(problems)
    }

    /// No variable counts, since the service does not have this shell's.
    fn load_bytes(&self, bytes: Vec<u8>, app: Option<String>, files: Files) -> Result<Settings, Invalid> {
        if bytes.len() > 1 << 20 {
            let fault = Fault::new("the settings file would be larger than 1 MiB", "remove what it does not need");
            return Err(Invalid(vec![Problem::unplaced("", fault)]));
        }
        let sources = Sources { file: Some(self.file.path.clone()), draft: Some(bytes), app, ..Sources::default() };
        Settings::load(&sources, files)
    }
}
