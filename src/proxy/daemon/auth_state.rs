//! The state of the apps' logins, which lasts over reloads and changes of their files.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Notify;
use tracing::{info, warn};

use super::followed::Check;
use super::guard_changes::count_work;
use super::login_files::{KINDS, LoginFile, LoginFiles, NO_RANDOM_BYTES};
use crate::control::status::{AuthFileStatus, AuthStatus, LastVisit, LoginsStatus};
use crate::policy::admission::Admission;
use crate::policy::login::cookies::ProcessKeys;
use crate::policy::login::entries::Kind;
use crate::policy::login::{Account, Roster};
use crate::proxy::login::{GuessQueue, Login, Secrets, Service, Sessions, StateFile, random};
use crate::proxy::snapshot::App;
use crate::settings::{AppSettings, ForwardAuth, HostGroups, Settings};
use crate::tls::client::ServerTrust;

/// What the logins need from the disk.
pub struct LoadedAuth {
    new_files: LoginFiles,
    /// By [`ForwardAuth::ca`], whom to accept as an `https://` service.
    trusts: HashMap<Option<PathBuf>, ServerTrust>,
    /// Only at start-up.
    sessions: Option<Arc<Sessions>>,
}

impl LoadedAuth {
    /// This call blocks. `running` are the settings in effect, if any.
    pub fn read(settings: &Settings, running: Option<&Settings>, changed: &Arc<Notify>) -> Result<Self, String> {
        let mut trusts = HashMap::new();
        for forward in settings.apps.iter().filter_map(|app| app.auth.as_ref()?.forward.as_ref()) {
            if !trusts.contains_key(&forward.ca) {
                let trust = forward.trust().map_err(|fault| fault.to_string())?;
                trusts.extend(trust.map(|trust| (forward.ca.clone(), trust)));
            }
        }
        // An unusable state file does not stop the proxy: people just sign in again.
        let opened = settings.state_dir.as_deref().filter(|_| running.is_none()).map(StateFile::open).transpose();
        let (state, problem) = opened.map_or_else(|fault| (None, Some(fault)), |state| (state, None));
        let stored = state.as_ref().map(StateFile::read).transpose();
        let problem = problem.or_else(|| stored.as_ref().err().cloned()).inspect(|fault| warn!("{fault}"));
        let new_files = LoginFiles::open_new(settings, running, changed, stored.ok().flatten().unwrap_or_default())?;
        Ok(Self { new_files, trusts, sessions: running.is_none().then(|| Sessions::new(state, problem)) })
    }

    fn trust(&self, forward: &ForwardAuth) -> Option<ServerTrust> {
        self.trusts.get(&forward.ca).filter(|_| forward.url.address.is_tls).cloned()
    }
}

pub struct AuthState {
    files: LoginFiles,
    keys: Arc<ProcessKeys>,
    guesses: Arc<GuessQueue>,
    pub sessions: Arc<Sessions>,
}

impl AuthState {
    pub fn new() -> Result<Self, String> {
        let keys = Arc::new(ProcessKeys::new(&random().ok_or(NO_RANDOM_BYTES)?, Instant::now()));
        Ok(Self { files: LoginFiles::default(), keys, guesses: GuessQueue::new(), sessions: Sessions::new(None, None) })
    }

