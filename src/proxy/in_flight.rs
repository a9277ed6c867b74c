//! An app's requests and tunnels while they last, so that a reload or a change of its users can end some of them.

use std::sync::{Arc, Mutex};

use slab::Slab;

use super::budget::{Charge, Cost, Lease};
use crate::policy::admission::Admission;
use crate::policy::peers::Peer;
use crate::settings::AppSettings;
use crate::sync::lock;

/// A path up to this length is covered by what its connection costs.
const SHORT_PATH: usize = 256;

/// Whether work that older settings admitted may go on.
pub type Review = Box<dyn Fn(&Admission) -> bool + Send>;

/// It outlives reloads.
#[derive(Default)]
pub struct Requests(Mutex<State>);

#[derive(Default)]
struct State {
    entries: Slab<(Admission, Peer, Arc<Lease>)>,
    /// From the latest reload, for a request that began before it and is admitted only now.
    latest: Option<(Arc<AppSettings>, Review)>,
}

/// The request or tunnel can be revoked until this is dropped.
pub struct InFlight {
    requests: Arc<Requests>,
    key: usize,
    _long_path: Option<Box<Charge>>,
}

impl Drop for InFlight {
    fn drop(&mut self) {
        // The lease is dropped after the lock is released, since it may take the budget's.
        let _entry = lock(&self.requests.0).entries.remove(self.key);
    }
}

impl Requests {
    /// `settings` are those that admitted the request. `None` if a reload since then refuses it.
    pub fn begin(
        self: &Arc<Self>,
        admission: Admission,
        peer: Peer,
        settings: &Arc<AppSettings>,
        lease: &Arc<Lease>,
    ) -> Option<InFlight> {
        let _long_path = (admission.path().len() > SHORT_PATH).then(|| {
            let mut charge = Box::new(lease.charge());
            charge.resize(Cost::bytes(admission.path().len() as u64));
            charge
        });
        let mut state = lock(&self.0);
        if state.latest.as_ref().is_some_and(|(latest, review)| !Arc::ptr_eq(latest, settings) && !review(&admission)) {
            return None;
        }
        Some(InFlight {
            requests: self.clone(),
            key: state.entries.insert((admission, peer, lease.clone())),
            _long_path,
        })
    }

    /// Cuts the work that may not go on, and returns how much that was.
    pub fn retain(&self, may_go_on: impl Fn(&Admission) -> bool) -> usize {
        lock(&self.0).retain(|admission, _| may_go_on(admission))
    }

    pub fn retain_peers(&self, is_allowed: impl Fn(Peer) -> bool) {
        lock(&self.0).retain(|_, peer| is_allowed(peer));
    }

    /// Like [`Self::retain`], for a reload.
    pub fn review(&self, settings: Arc<AppSettings>, review: Review) -> usize {
        let mut state = lock(&self.0);
        let cut = state.retain(|admission, _| review(admission));
        state.latest = Some((settings, review));
        cut
    }
}

impl State {
    /// Under the lock, since an HTTP/1 connection's lease goes on to the next visitor's request.
    fn retain(&self, may_go_on: impl Fn(&Admission, Peer) -> bool) -> usize {
        self.entries
            .iter()
            .filter(|(_, (admission, peer, _))| !may_go_on(admission, *peer))
            .map(|(_, (.., lease))| lease.interrupt().revoke())
            .count()
    }
}
