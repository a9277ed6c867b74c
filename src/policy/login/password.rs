//! Checking a password.

use std::net::{IpAddr, Ipv6Addr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use ring::hmac::Context;

use super::account::Account;
use super::account_file::AccountFile;
use super::cookies::{DeviceId, ProcessKeys};
use super::credentials::Basic;
use super::entries::{Hash, token_digest};
use super::grant::{Grant, Identity, Proof};
use super::rules::LoginRules;
use crate::policy::client::Client;
use crate::policy::refusal::Refusal;

/// The longest that htpasswd takes. The time for `$apr1$` grows with the length.
const MAX_PASSWORD_BYTES: usize = 256;

/// A keyed hash, so that comparing or keeping it reveals nothing.
pub type Fingerprint = [u8; 32];

/// A name and a password that are not checked yet.
pub struct Attempt {
    /// Of the password and the account that it is tried on.
    pub fingerprint: Fingerprint,
    /// What wrong guesses are counted against: the name in its file.
    pub name_key: u64,
    /// The same for a browser that has signed in with this name before, which has a count of its own.
    pub device_key: Option<u64>,
    /// How long after its check begins a wrong guess is answered. It is the same for every name.
    pub delay: Duration,
    /// Set for a script, whose password is remembered since it comes with every request.
    network: Option<IpAddr>,
    basic: Basic,
    account: Option<Arc<Account>>,
    may_enter: bool,
    /// With the remembered password. A second miss would count against the user again.
    was_compared: bool,
}

/// What counts as one visitor's address. With IPv6, each visitor has a whole /64.
fn network(client: Client) -> IpAddr {
    match client.ip() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        address => address,
    }
}

impl Attempt {
    /// `script` is the client of a Basic login.
    pub(in crate::policy) fn new(
        basic: Basic,
        script: Option<Client>,
        device: Option<DeviceId>,
        (users, keys): (&AccountFile, &ProcessKeys),
        rules: &LoginRules,
    ) -> Self {
        let (account, top_cost) = users.user(basic.name());
        let sign = |parts: &[&[u8]]| -> Fingerprint {
            let mut context = Context::with_key(&keys.password);
            parts.iter().for_each(|part| context.update(part));
            context.sign().as_ref().try_into().expect("HMAC-SHA256 has 32 bytes")
        };
        let key = |device: &[u8]| {
            let parts = [users.path.as_os_str().as_encoded_bytes(), b"\0", basic.name(), b":", device];
            u64::from_be_bytes(*sign(&parts).first_chunk().expect("HMAC-SHA256 has 32 bytes"))
        };
        // Whoever knew an earlier password could have collected any number of marks, so all of those share one count.
        let is_current = |id| account.as_ref().is_some_and(|account| users.cookies.bind_to_password(id, account) == id);
        let device = device.map(|id| if is_current(id) { id } else { DeviceId::default() });
        let serial = account.as_ref().map_or(0, |account| account.serial);
        Self {
            fingerprint: sign(&[&serial.to_be_bytes(), basic.password()]),
            name_key: key(b""),
            device_key: device.map(|id| key(&id)),
            // A Pi 3 takes less than a quarter of a second at the cost 10, and each step doubles that.
            delay: Duration::from_secs(1 << top_cost.saturating_sub(12)),
            network: script.map(network),
            may_enter: account.as_ref().is_some_and(|account| rules.lets_in(account)),
            was_compared: false,
            basic,
            account,
        }
    }

    /// Whether there is a hash to check. No visitor may learn this.
    pub fn has_account(&self) -> bool {
        self.account.is_some()
    }

    /// The verdict without hashing, if this password has passed before.
    pub fn recall(&mut self, now: Instant) -> Option<Result<Grant, Refusal>> {
        let (account, network) = self.account.as_ref().zip(self.network).filter(|_| !self.was_compared)?;
        let is_same = account.recalls(&self.fingerprint, network, now)?;
        self.was_compared = true;
        is_same.then(|| self.grant(account))
    }

    /// Hashes the password, which is slow.
    pub fn verify(&self) -> Result<Grant, Refusal> {
        let account = self.account.as_ref().filter(|account| matches(self.basic.password(), &account.entry.hash));
        let account = account.ok_or(Refusal::WrongPassword)?;
        self.network.into_iter().for_each(|network| account.remember(self.fingerprint, network));
        self.grant(account)
    }

    fn grant(&self, account: &Arc<Account>) -> Result<Grant, Refusal> {
        let grant = || Grant::of(Identity::Credentials(account.clone()), Proof::Password);
        self.may_enter.then(grant).ok_or(Refusal::UserNotAllowed)
    }
}

fn matches(password: &[u8], hash: &Hash) -> bool {
    match hash {
        Hash::Bcrypt { text, .. } => bcrypt::verify(password, text).unwrap_or(false),
        Hash::Apr1(text) => password.len() <= MAX_PASSWORD_BYTES && crypt3_rs::crypt::apr1::verify(password, text),
        // Digests are compared, so the time that it takes tells nothing of the stored hash.
        Hash::Sha1(bytes) => token_digest(digest(&SHA1_FOR_LEGACY_USE_ONLY, password).as_ref()) == token_digest(bytes),
        Hash::Sha256(_) => false,
    }
}
