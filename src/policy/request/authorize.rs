//! Whether an app's rules admit a request, and who the client is.

use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use http::{Uri, Version};
use percent_encoding::percent_decode_str;

use super::inspect::Inspected;
use super::scan::{Lines, Scan};
use crate::policy::admission::Admission;
use crate::policy::client::{Caller, Client, Trust};
use crate::policy::fields::{X_FORWARDED_FOR, has_token, is_login_field, needs_login, tokens};
use crate::policy::host::{Authority, Scheme, Site, is_plain_path, parse_port};
use crate::policy::login::{LoginRules, Pass, origin};
use crate::policy::path::{self, is_under};
use crate::policy::refusal::Refusal;
use crate::policy::rules::HttpRules;
use crate::policy::shared_upstream::OpenPaths;

pub enum Decision<'h, 'r> {
    Forward(Authorized<'h, 'r>),
    /// The app has a login, which the request has yet to pass.
    Login(Unproven<'h, 'r>),
    /// The request is for `health_path`, which the proxy answers.
    Health,
}

/// A request that may go to the app. Only [`authorize`] makes one, and nothing is rewritten without one.
pub struct Authorized<'h, 'r> {
    pub(super) request: Inspected<'h>,
    pub(super) rules: &'r HttpRules,
    pub(super) scan: Scan<'h>,
    pub(super) claims: Claims<'h>,
    /// The entry of `public_url` that was asked for.
    pub(super) site: Option<&'r Site>,
    pub(super) client: Client,
    pub(super) is_trusted: bool,
    /// The protocols that the app may switch to.
    pub(super) upgrade: Option<HeaderValue>,
    /// If the app left the body unread, it could take it for a request that no check has seen.
    pub(super) distrusts_body: bool,
}

impl Authorized<'_, '_> {
    /// `pass` is how the request passed the app's login, if there is one.
    pub fn admission(&self, pass: Option<&Pass>) -> Admission {
        Admission::new(self.host_name(), self.request.path(), self.upgrade.is_some(), pass)
    }

    pub(super) fn host_name(&self) -> &str {
        self.site.map_or(self.request.host.name, |site| &site.name)
    }

    /// The longest path of `public_url` that the request lies under. `None` if Traefik has stripped it, or there is none.
    pub(super) fn public_path(&self) -> Option<&str> {
        let of_host = self.rules.public_urls.iter().filter(|site| site.name == self.host_name());
        of_host.map(|site| &*site.path).filter(|base| is_under(self.request.path(), base)).max_by_key(|base| base.len())
    }

    /// The rest of a path in the login's own folder. A path that only some readings take there is refused.
    fn own_page<'p>(&self, path: &'p str, login: &LoginRules) -> Result<Option<&'p str>, Refusal> {
        if !path.bytes().any(|byte| byte == b'%') && !path.as_bytes().windows(2).any(|pair| pair == b"/.") {
            return Ok(None);
        }
        let decoded = percent_decode_str(path).decode_utf8_lossy().to_lowercase();
        if !decoded.contains("doorstep") {
            return Ok(None);
        }
        let folder = login.folder_under(self.public_path().unwrap_or_default());
        Ok(path::choose(path, &[(&folder, ())].into_iter().collect())?.map(|()| &path[folder.len()..]))
    }

    /// For a request that was admitted by its path. Some frameworks cut `X-Forwarded-Prefix` off that path.
    pub(super) fn drop_foreign_prefix(&mut self) {
        self.claims.prefix.take_if(|prefix| self.site.is_none_or(|site| site.path.as_bytes() != *prefix));
    }

    /// For a request that passes without a login, so that it reaches its path and nothing else.
    pub(super) fn confine_to(&mut self, open: &OpenPaths) {
        self.drop_foreign_prefix();
        self.distrusts_body = true;
        let (rules, headers) = (self.rules, &self.request.head.headers);
        let service_headers = rules.confinement().map_or(&[][..], |confinement| &confinement.service_headers);
        // WebDAV's COPY and MOVE write to this path.
        let is_open_destination = |url: &HeaderValue| {
            let url = url.to_str().ok().and_then(|url| url.parse::<Uri>().ok());
            url.is_some_and(|url| rules.is_open(open, self.host_name(), url.path(), false) == Ok(true))
        };
        let is_stripped = |name: &&HeaderName| match name.as_str() {
            "destination" => !headers.get_all(*name).iter().all(is_open_destination),
            // No login has vouched for these, whatever `pass_headers` says.
            name if is_login_field(name) || service_headers.iter().any(|pattern| pattern.matches(name)) => true,
            name => needs_login(name) && !rules.pass_headers.iter().any(|pattern| pattern.passes(name)),
        };
        let stripped: Vec<_> = headers.keys().filter(is_stripped).cloned().collect();
        self.scan.stripped.extend(stripped);
    }
}

/// It yields its [`Authorized`] only for a grant. `login.rs` has the steps.
pub struct Unproven<'h, 'r> {
    pub(super) request: Authorized<'h, 'r>,
    pub(super) login: &'r LoginRules,
    /// Set if the request is for one of the login's own pages: the path below their folder.
    pub(super) own_page: Option<&'h str>,
}

