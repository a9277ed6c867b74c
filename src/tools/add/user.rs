//! The user of a new app's login. The users file is shared, so a new name must be kept out of the other apps.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::draft::Draft;
use super::table::{Table, toml_list};
use crate::policy::login::entries::Kind;
use crate::settings::{AppSettings, Fault, Files, keys, login_file};
use crate::text;
use crate::tools::{command, users};

/// Lets `name` into the new app. Unless told otherwise, it gets the users file that most apps have.
pub fn with_user(draft: &Draft, table: &mut Table, name: &str) {
    if !table.has(&keys::AUTH_USERS_FILE) && !draft.outline.provides(&keys::AUTH_USERS_FILE) {
        let files = || draft.others.iter().filter_map(|app| users_file(app));
        let usual = files().rev().max_by_key(|file| files().filter(|other| other == file).count());
        table.set(&keys::AUTH_USERS_FILE, usual.unwrap_or(&draft.file.path.with_file_name("users")).display());
    }
    table.add_name(&keys::AUTH_USERS, name);
}

fn users_file(app: &AppSettings) -> Option<&Path> {
    app.auth.as_ref()?.users_file.as_deref()
}

pub struct FirstUser {
    pub name: String,
    pub file: PathBuf,
    /// Someone whom the file has already keeps their password.
    pub is_new: bool,
    /// The apps that let in everyone in the file. They get an `auth.users` with the names that it has now.
    pub apps_to_limit: Vec<String>,
    present_names: BTreeSet<String>,
    is_new_file: bool,
    password: String,
}

impl FirstUser {
    pub fn new(draft: &Draft, app: &AppSettings, name: &str) -> Result<Self, Fault> {
        users::check_name(name)?;
        let file = users_file(app);
        let file = file.ok_or_else(|| Fault::new("--user needs auth.users_file", "do not switch that key off"))?;
        let is_new_file = file.symlink_metadata().is_err();
        let entries = if is_new_file { Vec::new() } else { login_file::read(Kind::User, file)?.valid };
        let present_names: BTreeSet<_> = entries.into_iter().map(|user| user.name).collect();
        let is_new = !present_names.contains(name);
        let sharing = users::apps_using(Kind::User, file, draft.others.iter().filter(|_| is_new));
        let tokens = sharing.iter().chain([&app]).filter_map(|app| app.auth.as_ref()?.file(Kind::Token));
        users::check_unused(Kind::User, file, name, tokens)?;
        let admitting = sharing.iter().filter(|app| admits(app, name));
        Ok(Self {
            name: name.to_owned(),
            file: file.to_owned(),
            is_new,
            apps_to_limit: admitting.map(|app| app.name.clone()).collect(),
            present_names,
            is_new_file,
            password: String::new(),
        })
    }

    /// Has the draft write `auth.users` for those apps, and proves that the name then enters none of them.
    pub fn keep_out_of_others(&self, draft: &Draft, table: &mut Table) -> Result<(), Fault> {
        if self.apps_to_limit.is_empty() {
            return Ok(());
        }
        let names = toml_list(self.present_names.iter().map(String::as_str));
        let places = self.apps_to_limit.iter().filter_map(|app| draft.outline.place_for_auth_key(app));
        table.lines_for_others = places.map(|(line, prefix)| (line, format!("{prefix}users = {names}\n"))).collect();
        let is_limited = |app: &AppSettings| !self.apps_to_limit.contains(&app.name) || !admits(app, &self.name);
        if draft.load(table, Files::Skip).is_ok_and(|settings| settings.apps.iter().all(|app| is_limited(app))) {
            return Ok(());
        }
        let (name, apps) = (&self.name, text::list(&self.apps_to_limit));
        let add = command::for_file("user add NAME", Some(&draft.file.path));
        Err(Fault::new(
            format!("the new user `{name}` could also enter {apps}"),
            format!("give each an auth.users without that name, or run `{add}` first if that is meant"),
        ))
    }

    pub fn with_password(self, password: String) -> Self {
        Self { password, ..self }
    }

    /// Returns the warnings about the file.
    pub fn write(&self) -> Result<Vec<Fault>, Fault> {
        users::add_user(&self.file, &self.name, &self.password).map(|changed| changed.warnings)
    }

    pub fn take_back(&self) {
        let _ = users::remove(Kind::User, &self.file, &self.name);
        if self.is_new_file && fs::metadata(&self.file).is_ok_and(|found| found.len() == 0) {
            let _ = fs::remove_file(&self.file);
        }
    }
}

fn admits(app: &AppSettings, name: &str) -> bool {
    app.auth.as_ref().is_some_and(|auth| auth.rules.lets_in_name(name))
}
