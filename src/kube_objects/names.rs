//! Names that Kubernetes accepts, and those that `pair` and `manifests` must agree on.
//! clap shows a parser's error after the flag and its value.

use std::net::IpAddr;

/// The Secret with Traefik's client certificate and the CA.
pub const DEFAULT_SECRET: &str = "doorstep-tls";
/// The name in the Pi's certificate. Traefik expects it without a DNS look-up, so it survives a change of address.
pub const SERVER_NAME: &str = "doorstep.internal";
/// The name in Traefik's client certificate.
pub const CLIENT_NAME: &str = "traefik.doorstep.internal";

/// The label whose value is `doorstep` on every object from `manifests`.
pub const PRODUCT_LABEL: &str = "app.kubernetes.io/name";
/// The label that one app's objects share.
pub const INSTANCE_LABEL: &str = "app.kubernetes.io/instance";
/// The label with `cluster.device`.
pub const DEVICE_LABEL: &str = "doorstep.internal/device";
/// The header by which `verify` picks one Pi of a failover pair, for `health_path` alone. Its value names a Service.
pub const PROBE_HEADER: &str = "Doorstep-Verify-Service";

/// Whether `manifests` wrote the object.
pub fn is_generated(object: &serde_json::Value) -> bool {
    object["metadata"]["labels"][PRODUCT_LABEL] == "doorstep"
}

pub fn device_of(object: &serde_json::Value) -> Option<&str> {
    object["metadata"]["labels"][DEVICE_LABEL].as_str().filter(|_| is_generated(object))
}

/// Whether an ingress class plainly belongs to a controller that is not Traefik. Any other name may be Traefik's.
pub fn is_foreign_class(class: &str) -> bool {
    let others = ["nginx", "contour", "haproxy", "kong", "cilium", "istio"];
    !class.contains("traefik") && others.iter().any(|controller| class.contains(controller))
}

/// An RFC 1123 label, such as a namespace.
pub fn label(text: &str) -> Result<String, String> {
    let text = text.trim();
    let problem = "use up to 63 lower-case letters, digits and `-`, with a letter or digit at each end";
    (text.len() <= 63 && is_label(text)).then(|| text.to_owned()).ok_or_else(|| problem.into())
}

/// An RFC 1123 subdomain, which names most objects.
pub fn subdomain(text: &str) -> Result<String, String> {
    let text = text.trim();
    let problem = "use up to 253 lower-case letters, digits, `-` and `.`, with a letter or digit at each end";
    (text.len() <= 253 && text.split('.').all(is_label)).then(|| text.to_owned()).ok_or_else(|| problem.into())
}

/// An RFC 1035 label.
pub fn service(text: &str) -> Result<String, String> {
    let starts_well = |name: &String| name.starts_with(|c: char| c.is_ascii_lowercase());
    Some(label(text)?).filter(starts_well).ok_or_else(|| "a Service's name starts with a letter".into())
}

/// A DNS name, in any letter case.
pub fn host(text: &str) -> Result<String, String> {
    let name = text.trim().trim_end_matches('.').to_ascii_lowercase();
    let is_name = |name: &String| name.parse::<IpAddr>().is_err();
    subdomain(&name).ok().filter(is_name).ok_or_else(|| "write a DNS name, such as pi.example.org".into())
}

fn is_label(text: &str) -> bool {
    let is_plain = text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    is_plain && !text.is_empty() && !text.starts_with('-') && !text.ends_with('-')
}
