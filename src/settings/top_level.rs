//! The settings of the whole proxy.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tracing::level_filters::LevelFilter;

use super::address::Listen;
use super::app::AppSettings;
use super::keywords::LogFormat;
use super::problem::Problem;
use super::reader::PrintedValues;
use super::sharing::ListenerSettings;
use super::values;
use crate::policy::client::Trust;
use crate::policy::peers::{AllowList, NetSet};

#[derive(Debug)]
pub struct Settings {
    /// The file that was read, if any.
    pub file: Option<PathBuf>,
    pub allow: Arc<NetSet>,
    pub allow_file: Option<PathBuf>,
    pub trust: Arc<Trust>,
    /// The number of worker threads, or `None` for one on each core.
    pub threads: Option<usize>,
    pub max_connections: usize,
    /// `None` is a quarter of what the machine or the cgroup has.
    pub max_memory: Option<u64>,
    pub drain_timeout: Duration,
    pub control_socket: Option<PathBuf>,
    /// Without it, sessions end at a restart.
    pub state_dir: Option<PathBuf>,
    pub agent_socket: Option<PathBuf>,
    pub metrics_listen: Vec<Listen>,
    pub log_format: LogFormat,
    pub log_level: LevelFilter,
    pub access_log: bool,
    /// At least one app, sorted by name.
    pub apps: Vec<Arc<AppSettings>>,
    /// The file's other apps, which `--app` leaves out. They are read only to know an app's siblings.
    pub(super) hidden_apps: Vec<Arc<AppSettings>>,
    /// Each entry of the apps' `listen` is in exactly one of these.
    pub listeners: Vec<ListenerSettings>,
    /// Settings that are valid, but risky.
    pub warnings: Vec<Problem>,
    pub(super) printed: PrintedValues,
}

impl Settings {
    /// An app's whole allow-list, given the entries that `allow_file` holds now.
    pub fn allow_list(&self, app: &AppSettings, file_entries: &Arc<NetSet>) -> AllowList {
        match &app.allow {
            Some(own) => AllowList { listed: own.clone(), filed: Arc::default() },
            None => self.shared_list(file_entries),
        }
    }

    /// The allow-list of the apps that have none of their own.
    pub fn shared_list(&self, file_entries: &Arc<NetSet>) -> AllowList {
        AllowList { listed: self.allow.clone(), filed: file_entries.clone() }
    }

    /// The peers that at least one of the apps allows.
    pub fn joint_list<'a>(&self, apps: impl Iterator<Item = &'a AppSettings>, file_entries: &Arc<NetSet>) -> AllowList {
        let lists: Vec<_> = apps.map(|app| app.allow.as_ref()).collect();
        let shared = if lists.contains(&None) { self.shared_list(file_entries) } else { AllowList::default() };
        let mut own = lists.into_iter().flatten().peekable();
        if own.peek().is_none() {
            return shared;
        }
        let listed = own.chain([&shared.listed]).flat_map(|list| list.nets()).copied().collect();
        AllowList { listed: Arc::new(listed), filed: shared.filed }
    }

    pub fn apps_of<'a>(&'a self, listener: &'a ListenerSettings) -> impl Iterator<Item = &'a AppSettings> + Clone {
        listener.apps.iter().map(|&index| &*self.apps[index])
    }

    /// The file's apps that `--app` leaves out. Their errors are not reported, so a value may be missing.
    pub fn hidden_apps(&self) -> &[Arc<AppSettings>] {
        &self.hidden_apps
    }

    /// The other apps that share a listener with this one, also those that `--app` leaves out.
    pub fn siblings<'a>(&'a self, app: &'a AppSettings) -> impl Iterator<Item = &'a AppSettings> + Clone {
        let shares = move |other: &&AppSettings| other.listen.iter().any(|listen| app.listen.contains(listen));
        self.apps
            .iter()
            .chain(&self.hidden_apps)
            .map(|other| &**other)
            .filter(|other| other.name != app.name)
            .filter(shares)
    }

    /// Says in a few words who may reach an app.
    pub fn describe_peers(&self, app: &AppSettings) -> String {
        const SHOWN: usize = 6;
        let nets = app.allow.as_ref().unwrap_or(&self.allow).nets();
        let more = (nets.len() > SHOWN).then(|| format!("{} more", nets.len() - SHOWN));
        let file =
            self.allow_file.as_ref().filter(|_| app.allow.is_none()).map(|path| format!("those in {}", path.display()));
        crate::text::list(nets.iter().take(SHOWN).map(values::net_as_written).chain(more).chain(file))
    }
}
