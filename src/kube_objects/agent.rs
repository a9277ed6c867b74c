//! The names that `enroll`, the agent, `join` and `manifests` must agree on.

/// On every object from `enroll`, with the device's name. Pruning goes by another label, and so leaves them alone.
pub const AGENT_LABEL: &str = "doorstep.internal/agent";
/// On an EndpointSlice whose address the agent keeps: the interface that has the address.
pub const INTERFACE_ANNOTATION: &str = "doorstep.internal/interface";
/// The value of that annotation for an app that listens on a wildcard address.
pub const ANY_INTERFACE: &str = "*";
/// The remedy for any trouble with certificates from the agent.
pub const AGENT_RENEWS: &str =
    "The agent renews the certificates and fills Traefik's Secret. `journalctl -u doorstep-agent` says what stops it.";

/// The name of the service account, its roles, and the Secret for Traefik.
pub fn object_name(device: &str) -> String {
    format!("doorstep-agent-{device}")
}

/// The empty Secret to which every token is bound. Deleting it revokes them.
pub fn anchor_name(device: &str) -> String {
    format!("doorstep-anchor-{device}")
}

/// The empty EndpointSlice on which the agent tries the admission policies, before any app has a slice.
pub fn probe_name(device: &str) -> String {
    format!("doorstep-probe-{device}")
}

/// Whether an agent fills the Secret of this name, and not `doorstep pair`.
pub fn is_agents_secret(name: &str) -> bool {
    name.starts_with(&object_name(""))
}
