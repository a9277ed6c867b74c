//! The set of listening sockets. A change is planned, which may fail, and then committed, which cannot.

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tracing::{info, warn};

use super::Request;
use super::door::{Door, Service};
use super::metrics_server::MetricsServer;
use super::moves::Moves;
use super::report::announce;
use super::served::Served;
use super::sockets::{Sockets, fits};
use super::wanted::{Notice, OnFailure, Owner, Spot, Want, Wanted, missing};
use crate::proxy::conn::Registry;
use crate::proxy::forward::Route;
use crate::settings::Settings;
use crate::sys::systemd::{self, Inherited};
use crate::text;

struct Open {
    want: Want,
    door: Arc<Door>,
    task: JoinHandle<()>,
    /// Its name in systemd's descriptor store, if we bound it.
    stored_as: Option<String>,
}

/// Dropping it closes the sockets that it opened.
pub struct Plan {
    doors: Vec<(Want, Arc<Door>)>,
    notices: Vec<Notice>,
}

pub struct Listeners {
    open: Vec<Open>,
    notices: Vec<Notice>,
    moves: Moves,
    sockets: Sockets,
    next_id: u64,
    registry: Arc<Registry>,
    metrics: MetricsServer,
}

impl Listeners {
    pub(super) fn new(inherited: Inherited, registry: Arc<Registry>, requests: mpsc::Sender<Request>) -> Self {
        let (sockets, metrics) = (Sockets::new(inherited), MetricsServer::new(requests));
        Self { open: Vec::new(), notices: Vec::new(), moves: Moves::default(), sockets, next_id: 0, registry, metrics }
    }

    pub fn plan(&mut self, Wanted { wants, mut notices }: Wanted, on_failure: OnFailure) -> Result<Plan, String> {
        let mut doors: Vec<(Want, Arc<Door>)> = Vec::new();
        for want in &wants {
            let opened = match doors.iter().find(|(other, _)| other.spot == want.spot) {
                Some((other, _)) if other.owner == want.owner => continue,
                Some(_) => Err(io::Error::other("another app has this address")),
                None => self.doors_for(&want.spot, &wants),
            };
            let text = match (opened, &want.spot) {
                (Ok(opened), _) => {
                    doors.extend(opened.into_iter().map(|door| (want.clone(), door)));
                    continue;
                }
                (Err(error), Spot::Address(address)) if error.kind() == io::ErrorKind::AddrNotAvailable => {
                    missing(*address)
                }
                (Err(error), _) if on_failure == OnFailure::Wait => explain(want, &error),
                (Err(error), _) => return Err(explain(want, &error)),
            };
            let notice = Notice { owner: want.owner.clone(), text };
            if !notices.contains(&notice) {
                notices.push(notice);
            }
        }
        Ok(Plan { doors, notices })
    }

    /// The doors that are open there already, or else new ones.
    fn doors_for(&mut self, spot: &Spot, wants: &[Want]) -> io::Result<Vec<Arc<Door>>> {
        let open = self.open.iter().filter(|open| open.want.spot == *spot && fits(open.door.socket(), spot, wants));
        let open: Vec<_> = open.map(|open| open.door.clone()).collect();
        if !open.is_empty() {
            return Ok(open);
        }
        let bound = self.open.iter().filter(|open| open.stored_as.is_some()).map(|open| open.door.socket()).collect();
        let sockets = self.sockets.open(spot, wants, bound)?;
        let make = |socket| {
            self.next_id += 1;
            Door::new(self.next_id, socket, self.registry.clone()).map(Arc::new)
        };
        sockets.into_iter().map(make).collect()
    }

