//! Which of the `cluster.*` keys apply to an app.
//!
//! A default that means nothing to an app is left out. One that may guard it is an error, as is any key or flag that
//! was given for the app itself and cannot be honoured.

use super::findings::Findings;
use super::kind::RouteKind::{self, *};
use super::kind::{has_https_url, needs_tcp};
use crate::kube_objects::names::is_foreign_class;
use crate::settings::cluster::{CONFLICTING_KEYS, GivenBy};
use crate::settings::keys::*;
use crate::settings::{AppSettings, ClusterSettings, KeySpec, Mode};

/// Why a key can do nothing for an app, as the words before and after the key's name, and the remedy.
struct Misfit {
    key: &'static KeySpec,
    before: String,
    after: &'static str,
    remedy: &'static str,
}

/// Returns the keys without those that do not apply.
pub fn to_app(
    mut cluster: ClusterSettings,
    app: &AppSettings,
    kind: RouteKind,
    findings: &mut Findings,
) -> ClusterSettings {
    for Misfit { key, before, after, remedy } in
        beyond_kind(app, kind).into_iter().chain(without_effect(app, &cluster, kind))
    {
        let what = || format!("{before}{}{after}", cluster.spelling(key));
        match cluster.given_by(key) {
            None => continue,
            Some(GivenBy::Defaults) if !may_guard(key, app, kind) => {}
            Some(GivenBy::Defaults) => {
                findings.reject(what(), format!("to do without this default, give the app {} = \"none\"", key.name));
            }
            Some(GivenBy::App | GivenBy::Flag) => findings.reject(what(), remedy),
        }
        cluster.switch_off(key);
    }
    for [one, other] in CONFLICTING_KEYS {
        match cluster.given_by(one).zip(cluster.given_by(other)) {
            Some((first, second)) if first == second => {
                findings.reject(format!("{} and {} exclude each other", one.name, other.name), "remove one of them");
            }
            Some((first, second)) => cluster.switch_off(if first < second { one } else { other }),
            None => {}
        }
    }
    cluster
}

/// Whether the app could be more open without the key than the user believes.
fn may_guard(key: &KeySpec, app: &AppSettings, kind: RouteKind) -> bool {
    let is = |other: &KeySpec| key.name == other.name;
    is(&CLUSTER_MIDDLEWARE)
        || is(&CLUSTER_PATH_PREFIX)
        || is(&CLUSTER_TCP_MIDDLEWARE) && needs_tcp(app)
        || is(&CLUSTER_ENTRYPOINT) && kind != Absent
}

fn beyond_kind(app: &AppSettings, kind: RouteKind) -> Vec<Misfit> {
    let leave = "leave it out, or use --app if it is meant for another app";
    let on_gateway = "set this on the Gateway instead";
    let unread = "a TCP route, which tcp mode and proxy_protocol need, does not read requests; leave it out";
    let by_traefik = "Middlewares are Traefik's; use --route traefik (cluster.route)";
    let with_secret = &[IngressRoute, IngressRouteTcp, Ingress, HttpProxy];
    let table: [(&'static KeySpec, &[RouteKind], &'static str); _] = [
        (&CLUSTER_MIDDLEWARE, &[IngressRoute, Ingress, HttpRoute], if needs_tcp(app) { unread } else { by_traefik }),
        (&CLUSTER_TCP_MIDDLEWARE, &[IngressRouteTcp], "use --middleware (cluster.middleware) for HTTP"),
        (&CLUSTER_PATH_PREFIX, &[IngressRoute, Ingress, HttpRoute, HttpProxy], unread),
        (&CLUSTER_ENTRYPOINT, &[IngressRoute, IngressRouteTcp, Ingress, HttpRoute], leave),
        (&CLUSTER_DNS_TARGET, with_secret, on_gateway),
        (&CLUSTER_CERT_SECRET, with_secret, on_gateway),
        (
            &CLUSTER_CERT_RESOLVER,
            &[IngressRoute, IngressRouteTcp, Ingress],
            "use --route traefik or ingress (cluster.route)",
        ),
        (&CLUSTER_PASSTHROUGH, &[IngressRouteTcp], "set mode = \"tcp\", or leave it out"),
        (&CLUSTER_ALPN, &[IngressRouteTcp], leave),
        (&CLUSTER_INGRESS_CLASS, with_secret, "an HTTPRoute goes by cluster.gateway; leave it out"),
        (&CLUSTER_STANDBY, &[IngressRoute], "only an IngressRoute to an HTTP app can fail over; leave it out"),
        (&CLUSTER_STANDBY_SECRET, &[IngressRoute], leave),
        (&CLUSTER_GATEWAY, &[HttpRoute], "add --route gateway (cluster.route)"),
    ];
    let misfit = |(key, _, remedy)| Misfit {
        key,
        before: format!("{} cannot express ", kind.name()),
        after: "",
        remedy: if kind == Absent { "leave it out, and set this in your own route" } else { remedy },
    };
    table.into_iter().filter(|(_, kinds, _)| !kinds.contains(&kind)).map(misfit).collect()
}

fn without_effect(app: &AppSettings, cluster: &ClusterSettings, kind: RouteKind) -> Vec<Misfit> {
    let mut misfits = Vec::new();
    let mut add = |keys: &[&'static KeySpec], after, remedy| {
        misfits.extend(keys.iter().map(|key| Misfit { key, before: String::new(), after, remedy }));
    };
    if app.tls.is_none() {
        let remedy = "`doorstep pair` shows what to set";
        add(
            &[&CLUSTER_SECRET, &CLUSTER_STANDBY_SECRET, &CLUSTER_SERVER_NAME],
            " does nothing without tls.cert",
            remedy,
        );
    }
    if cluster.standby.is_none() {
        add(&[&CLUSTER_STANDBY_SECRET], " does nothing without cluster.standby", "set that, or leave this out");
    }
    if matches!(kind, IngressRoute | IngressRouteTcp) && cluster.ingress_class.as_deref().is_some_and(is_foreign_class)
    {
        let after = " names another controller, and only Traefik reads this kind of route";
        add(&[&CLUSTER_INGRESS_CLASS], after, "add --route ingress (cluster.route)");
    }
    if !has_https_url(app) {
        let keys: [&KeySpec; _] = [&CLUSTER_CERT_SECRET, &CLUSTER_CERT_RESOLVER, &CLUSTER_PASSTHROUGH, &CLUSTER_ALPN];
        add(&keys, " does nothing without TLS for visitors", "set public_url to an https:// URL");
        if kind == IngressRouteTcp {
            let after = " does nothing, since a TCP route without TLS has no host name";
            add(&[&CLUSTER_DNS_TARGET], after, "make the DNS record yourself");
        }
    }
    if app.mode != Mode::Tcp || app.tls.is_some() {
        let after = " leaves TLS to the app, but doorstep is set to read the connection";
        add(&[&CLUSTER_PASSTHROUGH], after, "use it only with mode = \"tcp\" and no tls.cert");
    }
    misfits
}
