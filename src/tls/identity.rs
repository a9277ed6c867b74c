//! The certificate and key that a listener shows.

use std::sync::Arc;

use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::sign::CertifiedKey;

use super::pem::{TlsFile, TlsFiles, certificates, private_key};
use super::validity::Validity;
use crate::text::Fault;

/// A chain, and the key that belongs to its first certificate.
#[derive(Clone, Debug)]
pub struct Identity {
    pub(super) certified: Arc<CertifiedKey>,
    pub validity: Validity,
}

impl PartialEq for Identity {
    fn eq(&self, other: &Self) -> bool {
        self.certified.cert == other.certified.cert
    }
}

impl Identity {
    /// An error says which of the files is at fault.
    pub fn load(files: &TlsFiles) -> Result<Self, (TlsFile, Fault)> {
        let mut chain = certificates(&files.cert).map_err(|fault| (TlsFile::Cert, fault))?;
        let key = private_key(&files.key).map_err(|fault| (TlsFile::Key, fault))?;
        let key = ring::sign::any_supported_type(&key).map_err(|_| {
            let what = format!("{} holds a key that is damaged, or of a kind not supported", files.key.display());
            (TlsFile::Key, Fault::new(what, "use ECDSA P-256 or P-384, Ed25519, or RSA of 2048 to 4096 bits"))
        })?;
        let own = key.public_key();
        // The leaf may come after its CA, but a CA's key is not the server's. A self-signed leaf often calls itself a
        // CA.
        let is_leaf = |(index, der): (usize, &CertificateDer<'_>)| {
            x509_parser::parse_x509_certificate(der)
                .is_ok_and(|(_, cert)| Some(cert.public_key().raw) == own.as_deref() && (index == 0 || !cert.is_ca()))
        };
        let leaf = chain.iter().enumerate().position(is_leaf).ok_or_else(|| {
            let what = format!("the key in {} does not match {}", files.key.display(), files.cert.display());
            (TlsFile::Key, Fault::new(what, "use the key that this certificate was issued for"))
        })?;
        chain[..=leaf].rotate_right(1);
        let validity = Validity::of(&chain[0]).unwrap_or_default();
        Ok(Self { certified: Arc::new(CertifiedKey::new(chain, key)), validity })
    }
}
