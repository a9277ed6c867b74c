//! The login's part of an app's snapshot.

use std::collections::BTreeMap;
use std::sync::Arc;

use http::HeaderMap;

use super::guess_queue::GuessQueue;
use super::service::Service;
use super::sessions::Sessions;
use crate::observe::stats::Counter;
use crate::policy::login::{AccountFile, Pass, Proof, Roster, credentials};

/// What an app's own login needs beyond its rules.
pub struct Login {
    pub roster: Roster,
    pub sessions: Arc<Sessions>,
    pub guesses: Arc<GuessQueue>,
    pub service: Option<Service>,
    /// Requests by their [`Proof`]. The counts outlive reloads.
    pub admitted: Arc<[Counter; Proof::ALL.len()]>,
}

impl Login {
    pub fn admitted_by_name(&self) -> BTreeMap<String, u64> {
        Proof::ALL.iter().map(|&proof| (proof.name().to_owned(), self.admitted[proof as usize].get())).collect()
    }
}

/// What an app must not receive: the credentials of its own login, and of those that share a host with it.
pub struct Secrets {
    /// In groups, which apps share, so that many apps under one host take little memory.
    pub users_of: Vec<Arc<[Option<Arc<AccountFile>>]>>,
}

impl Secrets {
    /// `pass` is how the request passed the app's login, if it did.
    pub fn strip(&self, headers: &mut HeaderMap, pass: Option<&Pass>) {
        let files = || self.users_of.iter().flat_map(|group| group.iter().flatten());
        let is_passed = |name: &[u8]| pass.is_some_and(|pass| pass.passes_password_of(name));
        credentials::strip(headers, |name| !is_passed(name) && files().any(|file| file.knows_name(name)));
    }
}
