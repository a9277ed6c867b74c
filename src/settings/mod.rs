//! From a file, variables and flags to [`Settings`] that cannot be invalid.

mod address;
pub mod allow_file;
mod app;
mod conflicts;
mod file;
pub mod keys;
mod layers;
pub mod print;
mod problem;
mod reader;
pub mod values;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

pub use address::{Listen, Target, UpstreamAddress};
pub use app::{AppSettings, Mode, ProxyVersion, Timeouts};
pub use layers::{DEFAULT_FILE, Sources};
pub use problem::{Fault, Invalid, Problem, notices};
use reader::Reader;
use tracing::level_filters::LevelFilter;

use crate::observe::log::LogFormat;
use crate::policy::client::Trust;
use crate::policy::peers::{AllowList, NetSet};

#[derive(Debug)]
pub struct Settings {
    /// The file that was read, if any.
    pub file: Option<PathBuf>,
    pub allow: Arc<NetSet>,
    pub allow_file: Option<PathBuf>,
    pub trust: Arc<Trust>,
    /// `None` is one for each core.
    pub threads: Option<usize>,
    pub max_connections: usize,
    pub drain_timeout: Duration,
    pub control_socket: Option<PathBuf>,
    pub metrics_listen: Vec<Listen>,
    pub log_format: LogFormat,
    pub log_level: LevelFilter,
    pub access_log: bool,
    /// Never empty, and sorted by name.
    pub apps: Vec<Arc<AppSettings>>,
    /// What is valid, but risky.
    pub warnings: Vec<Problem>,
}

/// Whether to open the files that the settings name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Files {
    Check,
    /// For commands that may run on another machine, or as a user who cannot read the keys.
    Skip,
}

impl Settings {
    pub fn load(sources: &Sources, files: Files) -> Result<Self, Invalid> {
        let mut reader = Reader::new(layers::merge(sources)?);
        let allow = reader.allow_list();
        let allow_file = reader.optional_path("allow_file");
        if let Some(path) = allow_file.as_ref().filter(|_| files == Files::Check)
            && let Err(allow_file::Unusable::TooLarge(fault)) = allow_file::read(path)
        {
            reader.reject("allow_file", fault);
        }
        let has_shared_list = reader.is_set("allow") || reader.is_on("allow_file");
        let mut settings = Self {
            file: reader.file(),
            allow: allow.unwrap_or_default(),
            allow_file,
            trust: Arc::new(Trust {
                peers: reader.nets("trust_peers"),
                hops: reader.nets("trust_hops").unwrap_or_default(),
            }),
            threads: reader.one("threads", values::threads).flatten(),
            max_connections: reader.one("max_connections", values::count).unwrap_or_default(),
            drain_timeout: reader.one("drain_timeout", values::duration).unwrap_or_default(),
            control_socket: if reader.is_set("control_socket") {
                reader.optional_path("control_socket")
            } else {
                sources.service_socket()
            },
            metrics_listen: reader.list("metrics_listen", Listen::parse).unwrap_or_default(),
            log_format: reader.one("log_format", |text| values::keyword(text, LogFormat::NAMES)).unwrap_or_default(),
            log_level: reader.one("log_level", values::log_level).unwrap_or(LevelFilter::INFO),
            access_log: reader.switch("access_log"),
            apps: Vec::new(),
            warnings: Vec::new(),
        };
        for name in reader.app_names() {
            reader.enter(Some(&name));
            settings.apps.push(Arc::new(AppSettings::read(&mut reader, name, has_shared_list, files)));
        }
        conflicts::check(&settings, &mut reader);
        reader.enter(None);
        if settings.apps.iter().all(|app| app.allow.is_some()) {
            let unused =
                || Fault::new("no app uses this, since each has an `allow` of its own", "remove one or the other");
            for name in ["allow", "allow_file"] {
                if !reader.is_on(name) {
                    continue;
                }
                if reader.is_given(name) {
                    reader.reject(name, unused());
                } else if sources.app.is_none() {
                    reader.warn(name, unused());
                }
            }
        }
        settings.warnings = reader.finish()?;
        Ok(settings)
    }

    /// An app's whole allow-list, given what `allow_file` holds now.
    pub fn allow_list(&self, app: &AppSettings, filed: &Arc<NetSet>) -> AllowList {
        match &app.allow {
            Some(own) => AllowList { listed: own.clone(), filed: Arc::default() },
            None => self.shared_list(filed),
        }
    }

    /// Who may reach an app, in a few words.
    pub fn describe_peers(&self, app: &AppSettings) -> String {
        const SHOWN: usize = 6;
        let nets = app.allow.as_ref().unwrap_or(&self.allow).nets();
        let more = (nets.len() > SHOWN).then(|| format!("{} more", nets.len() - SHOWN));
        let file =
            self.allow_file.as_ref().filter(|_| app.allow.is_none()).map(|path| format!("those in {}", path.display()));
        crate::text::list(nets.iter().take(SHOWN).map(values::net_as_written).chain(more).chain(file))
    }

    /// The list of the apps that have none of their own.
    pub fn shared_list(&self, filed: &Arc<NetSet>) -> AllowList {
        AllowList { listed: self.allow.clone(), filed: filed.clone() }
    }
}

/// Where the running proxy listens for commands. Broken settings must not hide it, or send us to another proxy.
pub fn control_socket(sources: &Sources) -> Result<Option<PathBuf>, Invalid> {
    let named = |text: &str, folder: &Path| (!values::is_none(text)).then(|| folder.join(text.trim()));
    if let Some(given) = sources.given("control_socket") {
        return Ok(named(given, Path::new("")));
    }
    if let Some(file) = sources.file_to_read() {
        match file::read_one_key(&file, "control_socket") {
            Ok(Some(text)) => return Ok(named(&text, file.parent().unwrap_or(Path::new("")))),
            // Others than root may be unable to read the service's file, and should hear about the socket instead.
            Err(invalid) if sources.file.is_some() => return Err(invalid),
            _ => {}
        }
    }
    let of_service = sources.service_socket().filter(|path| path.exists());
    Ok(Some(of_service.unwrap_or_else(|| "/run/doorstep/control.sock".into())))
}
