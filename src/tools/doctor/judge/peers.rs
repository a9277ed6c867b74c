//! Who may connect, and whom the running proxy has seen.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use ipnet::IpNet;

use super::case::Case;
use crate::control::status::{Counts, RecentClient, RefusedPeer};
use crate::policy::peers::{AllowList, Peer};
use crate::settings::values::net_as_written;
use crate::settings::{AppSettings, ListenerSettings};
use crate::text::{self, counted};
use crate::tools::doctor::facts::Proxy;
use crate::tools::doctor::line::{Check, Line};
use crate::tools::report::Grade;

const RECENT_SECONDS: u64 = 3600;
const SHOWN: usize = 8;

/// For an app with a listener of its own. `--app` can hide that it shares one, which `with_shared` then counts too.
pub fn of_app(case: &Case, with_shared: bool) -> Vec<Line> {
    let Some(status) = case.status() else { return without_status(case, "this app") };
    let shared = case.machine.status().into_iter().flat_map(|proxy| &proxy.shared_listeners);
    let shared: Vec<_> = shared.filter(|listener| with_shared && listener.apps.contains(&status.name)).collect();
    let refused = status.refused_peers.iter().chain(shared.iter().flat_map(|listener| &listener.refused_peers));
    let list = case.allow_list();
    let mut lines = vec![client_addresses(&list, &status.recent_clients), refused_peers(case, &list, refused)];
    lines.extend(refused_requests(shared.iter().map(|listener| &listener.counts).chain([&status.counts])));
    lines
}

/// For an app that has only shared listeners: what it refused of that which they let through.
pub fn of_sharing_app(case: &Case) -> Vec<Line> {
    let Some(status) = case.status() else { return Vec::new() };
    let peers = refused_peers(case, &case.allow_list(), status.refused_peers.iter());
    let peers = Some(peers).filter(|line| line.result != Grade::Ok);
    peers.into_iter().chain(refused_requests([&status.counts])).collect()
}

pub fn of_shared_listener(listener: &ListenerSettings, cases: &[&Case]) -> Vec<Line> {
    // A refused peer is best added to the top-level list, if an app uses that.
    let case = cases.iter().find(|case| case.app.allow.is_none()).unwrap_or(&cases[0]);
    let name = listener.name();
    let running = case.machine.status().and_then(|proxy| proxy.shared_listeners.iter().find(|it| it.name == name));
    let Some(running) = running else { return without_status(case, "this listener") };
    let mut visits = BTreeMap::<_, u64>::new();
    for client in cases.iter().filter_map(|case| case.status()).flat_map(|app| &app.recent_clients) {
        *visits.entry(client.address).or_default() += client.count;
    }
    let clients: Vec<_> = visits.into_iter().map(|(address, count)| RecentClient { address, count }).collect();
    let list = case.settings.joint_list(case.settings.apps_of(listener), &case.machine.allow_file_entries());
    let mut lines = vec![client_addresses(&list, &clients), refused_peers(case, &list, running.refused_peers.iter())];
    lines.extend(refused_requests([&running.counts]));
    lines
}

fn without_status(case: &Case, subject: &str) -> Vec<Line> {
    let why = match case.machine.proxy {
        Proxy::Running(_) => &format!("the running proxy does not serve {subject}; try `doorstep reload`"),
        Proxy::Forbidden(_) => "needs the running proxy; try sudo",
        Proxy::Absent(_) | Proxy::Silent(_) => "needs the running proxy",
    };
    [Check::ClientAddresses, Check::RefusedPeers].map(|check| check.unchecked(why)).into()
}

pub fn allow_list(case: &Case) -> Line {
    let list = case.allow_list();
    let lacks_file = case.app.allow.is_none() && matches!(case.machine.allow_file, Some(Err(_)));
    let check = Check::AllowList;
    let wider_than = |ipv4: u8, ipv6: u8| {
        let is_wide = |net: &IpNet| net.prefix_len() < if net.addr().is_ipv4() { ipv4 } else { ipv6 };
        let wide = list.nets().filter(|net| is_wide(net) && !net.addr().is_loopback());
        Some(text::list(wide.take(SHOWN))).filter(|nets| !nets.is_empty())
    };
    let narrow = "List only the nodes; `kubectl doorstep nodes` prints them.";
    if let Some(nets) = wider_than(22, 64) {
        check
            .risk(format!("{nets} is far wider than a cluster's nodes"), narrow)
            .advise("Every address in it can reach the app without Traefik, and name any client.")
    } else if lacks_file {
        check.unchecked("needs a readable allow_file")
    } else if list.nets().next().is_none() {
        check.fault("the list is empty, so every peer is refused", narrow)
    } else if let Some(nets) = wider_than(25, 65) {
        check.note(format!("{nets} may be a whole LAN, with its phones and guests")).advise(narrow)
    } else {
        check.ok(format!("the list has {}, and covers no whole LAN", counted(list.nets().count(), "network")))
    }
}

fn is_private(address: IpAddr) -> bool {
    match address {
        // The last is 100.64.0.0/10, from which some clusters number their pods.
        IpAddr::V4(ip) => ip.is_private() || ip.is_link_local() || matches!(ip.octets(), [100, 64..128, ..]),
        IpAddr::V6(ip) => ip.is_unique_local() || ip.is_unicast_link_local(),
    }
}

