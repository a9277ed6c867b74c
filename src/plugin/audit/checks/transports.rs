//! `outdated-transport`: a ServersTransport to a Pi that counts on HTTP/2's pings alone.

use super::{CheckResults, Snapshot};
use crate::kube_objects::names::{PRODUCT_LABEL, SERVER_NAME};
use crate::plugin::object::{Meta, TRANSPORT};

pub fn check(snapshot: &Snapshot, out: &mut CheckResults) {
    for transport in out.read(&snapshot.transports).unwrap_or_default() {
        let (meta, spec) = (&transport.metadata, &transport.spec);
        let leads_to_pi = meta.label(PRODUCT_LABEL) == Some("doorstep") || spec["serverName"] == SERVER_NAME;
        // `manifests` gives every transport a limit for idle connections, also that of an h2c app.
        if leads_to_pi && spec["forwardingTimeouts"]["idleConnTimeout"].is_null() {
            out.report(TRANSPORT.of(meta), "It relies on HTTP/2's pings, and keeps idle connections for 90 s.".into())
                .advise("Apply the output of `doorstep manifests` again.")
                .edits(TRANSPORT, meta);
        }
    }
}
