//! An app's `cluster.*` keys: how the cluster leads visitors to it. The proxy itself reads none of them.

use std::collections::BTreeMap;
use std::net::IpAddr;

use super::address::Listen;
use super::cluster_values::{Reference, RouteApi};
use super::key::{Key, KeySpec};
use super::keys;
use super::reader::Reader;
use crate::kube_objects::agent::ANY_INTERFACE;
use crate::kube_objects::names::{DEFAULT_SECRET, SERVER_NAME};
use crate::sys::interfaces;

/// Each value is valid by itself. `manifests` checks whether they make a route, so that they cannot stop the proxy.
#[derive(Clone, Debug, Default)]
pub struct ClusterSettings {
    pub route: RouteApi,
    pub device: Option<String>,
    pub namespace: Option<String>,
    /// Empty without an agent.
    pub agent_namespaces: Vec<String>,
    pub name: Option<String>,
    pub address: Option<IpAddr>,
    pub port: Option<u16>,
    pub external_name: Option<String>,
    pub standby: Option<IpAddr>,
    pub secret: Option<String>,
    pub standby_secret: Option<String>,
    pub server_name: Option<String>,
    pub entrypoint: Vec<String>,
    pub middleware: Vec<Reference>,
    pub tcp_middleware: Vec<Reference>,
    pub no_auth: bool,
    /// No path ends in a slash, so the root is `""`.
    pub path_prefix: Vec<String>,
    pub dns_target: Vec<String>,
    pub cert_secret: Option<Reference>,
    pub cert_resolver: Option<String>,
    pub passthrough: bool,
    pub alpn: Vec<String>,
    pub ingress_class: Option<String>,
    pub gateway: Option<Reference>,
    /// The keys that the user wrote, by name.
    written: BTreeMap<&'static str, Written>,
}

/// Where a key's value came from. A later variant takes precedence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum GivenBy {
    Defaults,
    App,
    /// A flag of `manifests`, such as `--namespace`.
    Flag,
}

#[derive(Clone, Copy, Debug)]
struct Written {
    by: GivenBy,
    is_on: bool,
}

/// Pairs of keys that exclude each other.
pub static CONFLICTING_KEYS: [[&KeySpec; 2]; 5] = [
    [&keys::CLUSTER_ADDRESS.spec, &keys::CLUSTER_EXTERNAL_NAME.spec],
    [&keys::CLUSTER_CERT_SECRET.spec, &keys::CLUSTER_CERT_RESOLVER.spec],
    [&keys::CLUSTER_PASSTHROUGH.spec, &keys::CLUSTER_CERT_SECRET.spec],
    [&keys::CLUSTER_PASSTHROUGH.spec, &keys::CLUSTER_CERT_RESOLVER.spec],
    [&keys::CLUSTER_PASSTHROUGH.spec, &keys::CLUSTER_ALPN.spec],
];

/// A source of values for the keys.
pub(super) trait ValueSource {
    /// `None` leaves the key as it is, and a value of `None` switches it off.
    fn value_of<T>(&mut self, key: &Key<T>) -> Option<(Option<T>, GivenBy)>;
}

impl ValueSource for Reader<'_> {
    fn value_of<T>(&mut self, key: &Key<T>) -> Option<(Option<T>, GivenBy)> {
        if !self.is_set(key) {
            self.print_nothing(key);
            return None;
        }
        Some((self.get(key), if self.is_inherited(key) { GivenBy::Defaults } else { GivenBy::App }))
    }
}

struct SwitchOff<'a>(&'a KeySpec);

impl ValueSource for SwitchOff<'_> {
    fn value_of<T>(&mut self, key: &Key<T>) -> Option<(Option<T>, GivenBy)> {
        (key.name == self.0.name).then_some((None, GivenBy::App))
    }
}

impl ClusterSettings {
    pub(super) fn read(reader: &mut Reader) -> Self {
        let mut cluster = Self::default();
        cluster.take_from(reader);
        cluster
    }

