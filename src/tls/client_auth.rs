//! Verifies that the client is Traefik: a certificate from our CA, with one of the expected names.

use std::sync::Arc;

use tokio_rustls::rustls::client::danger::HandshakeSignatureValid;
use tokio_rustls::rustls::pki_types::{CertificateDer, UnixTime};
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use tokio_rustls::rustls::{
    CertificateError, DigitallySignedStruct, DistinguishedName, Error, RootCertStore, SignatureScheme,
};
use x509_parser::extensions::GeneralName;

use super::ciphers::provider;
use super::pem::{self, TlsFiles};
use super::validity::Validity;
use crate::text::Fault;

#[derive(Clone, Debug)]
pub struct ClientAuth {
    authorities: Vec<CertificateDer<'static>>,
    names: Vec<String>,
    chain_verifier: Arc<dyn ClientCertVerifier>,
}

impl PartialEq for ClientAuth {
    fn eq(&self, other: &Self) -> bool {
        self.authorities == other.authorities && self.names == other.names
    }
}

impl ClientAuth {
    pub fn load(files: &TlsFiles) -> Result<Option<Self>, Fault> {
        let Some(path) = &files.client_ca else { return Ok(None) };
        let mut roots = RootCertStore::empty();
        let authorities = pem::add_authorities(&mut roots, path)?;
        let chain_verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider(true).into())
            .build()
            .map_err(|error| pem::not_a_ca(path, &error))?;
        Ok(Some(Self { authorities, names: files.client_names.clone(), chain_verifier }))
    }

    /// The validity of the CA that expires last, since the others may be in the middle of being replaced.
    pub fn validity(&self) -> Validity {
        self.authorities.iter().filter_map(|der| Validity::of(der)).max_by_key(|v| v.not_after).unwrap_or_default()
    }

    /// Whether `next` is a planned change: it wants the same names, and keeps at least one of our CAs.
    pub fn overlaps(&self, next: &Self) -> bool {
        self.names == next.names && self.authorities.iter().any(|authority| next.authorities.contains(authority))
    }

    pub fn loses_an_authority_in(&self, next: &Self) -> bool {
        self.authorities.iter().any(|authority| !next.authorities.contains(authority))
    }

    /// Whether this certificate would pass a handshake now, without any intermediates.
    pub fn accepts(&self, certificate: &[u8]) -> bool {
        self.verify_client_cert(&certificate.into(), &[], UnixTime::now()).is_ok()
    }

    pub(super) fn verifier(&self) -> Arc<dyn ClientCertVerifier> {
        Arc::new(self.clone())
    }

    /// Names match whole, so a wildcard certificate cannot pose as Traefik.
    fn is_named(&self, der: &[u8]) -> bool {
        let Ok((_, certificate)) = x509_parser::parse_x509_certificate(der) else { return false };
        let has_host = |host: &str| self.names.iter().any(|name| name.eq_ignore_ascii_case(host));
        match certificate.subject_alternative_name() {
            Ok(Some(alternatives)) => alternatives.value.general_names.iter().any(|name| match *name {
                GeneralName::DNSName(host) => has_host(host),
                GeneralName::URI(text) | GeneralName::RFC822Name(text) => self.names.iter().any(|name| name == text),
                GeneralName::IPAddress(octets) => self.names.iter().any(|name| match name.parse() {
                    Ok(std::net::IpAddr::V4(address)) => address.octets() == octets,
                    Ok(std::net::IpAddr::V6(address)) => address.octets() == octets,
                    Err(_) => false,
                }),
                _ => false,
            }),
            Ok(None) => certificate.subject().iter_common_name().any(|name| name.as_str().is_ok_and(has_host)),
            Err(_) => false,
        }
    }
}

impl ClientCertVerifier for ClientAuth {
    fn verify_client_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        let verified = self.chain_verifier.verify_client_cert(leaf, intermediates, now)?;
        if self.names.is_empty() || self.is_named(leaf) {
            Ok(verified)
        } else {
            Err(CertificateError::NotValidForName.into())
        }
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        self.chain_verifier.root_hint_subjects()
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chain_verifier.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chain_verifier.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.chain_verifier.supported_verify_schemes()
    }
}
