//! TLS towards a server: whom to trust, the configuration for that, and why a handshake failed.

use std::path::Path;
use std::sync::Arc;
use std::{fmt, io};

use tokio_rustls::rustls::client::Resumption;
use tokio_rustls::rustls::pki_types::ServerName;
use tokio_rustls::rustls::{
    AlertDescription, CertificateError, ClientConfig, Error, InvalidMessage, PeerIncompatible, RootCertStore,
};
use x509_parser::der_parser::Oid;
use x509_parser::objects::{oid_registry, oid2sn};
use x509_parser::prelude::FromDer;

use super::ciphers::{has_aes_instructions, provider};
use super::pem;
use super::pin::Pin;
use super::server_auth::{Rule, UnpinnedKey, Verifier};
use crate::text::Fault;

/// Which servers a client accepts.
#[derive(Clone, Debug)]
pub struct ServerTrust(Rule);

impl PartialEq for ServerTrust {
    fn eq(&self, other: &Self) -> bool {
        match (&self.0, &other.0) {
            (Rule::Anything, Rule::Anything) => true,
            (Rule::Pins(own), Rule::Pins(other)) => own == other,
            (Rule::Authorities { roots, listed }, Rule::Authorities { roots: other_roots, listed: other_listed }) => {
                roots.roots == other_roots.roots && listed == other_listed
            }
            _ => false,
        }
    }
}

impl ServerTrust {
    /// For loopback, and for probes that send no secret.
    pub fn anything() -> Self {
        Self(Rule::Anything)
    }

    /// A server that holds one of these keys, whatever its certificate's names and dates.
    pub fn pins(pins: Vec<Pin>) -> Self {
        Self(Rule::Pins(pins))
    }

    /// The authorities in this PEM file, and no others. This call blocks.
    pub fn ca_file(path: &Path) -> Result<Self, Fault> {
        Self::authorities(RootCertStore::empty(), Some(path))
    }

    /// The system's authorities, and those in `ca_file`. It blocks, and reads the system's anew at each call.
    pub fn system(ca_file: Option<&Path>) -> Result<Self, Fault> {
        let found = rustls_native_certs::load_native_certs();
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(found.certs);
        if roots.is_empty() && ca_file.is_none() {
            let why = found.errors.first().map(|error| format!(" ({error})")).unwrap_or_default();
            let remedy = "install the ca-certificates package, or name a PEM file with SSL_CERT_FILE";
            return Err(Fault::new(format!("this system has no root certificates{why}"), remedy));
        }
        Self::authorities(roots, ca_file)
    }

    fn authorities(mut roots: RootCertStore, file: Option<&Path>) -> Result<Self, Fault> {
        let listed = file.map(|path| pem::add_authorities(&mut roots, path)).transpose()?.unwrap_or_default();
        Ok(Self(Rule::Authorities { roots: Arc::new(roots), listed }))
    }

    /// It offers HTTP/1.1. Each configuration has a session cache of its own, so no session outlives the trust that
    /// admitted it.
    pub fn config(&self) -> Arc<ClientConfig> {
        let provider = provider(has_aes_instructions());
        let verifier = Verifier { rule: self.0.clone(), algorithms: provider.signature_verification_algorithms };
        let mut config = ClientConfig::builder_with_provider(Arc::new(provider))
            .with_safe_default_protocol_versions()
            .expect("ring supports TLS 1.2 and 1.3")
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier))
            .with_no_client_auth();
        config.resumption = Resumption::in_memory_sessions(32);
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Arc::new(config)
    }
}

/// The name to ask for, and to look for in the certificate. `host` is as in a URL, without the port.
pub fn server_name(host: &str) -> Result<ServerName<'static>, Fault> {
    let bare = host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(host);
    ServerName::try_from(bare.to_ascii_lowercase()).map_err(|_| {
        let remedy = "write a DNS name or an IP address, with no scheme, port or wildcard";
        Fault::new(format!("`{host}` cannot be a server's name in TLS"), remedy)
    })
}

/// The server's alert does not say what it lacks, so this says what we have.
const NOTHING_IN_COMMON: &str = "it wants a client certificate, or a cipher or signature that doorstep lacks; doorstep \
                                 offers ECDHE with AES-GCM or ChaCha20, and checks RSA, P-256, P-384 and Ed25519 keys";

/// Why a handshake failed. It prints as a clause about the server, such as "its certificate has expired".
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HandshakeError {
    /// The server is not one that we trust.
    Certificate(String),
    /// The server sent bytes that are not TLS.
    NotTls,
    /// The connection ended first.
    Closed,
    Other(String),
}

impl From<&io::Error> for HandshakeError {
    fn from(error: &io::Error) -> Self {
        match error.get_ref().and_then(|inner| inner.downcast_ref()) {
            Some(Error::InvalidCertificate(why)) => Self::Certificate(describe(why)),
            Some(Error::InvalidMessage(
                InvalidMessage::InvalidContentType | InvalidMessage::UnknownProtocolVersion,
            )) => Self::NotTls,
            Some(Error::AlertReceived(AlertDescription::ProtocolVersion))
            | Some(Error::PeerIncompatible(PeerIncompatible::ServerDoesNotSupportTls12Or13)) => {
                Self::Other("it speaks neither TLS 1.2 nor 1.3".into())
            }
            Some(Error::AlertReceived(AlertDescription::HandshakeFailure | AlertDescription::InsufficientSecurity)) => {
                Self::Other(NOTHING_IN_COMMON.into())
            }
            Some(other) => Self::Other(other.to_string()),
            None => Self::Closed,
        }
    }
}

fn describe(error: &CertificateError) -> String {
    use CertificateError::*;
    match error {
        Expired | ExpiredContext { .. } => "its certificate has expired".into(),
        NotValidYet | NotValidYetContext { .. } => "its certificate is not valid yet, by this machine's clock".into(),
        UnknownIssuer => "its certificate is not from a trusted CA".into(),
        BadSignature => "a signature in its certificate or its handshake is wrong".into(),
        UnsupportedSignatureAlgorithmContext { signature_algorithm_id: id, .. } => {
            format!("its certificate is signed with {}, which doorstep cannot check", algorithm_name(id))
        }
        UnsupportedSignatureAlgorithmForPublicKeyContext { signature_algorithm_id: id, .. } => {
            format!("its certificate is signed with {} by a kind of key that doorstep cannot check", algorithm_name(id))
        }
        Other(other) if other.0.is::<UnpinnedKey>() => other.0.to_string(),
        Other(other) if other.0.downcast_ref() == Some(&webpki::Error::CaUsedAsEndEntity) => {
            "its certificate is marked as a CA, and is not trusted".into()
        }
        other => format!("its certificate is refused: {other}"),
    }
}

/// `identifier` is the content of an AlgorithmIdentifier.
fn algorithm_name(identifier: &[u8]) -> String {
    let Ok((_, oid)) = Oid::from_der(identifier) else { return "an unknown algorithm".into() };
    oid2sn(&oid, oid_registry()).map_or_else(|_| format!("the algorithm {oid}"), String::from)
}

impl fmt::Display for HandshakeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Certificate(why) => f.write_str(why),
            Self::NotTls => f.write_str("it does not speak TLS"),
            Self::Closed => f.write_str("it closed the connection during the TLS handshake"),
            Self::Other(why) => write!(f, "the TLS handshake failed: {why}"),
        }
    }
}

#[cfg(test)]
#[path = "client_tests.rs"]
mod tests;
