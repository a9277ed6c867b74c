//! The apps' logins over reloads and changes of their files.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use tokio::sync::Notify;
use tracing::info;

use super::followed::Check;
use super::guard_changes::count_work;
use super::login_files::{KINDS, LoginFiles};
use crate::control::status::{AuthFileStatus, AuthStatus};
use crate::policy::login::entries::Kind;
use crate::proxy::login::{GuessQueue, Login, Secrets, Service, Sessions};
use crate::proxy::snapshot::App;
use crate::settings::{AppSettings, ForwardAuth, HostGroups, Settings};
use crate::tls::client::ServerTrust;

/// What the logins need from the disk.
pub struct LoadedLogins {
    new_files: LoginFiles,
    /// By [`ForwardAuth::ca`], whom to accept as an `https://` service.
    trusts: HashMap<Option<PathBuf>, ServerTrust>,
}

impl LoadedLogins {
    /// It blocks. `running` are the settings in force, if any.
    pub fn read(settings: &Settings, running: Option<&Settings>, changed: &Arc<Notify>) -> Result<Self, String> {
        let mut trusts = HashMap::new();
        for forward in settings.apps.iter().filter_map(|app| app.auth.as_ref()?.forward.as_ref()) {
            if !trusts.contains_key(&forward.ca) {
                let trust = forward.trust().map_err(|fault| fault.to_string())?;
                trusts.extend(trust.map(|trust| (forward.ca.clone(), trust)));
            }
        }
        Ok(Self { new_files: LoginFiles::open_new(settings, running, changed), trusts })
    }

    fn trust(&self, forward: &ForwardAuth) -> Option<ServerTrust> {
        self.trusts.get(&forward.ca).filter(|_| forward.url.address.is_tls).cloned()
    }
}

pub struct Logins {
    files: LoginFiles,
    guesses: Arc<GuessQueue>,
}

impl Logins {
    pub fn new() -> Self {
        Self { files: LoginFiles::default(), guesses: GuessQueue::new() }
    }

    /// Gives new snapshots their logins. Nothing changes for the `old` ones until [`Self::commit`].
    pub fn equip(&self, apps: &mut [App], old: &[Arc<App>], loaded: &LoadedLogins) -> Result<(), String> {
        let old: HashMap<_, _> = old.iter().map(|app| (app.name(), app)).collect();
        for app in apps.iter_mut() {
            let kept = app.login.take().map(|login| login.sessions.clone());
            let Some(auth) = &app.settings.auth else { continue };
            if let Some(previous) = old.get(app.name()) {
                self.check_swap(&previous.settings, &app.settings, loaded)?;
            }
            let connect = |forward| Service::new(forward, &app.settings, loaded.trust(forward), &app.share);
            app.login = Some(Arc::new(Login {
                sessions: kept.map_or_else(Sessions::new, Ok)?,
                guesses: self.guesses.clone(),
                service: auth.forward.as_ref().map(connect).transpose()?,
            }));
        }
        let sessions = apps.iter().filter_map(|app| Some((&*app.settings, app.login.as_ref()?.sessions.clone())));
        let groups = HostGroups::new(sessions);
        for app in apps {
            let users_of = groups.beside(&app.settings);
            app.secrets = (!users_of.is_empty()).then(|| Arc::new(Secrets { users_of }));
        }
        Ok(())
    }

    /// One file's users must not stay on under another's name, nor be cut for a misspelt path.
    fn check_swap(&self, old: &AppSettings, new: &AppSettings, loaded: &LoadedLogins) -> Result<(), String> {
        for kind in KINDS {
            let is_in_use = self.files.get(kind, old).is_some_and(|file| !file.entries().is_empty());
            if let Some(file) = loaded.new_files.get(kind, new).filter(|file| is_in_use && !file.was_read()) {
                let changing = || format!("{} is being written; try again", file.path().display());
                return Err(file.problem().map_or_else(changing, |fault| fault.to_string()));
            }
        }
        Ok(())
    }

    pub fn commit(&mut self, loaded: LoadedLogins, settings: &Settings, apps: &[Arc<App>]) {
        self.files.replace(loaded.new_files, settings);
        self.set_entries(apps);
    }

    pub fn checkers(&self) -> impl Iterator<Item = Arc<dyn Check>> {
        self.files.checkers()
    }

    /// Puts into force what the checks of the files have found.
    pub fn follow(&mut self, apps: &[Arc<App>]) {
        if self.files.follow() {
            self.set_entries(apps);
        }
    }

    fn set_entries(&self, apps: &[Arc<App>]) {
        for (app, login) in apps.iter().filter_map(|app| Some((app, app.login.as_ref()?))) {
            let files = KINDS.into_iter().filter_map(|kind| self.files.get(kind, &app.settings));
            login.sessions.set_entries(files.flat_map(|file| file.entries()));
            let roster = login.sessions.roster();
            let ended = app.requests.retain(|work| work.serial.is_none_or(|serial| roster.account(serial).is_some()));
            if ended > 0 {
                info!(app = app.name(), "cut {} of removed or changed users and tokens", count_work(ended));
            }
        }
    }

    pub fn status(&self, app: &App) -> Option<AuthStatus> {
        let (auth, login) = app.settings.auth.as_ref().zip(app.login.as_ref())?;
        let file = |kind| {
            self.files.get(kind, &app.settings).map(|file| AuthFileStatus {
                path: file.path().display().to_string(),
                entries: file.entries().len(),
                problem: file.problem().map(|fault| fault.to_string()),
            })
        };
        Some(AuthStatus {
            users_file: file(Kind::User),
            tokens_file: file(Kind::Token),
            forward: auth.forward.as_ref().map(|forward| forward.url.to_string()),
            forward_error: login.service.as_ref().and_then(Service::last_error),
            open_paths: auth.open_paths.clone(),
            admitted: login.sessions.admitted(),
        })
    }
}
