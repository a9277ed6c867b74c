//! An anonymous visitor's GET, as it would reach the app through Traefik and the proxy.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;
use std::time::Duration;

use http::header::{self, HeaderMap};
use http::{Request, Uri};
use ipnet::IpNet;
use tokio::time::Instant;

use crate::policy::HttpRules;
use crate::policy::client::{Caller, Trust};
use crate::policy::host::{Scheme, Site, split_url};
use crate::policy::path::is_under;
use crate::policy::peers::{AllowList, Peer};
use crate::policy::request::{self, Verdict};
use crate::policy::sites::Sites;
use crate::proxy::stream::Stream;
use crate::proxy::upstream::{AppTls, connector};
use crate::settings::AppSettings;
use crate::text::Fault;
use crate::tls::client::ServerTrust;
use crate::tools::probe::{self, ProbeResponse, ResponseKind};

/// Addresses from the documentation ranges. They appear only in headers, and are never contacted.
pub const VISITOR: IpAddr = IpAddr::V4(Ipv4Addr::new(203, 0, 113, 7));
const NODE: IpAddr = IpAddr::V4(Ipv4Addr::new(192, 0, 2, 1));

/// The timeout for one connection attempt or one request.
pub const PROBE_TIMEOUT: Duration = Duration::from_secs(5);
/// The app's own number in [`Visit::routes`].
pub const OWN_APP: usize = 0;
const MAX_REDIRECTS: usize = 4;

/// How long to wait for an answer: `usual`, unless the proxy would give up sooner.
pub fn response_timeout(app: &AppSettings, usual: Duration) -> Duration {
    app.timeouts.response.map_or(usual, |limit| limit.min(usual))
}

/// The proxy's own rules for the handshake, if the upstream is `https://`.
pub fn app_tls(app: &AppSettings) -> Result<Option<AppTls>, Fault> {
    let Some(tls) = &app.upstream_tls else { return Ok(None) };
    Ok(Some(AppTls::new(tls.verification.trust(ServerTrust::ca_file)?, tls.server_name.clone())))
}

/// Connects as the proxy would, so an app that it does not trust is sent nothing.
pub async fn connect(app: &AppSettings) -> Option<Stream> {
    let stream = connector::once(app).await.ok()?;
    match app_tls(app).ok()? {
        Some(tls) => tls.secure(stream).await.ok(),
        None => Some(stream),
    }
}

#[derive(Clone, Copy)]
pub struct Visit<'a> {
    pub app: &'a AppSettings,
    pub site: &'a Site,
    /// Set if the path decides which app gets a request.
    pub routes: Option<&'a Sites>,
    pub rules: &'a HttpRules,
    /// Extra request headers, such as the CSRF token that a page's script would send.
    pub headers: &'a HeaderMap,
    /// Whether to send the request without forwarded headers.
    pub is_bare: bool,
    pub deadline: Instant,
}

