//! The certificates, and the steps by which new ones take over. There is no I/O and no clock here.

use rcgen::ExtendedKeyUsagePurpose::{ClientAuth, ServerAuth};
use serde::{Deserialize, Serialize};

use crate::kube_objects::names::{CLIENT_NAME, SERVER_NAME};
use crate::text::Fault;
use crate::tools::pair::authority::{CertificateAuthority, DAY};

const LIFETIME_DAYS: u64 = 90;
/// Two thirds of the lifetime are left for a rotation that is stuck.
const ROTATE_AFTER: u64 = 30 * DAY;

/// A CA and the two pairs that it signed, in PEM. The CA's key is gone, so it can sign nothing else.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Generation {
    ca: String,
    /// The certificate and then the key.
    server: String,
    client_cert: String,
    client_key: String,
    /// In seconds since 1970.
    issued: u64,
    expires: u64,
}

impl Generation {
    fn new(now: u64) -> Result<Self, Fault> {
        let authority = CertificateAuthority::new(now)?;
        let server = authority.issue(SERVER_NAME, ServerAuth, now, LIFETIME_DAYS)?;
        let client = authority.issue(CLIENT_NAME, ClientAuth, now, LIFETIME_DAYS)?;
        Ok(Self {
            ca: authority.credentials.cert,
            server: server.cert + &server.key,
            client_cert: client.cert,
            client_key: client.key,
            issued: now,
            expires: client.validity.not_after,
        })
    }
}

/// Each step works with the other side at the step before, so the two sides need not change at once.
#[derive(Clone, Copy, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Step {
    PiTrustsBoth,
    TraefikHasNewPair,
    PiHasNewPair,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Certificates {
    current: Generation,
    next: Option<(Step, Generation)>,
}

impl Certificates {
    pub fn new(now: u64) -> Result<Self, Fault> {
        Ok(Self { current: Generation::new(now)?, next: None })
    }

    /// What should be in effect at `now`. `is_settled` says that both sides have had time to load the present step.
    pub fn advanced(&self, now: u64, is_settled: bool, is_requested: bool) -> Result<Self, Fault> {
        let with_next = |step, next| Self { current: self.current.clone(), next: Some((step, next)) };
        // An expired pair carries no traffic, so there is nothing to overlap with.
        let has_expired = now >= self.current.expires;
        Ok(match self.next.clone() {
            Some((_, next)) if has_expired && now < next.expires => Self { current: next, next: None },
            _ if has_expired => Self::new(now)?,
            _ if !is_settled => self.clone(),
            // A date of issue in the future is from a clock that was wrong.
            None if is_requested || now.abs_diff(self.current.issued) >= ROTATE_AFTER => {
                with_next(Step::PiTrustsBoth, Generation::new(now)?)
            }
            None => self.clone(),
            Some((Step::PiTrustsBoth, next)) => with_next(Step::TraefikHasNewPair, next),
            Some((Step::TraefikHasNewPair, next)) => with_next(Step::PiHasNewPair, next),
            Some((Step::PiHasNewPair, next)) => Self { current: next, next: None },
        })
    }

    /// The step of the rotation that is under way.
    pub fn rotation(&self) -> Option<&'static str> {
        self.next.as_ref().map(|(step, _)| match step {
            Step::PiTrustsBoth => "step 1 of 3: the Pi trusts both CAs",
            Step::TraefikHasNewPair => "step 2 of 3: Traefik has the new pair",
            Step::PiHasNewPair => "step 3 of 3: the Pi has the new pair",
        })
    }

    /// The content of `tls.client_ca`.
    pub fn client_authorities(&self) -> String {
        self.authorities_from(Step::PiTrustsBoth)
    }

    /// The content of `tls.cert`.
    pub fn server_pair(&self) -> &str {
        &self.next_from(Step::PiHasNewPair).unwrap_or(&self.current).server
    }

    /// The data of Traefik's Secret.
    pub fn secret(&self) -> [(&'static str, String); 3] {
        let client = self.next_from(Step::TraefikHasNewPair).unwrap_or(&self.current);
        [
            ("ca.crt", self.authorities_from(Step::TraefikHasNewPair)),
            ("tls.crt", client.client_cert.clone()),
            ("tls.key", client.client_key.clone()),
        ]
    }

    /// Whether a Secret's `ca.crt` is from these certificates, at whichever step.
    pub fn has_authority_in(&self, roots: &[u8]) -> bool {
        memchr::memmem::find(roots, self.current.ca.as_bytes()).is_some()
    }

    fn next_from(&self, first: Step) -> Option<&Generation> {
        self.next.as_ref().filter(|(step, _)| *step >= first).map(|(_, next)| next)
    }

    fn authorities_from(&self, first: Step) -> String {
        [&self.current].into_iter().chain(self.next_from(first)).map(|generation| generation.ca.as_str()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: u64 = 1_800_000_000;

    #[test]
    fn each_side_works_with_the_other_one_step_behind() {
        let mut steps = vec![Certificates::new(NOW).unwrap()];
        for _ in 0..4 {
            steps.push(steps.last().unwrap().advanced(NOW + ROTATE_AFTER, true, false).unwrap());
        }
        let generations = [&steps[0].current, &steps[4].current];
        let works = |pi: &Certificates, traefik: &Certificates| {
            let [(_, roots), (_, client), _] = traefik.secret();
            generations.iter().any(|it| it.server == pi.server_pair() && roots.contains(&it.ca))
                && generations.iter().any(|it| it.client_cert == client && pi.client_authorities().contains(&it.ca))
        };
        assert!(steps.windows(2).all(|pair| works(&pair[0], &pair[1]) && works(&pair[1], &pair[0])));
        assert!(steps[4].rotation().is_none() && !works(&steps[4], &steps[0]));
    }

    #[test]
    fn only_expiry_changes_a_step_that_has_not_settled() {
        let first = Certificates::new(NOW).unwrap();
        assert!(first.advanced(NOW + ROTATE_AFTER - 1, true, false).unwrap() == first);
        let rotating = first.advanced(NOW + ROTATE_AFTER, true, false).unwrap();
        assert!(rotating.advanced(NOW + 89 * DAY, false, true).unwrap() == rotating);
        for (day, issued) in [(90, NOW + ROTATE_AFTER), (400, NOW + 400 * DAY)] {
            let healed = rotating.advanced(NOW + day * DAY, false, false).unwrap();
            assert_eq!((healed.current.issued, healed.rotation()), (issued, None));
        }
    }
}
