//! The set of listening sockets. A change is planned, which may fail, and then committed, which cannot.

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tracing::{info, warn};

use super::acceptor::{Acceptor, Service};
use super::address_changes::AddressChanges;
use super::announce::announce;
use super::app_runtime::AppRuntime;
use super::command::DaemonCommand;
use super::desired::{BindTarget, Desired, DesiredListener, OnFailure, Owner, Waiting, missing};
use super::metrics_server::MetricsServer;
use super::sockets::{Sockets, fits};
use crate::proxy::listener::Registry;
use crate::proxy::snapshot::Listener;
use crate::settings::Settings;
use crate::sys::systemd::{self, Inherited};
use crate::text;

struct OpenListener {
    desired: DesiredListener,
    acceptor: Arc<Acceptor>,
    task: JoinHandle<()>,
    /// Its name in systemd's descriptor store, if we bound it.
    stored_as: Option<String>,
}

/// Dropping it closes the sockets that it opened.
pub struct ListenerPlan {
    acceptors: Vec<(DesiredListener, Arc<Acceptor>)>,
    waiting: Vec<Waiting>,
}

impl ListenerPlan {
    pub fn socket_count(&self) -> usize {
        self.acceptors.len()
    }
}

pub struct Listeners {
    open: Vec<OpenListener>,
    waiting: Vec<Waiting>,
    address_changes: AddressChanges,
    sockets: Sockets,
    next_id: u64,
    registry: Arc<Registry>,
    metrics: MetricsServer,
}

impl Listeners {
    pub(super) fn new(inherited: Inherited, registry: Arc<Registry>, commands: mpsc::Sender<DaemonCommand>) -> Self {
        let (sockets, metrics) = (Sockets::new(inherited), MetricsServer::new(commands));
        Self {
            open: Vec::new(),
            waiting: Vec::new(),
            address_changes: AddressChanges::default(),
            sockets,
            next_id: 0,
            registry,
            metrics,
        }
    }

    pub fn plan(
        &mut self,
        Desired { listeners, mut waiting }: Desired,
        on_failure: OnFailure,
    ) -> Result<ListenerPlan, String> {
        let mut acceptors: Vec<(DesiredListener, Arc<Acceptor>)> = Vec::new();
        for desired in &listeners {
            let opened = match acceptors.iter().find(|(other, _)| other.target == desired.target) {
                Some((other, _)) if other.owner == desired.owner => continue,
                Some(_) => Err(io::Error::other("another app has this address")),
                None => self.acceptors_for(&desired.target, &listeners),
            };
            let text = match (opened, &desired.target) {
                (Ok(opened), _) => {
                    acceptors.extend(opened.into_iter().map(|acceptor| (desired.clone(), acceptor)));
                    continue;
                }
                (Err(error), BindTarget::Address(address)) if error.kind() == io::ErrorKind::AddrNotAvailable => {
                    missing(*address)
                }
                (Err(error), _) if on_failure == OnFailure::Wait => explain(desired, &error),
                (Err(error), _) => return Err(explain(desired, &error)),
            };
            let entry = Waiting { owner: desired.owner.clone(), text };
            if !waiting.contains(&entry) {
                waiting.push(entry);
            }
        }
        Ok(ListenerPlan { acceptors, waiting })
    }

    /// The acceptors that are open there already, or else new ones.
    fn acceptors_for(&mut self, target: &BindTarget, listeners: &[DesiredListener]) -> io::Result<Vec<Arc<Acceptor>>> {
        let open = self
            .open
            .iter()
            .filter(|open| open.desired.target == *target && fits(open.acceptor.socket(), target, listeners));
        let open: Vec<_> = open.map(|open| open.acceptor.clone()).collect();
        if !open.is_empty() {
            return Ok(open);
        }
        let bound =
            self.open.iter().filter(|open| open.stored_as.is_some()).map(|open| open.acceptor.socket()).collect();
        let sockets = self.sockets.open(target, listeners, bound)?;
        let make = |socket| {
            self.next_id += 1;
            Acceptor::new(self.next_id, socket, self.registry.clone()).map(Arc::new)
        };
        sockets.into_iter().map(make).collect()
    }

