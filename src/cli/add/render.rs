//! What `doorstep add` reports. The field names are its JSON, and must stay.

use serde::Serialize;

use crate::cli::output::{self, CommandError, Exit, Palette};
use crate::cli::report;
use crate::settings::{AppSettings, Fault, KeySpec, Login, Mode, Problem, Settings, all_notices, keys};
use crate::text::{self, printable};
use crate::tools::add::{Draft, FirstUser, Outcome, Table};
use crate::tools::doctor::{Check, Line, Survey};
use crate::tools::report::Grade;

const CREDENTIAL_HINT: &str = "To prove the route behind the login, give `verify` a credential: --user NAME for a \
                               password, or -H 'Cookie: ...' for a session or any other header.";
const ADDRESS_HINT: &str = "Also give `verify` the address and port of Traefik's entry point, with --via ADDRESS:PORT.";

#[derive(Serialize)]
pub struct Added {
    app: String,
    file: String,
    /// What was added, or would be.
    lines: String,
    /// The user who may enter, and the file of users.
    user: Option<String>,
    users_file: Option<String>,
    /// Whether that user was added to the file, or would be.
    user_added: bool,
    /// The other apps that got an `auth.users`, which keeps that user out.
    limited_apps: Vec<String>,
    recognised: Option<&'static str>,
    /// What `doctor` has found about the app.
    checks: Vec<Line>,
    /// `None` after a dry run.
    proxy: Option<Outcome>,
    next: Vec<String>,
    /// What the `verify` command in `next` still needs.
    hint: Option<&'static str>,
    /// The command that adds the user, if that has to wait for a reload.
    #[serde(skip)]
    postponed: Option<String>,
    #[serde(skip)]
    pub warnings: Vec<Problem>,
}

/// Where the new app differs from the others in what they should share, or they repeat what is now shared.
fn on_shared_keys(draft: &Draft, table: &Table, app: &AppSettings) -> Vec<Fault> {
    let mut warnings = Vec::new();
    let mut with_tls = draft.others.iter().filter(|other| other.tls.is_some()).peekable();
    match (with_tls.peek().copied(), &app.tls) {
        (Some(other), None) => warnings.push(Fault::new(
            format!("the hop to this app is plain, though `{}` has TLS", other.name),
            "move that app's tls keys to [defaults], and apply the Secret from `doorstep pair` in each app's namespace",
        )),
        (Some(_), Some(_)) if with_tls.all(|other| other.cluster.namespace != app.cluster.namespace) => {
            warnings.push(Fault::new(
                format!("Traefik needs the Secret {} in this app's namespace too", app.cluster.secret()),
                "run `doorstep pair --renew`, and apply its secrets.yaml; until then visitors get 500",
            ));
        }
        _ => {}
    }
    let is_repeated = |key: &&KeySpec| {
        table.is_default(key) && draft.others.iter().any(|other| draft.outline.own_value(&other.name, key).is_some())
    };
    let repeated = text::list(keys::specs().filter(is_repeated).map(|key| key.name));
    if !repeated.is_empty() {
        let what = format!("the other apps repeat what is now in [defaults]: {repeated}");
        warnings.push(Fault::new(what, "delete those lines from their tables, so that a change is one edit"));
    }
    warnings
}

impl Added {
    pub fn new(draft: &Draft, table: &Table, alone: &Settings, user: Option<&FirstUser>, mut survey: Survey) -> Self {
        let mut warnings = alone.warnings.clone();
        warnings.extend(on_shared_keys(draft, table, &alone.apps[0]).into_iter().map(Problem::from));
        // The users file may not exist until that user is written.
        survey.lines.retain(|line| user.is_none() || line.id != Check::AuthFiles);
        let is_shown =
            |line: &Line| line.result.is_finding() || line.id == Check::AnonymousAccess && line.result != Grade::Ok;
        let app = &alone.apps[0];
        let lacks_credential = app.login == Some(Login::Traefik) || app.auth.is_some() && user.is_none();
        let lacks_address = app.http.public_urls.is_empty() && app.mode == Mode::Tcp;
        Self {
            app: draft.name.clone(),
            file: draft.file.path.display().to_string(),
            lines: draft.lines(table),
            user: user.map(|user| user.name.clone()),
            users_file: user.map(|user| user.file.display().to_string()),
            user_added: user.is_some_and(|user| user.is_new),
            limited_apps: user.map(|user| user.apps_to_limit.clone()).unwrap_or_default(),
            postponed: None,
            recognised: survey.known,
            checks: survey.lines.into_iter().filter(is_shown).collect(),
            proxy: None,
            next: Vec::new(),
            hint: lacks_credential.then_some(CREDENTIAL_HINT).or(lacks_address.then_some(ADDRESS_HINT)),
            warnings,
        }
    }

    pub fn finish(&mut self, outcome: Outcome, next: Vec<String>) {
        (self.proxy, self.next) = (Some(outcome), next);
        // The first command is the reload.
        self.next.splice(1..1, self.postponed.clone());
    }

    pub fn postpone_user(&mut self, command: String) {
        (self.user_added, self.postponed) = (false, Some(command));
    }

    fn about_user(&self) -> Option<String> {
        let (name, file) = (printable(self.user.as_ref()?), printable(self.users_file.as_ref()?));
        let user = match (self.user_added, &self.postponed) {
            (true, _) => format!("The new user {name} is stored in {file}."),
            (false, None) => format!("The user {name} is in {file} already, and keeps that password."),
            (false, Some(_)) => format!("The user {name} was not added, since doorstep has to reload first."),
        };
        let apps = text::list(&self.limited_apps);
        let limited = format!(" To keep {name} out of {apps}, auth.users there lists the other users.");
        Some(format!("{user}{}\n\n", if apps.is_empty() { "" } else { &limited }))
    }

    pub fn print(&self, as_json: bool) -> Result<Exit, CommandError> {
        if as_json {
            output::print_report(true, &all_notices(&self.warnings), self)?;
        } else {
            output::print_problems(&self.warnings, false);
            output::print(&self.render(Palette::stdout()))?;
        }
        Ok(Exit::Success)
    }

    fn render(&self, palette: Palette) -> String {
        let known = self.recognised.map(|name| format!(" ({name})")).unwrap_or_default();
        let (app, file) = (&self.app, printable(&self.file));
        let lines: String = self.lines.lines().map(|line| format!("  {line}").trim_end().to_owned() + "\n").collect();
        let checks = self.about_user().unwrap_or_default() + &report::sections(&self.checks, palette);
        let Some(proxy) = self.proxy.map(Outcome::in_words) else {
            return format!("This would add {app}{known} to {file}:\n\n{lines}\n{checks}Nothing was changed.\n");
        };
        let next: String = self.next.iter().map(|command| format!("  {}\n", printable(command))).collect();
        let hint = self.hint.map(|hint| format!("{hint}\n")).unwrap_or_default();
        let proxy = format!("{proxy} Run any line with kubectl where you have it, with `ssh PI` in front.");
        format!("{}: added {app}{known} to {file}:\n\n{lines}\n{checks}{proxy} Next:\n{next}{hint}", palette.good("ok"))
    }
}
