//! Keeps an app to its own part of an upstream that another app guards.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::path::{self, Prefixes};
use super::refusal::Refusal;

/// Apps with the same login have the same number.
pub type GuardId = usize;
pub const UNGUARDED: GuardId = 0;

/// The paths of one upstream under one host name, each with the guards of the apps that publish it.
pub type Publishers = Prefixes<BTreeSet<GuardId>>;

#[derive(Clone, Debug)]
pub struct SharedUpstream {
    pub guard: GuardId,
    /// By host name, where an app with another guard has that name too. The empty name stands for every host.
    pub publishers: HashMap<String, Arc<Publishers>>,
    /// Set if the app is unguarded.
    pub open: Option<OpenPaths>,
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
        if let Some(open) = &self.open {
            if !open.has(path, false)? {
                return Err(Refusal::GuardedPath);
            }
            if is_upgrade && !open.has(path, true)? {
                return Err(Refusal::UpgradeNotOpen);
            }
        }
        let Some(publishers) = self.publishers.get(host).or(self.publishers.get("")) else { return Ok(()) };
        match path::choose(upstream_path, publishers)? {
            Some(guards) if !guards.contains(&self.guard) && !guards.contains(&UNGUARDED) => Err(Refusal::GuardedPath),
            _ => Ok(()),
        }
    }
}
