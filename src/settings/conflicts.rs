//! Listeners that collide, and upstreams that lead back to the proxy.

use super::reader::Reader;
use super::{AppSettings, Fault, Listen, Settings};

pub fn check(settings: &Settings, reader: &mut Reader) {
    let apps = settings.apps.iter().flat_map(|app| app.listen.iter().map(|listen| (Some(app.name.as_str()), listen)));
    let all: Vec<_> = apps.chain(settings.metrics_listen.iter().map(|listen| (None, listen))).collect();
    for (index, &(owner, listen)) in all.iter().enumerate() {
        if let Some((other_owner, other)) = all[..index].iter().find(|(_, other)| collide(listen, other)) {
            let what = format!("{listen} is taken by {other} of app `{}`", other_owner.unwrap_or("metrics_listen"));
            reader.enter(owner);
            let key = if owner.is_some() { "listen" } else { "metrics_listen" };
            reader.reject(key, Fault::new(what, "give each listener a port or an address of its own"));
        }
    }
    for app in &settings.apps {
        reader.enter(Some(&app.name));
        let next =
            |from: &AppSettings| settings.apps.iter().map(|app| &**app).find(|to| reached(from, &to.listen).is_some());
        let mut chain = std::iter::successors(next(app), |from| next(from)).take(settings.apps.len());
        if reached(app, &app.listen).is_some() || chain.any(|reached| reached.name == app.name) {
            let what = format!("the upstream {} leads back to this listener", app.upstream);
            let remedy = "listen on the LAN address or its interface, such as eth0, and leave loopback to the app";
            reader.reject("listen", Fault::new(what, remedy));
        }
        if let Some(metrics) = reached(app, &settings.metrics_listen) {
            let what = format!("this address is metrics_listen ({metrics})");
            reader.reject("upstream", Fault::new(what, "give metrics_listen another port"));
        }
    }
}

/// The listener that this app's upstream would connect to.
fn reached<'a>(app: &AppSettings, listeners: &'a [Listen]) -> Option<&'a Listen> {
    let addresses = app.upstream.addresses();
    listeners.iter().find(|listen| {
        // A wildcard covers only this machine, and a remote upstream may use the same port on another.
        let is_exact = |address| **listen == Listen::Address(address);
        addresses.iter().any(|&address| listen.covers(address) && (address.ip().is_loopback() || is_exact(address)))
    })
}

fn collide(a: &Listen, b: &Listen) -> bool {
    let wildcard = |listen: &Listen| matches!(listen, Listen::Address(address) if address.ip().is_unspecified());
    match (a, b) {
        // `[::]` leaves IPv4 alone when another listener has it.
        (Listen::Address(x), Listen::Address(y)) => x.is_ipv4() == y.is_ipv4() && (a.covers(*y) || b.covers(*x)),
        (Listen::Address(address), named) | (named, Listen::Address(address)) => {
            named.covers(*address) || (wildcard(a) || wildcard(b)) && a.port() == b.port()
        }
        _ => a == b,
    }
}