    /// Returns whether anything opened, closed or began to wait.
    pub async fn commit(
        &mut self,
        ListenerPlan { acceptors, waiting }: ListenerPlan,
        settings: &Settings,
        apps: &[AppRuntime],
    ) -> bool {
        let mut before = std::mem::take(&mut self.open);
        let mut news = Vec::new();
        for (desired, acceptor) in acceptors {
            let kept =
                before.iter().position(|open| open.acceptor.id == acceptor.id).map(|index| before.swap_remove(index));
            if kept.as_ref().is_none_or(|kept| kept.desired.owner != desired.owner) {
                news.push((desired.owner.clone(), acceptor.address));
            }
            acceptor.set_service(self.service(&desired.owner, apps));
            let (task, stored_as) = kept.map(|kept| (kept.task, kept.stored_as)).unwrap_or_else(|| {
                let stored_as = matches!(desired.target, BindTarget::Address(_))
                    .then(|| systemd::store(acceptor.socket(), acceptor.address));
                (tokio::spawn(acceptor.clone().run()), stored_as)
            });
            self.open.push(OpenListener { desired, acceptor, task, stored_as });
        }
        let has_changed = !news.is_empty() || !before.is_empty() || waiting != self.waiting;

        let inherited = std::mem::take(&mut self.sockets.stored).into_iter().map(|(name, _)| name);
        for name in inherited.chain(before.iter().filter_map(|open| open.stored_as.clone())) {
            if !self.open.iter().any(|open| open.stored_as.as_ref() == Some(&name)) {
                systemd::unstore(&name);
            }
        }
        for open in before {
            info!(app = open.desired.owner, "no longer listening on {}", open.acceptor.address);
            open.close().await;
        }
        for (owner, address) in news {
            announce(settings, &owner, address);
        }
        for Waiting { owner, text } in waiting.iter().filter(|entry| !self.waiting.contains(entry)) {
            warn!(app = owner, "{text}");
        }
        self.waiting = waiting;
        self.address_changes.observe(self.open.iter().map(|open| &open.desired));
        has_changed
    }

    fn service(&self, owner: &Owner, apps: &[AppRuntime]) -> Option<Service> {
        let Some(name) = owner else { return Some(Service::Metrics(self.metrics.admitting(apps))) };
        apps.iter().find(|runtime| runtime.name() == name).map(|runtime| Service::App(runtime.listener.clone()))
    }

    /// From now on, new connections get these apps' snapshots.
    pub fn point_at(&self, apps: &[AppRuntime]) {
        for open in &self.open {
            open.acceptor.set_service(self.service(&open.desired.owner, apps));
        }
    }

    /// The descriptor store keeps its copies, so under systemd new connections wait for our successor.
    pub async fn stop_accepting(&mut self) {
        for open in std::mem::take(&mut self.open) {
            open.close().await;
        }
        self.sockets.activated.clear();
    }

    /// The snapshot that each acceptor serves, by its id.
    pub fn by_acceptor(&self) -> HashMap<u64, Arc<Listener>> {
        self.open.iter().filter_map(|open| Some((open.acceptor.id, open.acceptor.listener()?))).collect()
    }

    pub fn addresses(&self, owner: Option<&String>) -> Vec<SocketAddr> {
        self.open.iter().filter(|open| open.desired.owner.as_ref() == owner).map(|open| open.acceptor.address).collect()
    }

    pub fn waiting(&self, app: &String) -> Vec<String> {
        self.waiting.iter().filter(|entry| entry.owner.as_ref() == Some(app)).map(|n| n.text.clone()).collect()
    }

    pub fn all_waiting(&self) -> impl Iterator<Item = String> {
        self.waiting.iter().map(|entry| entry.text.clone())
    }

    /// One line for `systemctl status`.
    pub fn summary(&self) -> String {
        let name = |open: &OpenListener| {
            format!("{} on {}", open.desired.owner.as_deref().unwrap_or("metrics"), open.acceptor.address)
        };
        let serving = (!self.open.is_empty()).then(|| format!("serving {}", text::list(self.open.iter().map(name))));
        serving.into_iter().chain(self.all_waiting()).collect::<Vec<_>>().join("; ")
    }
}

impl OpenListener {
    async fn close(self) {
        self.acceptor.accept_waiting();
        self.acceptor.set_service(None);
        self.task.abort();
        let _ = self.task.await;
    }
}

fn explain(desired: &DesiredListener, error: &io::Error) -> String {
    let remedy = match error.kind() {
        io::ErrorKind::AddrInUse => "; if the app itself has it, make the app listen on 127.0.0.1 only",
        io::ErrorKind::PermissionDenied => "; a port below 1024 needs CAP_NET_BIND_SERVICE",
        _ => "",
    };
    let target = if let BindTarget::Address(address) = desired.target {
        address.to_string()
    } else {
        desired.listen.to_string()
    };
    format!("cannot listen on {target} for `{}`: {error}{remedy}", desired.owner.as_deref().unwrap_or("metrics_listen"))
}
