//! What a set of route objects publishes, what guards it, and what another set would lose of that.
//!
//! Each kind of object is read into [`Route`]s, whose conditions are all in Traefik's terms. A matcher or a setting
//! that is not understood is kept as it is written, and counts as lost unless the other set has the same.

mod backend;
mod compare;
mod contour;
mod gateway;
mod ingress;
mod loss;
mod objects;
mod route;
pub mod rule;
mod traefik;

use serde_json::Value;

pub use compare::compare;
pub use loss::{Loss, LossKind};
use objects::Objects;
pub use objects::Resource;
pub use route::{Backend, Guard, Route, VisitorTls, query_filter};

use super::fields::given;

/// What is lost when the objects of one app are replaced. Objects that are no part of a route are passed over.
///
/// Every loss but that of a host name makes the route weaker: see [`Loss::weakens`].
pub fn losses(old: &[Value], new: &[Value]) -> Vec<Loss> {
    // Objects with no namespace go wherever they are applied, which is the same place for both sets.
    let namespace = old.iter().chain(new).find_map(|object| given(&object["metadata"]["namespace"]));
    let namespace = namespace.unwrap_or_default();
    let (old, new) = (Objects::new(old, namespace), Objects::new(new, namespace));
    let (before, after) = (routes_of(&old), routes_of(&new));
    let mut losses = compare(&before, &after);
    if before.is_empty() {
        losses.extend(backend::transport_losses(&old, &new));
    }
    losses
}

/// The routes that `objects` define. Of two objects with one name, the later counts.
pub fn routes<'a>(objects: impl IntoIterator<Item = &'a Value>, default_namespace: &'a str) -> Vec<Route<'a>> {
    routes_of(&Objects::new(objects, default_namespace))
}

fn routes_of<'a>(objects: &Objects<'a>) -> Vec<Route<'a>> {
    let read = |object: Resource<'a>| match object.kind {
        "IngressRoute" | "IngressRouteTCP" | "IngressRouteUDP" => traefik::routes(object, objects),
        "Ingress" => ingress::routes(object, objects),
        "HTTPRoute" | "GRPCRoute" => gateway::routes(object, objects),
        "HTTPProxy" => contour::routes(object, objects),
        _ => Vec::new(),
    };
    objects.all().flat_map(read).collect()
}
