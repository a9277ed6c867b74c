//! Putting settings and followed files into force. Whatever can fail comes before anything changes.

use std::collections::HashMap;
use std::sync::Arc;

use tracing::{info, warn};

use super::desired::{Desired, OnFailure};
use super::listener_runtime::ListenerRuntime;
use super::loaded::Loaded;
use super::state::Daemon;
use super::{app_runtime, guard_changes};
use crate::proxy::budget::Limits;
use crate::settings::{AppSettings, notices};
use crate::sys::interfaces::Interfaces;
use crate::sys::{limits, systemd};

impl Daemon {
    pub(super) async fn apply(&mut self, loaded: Loaded) -> Result<(), String> {
        let Loaded { settings, allow_file, tls, app_files, logins, interfaces, max_memory } = loaded;
        // A file that stays is followed throughout a reload, so its list may be newer than any that the reload saw.
        let is_other_file = allow_file.is_some() || settings.allow_file.is_none();
        let allow_file = is_other_file.then(|| self.allow_file.successor(allow_file)).transpose()?;
        let filed = &allow_file.as_ref().unwrap_or(&self.allow_file).list;
        let mut previous: HashMap<_, _> = self.apps.iter().map(|app| (app.name(), app)).collect();
        let snapshot = |app: &Arc<AppSettings>| {
            let previous = previous.remove(app.name.as_str()).map(|old| &**old);
            app_runtime::snapshot(&settings, app, &app_files, previous, &self.budget)
        };
        let mut apps: Vec<_> = settings.apps.iter().map(snapshot).collect();
        self.logins.equip(&mut apps, &self.apps, &logins)?;
        let apps: Vec<_> = apps.into_iter().map(Arc::new).collect();
        let removed = previous.into_values().cloned().collect();
        let previous: HashMap<_, _> = self.served.iter().map(|runtime| (runtime.name(), runtime)).collect();
        let served = settings.listeners.iter().zip(tls).map(|(own, tls)| {
            ListenerRuntime::new(&settings, own, &apps, filed, tls, previous.get(own.name().as_str()).copied())
        });
        let served: Vec<_> = served.collect();
        let plan = self.listeners.plan(Desired::resolve(&settings, &served, interfaces.as_ref()), OnFailure::Abort)?;

        guard_changes::review_requests(&self.settings, &settings, &apps);
        self.logins.commit(logins, &settings, &apps);
        (self.settings, self.apps, self.served, self.interfaces) = (settings, apps, served, interfaces);
        self.app_files = app_files;
        if let Some(allow_file) = allow_file {
            self.allow_file = allow_file;
        }
        self.log.set_level(self.settings.log_level);
        if self.capacity < self.settings.max_connections {
            info!("max_connections is {}, to fit the limit on open files", self.capacity);
        }
        for warning in notices(&self.settings.warnings) {
            warn!("{warning}");
        }
        self.served.iter_mut().for_each(ListenerRuntime::warn_of_expiry);
        self.set_budget(max_memory, plan.socket_count());
        self.listeners.commit(plan, &self.settings, &self.served).await;
        self.review_connections(removed);
        systemd::ready(&self.listeners.summary());
        Ok(())
    }

    fn set_budget(&self, max_memory: u64, listening_sockets: usize) {
        self.budget.set_limits(Limits {
            max_memory,
            descriptors: (2 * self.capacity)
                .saturating_sub(listening_sockets.saturating_sub(limits::RESERVED_LISTENERS)),
            max_connections: self.max_connections(),
            apps: self.apps.len(),
        });
    }

    /// Starts the checks for changes to `allow_file`, the TLS files and the interfaces.
    pub(super) async fn poll(&mut self) {
        self.pollers.allow_file.poll(self.allow_file.followed.as_ref().map(|followed| followed.checker()));
        self.pollers
            .tls
            .poll(self.served.iter().flat_map(ListenerRuntime::tls_checkers).chain(self.app_files.checkers()));
        self.pollers.logins.poll(self.logins.checkers());
        if self.interfaces.is_some() {
            self.pollers.poll_interfaces(self.commands.clone());
        }
        self.served.iter_mut().for_each(ListenerRuntime::warn_of_expiry);
        if self.listeners.has_failed_binds() {
            self.update_listeners().await;
        }
    }

    /// Puts into force what the checks of the files have found.
    pub(super) async fn follow_files(&mut self) {
        self.logins.follow(&self.apps);
        let has_new_list = self.allow_file.follow();
        let has_new_apps = self.app_files.follow();
        for app in self.apps.iter_mut().filter(|_| has_new_apps) {
            *app = Arc::new(app_runtime::snapshot(
                &self.settings,
                &app.settings,
                &self.app_files,
                Some(app),
                &self.budget,
            ));
        }
        let mut has_changed = has_new_list || has_new_apps;
        for (own, runtime) in self.settings.listeners.iter().zip(&mut self.served) {
            has_changed |= runtime.follow_tls();
            runtime.warn_of_expiry();
            if has_new_list || has_new_apps {
                runtime.renew(&self.settings, own, &self.apps, &self.allow_file.list);
            }
        }
        if has_changed {
            self.listeners.point_at(&self.served);
            self.review_connections(Vec::new());
        }
        // The list's address families decide which of an interface's addresses are listened on.
        if has_new_list && self.interfaces.is_some() {
            self.update_listeners().await;
        }
    }

    pub(super) async fn follow_interfaces(&mut self, now: Interfaces) {
        if self.interfaces.as_ref().is_some_and(|before| *before != now) {
            self.interfaces = Some(now);
            self.update_listeners().await;
        }
    }

    async fn update_listeners(&mut self) {
        let desired = Desired::resolve(&self.settings, &self.served, self.interfaces.as_ref());
        if let Ok(plan) = self.listeners.plan(desired, OnFailure::Wait)
            && self.listeners.commit(plan, &self.settings, &self.served).await
        {
            systemd::ready(&self.listeners.summary());
            self.review_connections(Vec::new());
        }
    }
}
