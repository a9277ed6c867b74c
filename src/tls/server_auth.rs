//! Verifies a server's certificate: a chain to an authority, or a pinned key.

use std::error::Error as StdError;
use std::fmt;
use std::sync::Arc;

use tokio_rustls::rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use tokio_rustls::rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use tokio_rustls::rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key};
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName, SubjectPublicKeyInfoDer, UnixTime};
use tokio_rustls::rustls::server::ParsedCertificate;
use tokio_rustls::rustls::{
    CertificateError, DigitallySignedStruct, Error, OtherError, RootCertStore, SignatureScheme,
};
use webpki::RawPublicKeyEntity;

use super::pin::{Pin, public_key};
use super::validity::Validity;

#[derive(Clone, Debug)]
pub(super) enum Rule {
    Anything,
    Pins(Vec<Pin>),
    /// `listed` are the certificates that the user named. Each is also trusted as a leaf, as it is by curl.
    Authorities {
        roots: Arc<RootCertStore>,
        listed: Vec<CertificateDer<'static>>,
    },
}

/// The server showed this key, which is not pinned.
#[derive(Debug)]
pub(super) struct UnpinnedKey(Pin);

impl fmt::Display for UnpinnedKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "its key is {}, which is not the pinned one", self.0)
    }
}

impl StdError for UnpinnedKey {}

#[derive(Debug)]
pub(super) struct Verifier {
    pub rule: Rule,
    pub algorithms: WebPkiSupportedAlgorithms,
}

type Signed = Result<HandshakeSignatureValid, Error>;

impl Verifier {
    /// The key is taken out first, since webpki reads no version 1 certificate, and apps still make those for
    /// themselves.
    fn verify_with_key(
        &self,
        leaf: &CertificateDer<'_>,
        verify: impl FnOnce(&SubjectPublicKeyInfoDer<'_>) -> Signed,
    ) -> Signed {
        match self.rule {
            // The key is not authenticated, so checking its signature would prove nothing.
            Rule::Anything => Ok(HandshakeSignatureValid::assertion()),
            _ => verify(&public_key(leaf).ok_or(CertificateError::BadEncoding)?.into()),
        }
    }
}

fn verify_dates(leaf: &CertificateDer<'_>, now: UnixTime) -> Result<(), CertificateError> {
    match Validity::of(leaf).ok_or(CertificateError::BadEncoding)? {
        validity if now.as_secs() < validity.not_before => Err(CertificateError::NotValidYet),
        validity if now.as_secs() > validity.not_after => Err(CertificateError::Expired),
        _ => Ok(()),
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match &self.rule {
            Rule::Anything => {}
            Rule::Pins(pins) => {
                let shown = Pin::of(leaf).ok_or(CertificateError::BadEncoding)?;
                if !pins.contains(&shown) {
                    return Err(CertificateError::Other(OtherError(Arc::new(UnpinnedKey(shown)))).into());
                }
            }
            Rule::Authorities { roots, listed } => {
                let parsed = ParsedCertificate::try_from(leaf)?;
                if listed.contains(leaf) {
                    verify_dates(leaf, now)?;
                } else {
                    verify_server_cert_signed_by_trust_anchor(&parsed, roots, intermediates, now, self.algorithms.all)?;
                }
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(&self, message: &[u8], leaf: &CertificateDer, signed: &DigitallySignedStruct) -> Signed {
        self.verify_with_key(leaf, |key| {
            let key = RawPublicKeyEntity::try_from(key).map_err(|_| CertificateError::BadEncoding)?;
            // In TLS 1.2 a scheme does not name the curve, so it stands for several algorithms.
            let of_scheme = self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
            let mut algorithms = of_scheme.flat_map(|(_, algorithms)| algorithms.iter());
            match algorithms.any(|&algorithm| key.verify_signature(algorithm, message, signed.signature()).is_ok()) {
                true => Ok(HandshakeSignatureValid::assertion()),
                false => Err(CertificateError::BadSignature.into()),
            }
        })
    }

    fn verify_tls13_signature(&self, message: &[u8], leaf: &CertificateDer, signed: &DigitallySignedStruct) -> Signed {
        self.verify_with_key(leaf, |key| verify_tls13_signature_with_raw_key(message, key, signed, &self.algorithms))
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        let mut schemes = self.algorithms.supported_schemes();
        // ring cannot check these, which matters only if signatures are checked.
        if matches!(self.rule, Rule::Anything) {
            schemes.extend([SignatureScheme::ECDSA_NISTP521_SHA512, SignatureScheme::ED448]);
        }
        schemes
    }
}
