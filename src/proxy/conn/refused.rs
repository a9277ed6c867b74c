//! Why a connection is closed before it carries anything. The names are metric labels.

use tracing::warn;

use crate::policy::peers::Peer;
use crate::proxy::forward::Route;

const NOT_ALLOWED: &str = "not_allowed";
pub const LIMIT: &str = "max_connections";
pub const PROXY_HEADER: &str = "proxy_header";
pub const TLS: &str = "tls";
pub const CLIENT_CERTIFICATE: &str = "client_certificate";
pub const TIMEOUT: &str = "header_timeout";
pub const REASONS: [&str; 6] = [NOT_ALLOWED, LIMIT, PROXY_HEADER, TLS, CLIENT_CERTIFICATE, TIMEOUT];

pub fn note(route: &Route, peer: Peer, reason: &'static str, why: &str) {
    if let Some(skipped) = route.stats.connections_refused.count(reason) {
        warn!(app = route.app.name, %peer, "closed a connection: {why}{skipped}");
    }
}

pub fn note_stranger(route: &Route, peer: Peer) {
    route.stats.connections_refused.count(NOT_ALLOWED);
    if route.stats.note_stranger(peer) {
        let own = route.app.allow.as_ref().map(|_| format!("apps.{}.", route.app.name)).unwrap_or_default();
        warn!(app = route.app.name, %peer, "refused {peer}; if it is a node of the cluster, add it to `{own}allow`");
    }
}