    /// Returns whether anything opened, closed or began to wait.
    pub async fn commit(&mut self, Plan { doors, notices }: Plan, settings: &Settings, apps: &[Served]) -> bool {
        let mut before = std::mem::take(&mut self.open);
        let mut news = Vec::new();
        for (want, door) in doors {
            let kept = before.iter().position(|open| open.door.id == door.id).map(|index| before.swap_remove(index));
            if kept.as_ref().is_none_or(|kept| kept.want.owner != want.owner) {
                news.push((want.owner.clone(), door.address));
            }
            door.set_service(self.service(&want.owner, apps));
            let (task, stored_as) = kept.map(|kept| (kept.task, kept.stored_as)).unwrap_or_else(|| {
                let stored_as =
                    matches!(want.spot, Spot::Address(_)).then(|| systemd::store(door.socket(), door.address));
                (tokio::spawn(door.clone().run()), stored_as)
            });
            self.open.push(Open { want, door, task, stored_as });
        }
        let has_changed = !news.is_empty() || !before.is_empty() || notices != self.notices;

        let inherited = std::mem::take(&mut self.sockets.stored).into_iter().map(|(name, _)| name);
        for name in inherited.chain(before.iter().filter_map(|open| open.stored_as.clone())) {
            if !self.open.iter().any(|open| open.stored_as.as_ref() == Some(&name)) {
                systemd::unstore(&name);
            }
        }
        for open in before {
            info!(app = open.want.owner, "no longer listening on {}", open.door.address);
            open.close().await;
        }
        for (owner, address) in news {
            announce(settings, &owner, address);
        }
        for Notice { owner, text } in notices.iter().filter(|notice| !self.notices.contains(notice)) {
            warn!(app = owner, "{text}");
        }
        self.notices = notices;
        self.moves.observe(self.open.iter().map(|open| &open.want));
        has_changed
    }

    fn service(&self, owner: &Owner, apps: &[Served]) -> Option<Service> {
        let Some(name) = owner else { return Some(Service::Metrics(self.metrics.admitting(apps))) };
        apps.iter().find(|served| served.route.app.name == *name).map(|served| Service::App(served.route.clone()))
    }

    /// From now on, new connections get these apps' routes.
    pub fn point_at(&self, apps: &[Served]) {
        for open in &self.open {
            open.door.set_service(self.service(&open.want.owner, apps));
        }
    }

    /// The descriptor store keeps its copies, so under systemd new connections wait for our successor.
    pub async fn stop_accepting(&mut self) {
        for open in std::mem::take(&mut self.open) {
            open.close().await;
        }
        self.sockets.activated.clear();
    }

    /// By the door's id.
    pub fn routes(&self) -> HashMap<u64, Arc<Route>> {
        self.open.iter().filter_map(|open| Some((open.door.id, open.door.route()?))).collect()
    }

    pub fn addresses(&self, owner: Option<&String>) -> Vec<SocketAddr> {
        self.open.iter().filter(|open| open.want.owner.as_ref() == owner).map(|open| open.door.address).collect()
    }

    pub fn waiting(&self, app: &String) -> Vec<String> {
        self.notices.iter().filter(|notice| notice.owner.as_ref() == Some(app)).map(|n| n.text.clone()).collect()
    }

    pub fn notices(&self) -> impl Iterator<Item = String> {
        self.notices.iter().map(|notice| notice.text.clone())
    }

    /// One line for `systemctl status`.
    pub fn summary(&self) -> String {
        let name =
            |open: &Open| format!("{} on {}", open.want.owner.as_deref().unwrap_or("metrics"), open.door.address);
        let serving = (!self.open.is_empty()).then(|| format!("serving {}", text::list(self.open.iter().map(name))));
        serving.into_iter().chain(self.notices()).collect::<Vec<_>>().join("; ")
    }
}

impl Open {
    async fn close(self) {
        self.door.accept_waiting();
        self.door.set_service(None);
        self.task.abort();
        let _ = self.task.await;
    }
}

fn explain(want: &Want, error: &io::Error) -> String {
    let remedy = match error.kind() {
        io::ErrorKind::AddrInUse => "; if the app itself has it, make the app listen on 127.0.0.1 only",
        io::ErrorKind::PermissionDenied => "; a port below 1024 needs CAP_NET_BIND_SERVICE",
        _ => "",
    };
    let spot = if let Spot::Address(address) = want.spot { address.to_string() } else { want.listen.to_string() };
    format!("cannot listen on {spot} for `{}`: {error}{remedy}", want.owner.as_deref().unwrap_or("metrics_listen"))
}
