//! An app's users and tokens as they are now. It outlives reloads.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use ring::rand::{SecureRandom, SystemRandom};

use crate::observe::stats::Counter;
use crate::policy::login::entries::Entry;
use crate::policy::login::{Proof, Roster};
use crate::sync::lock;

pub struct Sessions {
    roster: Mutex<Arc<Roster>>,
    admitted: [Counter; Proof::ALL.len()],
}

impl Sessions {
    /// It admits nobody yet.
    pub fn new() -> Result<Arc<Self>, String> {
        let mut secret = [0; 32];
        SystemRandom::new().fill(&mut secret).map_err(|_| "the kernel gives no random bytes for the login's key")?;
        Ok(Arc::new(Self {
            roster: Arc::new(Roster::new(&secret, Instant::now())).into(),
            admitted: Default::default(),
        }))
    }

    pub fn roster(&self) -> Arc<Roster> {
        lock(&self.roster).clone()
    }

    pub fn knows_name(&self, name: &[u8]) -> bool {
        lock(&self.roster).knows_name(name)
    }

    pub fn has_account(&self, serial: u64) -> bool {
        lock(&self.roster).account(serial).is_some()
    }

    /// Puts these entries into force.
    pub fn set_entries<'a>(&self, entries: impl IntoIterator<Item = &'a Entry>) {
        let roster = Arc::new(self.roster().successor(entries));
        *lock(&self.roster) = roster;
    }

    pub fn count(&self, proof: Proof) {
        self.admitted[proof as usize].add(1);
    }

    pub fn admitted(&self) -> BTreeMap<String, u64> {
        Proof::ALL.iter().map(|&proof| (proof.name().to_owned(), self.admitted[proof as usize].get())).collect()
    }
}