pub fn authorize<'h, 'r>(
    request: Inspected<'h>,
    trust: &Trust,
    rules: &'r HttpRules,
    login: Option<&'r LoginRules>,
) -> Result<Decision<'h, 'r>, Refusal> {
    let Inspected { head, caller, host, length } = request;
    if rules.is_health_path(head.uri.path()) {
        return Ok(Decision::Health);
    }
    let is_trusted = trust.trusts_headers(caller);
    let scan = Scan::new(&head.headers, rules.header_filter(), is_trusted);
    let claims = if is_trusted { Claims::new(&scan) } else { Claims::default() };
    let site = if rules.public_urls.is_empty() {
        if host.is_local() && !caller.permit.peer().ip().is_loopback() {
            return Err(Refusal::LocalHost);
        }
        None
    } else {
        let pick = |authority| Site::pick(&rules.public_urls, authority, claims.scheme);
        let site = pick(host).or_else(|| pick(Authority::parse(claims.host?)?)).ok_or(Refusal::WrongHost)?;
        Some(site)
    };
    let path = head.uri.path();
    // With `strip_prefix`, the path chooses among the entries of `public_url` that have this host name.
    let by_path = site.map(|site| rules.strip(&site.name, path)).transpose()?.flatten().map(|(site, _)| site);
    let site = site.filter(|site| by_path.is_none_or(|other| other.path == site.path)).or(by_path);
    if rules.max_body_size.zip(length).is_some_and(|(limit, length)| length > limit) {
        return Err(Refusal::BodyTooLarge);
    }
    // An app that sees its own address as Host can no longer tell a foreign page from ours, so we do.
    if rules.upstream_site.is_some() && scan.origin.is_present() && !is_allowed_origin(scan.origin, rules) {
        return Err(Refusal::ForeignOrigin);
    }
    let client = match scan.forwarded_for {
        Lines::Many => trust.client(caller, head.headers.get_all(&X_FORWARDED_FOR).iter().map(HeaderValue::as_bytes)),
        lines => trust.client(caller, lines.only().into_iter()),
    };
    let may_upgrade = scan.has_connection && head.version == Version::HTTP_11;
    let upgrade = if may_upgrade { offered_upgrade(&head.headers) } else { None };
    let mut request =
        Authorized { request, rules, scan, claims, site, client, is_trusted, upgrade, distrusts_body: false };
    let own_page =
        login.filter(|login| login.has_users).map(|login| request.own_page(path, login)).transpose()?.flatten();
    if own_page.is_none() {
        rules.check_own_part(request.host_name(), path, request.upgrade.is_some())?;
    }
    match rules.confinement() {
        Some(confinement) => request.confine_to(&confinement.open),
        None if rules.shared_upstream.as_ref().is_some_and(|it| !it.by_host.is_empty()) => {
            request.drop_foreign_prefix()
        }
        None => {}
    }
    Ok(match login {
        None => Decision::Forward(request),
        Some(login) => Decision::Login(Unproven { request, login, own_page }),
    })
}

/// The offered protocols, less those that would carry HTTP past our rewriting.
fn offered_upgrade(headers: &HeaderMap) -> Option<HeaderValue> {
    has_token(headers, &header::CONNECTION, "upgrade").then_some(())?;
    let carries_http = |protocol: &[u8]| {
        let name = protocol.split(|byte| b"/ \t".contains(byte)).next().unwrap_or_default().to_ascii_lowercase();
        matches!(&name[..], b"h2" | b"http" | b"tls") || name.starts_with(b"h2c")
    };
    let protocols: Vec<_> = tokens(headers, &header::UPGRADE).filter(|protocol| !carries_http(protocol)).collect();
    HeaderValue::try_from(protocols.join(&b", "[..])).ok().filter(|value| !value.is_empty())
}

fn is_allowed_origin(origin: Lines<'_>, rules: &HttpRules) -> bool {
    origin.only().is_some_and(|named| rules.site_of_origin(named).is_some() || origin::is_listed(named, rules))
}

/// What a trusted peer says of the original request, as far as it is well-formed.
#[derive(Default)]
pub(super) struct Claims<'a> {
    pub scheme: Option<Scheme>,
    /// Seldom needed, so not yet parsed.
    pub host: Option<&'a [u8]>,
    pub port: Option<u16>,
    pub prefix: Option<&'a [u8]>,
}

impl<'a> Claims<'a> {
    /// The scheme that the visitor used.
    pub fn public_scheme(&self, site: Option<&Site>, caller: &Caller) -> Scheme {
        self.scheme.or(site.map(|site| site.scheme)).unwrap_or(if caller.is_tls { Scheme::Https } else { Scheme::Http })
    }

    fn new(scan: &Scan<'a>) -> Self {
        Self {
            scheme: scan.forwarded_proto.only().and_then(Scheme::parse),
            host: scan.forwarded_host.only(),
            port: scan.forwarded_port.only().and_then(parse_port),
            prefix: scan.forwarded_prefix.only().filter(|prefix| is_plain_path(prefix)),
        }
    }
}
