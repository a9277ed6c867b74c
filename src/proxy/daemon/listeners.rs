//! The set of listening sockets. A change is planned, which may fail, and then committed, which cannot.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tracing::{info, warn};

use super::acceptor::{Acceptor, Service};
use super::command::DaemonCommand;
use super::desired::{
    AddressChanges, BindTarget, Desired, DesiredListener, OnFailure, Owner, Waiting, describe, missing,
};
use super::listener_runtime::ListenerRuntime;
use super::metrics_server::MetricsServer;
use super::sockets::{Sockets, grouped};
use crate::proxy::listener::Registry;
use crate::proxy::snapshot::Listener;
use crate::settings::{AppSettings, MAX_SHOWN, Mode, Settings, Target};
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
    has_failed_binds: bool,
}

impl ListenerPlan {
    pub fn socket_count(&self) -> usize {
        self.acceptors.len()
    }
}

pub struct Listeners {
    open: Vec<OpenListener>,
    waiting: Vec<Waiting>,
    has_failed_binds: bool,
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
            has_failed_binds: false,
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
        let open = grouped(self.open.iter().map(|open| (&open.desired.target, &open.acceptor)));
        let bound = self.open.iter().filter(|open| open.stored_as.is_some());
        let opener = self.sockets.opener(&listeners, bound.map(|open| (open.acceptor.address, open.acceptor.socket())));
        // The acceptors that are open there already, or else new ones.
        let mut acceptors_for = |target: &BindTarget| -> io::Result<Vec<Arc<Acceptor>>> {
            let fitting = open.get(target).into_iter().flatten().filter(|open| opener.fits(open.socket(), target));
            let kept: Vec<_> = fitting.map(|&acceptor| acceptor.clone()).collect();
            if !kept.is_empty() {
                return Ok(kept);
            }
            let make = |socket| {
                self.next_id += 1;
                Acceptor::new(self.next_id, socket, self.registry.clone()).map(Arc::new)
            };
            opener.open(target)?.into_iter().map(make).collect()
        };

