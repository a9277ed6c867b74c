//! A certificate's validity period, and whether the system clock is plausible.

use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::text::{self, Fault};

const DAY: u64 = 24 * 3600;
const MAX_NOTICE: u64 = 14 * DAY;

/// In seconds since 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Validity {
    pub not_before: u64,
    pub not_after: u64,
}

fn seconds(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs()
}

/// A Pi has no battery, so until it reaches a time server its clock may read a day before this program existed.
pub fn is_clock_unset(now: SystemTime) -> bool {
    const START_OF_2026: u64 = 1_767_225_600;
    seconds(now) < START_OF_2026
}

impl Validity {
    pub fn of(der: &[u8]) -> Option<Self> {
        let (_, certificate) = x509_parser::parse_x509_certificate(der).ok()?;
        // Year 9999 is the last that can be written as a date.
        let clamp = |time: x509_parser::time::ASN1Time| time.timestamp().clamp(0, 253_402_300_799).unsigned_abs();
        let validity = certificate.validity();
        Some(Self { not_before: clamp(validity.not_before), not_after: clamp(validity.not_after) })
    }

    /// The expiry date in RFC 3339.
    pub fn expiry(&self) -> String {
        date(self.not_after)
    }

    /// A warning if the certificate is not yet valid, is about to expire or has expired.
    pub fn warning(&self, path: &Path, now: SystemTime) -> Option<Fault> {
        let (is_unset, now, path) = (is_clock_unset(now), seconds(now), path.display());
        if is_unset || now < self.not_before {
            let what = format!("{path} is valid from {}, but the clock reads {}", date(self.not_before), date(now));
            return Some(Fault::new(what, "set the clock, since client certificates fail until it is right"));
        }
        let expires = if now > self.not_after { "expired" } else { "expires" };
        (now + self.notice() > self.not_after)
            .then(|| Fault::new(format!("{path} {expires} on {}", self.expiry()), "renew it"))
    }

    /// Whether a peer's certificate is about to expire. If ours lasts much longer, until `own_expiry`, then the peer's
    /// was probably left out of a renewal, and gets the longest notice whatever its lifetime.
    pub fn needs_renewal(&self, own_expiry: u64, now: SystemTime) -> bool {
        let notice = if own_expiry > self.not_after + MAX_NOTICE { MAX_NOTICE } else { self.notice() };
        seconds(now) + notice > self.not_after
    }

    /// Short-lived certificates are renewed late, so the notice shrinks with their lifetime.
    fn notice(&self) -> u64 {
        (self.not_after.saturating_sub(self.not_before) / 4).min(MAX_NOTICE)
    }
}

fn date(seconds: u64) -> String {
    text::date(UNIX_EPOCH + Duration::from_secs(seconds))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_stage_of_a_certificates_life_has_its_own_concern() {
        let start = 1_800_000_000;
        let validity = Validity { not_before: start, not_after: start + 90 * DAY };
        let at = |seconds| validity.warning(Path::new("a"), UNIX_EPOCH + Duration::from_secs(seconds)).map(|f| f.what);
        assert!(at(5).unwrap().contains("the clock reads 1970-01-01"));
        assert_eq!(at(start + 75 * DAY), None);
        assert!(at(start + 77 * DAY).unwrap().starts_with("a expires on 2027-04-15"));
        assert!(at(start + 91 * DAY).unwrap().starts_with("a expired on"));
    }

    #[test]
    fn a_short_lived_certificate_is_early_only_beside_a_long_lived_one() {
        let start = 1_800_000_000;
        let validity = Validity { not_before: start, not_after: start + 20 * DAY };
        let at = |day, own_days| {
            validity.needs_renewal(start + own_days * DAY, UNIX_EPOCH + Duration::from_secs(start + day * DAY))
        };
        assert_eq!([at(10, 20), at(16, 20), at(5, 730), at(10, 730)], [false, true, false, true]);
    }
}
