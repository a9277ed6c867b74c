//! From PEM files to a server's TLS configuration.

mod client_auth;
mod pem;
mod validity;

use std::path::PathBuf;
use std::sync::Arc;

pub use client_auth::ClientAuth;
pub use pem::{certificates, private_key};
use tokio_rustls::rustls::crypto::{CryptoProvider, ring};
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::server::{NoClientAuth, ServerSessionMemoryCache};
use tokio_rustls::rustls::sign::{CertifiedKey, SingleCertAndKey};
use tokio_rustls::rustls::{CipherSuite, ServerConfig};
pub use validity::{Validity, is_clock_unset};

use crate::text::Fault;

/// An app's `tls.*` keys.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TlsFiles {
    pub cert: PathBuf,
    pub key: PathBuf,
    pub client_ca: Option<PathBuf>,
    pub client_names: Vec<String>,
}

/// One of the files in [`TlsFiles`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TlsFile {
    Cert,
    Key,
    ClientCa,
}

/// A chain, and the key that belongs to its first certificate.
#[derive(Clone, Debug)]
pub struct Identity {
    certified: Arc<CertifiedKey>,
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
        // The leaf may come after its CA, but a CA's key is not the server's. A self-signed leaf often calls itself a CA.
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

/// Everything that is wrong with the files, by file.
pub fn faults(files: &TlsFiles) -> Vec<(TlsFile, Fault)> {
    let client_ca = ClientAuth::load(files).err().map(|fault| (TlsFile::ClientCa, fault));
    let of_identity = Identity::load(files).err();
    let is_key_unread = of_identity.as_ref().is_some_and(|(file, _)| *file == TlsFile::Cert) && files.key != files.cert;
    let of_key = is_key_unread.then(|| private_key(&files.key).err()).flatten().map(|fault| (TlsFile::Key, fault));
    of_identity.into_iter().chain(of_key).chain(client_ca).collect()
}

/// Each configuration has a session cache of its own, so no session outlives the CA that admitted it.
pub fn server_config(identity: &Identity, client_auth: Option<&ClientAuth>, offers_http: bool) -> Arc<ServerConfig> {
    let has_aes = has_aes_instructions();
    let mut config = ServerConfig::builder_with_provider(Arc::new(provider(has_aes)))
        .with_safe_default_protocol_versions()
        .expect("ring supports TLS 1.2 and 1.3")
        .with_client_cert_verifier(client_auth.map_or(Arc::new(NoClientAuth), ClientAuth::verifier))
        .with_cert_resolver(Arc::new(SingleCertAndKey::from(identity.certified.clone())));
    config.ignore_client_order = !has_aes;
    config.session_storage = ServerSessionMemoryCache::new(64);
    if offers_http {
        config.alpn_protocols = ["h2", "http/1.1", "http/1.0"].map(Vec::from).to_vec();
    }
    Arc::new(config)
}

/// A Pi 4 has no AES instructions, and runs ChaCha20 several times faster.
fn provider(has_aes: bool) -> CryptoProvider {
    use CipherSuite::*;
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but it is small and cross-builds plainly")]
    let mut provider = ring::default_provider();
    provider.cipher_suites.sort_by_key(|suite| {
        let is_chacha = matches!(
            suite.suite(),
            TLS13_CHACHA20_POLY1305_SHA256
                | TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256
                | TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256
        );
        is_chacha == has_aes
    });
    provider
}

fn has_aes_instructions() -> bool {
    #[cfg(target_arch = "aarch64")]
    return std::arch::is_aarch64_feature_detected!("aes");
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    return std::arch::is_x86_feature_detected!("aes");
    #[cfg(not(any(target_arch = "aarch64", target_arch = "x86", target_arch = "x86_64")))]
    return false;
}

#[cfg(test)]
mod tests {
    #[test]
    fn chacha_leads_only_without_aes() {
        let leading = |has_aes| -> Vec<bool> {
            let suites = super::provider(has_aes).cipher_suites;
            suites.iter().take(4).map(|suite| format!("{suite:?}").contains("CHACHA20")).collect()
        };
        assert_eq!(leading(false), [true, true, true, false]);
        assert_eq!(leading(true), [false; 4]);
    }
}
