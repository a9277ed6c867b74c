//! The login's three cookies: a session from the form, a mark for a browser that has signed in before, and a signed
//! cookie from a Basic login, for which nothing is stored.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use data_encoding::HEXLOWER;
use http::header::{COOKIE, HeaderMap, HeaderValue};
use ring::hmac::{self, HMAC_SHA256, Key};

use super::account::Account;
use super::entries::token_digest;
use crate::policy::host::Scheme;

/// In the name of every cookie of ours.
pub const COOKIE_MARK: &str = "doorstep_session_";
/// A browser takes a cookie of such a name only over https, and only from the host itself.
const HOST_ONLY: &str = "__Host-";
/// Over http, a sibling subdomain can add cookies of our name. Each one that is tried costs a hash.
const MAX_TRIED: usize = 4;
/// The most that browsers allow. The proxy decides when a session ends.
pub(in crate::policy) const LONGEST_AGE: Duration = Duration::from_secs(400 * 24 * 3600);
pub(in crate::policy) const BASIC_LIFETIME: Duration = Duration::from_secs(12 * 3600);
/// A family may share a tablet, so a browser keeps a mark for each of its latest users.
const MAX_MARKS: usize = 6;

#[derive(Clone, Debug)]
pub struct CookieName(String);

impl CookieName {
    pub fn new(suffix: &str) -> Self {
        Self(format!("{HOST_ONLY}{COOKIE_MARK}{suffix}="))
    }

    /// With the `=` that follows it.
    fn under(&self, scheme: Scheme) -> &str {
        &self.0[if scheme == Scheme::Https { 0 } else { HOST_ONLY.len() }..]
    }

    pub fn values<'a>(&'a self, headers: &'a HeaderMap, scheme: Scheme) -> impl Iterator<Item = &'a [u8]> {
        let cookies = headers.get_all(COOKIE).into_iter().flat_map(|line| split_cookies(line.as_bytes()));
        cookies.filter_map(move |cookie| cookie.strip_prefix(self.under(scheme).as_bytes())).take(MAX_TRIED)
    }

    /// Each cookie of ours in a request, with its value.
    pub(in crate::policy) fn all(headers: &HeaderMap) -> impl Iterator<Item = (Self, &[u8])> {
        let cookies = headers.get_all(COOKIE).into_iter().flat_map(|line| split_cookies(line.as_bytes()));
        cookies.filter_map(|cookie| {
            let (name, value) = str::from_utf8(cookie).ok()?.split_once('=')?;
            Some((Self::new(name.trim_start_matches(HOST_ONLY).strip_prefix(COOKIE_MARK)?), value.as_bytes()))
        })
    }

    /// The value of `Set-Cookie`. An age of zero removes the cookie.
    pub(in crate::policy) fn set(&self, scheme: Scheme, value: &[u8], age: Duration) -> Option<HeaderValue> {
        let secure = if scheme == Scheme::Https { "; Secure" } else { "" };
        let attributes = format!("; Path=/; HttpOnly; SameSite=Lax; Max-Age={}{secure}", age.as_secs());
        [self.under(scheme).as_bytes(), value, attributes.as_bytes()].concat().try_into().ok()
    }
}

pub fn split_cookies(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    let ends = memchr::memchr_iter(b';', line).chain([line.len()]);
    ends.scan(0, |start, end| Some(line[std::mem::replace(start, end + 1)..end].trim_ascii()))
}

/// Tells a browser from all others that have signed in with the same name. Its first half stands for the password.
pub type DeviceId = [u8; 8];

/// The cookies that all apps with one users file share.
pub struct FileCookies {
    pub session: CookieName,
    pub device: CookieName,
    pub(super) device_key: [u8; 32],
}

impl FileCookies {
    pub(super) fn new(users_file: &Path, device_key: [u8; 32]) -> Self {
        // No app's name has a dot, so these never meet an app's own cookie.
        let id = HEXLOWER.encode(&token_digest(users_file.as_os_str().as_bytes())[..4]);
        Self {
            session: CookieName::new(&format!("{id}.id")),
            device: CookieName::new(&format!("{id}.seen")),
            device_key,
        }
    }

    fn sign(&self, id: &DeviceId, name: &[u8]) -> String {
        let signature = hmac::sign(&Key::new(HMAC_SHA256, &self.device_key), &[id, name].concat());
        URL_SAFE_NO_PAD.encode([id, &signature.as_ref()[..16]].concat())
    }