/// Whether the cluster may have put this address in place of a visitor's: a node's, or that of a node on the pod
/// network.
fn may_be_a_node(address: IpAddr, list: &AllowList) -> bool {
    let is_first_in_subnet = match address {
        IpAddr::V4(ip) => ip.octets()[3] <= 1,
        IpAddr::V6(ip) => ip.to_bits() as u64 <= 1,
    };
    address.is_loopback() || is_private(address) && is_first_in_subnet || list.admit(Peer::new(address)).is_some()
}

fn client_addresses(list: &AllowList, clients: &[RecentClient]) -> Line {
    /// About one page with its assets.
    const ENOUGH: u64 = 10;
    let check = Check::ClientAddresses;
    match clients {
        [] => check.unchecked("no request has carried a visitor's address yet"),
        [only] if is_private(only.address) && only.count < ENOUGH => {
            check.unchecked(format!("too few visits to tell: {} from {}", only.count, only.address))
        }
        [only] if is_private(only.address) => check
            .risk(
                format!("all {} visits came from one private address, {}", only.count, only.address),
                "If that is your own computer, all is well. Otherwise the cluster hides who is visiting, and an app \
                 that trusts private addresses lets everyone in. On Traefik's Service, set:",
            )
            .quote("externalTrafficPolicy: Local")
            .advise("If it is a load balancer or a tunnel in front of Traefik, add it to trust_hops."),
        all if all.iter().all(|client| may_be_a_node(client.address, list)) => {
            let addresses = text::list(all.iter().take(SHOWN).map(|client| client.address));
            check
                .unchecked(format!("every recent visitor has an address that may be a node's: {addresses}"))
                .advise("If those are not your own computers, set externalTrafficPolicy: Local on Traefik's Service.")
        }
        [only] => check.ok(format!("the one visitor so far is {}", only.address)),
        several => check.ok(format!("recent visitors have {} different addresses", several.len())),
    }
}

/// `list` has the peers that would be admitted now. The remedy adds to the list of the case's app.
fn refused_peers<'a>(case: &Case, list: &AllowList, refused: impl Iterator<Item = &'a RefusedPeer>) -> Line {
    let check = Check::RefusedPeers;
    let recent = refused.filter(|peer| peer.seconds_ago <= RECENT_SECONDS);
    let (listed, unlisted): (Vec<&RefusedPeer>, Vec<_>) =
        recent.partition(|peer| list.admit(Peer::new(peer.address)).is_some());
    let name = |peers: &[&RefusedPeer]| {
        let more = (peers.len() > SHOWN).then(|| format!("{} more", peers.len() - SHOWN));
        let described = |peer: &&RefusedPeer| format!("{} ({})", peer.address, counted(peer.count, "time"));
        text::list(peers.iter().take(SHOWN).map(described).chain(more))
    };
    if unlisted.is_empty() && listed.is_empty() {
        let is_young = case.machine.status().is_some_and(|proxy| proxy.uptime_seconds < RECENT_SECONDS);
        let when = if is_young { "since doorstep started" } else { "in the last hour" };
        return check.ok(format!("no peer was refused {when}"));
    }
    if unlisted.is_empty() {
        return check
            .note(format!("refused {}, now on the list", name(&listed)))
            .advise("If you have not done so since the change, run `doorstep reload`.");
    }
    let place = match (&case.settings.file, &case.app.allow) {
        (None, _) => "restart doorstep with its line".into(),
        (Some(_), None) => "make its line the top-level `allow`, and reload".into(),
        (Some(_), Some(own)) => {
            let has_same = |app: &&Arc<AppSettings>| app.allow.as_ref().is_some_and(|list| list.nets() == own.nets());
            match Vec::from_iter(case.settings.apps.iter().filter(has_same).map(|app| &app.name))[..] {
                [] | [_] => format!("make its line the `allow` of [apps.{}], and reload", case.app.name),
                ref all => {
                    format!("make its line the `allow` of {}, best once in [defaults], and reload", text::list(all))
                }
            }
        }
    };
    let message = format!("refused in the last hour: {}", name(&unlisted));
    let line = check.risk(message, format!("To admit one, {place}:"));
    let with_each = unlisted.iter().take(SHOWN).fold(line, |line, peer| {
        line.quote(&admitting(case.allow_list().listed.nets(), peer.address, case.settings.file.is_some()))
    });
    with_each.advise(
        "Caution: admit only an address that `kubectl get nodes -o wide` shows, or Traefik's own. Any other was \
         rightly refused: an allowed peer reaches the app directly, and can name any client.",
    )
}

/// The `allow` setting or flag, with `address` added.
fn admitting(listed: &[IpNet], address: IpAddr, is_for_file: bool) -> String {
    let entries = listed.iter().map(net_as_written).chain([address.to_string()]);
    if is_for_file {
        format!("allow = [{}]", text::list(entries.map(|entry| format!("\"{entry}\""))))
    } else {
        format!("--allow {}", entries.collect::<Vec<_>>().join(","))
    }
}

/// The counts run from the proxy's start, so they may reflect a problem that was fixed long ago.
fn refused_requests<'a>(counts: impl IntoIterator<Item = &'a Counts>) -> Option<Line> {
    let counts =
        counts.into_iter().flat_map(|counts| counts.connections_refused.iter().chain(&counts.requests_refused));
    let counts = counts.filter(|(reason, count)| **count > 0 && *reason != "not_allowed");
    let reasons =
        Some(text::list(counts.map(|(reason, count)| format!("{count} {reason}")))).filter(|r| !r.is_empty())?;
    let line = Check::RefusedRequests.note(format!("refused from allowed peers since the start: {reasons}"));
    Some(line.advise("doorstep's log explains each reason."))
}
