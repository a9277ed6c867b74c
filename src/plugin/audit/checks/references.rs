//! `missing-reference`: a Middleware, transport, TLSOption or Secret that a route needs, and that does not exist.

use std::collections::{BTreeSet, HashSet};

use serde_json::Value;

use super::{CheckResults, Snapshot};
use crate::kube_objects::exposure;
use crate::plugin::live_routes::reference;
use crate::plugin::object::{Kind, ObjectRef, SECRET, find};

/// The kind that refers, the kind that it refers to, and where in its spec.
const REFERENCES: [(&str, &str, &[&str]); 12] = [
    ("IngressRoute", "Secret", &["tls.secretName"]),
    ("IngressRouteTCP", "Secret", &["tls.secretName"]),
    ("Ingress", "Secret", &["tls.secretName"]),
    ("HTTPProxy", "Secret", &["virtualhost.tls.secretName", "routes.services.validation.caSecret"]),
    ("Middleware", "Secret", &["basicAuth.secret", "digestAuth.secret"]),
    ("ServersTransport", "Secret", &["rootCAs.secret", "rootCAsSecrets", "certificatesSecrets"]),
    ("ServersTransportTCP", "Secret", &["tls.rootCAs.secret", "tls.rootCAsSecrets", "tls.certificatesSecrets"]),
    ("BackendTLSPolicy", "Secret", &["validation.caCertificateRefs"]),
    ("IngressRoute", "ServersTransport", &["routes.services.serversTransport"]),
    (
        "TraefikService",
        "ServersTransport",
        &["failover.service.serversTransport", "failover.fallback.serversTransport"],
    ),
    ("IngressRouteTCP", "ServersTransportTCP", &["routes.services.serversTransport"]),
    ("IngressRoute", "TraefikService", &["routes.services"]),
];

pub fn check(snapshot: &Snapshot, out: &mut CheckResults) {
    let Some(live) = out.read_routes(snapshot) else { return };
    let mut missing = BTreeSet::new();
    // A Middleware in a namespace that may not be read would look missing.
    let sees_all = !live.only_here.iter().any(|kind| kind.starts_with("Middleware"));
    for route in exposure::routes(&live.objects, "").iter().filter(|it| snapshot.is_in_scope(it.object.namespace)) {
        let own = format!(" {}/", route.object.namespace);
        let guards = route.guards.iter().filter(|guard| guard.is_missing && (sees_all || guard.label.contains(&own)));
        missing.extend(guards.map(|guard| (reference(route.object.value), guard.label.clone())));
    }

    let secrets = out.read(&snapshot.secrets);
    let mut present: HashSet<_> = live.objects.iter().map(reference).collect();
    present.extend(secrets.into_iter().flatten().map(|secret| secret.object.clone()));
    for object in &live.objects {
        let holder = reference(object);
        let absent = named_by(object, &holder)
            .filter(|target| snapshot.is_in_scope(&holder.namespace) && !present.contains(target));
        let absent: Vec<_> = absent.filter(|target| target.kind() != SECRET || secrets.is_some()).collect();
        missing.extend(absent.into_iter().map(|target| (holder.clone(), target.to_string())));
    }
    for (holder, target) in missing {
        let finding = out.report(holder.clone(), format!("It names {target}, which does not exist."));
        finding.advise("Create it there, or correct the name.");
        if holder.kind.contains("Transport") {
            finding.advise("Each app's namespace needs the Secret: enroll that namespace, or apply the one from `doorstep pair` there.");
        }
    }
}

/// The objects in its own namespace that the holder names.
fn named_by(object: &Value, holder: &ObjectRef) -> impl Iterator<Item = ObjectRef> {
    REFERENCES.iter().filter(|(kind, ..)| *kind == holder.kind).flat_map(move |&(_, kind, paths)| {
        paths.iter().flat_map(|path| find(&object["spec"], path)).filter_map(move |target| {
            let is_local = target["kind"] == kind && target["namespace"].is_null();
            let name = target.as_str().or(target["name"].as_str().filter(|_| is_local))?;
            let kind = if kind == SECRET.1 { SECRET } else { Kind("traefik.io", kind) };
            (!name.is_empty() && !name.contains(['@', '/'])).then(|| kind.named(&holder.namespace, name))
        })
    })
}
