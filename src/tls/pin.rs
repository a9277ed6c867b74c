//! A server's public key, by its hash, in the spelling of `curl --pinnedpubkey`.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use ring::digest::{SHA256, digest};

use crate::text::Fault;

const PREFIX: &str = "sha256//";

/// The SHA-256 of a SubjectPublicKeyInfo. It survives a renewal that keeps the key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pin([u8; 32]);

impl Pin {
    pub fn parse(text: &str) -> Result<Self, Fault> {
        let (prefix, encoded) = text.split_at_checked(PREFIX.len()).unwrap_or_default();
        let hash = STANDARD_NO_PAD.decode(encoded.trim_end_matches('=')).ok().and_then(|hash| hash.try_into().ok());
        hash.filter(|_| prefix.eq_ignore_ascii_case(PREFIX)).map(Self).ok_or_else(|| {
            let remedy = "write sha256// and the 44 base64 characters of the public key's hash, as `doorstep doctor` \
                          prints them; a certificate's fingerprint is a different hash";
            Fault::new(format!("`{text}` is not a pin"), remedy)
        })
    }

    /// curl joins several pins with semicolons.
    pub fn parse_list(text: &str) -> Result<Vec<Self>, Fault> {
        text.trim_end_matches(';').split(';').map(Self::parse).collect()
    }

    /// `None` if the certificate is malformed.
    pub fn of(certificate: &[u8]) -> Option<Self> {
        digest(&SHA256, public_key(certificate)?).as_ref().try_into().ok().map(Self)
    }
}

/// A certificate's SubjectPublicKeyInfo.
pub(super) fn public_key(certificate: &[u8]) -> Option<&[u8]> {
    Some(x509_parser::parse_x509_certificate(certificate).ok()?.1.tbs_certificate.subject_pki.raw)
}

impl fmt::Display for Pin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{PREFIX}{}", STANDARD.encode(self.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pin_is_printed_as_curl_spells_it() {
        let pin = "sha256//47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU=";
        for written in [pin, pin.trim_end_matches('='), &pin.replace("sha", "SHA")] {
            assert_eq!(Pin::parse(written).unwrap().to_string(), pin);
        }
        let fingerprint = format!("sha256//{}", "e3".repeat(32));
        for wrong in ["", "sha256//", "sha256/é", &pin[8..], &pin[..40], &pin.replace("256", "512"), &fingerprint] {
            assert!(Pin::parse(wrong).is_err(), "{wrong}");
        }
    }
}
