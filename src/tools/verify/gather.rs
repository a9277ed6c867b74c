//! Collects the facts. It contacts only the control socket, the resolver, and each `public_url` or `--via`.

use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use http::Uri;
use http::header::{HeaderMap, LOCATION};
use tokio::time::{Instant, sleep, timeout};
use tokio_rustls::rustls::ClientConfig;

use super::client::{self, Get};
use super::credential::Credential;
use super::facts::{Attempt, Change, Lookup, Observation, Reached, Requests, Traffic, Visit};
use super::proxy::Proxy;
use crate::control::mark::{Arrival, LIFETIME};
use crate::policy::fields::VERIFY_MARK;
use crate::policy::host::{Authority, Site};
use crate::proxy::stream::Stream;
use crate::settings::{AppSettings, Mode};
use crate::sys::resolver::{self, LookupError};
use crate::tools::manifests::{object_name, standby};
use crate::tools::probe;

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(15);
/// How long a response may take, beyond the app's `connect_timeout`.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long Traefik may take to open a `tcp` app's connection to this Pi.
const TUNNEL_TIMEOUT: Duration = Duration::from_secs(4);
const MAX_REDIRECTS: usize = 4;
const REPEATS: usize = 2;

pub struct Options {
    pub via: Option<Via>,
    /// `None` if no URL is `https`.
    pub tls: Option<Arc<ClientConfig>>,
    pub credential: Credential,
}

/// Where to connect instead of asking DNS.
#[derive(Clone, Copy)]
pub struct Via {
    ip: IpAddr,
    port: Option<u16>,
}

impl FromStr for Via {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let with_port = Authority::parse(text.as_bytes()).and_then(|at| Some(Self { ip: at.ip()?, port: at.port }));
        let via = with_port.or_else(|| Some(Self { ip: text.parse().ok()?, port: None }));
        via.ok_or("write Traefik's IP address and port, such as 192.0.2.1:443 or [2001:db8::1]:443")
    }
}

/// `is_only_app` lets `--via` stand for the address of a `tcp` app that has no URL.
pub async fn visits(
    app: &AppSettings,
    mut proxy: Option<&mut Proxy<'_>>,
    options: &Options,
    is_only_app: bool,
) -> Result<Vec<Visit>, String> {
    let mut sites: Vec<_> = app.http.public_urls.iter().map(Some).collect();
    if sites.is_empty() && app.mode == Mode::Tcp && options.via.is_some_and(|via| via.port.is_some()) && is_only_app {
        sites.push(None);
    }
    let mut visits = Vec::new();
    for site in sites {
        visits.push(visit(app, site, proxy.as_deref_mut(), options).await?);
    }
    Ok(visits)
}

async fn visit(
    app: &AppSettings,
    site: Option<&Site>,
    mut proxy: Option<&mut Proxy<'_>>,
    options: &Options,
) -> Result<Visit, String> {
    let lookup = look_up(site, options.via).await;
    let addresses = match &lookup {
        Lookup::Via(address) => std::slice::from_ref(address),
        Lookup::Found(addresses) => addresses,
        Lookup::Failed(_) => return Ok(Visit { site: site.cloned(), lookup, reach: None }),
    };
    let mut tls = options.tls.clone();
    if app.mode == Mode::Tcp {
        // A server may refuse a client that offers only protocols which it does not speak.
        tls.iter_mut().for_each(|tls| Arc::make_mut(tls).alpn_protocols.clear());
        proxy.as_mut().map(|proxy| proxy.change(&app.name)).transpose()?;
    }
    let reach = match client::connect(addresses, site, tls.as_ref()).await {
        Ok((stream, ends)) => {
            let traffic = match site.filter(|_| app.mode == Mode::Http) {
                Some(site) => {
                    let mut visitor = Visitor { app, site, address: ends.remote, unused: Some(stream), proxy, options };
                    Traffic::Http(Box::new(visitor.requests().await?))
                }
                None => match proxy {
                    Some(proxy) => Traffic::Tcp(Some(await_tunnel(app, proxy, stream).await?)),
                    None => Traffic::Tcp(None),
                },
            };
            Ok(Reached { ends, now: SystemTime::now(), traffic })
        }
        Err(unreached) => Err(unreached),
    };
    Ok(Visit { site: site.cloned(), lookup, reach: Some(reach) })
}

async fn look_up(site: Option<&Site>, via: Option<Via>) -> Lookup {
    let (name, port) = site.map_or(("", 0), |site| (site.name.trim_matches(['[', ']']), site.port));
    if let Some(via) = via {
        return Lookup::Via(SocketAddr::new(via.ip, via.port.unwrap_or(port)));
    }
    match timeout(LOOKUP_TIMEOUT, resolver::resolve(name, port)).await {
        Ok(Ok(addresses)) => Lookup::Found(addresses),
        Ok(Err(LookupError::Unresolved(why))) => Lookup::Failed(why),
        Ok(Err(LookupError::Shortage(why))) => Lookup::Failed(why.into()),
        Err(_) => Lookup::Failed("timed out".into()),
    }
}

/// Holds the connection open, and sends nothing, until the proxy has counted a connection.
async fn await_tunnel(app: &AppSettings, proxy: &mut Proxy<'_>, _open: Stream) -> Result<Change, String> {
    const PAUSE: Duration = Duration::from_millis(400);
    let deadline = Instant::now() + TUNNEL_TIMEOUT;
    loop {
        sleep(PAUSE).await;
        let change = proxy.change(&app.name)?;
        if change.accepted > 0 || !change.refused_peers.is_empty() || Instant::now() >= deadline {
            return Ok(change);
        }
    }
}

