use std::io;
use std::sync::Arc;

use base64::Engine;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, PublicKeyData};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_rustls::rustls::crypto::CryptoProvider;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{
    ClientConfig, DEFAULT_VERSIONS, NamedGroup, RootCertStore, ServerConfig, SupportedProtocolVersion,
};

use super::Io;

pub struct Pki(CertifiedIssuer<'static, KeyPair>);

/// In PEM.
#[derive(Clone)]
pub struct Pair {
    pub cert: String,
    pub key: String,
}

impl Pair {
    pub fn server(&self, versions: &[&'static SupportedProtocolVersion]) -> Arc<ServerConfig> {
        #[allow(deprecated, reason = "the proxy uses ring too")]
        let builder =
            ServerConfig::builder_with_provider(tokio_rustls::rustls::crypto::ring::default_provider().into());
        let cert = CertificateDer::from_pem_slice(self.cert.as_bytes()).unwrap();
        let key = PrivateKeyDer::from_pem_slice(self.key.as_bytes()).unwrap();
        let builder = builder.with_protocol_versions(versions).unwrap().with_no_client_auth();
        Arc::new(builder.with_single_cert(vec![cert], key).unwrap())
    }

    pub fn pin(&self) -> String {
        let key = KeyPair::from_pem(&self.key).unwrap().subject_public_key_info();
        let hash = ring::digest::digest(&ring::digest::SHA256, &key);
        format!("sha256//{}", base64::engine::general_purpose::STANDARD.encode(hash))
    }
}

impl Pki {
    pub fn new() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "test CA");
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    pub fn ca(&self) -> String {
        self.0.pem()
    }

    pub fn issue(&self, name: &str) -> Pair {
        self.issue_with(name, |_| {})
    }

    pub fn issue_with(&self, name: &str, change: impl FnOnce(&mut CertificateParams)) -> Pair {
        let (mut params, key) = (CertificateParams::new([name.to_owned()]).unwrap(), KeyPair::generate().unwrap());
        change(&mut params);
        Pair { cert: params.signed_by(&key, &self.0).unwrap().pem(), key: key.serialize_pem() }
    }

    pub fn client(&self, own: Option<&Pair>, alpn: &str) -> Connector {
        self.client_of(DEFAULT_VERSIONS, own, alpn)
    }

    /// Offers only these key exchange groups, with a key share for the first.
    pub fn client_with_groups(&self, groups: &[NamedGroup]) -> Connector {
        let mut provider = CryptoProvider::clone(self.client(None, "h2").0.config().crypto_provider());
        let known = std::mem::take(&mut provider.kx_groups);
        provider.kx_groups.extend(groups.iter().map(|name| *known.iter().find(|group| group.name() == *name).unwrap()));
        let mut roots = RootCertStore::empty();
        roots.add(self.0.der().clone()).unwrap();
        let builder = ClientConfig::builder_with_provider(provider.into()).with_safe_default_protocol_versions();
        Connector(Arc::new(builder.unwrap().with_root_certificates(roots).with_no_client_auth()).into())
    }

    pub fn client_of(
        &self,
        versions: &[&'static SupportedProtocolVersion],
        own: Option<&Pair>,
        alpn: &str,
    ) -> Connector {
        let mut roots = RootCertStore::empty();
        roots.add(self.0.der().clone()).unwrap();
        #[allow(deprecated, reason = "the proxy uses ring too")]
        let builder =
            ClientConfig::builder_with_provider(tokio_rustls::rustls::crypto::ring::default_provider().into());
        let builder = builder.with_protocol_versions(versions).unwrap().with_root_certificates(roots);
        let mut config = match own {
            None => builder.with_no_client_auth(),
            Some(Pair { cert, key }) => {
                let cert = CertificateDer::from_pem_slice(cert.as_bytes()).unwrap();
                builder
                    .with_client_auth_cert(vec![cert], PrivateKeyDer::from_pem_slice(key.as_bytes()).unwrap())
                    .unwrap()
            }
        };
        config.alpn_protocols = alpn.split_terminator(',').map(Vec::from).collect();
        Connector(Arc::new(config).into())
    }
}

#[derive(Clone)]
pub struct Connector(TlsConnector);

impl Connector {
    pub async fn secure<T: Io>(&self, io: T) -> io::Result<TlsStream<T>> {
        super::within("a handshake", self.0.connect("pi.test".try_into().unwrap(), io)).await
    }
}
