//! The raw observations that `gather` collects and `judge` reads.

use std::net::{IpAddr, SocketAddr};
use std::time::SystemTime;

use crate::control::mark::{Answer, Arrival};
use crate::policy::host::Site;
use crate::tls::Validity;
use crate::tls::client::HandshakeError;
use crate::tools::probe::ProbeResponse;

/// One URL, as far as it could be followed.
pub struct Visit {
    /// `None` for a `tcp` app that is reached only through `--via`.
    pub site: Option<Site>,
    pub lookup: Lookup,
    /// `None` if the name gave no address.
    pub reach: Option<Result<Reached, Unreached>>,
}

pub enum Lookup {
    Via(SocketAddr),
    Found(Vec<SocketAddr>),
    Failed(String),
}

pub enum Unreached {
    /// Why each address failed.
    NoConnection(Vec<(SocketAddr, String)>),
    NoHandshake(SocketAddr, HandshakeError),
}

pub struct Reached {
    pub ends: Ends,
    pub now: SystemTime,
    pub traffic: Traffic,
}

pub struct Ends {
    pub local: SocketAddr,
    pub remote: SocketAddr,
    /// That of the server's certificate, under TLS.
    pub validity: Option<Validity>,
}

pub enum Traffic {
    Http(Box<Requests>),
    /// A `tcp` app's bytes can carry no mark, so there are only the counts.
    /// They are `None` away from the Pi.
    Tcp(Option<Change>),
}

pub struct Requests {
    pub anonymous: Attempt,
    /// Where the app's redirects within its site led the anonymous visitor, if it made any.
    pub redirected: Option<Attempt>,
    pub with_credential: Option<Attempt>,
    /// The request that arrived, sent again: a Service with two endpoints takes turns.
    pub repeats: Vec<Attempt>,
    /// With a standby, a request for the health path of the first Pi and one for that of the second.
    pub probes: Option<[Attempt; 2]>,
}

impl Requests {
    /// The request that got furthest.
    pub fn furthest(&self) -> &Attempt {
        let is_further = |second: &&Attempt| second.arrival().is_some() || self.anonymous.arrival().is_none();
        self.with_credential.as_ref().filter(is_further).unwrap_or(&self.anonymous)
    }
}

pub struct Attempt {
    pub response: ProbeResponse,
    pub observation: Observation,
    /// The response has the mark, as only one from this Pi can.
    pub has_mark: bool,
}

pub enum Observation {
    Arrived(Arrival),
    /// The mark did not reach the proxy, whose counts changed in this way meanwhile.
    Missed(Change),
    /// No proxy runs on this machine to observe the request.
    Unobserved,
}

impl Attempt {
    pub fn arrival(&self) -> Option<&Arrival> {
        if let Observation::Arrived(arrival) = &self.observation { Some(arrival) } else { None }
    }

    pub fn answer(&self) -> Option<&Answer> {
        self.arrival()?.answer.as_ref()
    }

    /// The status, if it was the app that gave it.
    pub fn app_status(&self) -> Option<u16> {
        self.answer().filter(|answer| answer.reason.is_none()).map(|answer| answer.status)
    }

    /// The status that the visitor got.
    pub fn status(&self) -> Option<u16> {
        self.response.has_status().then(|| self.response.status.as_u16())
    }

    /// Whether the visitor was asked to log in, was refused, or was sent elsewhere.
    pub fn is_refused_or_redirected(&self) -> bool {
        matches!(self.status(), Some(300..=399 | 401 | 403))
    }
}

/// What happened on an app's listeners between two reports of the proxy.
#[derive(Default)]
pub struct Change {
    pub accepted: u64,
    pub refused_peers: Vec<IpAddr>,
    /// Why allowed peers were refused before they had made a request, as metric labels.
    pub refusals: Vec<String>,
}