/// Sends every request for one site to one address.
struct Visitor<'a, 'p> {
    app: &'a AppSettings,
    site: &'a Site,
    address: SocketAddr,
    /// The connection whose certificate is reported, until the first request takes it.
    unused: Option<Stream>,
    proxy: Option<&'a mut Proxy<'p>>,
    options: &'a Options,
}

impl Visitor<'_, '_> {
    async fn requests(&mut self) -> Result<Requests, String> {
        let target = first_target(self.app, self.site);
        let anonymous = self.get(&target, None).await?;
        let redirected = self.follow_redirects(&anonymous).await?;
        let credential =
            self.options.credential.for_site(self.app, self.site).filter(|_| anonymous.is_refused_or_redirected());
        let with_credential = match credential {
            Some(_) => Some(self.get(&target, credential).await?),
            None => None,
        };
        let mut requests = Requests { anonymous, redirected, with_credential, repeats: Vec::new(), probes: None };

        // A failure is slow to repeat, and a refusal may count towards a lock-out.
        let furthest = requests.furthest();
        let is_refused =
            |status| matches!(status, 401 | 403 | 429) && (credential.is_some() || furthest.app_status().is_some());
        if furthest.answer().is_some_and(|answer| answer.status < 500 && !is_refused(answer.status)) {
            for _ in 0..REPEATS {
                requests.repeats.push(self.get(&target, credential).await?);
            }
        }
        let health = standby::health_url(self.app).filter(|(site, _)| standby::is_used(self.app) && *site == self.site);
        if let Some((_, path)) = health {
            let first = object_name(self.app, &self.app.cluster);
            let second = standby::service_name(&first);
            // A refused credential is not tried again, which could lock its user out.
            let credential = credential.filter(|_| !matches!(requests.furthest().status(), Some(401 | 429)));
            let first = self.get_from(Some(&first), &path, credential).await?;
            requests.probes = Some([first, self.get_from(Some(&second), &path, credential).await?]);
        }
        Ok(requests)
    }

    /// Follows the app's own redirects within the site, without a credential. Returns the last request.
    async fn follow_redirects(&mut self, first: &Attempt) -> Result<Option<Attempt>, String> {
        let mut last = None;
        for _ in 0..MAX_REDIRECTS {
            let Some(target) = next_target(self.site, last.as_ref().unwrap_or(first)) else { break };
            let mut attempt = self.get(&target, None).await?;
            attempt.response.was_redirected = true;
            last = Some(attempt);
        }
        Ok(last)
    }

    async fn get(&mut self, target: &str, credential: Option<&HeaderMap>) -> Result<Attempt, String> {
        self.get_from(None, target, credential).await
    }

    async fn get_from(
        &mut self,
        service: Option<&str>,
        target: &str,
        credential: Option<&HeaderMap>,
    ) -> Result<Attempt, String> {
        let stream = match self.unused.take() {
            Some(stream) => Some(stream),
            None => client::connect(&[self.address], Some(self.site), self.options.tls.as_ref())
                .await
                .ok()
                .map(|open| open.0),
        };
        let mark = self.proxy.as_ref().map(|proxy| proxy.mark()).transpose()?;
        let request = Get { site: self.site, target, mark: mark.as_deref(), service, credential }.request();
        let deadline =
            Instant::now() + self.app.timeouts.connect.saturating_add(RESPONSE_TIMEOUT).min(LIFETIME * 2 / 3);
        let response = probe::get(async { stream }, false, target, request, deadline).await;
        let Some((proxy, mark)) = self.proxy.as_mut().zip(mark) else {
            return Ok(Attempt { response, observation: Observation::Unobserved, has_mark: false });
        };
        let observation = match proxy.arrivals(&mark)?.into_iter().rfind(|it| is_the_visit(it, self.app, self.site)) {
            Some(arrival) => Observation::Arrived(arrival),
            None => Observation::Missed(proxy.change(&self.app.name)?),
        };
        let has_mark = response.headers.get(&VERIFY_MARK).is_some_and(|returned| *returned == *mark);
        Ok(Attempt { response, observation, has_mark })
    }
}

/// Traefik shows a request's headers to its login service, which may be another app of this proxy.
fn is_the_visit(arrival: &Arrival, app: &AppSettings, site: &Site) -> bool {
    let is_for_other_app = arrival.answer.as_ref().is_some_and(|answer| answer.app != app.name);
    !is_for_other_app || arrival.host.as_ref() == Some(&site.name)
}

/// The site's front page, or the first of its paths if only some are published.
fn first_target(app: &AppSettings, site: &Site) -> String {
    let is_within = |prefix: &&String| prefix.strip_prefix(&site.path).is_some_and(|rest| rest.starts_with('/'));
    app.cluster.path_prefix.iter().find(is_within).cloned().unwrap_or_else(|| format!("{}/", site.path))
}

/// Where the app redirected to, if that is another page of this site.
fn next_target(site: &Site, attempt: &Attempt) -> Option<String> {
    attempt.app_status().filter(|status| (300..400).contains(status))?;
    let response = &attempt.response;
    let location = response.headers.get(LOCATION)?.to_str().ok()?.split('#').next()?;
    let target = match site.rest_of(location.as_bytes()) {
        Some(rest) => format!("/{}", str::from_utf8(rest).ok()?.trim_start_matches('/')),
        None if location.starts_with("//") || location.split(['/', '?']).next()?.contains(':') => return None,
        None if location.starts_with('/') => location.to_owned(),
        None => format!("{}{}", &response.path[..=response.path.rfind('/')?], location.trim_start_matches("./")),
    };
    let is_within = target.strip_prefix(&site.path).is_some_and(|rest| rest.starts_with('/'));
    (is_within && target.parse::<Uri>().is_ok()).then_some(target)
}