    pub(super) fn take_from(&mut self, source: &mut impl ValueSource) {
        macro_rules! take {
            ($($field:ident = $key:ident,)+) => {$(
                if let Some((value, by)) = source.value_of(&keys::$key) {
                    self.written.insert(keys::$key.name, Written { by, is_on: assign(&mut self.$field, value) });
                }
            )+};
        }
        take! {
            route = CLUSTER_ROUTE,
            device = CLUSTER_DEVICE,
            namespace = CLUSTER_NAMESPACE,
            agent_namespaces = CLUSTER_AGENT_NAMESPACES,
            name = CLUSTER_NAME,
            address = CLUSTER_ADDRESS,
            port = CLUSTER_PORT,
            external_name = CLUSTER_EXTERNAL_NAME,
            standby = CLUSTER_STANDBY,
            secret = CLUSTER_SECRET,
            standby_secret = CLUSTER_STANDBY_SECRET,
            server_name = CLUSTER_SERVER_NAME,
            entrypoint = CLUSTER_ENTRYPOINT,
            middleware = CLUSTER_MIDDLEWARE,
            tcp_middleware = CLUSTER_TCP_MIDDLEWARE,
            no_auth = CLUSTER_NO_AUTH,
            path_prefix = CLUSTER_PATH_PREFIX,
            dns_target = CLUSTER_DNS_TARGET,
            cert_secret = CLUSTER_CERT_SECRET,
            cert_resolver = CLUSTER_CERT_RESOLVER,
            passthrough = CLUSTER_PASSTHROUGH,
            alpn = CLUSTER_ALPN,
            ingress_class = CLUSTER_INGRESS_CLASS,
            gateway = CLUSTER_GATEWAY,
        }
    }

    pub fn switch_off(&mut self, key: &KeySpec) {
        self.take_from(&mut SwitchOff(key));
    }

    /// Who switched the key on, or `None` if it is off.
    pub fn given_by(&self, key: &KeySpec) -> Option<GivenBy> {
        self.written.get(key.name).filter(|written| written.is_on).map(|written| written.by)
    }

    /// Who wrote the key, even if only to switch it off.
    pub(super) fn written_by(&self, key: &KeySpec) -> Option<GivenBy> {
        self.written.get(key.name).map(|written| written.by)
    }

    /// Whether any key is written, even if only to switch it off.
    pub fn has_keys(&self) -> bool {
        !self.written.is_empty()
    }

    /// The key's name or its flag, whichever the user wrote.
    pub fn spelling(&self, key: &KeySpec) -> String {
        match (self.given_by(key), short_flag(key)) {
            (Some(GivenBy::Flag), Some(flag)) => format!("--{flag}"),
            _ => key.name.to_owned(),
        }
    }

    pub fn secret(&self) -> &str {
        self.secret.as_deref().unwrap_or(DEFAULT_SECRET)
    }

    pub fn standby_secret(&self) -> &str {
        self.standby_secret.as_deref().unwrap_or(self.secret())
    }

    /// Both Pis can have the same settings, so only its address tells the standby what it is.
    pub fn is_on_standby(&self) -> bool {
        self.standby != self.address && self.standby.is_some_and(|address| interfaces::is_own(address).unwrap_or(false))
    }

    /// The address that the cluster calls to reach this machine, if the settings state it.
    pub fn address_of_this_pi(&self) -> Option<IpAddr> {
        if self.is_on_standby() { self.standby } else { self.address }
    }

    /// The interface whose address the agent keeps in the EndpointSlice, and the port there. `None` without an agent,
    /// and where the settings fix the address.
    pub fn followed_interface<'a>(&self, listen: &'a [Listen]) -> Option<(&'a str, u16)> {
        let is_fixed = self.address.is_some() || self.external_name.is_some() || self.standby.is_some();
        listen.iter().filter(|_| !is_fixed && !self.agent_namespaces.is_empty()).find_map(|listen| match listen {
            Listen::Interface { name, port } if name != "lo" => Some((name.as_str(), *port)),
            Listen::Address(own) if own.ip().is_unspecified() => Some((ANY_INTERFACE, own.port())),
            _ => None,
        })
    }

    pub fn server_name(&self) -> &str {
        self.server_name.as_deref().unwrap_or(SERVER_NAME)
    }

    pub fn cert_secret_name(&self) -> Option<&str> {
        self.cert_secret.as_ref().map(|secret| secret.name.as_str())
    }

    /// Whether the reference names a namespace that is not known to be the objects' own.
    pub fn is_foreign(&self, reference: &Reference) -> bool {
        reference.namespace.is_some() && reference.namespace != self.namespace
    }
}

/// Returns whether the field is on.
fn assign<T, Field: From<T> + Default + PartialEq>(field: &mut Field, value: Option<T>) -> bool {
    *field = value.map(Field::from).unwrap_or_default();
    *field != Field::default()
}

/// The flag of `manifests` for a `cluster.*` key, without the leading dashes. Other keys have none.
pub fn short_flag(key: &KeySpec) -> Option<String> {
    key.name.strip_prefix("cluster.").map(|name| name.replace('_', "-"))
}