        let (mut acceptors, mut has_failed_binds) = (Vec::new(), false);
        let mut owners: HashMap<&BindTarget, &Owner> = HashMap::new();
        let mut reported: HashSet<_> = waiting.iter().cloned().collect();
        for desired in &listeners {
            let opened = match owners.get(&desired.target) {
                Some(&owner) if *owner == desired.owner => continue,
                Some(_) => Err(io::Error::other("another app has this address; to share it, write the same `listen`")),
                None => acceptors_for(&desired.target),
            };
            let text = match (opened, &desired.target) {
                (Ok(opened), _) => {
                    owners.insert(&desired.target, &desired.owner);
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
            has_failed_binds = true;
            if reported.insert(entry.clone()) {
                waiting.push(entry);
            }
        }
        Ok(ListenerPlan { acceptors, waiting, has_failed_binds })
    }

    /// Whether a new plan could open more, even if the settings and the interfaces are the same.
    pub fn has_failed_binds(&self) -> bool {
        self.has_failed_binds
    }

    /// Returns whether anything opened, closed or began to wait.
    pub async fn commit(
        &mut self,
        ListenerPlan { acceptors, waiting, has_failed_binds }: ListenerPlan,
        settings: &Settings,
        served: &[ListenerRuntime],
    ) -> bool {
        let mut before: BTreeMap<_, _> = self.open.drain(..).map(|open| (open.acceptor.id, open)).collect();
        let services = self.services(served);
        let mut started = Vec::new();
        for (desired, acceptor) in acceptors {
            let kept = before.remove(&acceptor.id);
            let had = kept.as_ref().map(|kept| &kept.desired.owner);
            let is_new =
                |name: &&String| had.and_then(Option::as_ref).is_none_or(|had| had.binary_search(name).is_err());
            match &desired.owner {
                Some(names) => started.extend(
                    names.iter().filter(is_new).map(|name| (Some(name.clone()), acceptor.address, names.len() > 1)),
                ),
                None if had != Some(&None) => started.push((None, acceptor.address, false)),
                None => {}
            }
            acceptor.set_service(services.get(&desired.owner).cloned());
            let (task, stored_as) = kept.map(|kept| (kept.task, kept.stored_as)).unwrap_or_else(|| {
                let stored_as = matches!(desired.target, BindTarget::Address(_))
                    .then(|| systemd::store(acceptor.socket(), acceptor.address));
                (tokio::spawn(acceptor.clone().run()), stored_as)
            });
            self.open.push(OpenListener { desired, acceptor, task, stored_as });
        }
        let has_changed = !started.is_empty() || !before.is_empty() || waiting != self.waiting;

        let inherited = std::mem::take(&mut self.sockets.stored).into_iter().map(|(name, _)| name);
        let in_use: HashSet<_> = self.open.iter().filter_map(|open| open.stored_as.as_ref()).collect();
        for name in inherited.chain(before.values().filter_map(|open| open.stored_as.clone())) {
            if !in_use.contains(&name) {
                systemd::unstore(&name);
            }
        }
        for open in before.into_values() {
            info!(app = describe(&open.desired.owner), "no longer listening on {}", open.acceptor.address);
            open.close().await;
        }
        let by_name: HashMap<_, _> = settings.apps.iter().map(|app| (&app.name, &**app)).collect();
        for (owner, address, is_shared) in started {
            log_listening(settings, owner.and_then(|name| by_name.get(&name).copied()), address, is_shared);
        }
        let known: HashSet<_> = self.waiting.iter().collect();
        let mut unknown = waiting.iter().filter(|entry| !known.contains(entry));
        for Waiting { owner, text } in unknown.by_ref().take(MAX_SHOWN) {
            warn!(app = describe(owner), "{text}");
        }
        if let count @ 1.. = unknown.count() {
            warn!("{} waiting; `doctor` and `status` list them", text::counted(count, "more listener"));
        }
        (self.waiting, self.has_failed_binds) = (waiting, has_failed_binds);
        for (owner, address) in self.address_changes.observe(self.open.iter().map(|open| &open.desired)) {
            if let Some(Service::App(listener)) = services.get(&owner) {
                listener.stats().arrivals.note_former_address(address);
            }
        }
        has_changed
    }

    fn services(&self, served: &[ListenerRuntime]) -> HashMap<Owner, Service> {
        let service = |listener: &Arc<Listener>| (Some(listener.names.clone()), Service::App(listener.clone()));
        let of_apps = served.iter().map(|runtime| service(&runtime.listener));
        of_apps.chain([(None, Service::Metrics(self.metrics.with_allow_lists(served)))]).collect()
    }

    /// From now on, new connections get these snapshots.
    pub fn set_snapshots(&self, served: &[ListenerRuntime]) {
        let services = self.services(served);
        for open in &self.open {
            open.acceptor.set_service(services.get(&open.desired.owner).cloned());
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

    pub fn addresses(&self) -> HashMap<&Owner, Vec<SocketAddr>> {
        grouped(self.open.iter().map(|open| (&open.desired.owner, open.acceptor.address)))
    }

    pub fn waiting(&self) -> HashMap<&Owner, Vec<String>> {
        grouped(self.waiting.iter().map(|entry| (&entry.owner, entry.text.clone())))
    }

    pub fn all_waiting(&self) -> impl Iterator<Item = String> {
        self.waiting.iter().map(|entry| entry.text.clone())
    }

    /// One line for `systemctl status`. It is kept short, since systemd ignores a message of over 4 KiB, readiness and
    /// all.
    pub fn summary(&self) -> String {
        let name = |open: &OpenListener| {
            format!("{} on {}", describe(&open.desired.owner).as_deref().unwrap_or("metrics"), open.acceptor.address)
        };
        let serving = (!self.open.is_empty()).then(|| format!("serving {}", text::list(self.open.iter().map(name))));
        let line = serving.into_iter().chain(self.all_waiting()).collect::<Vec<_>>().join("; ");
        text::shorten(&line, 1000).into_owned()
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
    format!(
        "cannot listen on {target} for `{}`: {error}{remedy}",
        describe(&desired.owner).as_deref().unwrap_or("metrics_listen")
    )
}

/// Says what listens where, for whom, and where it goes. The metrics listener has no app.
fn log_listening(settings: &Settings, app: Option<&AppSettings>, address: SocketAddr, is_shared: bool) {
    let Some(app) = app else {
        return info!("serving /metrics and /healthz on {address}, for loopback and allowed peers");
    };
    let kind = match &app.tls {
        Some(tls) if tls.client_ca.is_some() => " over mutual TLS",
        Some(_) => " over TLS",
        None => "",
    };
    let after = if app.proxy_protocol { " after a PROXY header" } else { "" };
    let (mode, peers, upstream) = (app.mode.as_str(), settings.describe_peers(app), &app.upstream);
    let urls = if is_shared { format!(" for {}", text::list(&app.http.public_urls)) } else { String::new() };
    info!(app = app.name, "listening on {address} for {peers}, forwarding {mode}{kind}{after}{urls} to {upstream}");

    if upstream.target == Target::Echo && app.tls.is_none() && !app.proxy_protocol {
        let ip = if address.ip().is_unspecified() { Ipv4Addr::LOCALHOST.into() } else { address.ip() };
        let site = app.http.public_urls.first().filter(|_| app.mode == Mode::Http);
        let host = site.map(|site| format!(" -H 'Host: {}'", site.host())).unwrap_or_default();
        let url = format!("http://{}{}/", SocketAddr::new(ip, address.port()), site.map_or("", |site| &site.path));
        info!("try, from an allowed address: curl{host} -H 'X-Forwarded-For: 203.0.113.7' '{url}'");
    }
}
