//! What new settings, or a new allow-list, mean for the connections and the requests that are under way.

use std::collections::HashMap;
use std::sync::Arc;

use tracing::info;

use super::state::Daemon;
use crate::policy::peers::AllowList;
use crate::proxy::listener::ReloadAction;
use crate::proxy::snapshot::{App, Listener};

/// What holds for all connections that came through one socket under one snapshot.
struct Verdict {
    /// Keeps the old snapshot's address from being used again while it is a key.
    _old: Arc<Listener>,
    /// Who may still use one of the old snapshot's apps.
    allow: AllowList,
    next: Option<Arc<Listener>>,
}

impl Daemon {
    /// `removed` are the apps that a reload has just taken away.
    pub(super) fn review_connections(&self, removed: Vec<Arc<App>>) {
        // Taken first, since an acceptor holds its own lock while it waits for the registry's.
        let by_acceptor = self.listeners.by_acceptor();
        let by_names: HashMap<_, _> = self.served.iter().map(|runtime| (&runtime.listener.names, runtime)).collect();
        let by_name: HashMap<_, _> = self.apps.iter().map(|app| (app.name(), app)).collect();
        let filed = &self.allow_file.list;
        let judge = |old: &Arc<Listener>, acceptor| {
            let apps = old.apps().map(|app| &*by_name.get(app.name()).copied().unwrap_or(app).settings);
            // A connection outlives its listening socket, unless other apps take that socket over.
            let next = by_acceptor.get(&acceptor).or(by_names.get(&old.names).map(|runtime| &runtime.listener));
            let next = next.filter(|next| old.can_become(next)).cloned();
            Verdict { _old: old.clone(), allow: self.settings.joint_list(apps, filed), next }
        };
        let mut verdicts = HashMap::new();
        let cut = self.registry.review(self.settings.drain_timeout, |handle, acceptor| {
            let old = handle.listener();
            let verdict = verdicts.entry((Arc::as_ptr(&old), acceptor)).or_insert_with(|| judge(&old, acceptor));
            match &verdict.next {
                _ if verdict.allow.admit(handle.peer).is_none() => ReloadAction::Cut,
                Some(next) if next.allow.admit(handle.peer).is_some() => ReloadAction::Continue(next.clone()),
                _ => ReloadAction::Drain,
            }
        });
        if cut > 0 {
            info!("cut {cut} connections of peers that are no longer allowed");
        }
        self.revoke_work(removed);
    }

    /// A connection that stays may carry work for an app that is gone, or that no longer allows its peer.
    fn revoke_work(&self, removed: Vec<Arc<App>>) {
        for app in self.apps.iter().chain(&removed) {
            let list = self.settings.allow_list(&app.settings, &self.allow_file.list);
            app.requests.retain_peers(|peer| list.admit(peer).is_some());
        }
        let drain_timeout = self.settings.drain_timeout;
        for requests in removed.iter().map(|app| app.requests.clone()) {
            tokio::spawn(async move {
                tokio::time::sleep(drain_timeout).await;
                requests.retain(|_| false);
            });
        }
    }
}