impl Visit<'_> {
    /// Follows the redirects that stay on the site.
    pub async fn follow(self, path: &str) -> ProbeResponse {
        let (mut target, mut redirects) = (path.to_owned(), 0);
        loop {
            let request = target.parse().ok().and_then(|target| self.request(target));
            let deadline = self.deadline.min(Instant::now() + response_timeout(self.app, PROBE_TIMEOUT));
            let mut response =
                probe::get(connect(self.app), self.app.upstream.is_h2c, &target, request, deadline).await;
            response.was_redirected = redirects > 0;
            match self.next_target(&target, &mut response).filter(|next| self.reaches_app(next, &mut response)) {
                Some(next) if redirects < MAX_REDIRECTS => (target, redirects) = (next, redirects + 1),
                _ => return response,
            }
        }
    }

    /// Whether the proxy would give the app this target of a redirect. If not, that is recorded in `response.kind`.
    fn reaches_app(self, target: &str, response: &mut ProbeResponse) -> bool {
        let path = target.split('?').next().unwrap_or_default();
        let app = self.routes.map_or(Ok(OWN_APP), |routes| routes.find(&self.site.name, path));
        if app != Ok(OWN_APP) {
            response.kind = ResponseKind::ToOtherPath { path: path.into(), has_app: app.is_ok() };
        }
        app == Ok(OWN_APP)
    }

    /// What Traefik would send, put through the proxy's own policy.
    fn request(self, target: Uri) -> Option<http::request::Parts> {
        let from_traefik = Request::get(target)
            .header(header::HOST, self.site.host())
            .header(header::USER_AGENT, concat!("doorstep-doctor/", env!("CARGO_PKG_VERSION")))
            .header(header::ACCEPT, "text/html,*/*")
            .header("x-forwarded-for", VISITOR.to_string())
            .header("x-forwarded-host", self.site.host())
            .header("x-forwarded-port", self.site.port)
            .header("x-forwarded-proto", self.site.scheme.as_str());
        let (mut head, ()) = from_traefik.body(()).ok()?.into_parts();
        head.headers.extend(self.headers.clone());
        // A made-up address of an allowed and trusted node, so that the app can be examined while the list is still
        // empty.
        let nodes = AllowList { listed: Arc::new([IpNet::from(NODE)].into_iter().collect()), ..AllowList::default() };
        let caller = Caller {
            permit: nodes.admit(Peer::new(NODE))?,
            proxy_source: None,
            local: (Ipv4Addr::UNSPECIFIED, 0).into(),
            is_tls: self.app.tls.is_some(),
        };
        let Ok(Verdict::Forward(_)) = request::judge(&mut head, Some(0), &caller, &Trust::default(), self.rules) else {
            return None;
        };
        if self.is_bare {
            let is_forwarded = |name: &str| name.contains("forwarded") || name == "x-real-ip";
            for name in head.headers.keys().filter(|name| is_forwarded(name.as_str())).cloned().collect::<Vec<_>>() {
                head.headers.remove(name);
            }
        }
        Some(head)
    }

    /// The target of a redirect within this site. Any other redirect is recorded in `response.kind`.
    fn next_target(self, target: &str, response: &mut ProbeResponse) -> Option<String> {
        let location = response.headers.get(header::LOCATION).filter(|_| response.status.is_redirection())?;
        let location = location.to_str().ok()?.split('#').next()?;
        let location = match location.starts_with("//") {
            true => format!("{}:{location}", self.site.scheme.as_str()),
            false => location.to_owned(),
        };
        let Some((scheme, authority, rest)) = split_url(location.as_bytes()) else {
            let folder = if location.starts_with('/') { "" } else { &response.path[..=response.path.rfind('/')?] };
            return Some(format!("{folder}{}", location.trim_start_matches("./"))).filter(|t| t.parse::<Uri>().is_ok());
        };
        let own = self.rules.upstream_site.as_ref();
        let is_public = authority.name.eq_ignore_ascii_case(&self.site.name);
        let next = format!("/{}", String::from_utf8_lossy(rest).trim_start_matches('/'));
        // The proxy puts the site's path into a URL that names the upstream.
        let lacks_prefix = self.routes.is_some() && !is_public && !is_under(next.split('?').next()?, &self.site.path);
        let next = if lacks_prefix { format!("{}{next}", self.site.path) } else { next };
        let is_here = is_public || own.is_some_and(|own| own.host() == authority.text);
        let origin = format!("{}://{}", scheme.as_str(), authority.text);
        response.kind = if !is_here {
            if authority.is_local() { ResponseKind::ToLoopback(origin) } else { ResponseKind::ToOtherSite(origin) }
        } else if next == target && scheme == Scheme::Https && !response.headers.contains_key(header::SET_COOKIE) {
            ResponseKind::ToItself
        } else {
            return Some(next).filter(|next| next.parse::<Uri>().is_ok());
        };
        None
    }
}
