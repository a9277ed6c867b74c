//! Why a connection is closed before it carries anything. The names are metric labels.

use tracing::warn;

use crate::policy::peers::Peer;
use crate::proxy::budget::Shortage;
use crate::proxy::snapshot::Listener;

const NOT_ALLOWED: &str = "not_allowed";
const LIMIT: &str = "max_connections";
const OVERLOADED: &str = "overloaded";
pub const PROXY_HEADER: &str = "proxy_header";
pub const TLS: &str = "tls";
pub const CLIENT_CERTIFICATE: &str = "client_certificate";
pub const TIMEOUT: &str = "header_timeout";
pub const REASONS: [&str; 7] = [NOT_ALLOWED, LIMIT, OVERLOADED, PROXY_HEADER, TLS, CLIENT_CERTIFICATE, TIMEOUT];

pub fn note(listener: &Listener, peer: Peer, reason: &'static str, why: &str) {
    if let Some(skipped) = listener.stats().connections_refused.count(reason) {
        warn!(app = listener.name(), %peer, "closed a connection: {why}{skipped}");
    }
}

pub fn note_shortage(listener: &Listener, peer: Peer, shortage: Shortage) {
    let reason = if shortage == Shortage::Connections { LIMIT } else { OVERLOADED };
    note(listener, peer, reason, &format!("{} leaves this app no room, and nothing can be shed", shortage.limit()));
}

pub fn note_not_allowed(listener: &Listener, peer: Peer) {
    listener.stats().connections_refused.count(NOT_ALLOWED);
    if listener.stats().record_refused_peer(peer) {
        let has_own_list = listener.app.settings.allow.is_some() && !listener.is_shared();
        let own = if has_own_list { format!("apps.{}.", listener.name()) } else { String::new() };
        warn!(app = listener.name(), %peer, "refused {peer}; if it is a node of the cluster, add it to `{own}allow`");
    }
}
