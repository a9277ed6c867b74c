//! All that start-up and a reload need from the disk and the kernel. It is read on another thread, before anything
//! changes.

use std::sync::Arc;

use tokio::sync::Notify;

use super::allow_file::AllowFile;
use super::app_files::AppFiles;
use super::auth_state::LoadedAuth;
use super::desired::needs_interfaces;
use super::followed::Followed;
use super::listener_runtime::LoadedTls;
use crate::policy::peers::NetSet;
use crate::settings::{ListenerSettings, Mode, Settings};
use crate::sys::interfaces::Interfaces;
use crate::sys::memory;
use crate::tls::Protocols;

pub struct Loaded {
    pub settings: Arc<Settings>,
    /// `None` if there is no `allow_file`, or if it is the one that is followed already.
    pub allow_file: Option<Followed<NetSet>>,
    /// In the order of `settings.listeners`.
    pub tls: Vec<Option<LoadedTls>>,
    pub app_files: AppFiles,
    pub logins: LoadedAuth,
    /// `None` if no listener depends on them.
    pub interfaces: Option<Interfaces>,
    pub max_memory: u64,
}

impl Loaded {
    /// This call blocks. `running` are the settings in effect, if any.
    pub fn read(settings: Arc<Settings>, running: Option<&Settings>, changed: &Arc<Notify>) -> Result<Self, String> {
        let load_tls = |listener: &ListenerSettings| {
            let app = &settings.apps[listener.apps[0]];
            app.tls.as_ref().map(|files| LoadedTls::load(files, protocols(&settings, listener), changed)).transpose()
        };
        let tls =
            settings.listeners.iter().map(load_tls).collect::<Result<_, _>>().map_err(|fault| fault.to_string())?;
        let app_files = AppFiles::load(&settings, changed).map_err(|fault| fault.to_string())?;
        let logins = LoadedAuth::read(&settings, running, changed)?;
        let is_new = running.is_none_or(|running| running.allow_file != settings.allow_file);
        let allow_file = settings.allow_file.as_ref().filter(|_| is_new).map(|path| AllowFile::open(path, changed));
        let interfaces = needs_interfaces(&settings).then(Interfaces::read).transpose();
        let interfaces = interfaces.map_err(|error| format!("cannot list the network interfaces: {error}"))?;
        let max_memory = settings.max_memory.unwrap_or_else(memory::default_limit);
        Ok(Self { settings, allow_file, tls, app_files, logins, interfaces, max_memory })
    }
}

/// Over HTTP/2 Traefik puts all visitors on one connection, which one of them could end for all. So it is preferred
/// only where an app needs it.
fn protocols(settings: &Settings, listener: &ListenerSettings) -> Protocols {
    let mut apps = settings.apps_of(listener);
    if apps.clone().any(|app| app.mode == Mode::Tcp) {
        &[]
    } else if apps.any(|app| app.upstream.is_h2c) {
        &["h2", "http/1.1", "http/1.0"]
    } else {
        &["http/1.1", "h2", "http/1.0"]
    }
}
