//! The running proxy, as `verify` asks it: for marks, and for what its listeners have seen.

use std::io;
use std::path::Path;

use super::facts::Change;
use crate::control::client as control;
use crate::control::mark::Arrival;
use crate::control::status::{Counts, RefusedPeer, Status};

/// The refusals of bytes that never became a request, and so could show no mark.
const BEFORE_PARSING: [&str; 2] = ["unexpected_tls", "unexpected_proxy_header"];

pub struct Proxy<'a> {
    socket: &'a Path,
    /// The latest report.
    status: Status,
}

impl<'a> Proxy<'a> {
    pub fn find(socket: &'a Path) -> Result<Self, String> {
        let needed = |error| format!("verify needs the running proxy: {}", control::explain(socket, &error));
        Ok(Self { socket, status: control::status(socket).map_err(needed)? })
    }

    pub fn status(&self) -> &Status {
        &self.status
    }

    pub fn mark(&self) -> Result<String, String> {
        control::mark(self.socket).map_err(|error| self.lost(&error))
    }

    pub fn arrivals(&self, mark: &str) -> Result<Vec<Arrival>, String> {
        let arrivals = control::arrivals(self.socket, mark).map_err(|error| self.lost(&error))?;
        arrivals
            .ok_or_else(|| "the proxy no longer knows the test request, perhaps because it restarted; try again".into())
    }

    /// What has happened on this app's listeners since the latest report.
    pub fn change(&mut self, app: &str) -> Result<Change, String> {
        let latest = control::status(self.socket).map_err(|error| self.lost(&error))?;
        let earlier = std::mem::replace(&mut self.status, latest);
        let mut change = Change::default();
        for (now, before) in tallies(&self.status, app)
            .filter_map(|now| Some((now, tallies(&earlier, app).find(|old| old.name == now.name)?)))
        {
            add_difference(&mut change, before, now);
        }
        Ok(change)
    }

    fn lost(&self, error: &io::Error) -> String {
        format!("the proxy stopped answering: {}", control::explain(self.socket, error))
    }
}

/// What an app, or a listener that it shares, has counted.
#[derive(Clone, Copy)]
struct Tally<'a> {
    name: &'a str,
    counts: &'a Counts,
    refused_peers: &'a [RefusedPeer],
}

fn tallies<'a>(status: &'a Status, app: &'a str) -> impl Iterator<Item = Tally<'a>> {
    let own = status.apps.iter().filter(move |own| own.name == app);
    let shared = status.shared_listeners.iter().filter(move |shared| shared.apps.iter().any(|name| name == app));
    let own = own.map(|own| (&own.name, &own.counts, &own.refused_peers));
    own.chain(shared.map(|shared| (&shared.name, &shared.counts, &shared.refused_peers)))
        .map(|(name, counts, refused_peers)| Tally { name, counts, refused_peers })
}

fn add_difference(change: &mut Change, before: Tally, now: Tally) {
    change.accepted += now.counts.connections_accepted.saturating_sub(before.counts.connections_accepted);
    for peer in now.refused_peers {
        let is_unchanged =
            before.refused_peers.iter().any(|old| old.address == peer.address && old.count >= peer.count);
        if !is_unchanged && !change.refused_peers.contains(&peer.address) {
            change.refused_peers.push(peer.address);
        }
    }
    let (now, before) = (now.counts, before.counts);
    let of_connections = (now.connections_refused.iter())
        .filter(|&(reason, count)| {
            reason != "not_allowed" && count > before.connections_refused.get(reason).unwrap_or(&0)
        })
        .map(|(reason, _)| reason.as_str());
    let has_risen = |reason: &&str| now.requests_refused.get(*reason) > before.requests_refused.get(*reason);
    change.refusals.extend(of_connections.chain(BEFORE_PARSING.into_iter().filter(has_risen)).map(String::from));
}