    /// `id` with its first half replaced by what stands for the account's password.
    pub(super) fn bind_to_password(&self, mut id: DeviceId, account: &Account) -> DeviceId {
        let signature = hmac::sign(&Key::new(HMAC_SHA256, &self.device_key), account.entry.digest().as_bytes());
        id[..4].copy_from_slice(&signature.as_ref()[..4]);
        id
    }

    fn marks<'a>(&'a self, headers: &'a HeaderMap, scheme: Scheme) -> impl Iterator<Item = &'a [u8]> {
        self.device.values(headers, scheme).flat_map(|value| value.split(|&byte| byte == b'.')).take(MAX_MARKS)
    }

    fn device_of(&self, mark: &[u8], name: &[u8]) -> Option<DeviceId> {
        let id = *URL_SAFE_NO_PAD.decode(mark).ok()?.first_chunk()?;
        // Digests are compared, so the time that it takes tells nothing of the right mark.
        (token_digest(self.sign(&id, name).as_bytes()) == token_digest(mark)).then_some(id)
    }

    /// Set if this browser has signed in with this name before.
    pub(in crate::policy) fn known_device(&self, headers: &HeaderMap, scheme: Scheme, name: &[u8]) -> Option<DeviceId> {
        self.marks(headers, scheme).find_map(|mark| self.device_of(mark, name))
    }

    /// The value of `Set-Cookie` that adds a mark for this user to those that the browser has.
    pub(in crate::policy) fn mark_device(
        &self,
        headers: &HeaderMap,
        scheme: Scheme,
        account: &Account,
        random: DeviceId,
    ) -> Option<HeaderValue> {
        let name = account.user.as_bytes();
        let own = self.sign(&self.bind_to_password(random, account), name);
        let is_for_other = |mark: &&[u8]| {
            mark.len() == own.len() && URL_SAFE_NO_PAD.decode(mark).is_ok() && self.device_of(mark, name).is_none()
        };
        let others = self.marks(headers, scheme).filter(is_for_other).take(MAX_MARKS - 1);
        self.device.set(scheme, &Vec::from_iter([own.as_bytes()].into_iter().chain(others)).join(&b'.'), LONGEST_AGE)
    }
}

/// Keys that are in no file, and last as long as the process.
pub struct ProcessKeys {
    cookie: Key,
    /// For the fingerprints of passwords.
    pub(super) password: Key,
    /// Expiries count from here, since a Pi's clock may jump.
    epoch: Instant,
}

impl ProcessKeys {
    pub fn new(secret: &[u8; 32], epoch: Instant) -> Self {
        let derive =
            |purpose: &[u8]| Key::new(HMAC_SHA256, hmac::sign(&Key::new(HMAC_SHA256, secret), purpose).as_ref());
        Self { cookie: derive(b"cookie"), password: derive(b"password"), epoch }
    }

    fn seconds(&self, time: Instant) -> u64 {
        time.saturating_duration_since(self.epoch).as_secs()
    }

    fn signed_text(name: &CookieName, account: &Account, expiry: u64) -> Vec<u8> {
        let numbers = [account.serial, account.sign_outs.load(SeqCst), expiry].map(u64::to_be_bytes);
        [numbers.as_flattened(), name.0.as_bytes()].concat()
    }

    /// The value of a Basic login's cookie: a serial number, an expiry, and a signature.
    pub(in crate::policy) fn basic_cookie(&self, name: &CookieName, account: &Account, now: Instant) -> String {
        let expiry = self.seconds(now + BASIC_LIFETIME);
        let signature = hmac::sign(&self.cookie, &Self::signed_text(name, account, expiry));
        URL_SAFE_NO_PAD.encode([&account.serial.to_be_bytes(), &expiry.to_be_bytes(), signature.as_ref()].concat())
    }

    /// The account that such a value names, if it is ours and has not expired.
    pub(super) fn check_basic_cookie<A: AsRef<Account>>(
        &self,
        name: &CookieName,
        value: &[u8],
        now: Instant,
        account: impl FnOnce(u64) -> Option<A>,
    ) -> Option<A> {
        let mut bytes = [0; 48];
        URL_SAFE_NO_PAD.decode_slice(value, &mut bytes).ok().filter(|&length| length == 48)?;
        let (serial, rest) = bytes.split_first_chunk()?;
        let (expiry, signature) = rest.split_first_chunk().map(|(expiry, rest)| (u64::from_be_bytes(*expiry), rest))?;
        let account = account(u64::from_be_bytes(*serial)).filter(|_| self.seconds(now) < expiry)?;
        hmac::verify(&self.cookie, &Self::signed_text(name, account.as_ref(), expiry), signature).ok().map(|()| account)
    }
}
