//! An app's `upstream_tls.*` keys.

use std::path::{Path, PathBuf};

use tokio_rustls::rustls::pki_types::ServerName;

use super::address::{Target, UpstreamAddress};
use super::key::KeySpec;
use super::keys;
use super::reader::Reader;
use crate::policy::HttpRules;
use crate::policy::host::Authority;
use crate::text::Fault;
use crate::tls::Pin;
use crate::tls::client::{ServerTrust, server_name};

/// How to shake hands with an `https://` upstream.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UpstreamTls {
    pub verification: Verification,
    /// For probes, and for every request unless `follows_host`.
    pub server_name: ServerName<'static>,
    /// A name-based server answers 421 unless the name in TLS is the one in Host.
    follows_host: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verification {
    /// Only on loopback.
    None,
    Pins(Vec<Pin>),
    Ca(PathBuf),
}

impl Verification {
    pub fn as_str(&self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Pins(_) => "pin",
            Self::Ca(_) => "ca",
        }
    }

    pub fn ca_file(&self) -> Option<&Path> {
        if let Self::Ca(path) = self { Some(path) } else { None }
    }

    /// `load_ca` is called if there is a CA file.
    pub fn trust<E>(&self, load_ca: impl FnOnce(&Path) -> Result<ServerTrust, E>) -> Result<ServerTrust, E> {
        match self {
            Self::None => Ok(ServerTrust::anything()),
            Self::Pins(pins) => Ok(ServerTrust::pins(pins.clone())),
            Self::Ca(path) => load_ca(path),
        }
    }
}

impl UpstreamTls {
    /// The name to ask for in place of `server_name`, for a request with this Host.
    pub fn name_for(&self, host: &[u8]) -> Option<ServerName<'static>> {
        server_name(Authority::parse(host).filter(|_| self.follows_host)?.name).ok()
    }

    /// `None` unless the upstream is `https://`.
    pub(super) fn read(
        reader: &mut Reader,
        upstream: Option<&UpstreamAddress>,
        http: &HttpRules,
        opens_files: bool,
    ) -> Option<Self> {
        let pins = reader.get(&keys::UPSTREAM_TLS_PIN);
        // An empty list pins nothing. One with an error counts, so that it is reported only once.
        let has_pins = pins.as_ref().map_or(reader.is_on(&keys::UPSTREAM_TLS_PIN), |pins| !pins.is_empty());
        let ca = reader.get(&keys::UPSTREAM_TLS_CA);
        let name = reader.get(&keys::UPSTREAM_TLS_SERVER_NAME);
        if !has_pins {
            reader.print_nothing(&keys::UPSTREAM_TLS_PIN);
        }
        let upstream = upstream?;
        if !upstream.is_tls {
            reject_own_keys(reader, upstream, has_pins);
            return None;
        }
        check_choice(reader, upstream, has_pins);
        if let Some(Err(fault)) = ca.as_deref().filter(|_| opens_files).map(ServerTrust::ca_file) {
            reader.reject_value(&keys::UPSTREAM_TLS_CA, fault);
        }
        let verification = match ca {
            Some(path) => Verification::Ca(path),
            None => pins.filter(|_| has_pins).map_or(Verification::None, Verification::Pins),
        };
        // A CA's certificate must name the upstream, and an upstream that has a name is asked for by that.
        let follows_host =
            name.is_none() && verification.ca_file().is_none() && !matches!(upstream.target, Target::Named(..));
        let public = http.public_urls.first().filter(|_| follows_host && http.upstream_site.is_none());
        let name = name.or_else(|| server_name(&public?.name).ok());
        let server_name = name.map_or_else(|| server_name(&upstream.site().name), Ok);
        let server_name = server_name.map_err(|fault| reader.reject(&keys::UPSTREAM, fault)).ok()?;
        Some(Self { verification, server_name, follows_host })
    }
}

/// A default is meant for the apps that do speak TLS, so it is no error.
fn reject_own_keys(reader: &mut Reader, upstream: &UpstreamAddress, has_pins: bool) {
    let pin: Option<&KeySpec> = has_pins.then_some(&keys::UPSTREAM_TLS_PIN);
    for key in pin.into_iter().chain([&*keys::UPSTREAM_TLS_CA, &*keys::UPSTREAM_TLS_SERVER_NAME]) {
        reader.print_nothing(key);
        if reader.is_on(key) && !reader.is_inherited(key) {
            let what = format!("this key does nothing, since doorstep speaks no TLS to {upstream}");
            reader.reject(key, Fault::new(what, "remove it, or start `upstream` with https://"));
        }
    }
}

fn check_choice(reader: &mut Reader, upstream: &UpstreamAddress, has_pins: bool) {
    match (has_pins, reader.is_on(&keys::UPSTREAM_TLS_CA)) {
        (true, true) => {
            let is_ca_inherited = reader.is_inherited(&keys::UPSTREAM_TLS_CA);
            let key: &KeySpec = if is_ca_inherited { &keys::UPSTREAM_TLS_CA } else { &keys::UPSTREAM_TLS_PIN };
            reader.reject(key, Fault::new("both upstream_tls.pin and upstream_tls.ca are set", "keep one of them"));
        }
        (false, false) if upstream.is_remote() => {
            let what = format!("{upstream} is not on loopback, so its certificate must be checked");
            let remedy = "set upstream_tls.pin, or upstream_tls.ca with upstream_tls.server_name; `doorstep doctor` \
                          prints the pin while `upstream` has no https://";
            reader.reject(&keys::UPSTREAM, Fault::new(what, remedy));
        }
        _ => {}
    }
}
