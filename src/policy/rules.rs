//! One app's rules for HTTP, and the limits that hold for every app.

use super::fields::{HeaderFilter, NamePattern};
use super::host::Site;
use super::path::may_name_host;
use super::refusal::Refusal;
use super::shared_upstream::{Confinement, OpenPaths, SharedUpstream};
use super::sites::Sites;

#[derive(Clone, Debug, Default)]
pub struct HttpRules {
    pub public_urls: Vec<Site>,
    /// With `strip_prefix`: the positions in `public_urls`, to find the path to remove.
    pub stripped_sites: Option<Sites>,
    /// With `host_header = "upstream"`: the name that the app knows itself by.
    pub upstream_site: Option<Site>,
    /// Whole origins, in lower case.
    pub allow_origins: Vec<String>,
    pub pass_headers: Vec<NamePattern>,
    pub strip_headers: Vec<NamePattern>,
    pub emit_forwarded: bool,
    pub health_path: Option<String>,
    /// On a shared listener: `health_path` under each path of `public_url`.
    pub more_health_paths: Vec<String>,
    pub max_body_size: Option<u64>,
    /// Set if another app has the same upstream, and they differ in what needs a login.
    pub shared_upstream: Option<SharedUpstream>,
}

impl HttpRules {
    pub fn is_health_path(&self, path: &str) -> bool {
        self.health_path.iter().chain(&self.more_health_paths).any(|own| own == path)
    }

    /// With `strip_prefix`, the entry of `public_url` that has this path, and the path that the app gets.
    pub fn strip<'p>(&self, host: &str, path: &'p str) -> Result<Option<(&Site, &'p str)>, Refusal> {
        let Some(sites) = &self.stripped_sites else { return Ok(None) };
        let site = &self.public_urls[sites.find(host, path)?];
        let rest = &path[site.path.len()..];
        if !site.path.is_empty() && may_name_host(rest) { Err(Refusal::AmbiguousPath) } else { Ok(Some((site, rest))) }
    }

    fn upstream_path<'p>(&self, host: &str, path: &'p str) -> Result<&'p str, Refusal> {
        Ok(self.strip(host, path)?.map_or(path, |(_, rest)| rest))
    }

    pub fn confinement(&self) -> Option<&Confinement> {
        self.shared_upstream.as_ref()?.confinement.as_ref()
    }

    /// Refuses a request that leaves the app's own part of an upstream that it shares.
    pub fn check_own_part(&self, host: &str, path: &str, is_upgrade: bool) -> Result<(), Refusal> {
        let Some(shared) = &self.shared_upstream else { return Ok(()) };
        shared.check(host, path, self.upstream_path(host, path)?, is_upgrade)
    }

    /// Whether a request passes without a login: it is on one of these paths, and no other app guards its target.
    pub fn is_open(&self, open: &OpenPaths, host: &str, path: &str, is_upgrade: bool) -> Result<bool, Refusal> {
        let is_unguarded = |shared: &SharedUpstream| shared.is_unguarded(self.upstream_path(host, path)?);
        Ok(open.has(path, is_upgrade)? && self.shared_upstream.as_ref().map_or(Ok(true), is_unguarded)?)
    }

    pub fn site_of_origin(&self, origin: &[u8]) -> Option<&Site> {
        self.public_urls.iter().find(|site| site.rest_of(origin).is_some_and(<[u8]>::is_empty))
    }

    /// The entries of `pass_headers` that can let a field through. doorstep's own login removes every login field.
    pub fn passable_headers(&self, has_login: bool) -> impl Iterator<Item = &NamePattern> {
        self.pass_headers.iter().filter(move |pattern| !(has_login && pattern.is_only_login()))
    }

    pub fn header_filter(&self) -> HeaderFilter<'_> {
        HeaderFilter { pass_headers: &self.pass_headers, strip_headers: &self.strip_headers }
    }
}

/// The most bytes in a request head.
pub const MAX_HEAD_BYTES: usize = 64 * 1024;
/// The most fields in a request's head, and in an HTTP/1 response's.
pub const MAX_FIELDS: usize = 1000;
