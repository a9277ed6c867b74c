//! Putting settings and followed files into force. Whatever can fail comes before anything changes.

use std::collections::HashMap;
use std::sync::Arc;

use tracing::{error, info, warn};

use super::app_runtime::AppRuntime;
use super::desired::{Desired, OnFailure};
use super::state::Daemon;
use crate::control::status::ReloadReport;
use crate::notice::{Notice, as_lines};
use crate::proxy::budget::Limits;
use crate::proxy::listener::ReloadAction;
use crate::proxy::snapshot::Listener;
use crate::settings::{Files, Invalid, Settings, notices};
use crate::sys::{limits, memory, systemd};

impl Daemon {
    /// `None` applies the settings that the daemon was made with.
    pub(super) async fn apply(&mut self, next: Option<Settings>) -> Result<(), String> {
        let settings = next.as_ref().unwrap_or(&self.settings);
        let allow_file = self.allow_file.successor(settings.allow_file.as_deref()).await?;
        let previous = |name: &str| self.apps.iter().find(|runtime| runtime.name() == name);
        let apps = settings
            .apps
            .iter()
            .map(|app| AppRuntime::new(settings, app, &allow_file.list, previous(&app.name), &self.budget));
        let apps = apps.collect::<Result<Vec<_>, _>>()?;
        let plan = self.listeners.plan(Desired::resolve(settings, &apps)?, OnFailure::Abort)?;

        if let Some(next) = next {
            self.settings = Arc::new(next);
        }
        (self.apps, self.allow_file) = (apps, allow_file);
        self.log.set_level(self.settings.log_level);
        if self.capacity < self.settings.max_connections {
            info!("max_connections is {}, to fit the limit on open files", self.capacity);
        }
        for warning in &self.settings.warnings {
            warn!("{}", warning.to_notice());
        }
        self.apps.iter_mut().for_each(AppRuntime::warn_of_expiry);
        self.set_budget(plan.socket_count());
        self.listeners.commit(plan, &self.settings, &self.apps).await;
        self.review_connections();
        systemd::ready(&self.listeners.summary());
        Ok(())
    }

    fn set_budget(&self, listening_sockets: usize) {
        self.budget.set_limits(Limits {
            max_memory: self.settings.max_memory.unwrap_or_else(memory::default_limit),
            descriptors: (2 * self.capacity)
                .saturating_sub(listening_sockets.saturating_sub(limits::RESERVED_LISTENERS)),
            max_connections: self.max_connections(),
            apps: self.apps.len(),
        });
    }

    pub(super) async fn reload(&mut self) -> ReloadReport {
        let sources = self.sources.clone();
        let mut report = ReloadReport { config: self.config_path(), ..ReloadReport::default() };
        match tokio::task::spawn_blocking(move || Settings::load(&sources, Files::Check)).await {
            Ok(Ok(mut next)) => {
                report.needs_restart = keep_fixed_keys(&self.settings, &mut next);
                report.warnings = notices(&next.warnings);
                report.errors.extend(self.apply(Some(next)).await.err().map(Notice::from));
            }
            Ok(Err(Invalid(errors))) => report.errors = notices(&errors),
            Err(panic) => report.errors.push(panic.to_string().into()),
        }
        report.ok = report.errors.is_empty();
        self.reloads.last_error = (!report.ok).then(|| as_lines(&report.errors));
        if report.ok {
            self.reloads.succeeded += 1;
            report.warnings.extend(self.allow_file.problem().map(Notice::from));
            report.warnings.extend(self.listeners.all_waiting().map(Notice::from));
            for key in &report.needs_restart {
                warn!("{key} keeps its old value until a restart");
            }
            info!("reloaded");
        } else {
            self.reloads.failed += 1;
            for why in &report.errors {
                error!("the reload failed, and the old settings stay: {why}");
            }
            systemd::ready(&format!("{} (the last reload failed)", self.listeners.summary()));
        }
        report
    }

    /// Picks up changes to `allow_file`, the TLS files and the interfaces.
    pub(super) async fn follow(&mut self) {
        let mut has_changed = self.allow_file.follow().await;
        for runtime in &mut self.apps {
            has_changed |= runtime.follow_tls().await;
            runtime.warn_of_expiry();
            if has_changed {
                let allow = self.settings.allow_list(&runtime.listener.app.settings, &self.allow_file.list);
                runtime.listener = Arc::new(Listener { allow, ..Listener::clone(&runtime.listener) });
            }
        }
        self.listeners.point_at(&self.apps);
        // When the interfaces cannot be read, as with no descriptor left, the listeners stay as they are.
        let desired = Desired::resolve(&self.settings, &self.apps);
        if let Ok(plan) = desired.and_then(|desired| self.listeners.plan(desired, OnFailure::Wait))
            && self.listeners.commit(plan, &self.settings, &self.apps).await
        {
            systemd::ready(&self.listeners.summary());
            has_changed = true;
        }
        if has_changed {
            self.review_connections();
        }
    }

    fn review_connections(&self) {
        let shared_list = self.settings.shared_list(&self.allow_file.list);
        // Taken first, since an acceptor holds its own lock while it waits for the registry's.
        let by_acceptor = self.listeners.by_acceptor();
        let by_name: HashMap<_, _> = self.apps.iter().map(|runtime| (runtime.name(), &runtime.listener)).collect();
        let cut = self.registry.review(self.settings.drain_timeout, |handle, acceptor| {
            let listener = handle.listener();
            let successor = by_name.get(listener.name()).copied();
            let allow = match successor {
                Some(next) => &next.allow,
                None if listener.app.settings.allow.is_some() => &listener.allow,
                None => &shared_list,
            };
            // A connection outlives its listening socket, unless another app takes that socket over.
            match by_acceptor.get(&acceptor).or(successor) {
                _ if allow.admit(handle.peer).is_none() => ReloadAction::Cut,
                Some(next) if listener.can_become(next) => ReloadAction::Continue(next.clone()),
                _ => ReloadAction::Drain,
            }
        });
        if cut > 0 {
            info!("cut {cut} connections of peers that are no longer allowed");
        }
    }
}

/// Gives `next` the running values of the keys that cannot change, and names those that differed.
fn keep_fixed_keys(running: &Settings, next: &mut Settings) -> Vec<String> {
    fn keep<T: Clone + PartialEq>(name: &str, running: &T, next: &mut T) -> Option<String> {
        (std::mem::replace(next, running.clone()) != *running).then(|| name.to_owned())
    }
    let kept = [
        keep("threads", &running.threads, &mut next.threads),
        keep("control_socket", &running.control_socket, &mut next.control_socket),
        keep("log_format", &running.log_format, &mut next.log_format),
    ];
    kept.into_iter().flatten().collect()
}
