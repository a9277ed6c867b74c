//! Keeps an app to its own part of an upstream that another app guards.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::fields::NamePattern;
use super::path::{self, Prefixes};
use super::refusal::Refusal;

/// Apps with the same login have the same number.
pub type GuardId = usize;
pub const UNGUARDED: GuardId = 0;

/// The paths of one upstream, each with the guards of the apps that publish it.
pub type Publishers = Prefixes<BTreeSet<GuardId>>;

#[derive(Clone, Debug)]
pub struct SharedUpstream {
    pub guard: GuardId,
    /// By host name, where an app with another guard has that name too.
    pub by_host: HashMap<String, Arc<Publishers>>,
    /// Under any host name, since most programs ignore it. Open paths count as unguarded.
    pub all: Arc<Publishers>,
    /// Set if the app may have no login.
    pub confinement: Option<Confinement>,
}

#[derive(Clone, Debug)]
pub struct Confinement {
    pub open: OpenPaths,
    /// The name of an app that guards the upstream.
    pub because_of: String,
    /// What the upstream takes for the word of a forward-auth service.
    pub service_headers: Vec<NamePattern>,
}

/// What passes without a login.
#[derive(Clone, Debug, Default)]
pub struct OpenPaths {
    pub requests: Prefixes<()>,
    pub upgrades: Prefixes<()>,
}

impl OpenPaths {
    pub fn new(requests: &[String], upgrades: &[String]) -> Self {
        let [requests, upgrades] = [requests, upgrades].map(|paths| paths.iter().map(|path| (path, ())).collect());
        Self { requests, upgrades }
    }

    /// Upgrades have a list of their own, since many WebSocket servers accept them on any path.
    pub fn has(&self, path: &str, is_upgrade: bool) -> Result<bool, Refusal> {
        Ok(path::is_open(path, if is_upgrade { &self.upgrades } else { &self.requests })?)
    }
}

impl SharedUpstream {
    /// `upstream_path` is what is left of `path` after `strip_prefix`.
    pub fn check(&self, host: &str, path: &str, upstream_path: &str, is_upgrade: bool) -> Result<(), Refusal> {
        let publishers = match &self.confinement {
            Some(Confinement { open, .. }) if !open.has(path, false)? => return Err(Refusal::GuardedPath),
            Some(Confinement { open, .. }) if is_upgrade && !open.has(path, true)? => {
                return Err(Refusal::UpgradeNotOpen);
            }
            Some(_) => Some(&self.all),
            None => self.by_host.get(host).or(self.by_host.get("")),
        };
        let may_serve = publishers.map_or(Ok(true), |publishers| is_for(self.guard, upstream_path, publishers))?;
        if may_serve { Ok(()) } else { Err(Refusal::GuardedPath) }
    }

    /// Whether no app guards this path, so that an open path may lead to it.
    pub fn is_unguarded(&self, upstream_path: &str) -> Result<bool, Refusal> {
        is_for(UNGUARDED, upstream_path, &self.all)
    }
}

fn is_for(guard: GuardId, path: &str, publishers: &Publishers) -> Result<bool, Refusal> {
    Ok(path::choose(path, publishers)?.is_none_or(|guards| guards.contains(&guard) || guards.contains(&UNGUARDED)))
}