    /// Gives new snapshots their logins. Nothing changes for the `old` ones until [`Self::commit`].
    pub fn attach(&self, apps: &mut [App], old: &[Arc<App>], loaded: &LoadedAuth) -> Result<(), String> {
        let old: HashMap<_, _> = old.iter().map(|app| (app.name(), app)).collect();
        for app in apps.iter_mut() {
            let admitted = app.login.take().map(|login| login.admitted.clone()).unwrap_or_default();
            let Some(auth) = &app.settings.auth else { continue };
            if let Some(previous) = old.get(app.name()) {
                self.check_swap(&previous.settings, &app.settings, loaded)?;
            }
            let [users, tokens] = KINDS.map(|kind| {
                let file = loaded.new_files.get(kind, &app.settings).or(self.files.get(kind, &app.settings));
                file.map(|file| file.accounts.clone())
            });
            let connect = |forward| Service::new(forward, &app.settings, loaded.trust(forward), &app.share);
            app.login = Some(Arc::new(Login {
                roster: Roster { users, tokens, keys: self.keys.clone() },
                sessions: loaded.sessions.as_ref().unwrap_or(&self.sessions).clone(),
                guesses: self.guesses.clone(),
                service: auth.forward.as_ref().map(connect).transpose()?,
                admitted,
            }));
        }
        let users = apps.iter().filter_map(|app| Some((&*app.settings, app.login.as_ref()?.roster.users.clone())));
        let groups = HostGroups::new(users);
        for app in apps {
            let users_of = groups.beside(&app.settings);
            app.secrets = (!users_of.is_empty()).then(|| Arc::new(Secrets { users_of }));
        }
        Ok(())
    }

    /// Fails if a file in use is replaced by an unreadable one. Keeping the old users would be wrong, and so would
    /// signing them out over a misspelt path.
    fn check_swap(&self, old: &AppSettings, new: &AppSettings, loaded: &LoadedAuth) -> Result<(), String> {
        for kind in KINDS {
            let is_in_use = self.files.get(kind, old).is_some_and(|file| !file.entries().is_empty());
            if let Some(file) = loaded.new_files.get(kind, new).filter(|file| is_in_use && !file.was_read()) {
                let changing = || format!("{} is being written; try again", file.path().display());
                return Err(file.problem().map_or_else(changing, |fault| fault.to_string()));
            }
        }
        Ok(())
    }

    pub fn commit(&mut self, loaded: LoadedAuth, settings: &Settings, apps: &[Arc<App>]) {
        self.files.replace(loaded.new_files, settings);
        self.sessions = loaded.sessions.unwrap_or_else(|| self.sessions.clone());
        let (mut files, mut requests) = (HashMap::new(), Vec::new());
        for app in apps {
            let (Some(auth), Some(file)) = (&app.settings.auth, self.files.get(Kind::User, &app.settings)) else {
                continue;
            };
            let (_, lifetime) = files.entry(file.path()).or_insert((file.accounts.clone(), Duration::ZERO));
            *lifetime = auth.rules.session_lifetime.max(*lifetime);
            requests.push(app.requests.clone());
        }
        self.sessions.set_apps(files.into_values().collect(), requests);
    }

    pub fn checkers(&self) -> impl Iterator<Item = Arc<dyn Check>> {
        self.files.checkers()
    }

    /// Puts into effect what the checks of the files have found.
    pub fn follow(&mut self, apps: &[Arc<App>]) {
        if !self.files.follow() {
            return;
        }
        for app in apps {
            let ended = app.requests.retain(Admission::is_current);
            if ended > 0 {
                info!(app = app.name(), "cut {} of removed or changed users and tokens", count_work(ended));
            }
        }
        self.sessions.tidy();
    }

    pub fn accounts_status(&self) -> LoginsStatus {
        let visits = |(kind, file): (Kind, &LoginFile)| {
            let visit = |account: &Arc<Account>| LastVisit {
                name: account.entry.name.clone(),
                last_visit: account.last_visit(),
            };
            (kind, file.path().display().to_string(), file.accounts.accounts().iter().map(visit).collect())
        };
        let mut status = LoginsStatus {
            state_file: self.sessions.state_file().map(|state| state.path.display().to_string()),
            state_problem: self.sessions.problem().map(|fault| fault.to_string()),
            ..LoginsStatus::default()
        };
        for (kind, path, visits) in self.files.all().map(visits) {
            if kind == Kind::User { &mut status.users } else { &mut status.tokens }.insert(path, visits);
        }
        status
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
            users: auth.rules.users.as_ref().map(|names| names.iter().cloned().collect()),
            admitted: login.admitted_by_name(),
        })
    }
}
