//! Trusts an API server whose certificate is itself the kubeconfig's authority. kubectl does; rustls alone does not.

use std::sync::Arc;

use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::rt::TokioExecutor;
use kube::client::ConfigExt;
use kube::{Client, Config};
use tokio_rustls::rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use tokio_rustls::rustls::client::{WebPkiServerVerifier, verify_server_name};
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use tokio_rustls::rustls::server::ParsedCertificate;
use tokio_rustls::rustls::{DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use tower::{BoxError, ServiceBuilder};

/// kube's own client, unless one of the authorities is a valid certificate for the server.
pub fn client(config: Config) -> Result<Client, BoxError> {
    let host = config.cluster_url.host().unwrap_or_default().trim_matches(['[', ']']);
    let name = ServerName::try_from(config.tls_server_name.as_deref().unwrap_or(host).to_owned())?;
    let authorities: Vec<CertificateDer> = config.root_cert.iter().flatten().map(|der| der.clone().into()).collect();
    let pinned: Vec<_> = authorities.iter().filter(|certificate| is_valid_for(certificate, &name)).cloned().collect();
    if pinned.is_empty() || config.proxy_url.is_some() || config.accept_invalid_certs {
        return Ok(Client::try_from(config)?);
    }

    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(authorities);
    let mut tls = config.rustls_client_config()?;
    let usual = WebPkiServerVerifier::builder_with_provider(roots.into(), tls.crypto_provider().clone()).build()?;
    tls.dangerous().set_certificate_verifier(Arc::new(Verifier { pinned, usual }));
    let connector = HttpsConnectorBuilder::new()
        .with_tls_config(tls)
        .https_or_http()
        .with_server_name_resolver(FixedServerNameResolver::new(name))
        .enable_http1()
        .build();
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(hyper_util::client::legacy::Client::builder(TokioExecutor::new()).build(connector));
    Ok(Client::new(service, config.default_namespace))
}

fn is_valid_for(certificate: &CertificateDer, name: &ServerName) -> bool {
    ParsedCertificate::try_from(certificate).is_ok_and(|parsed| verify_server_name(&parsed, name).is_ok())
        && x509_parser::parse_x509_certificate(certificate).is_ok_and(|(_, parsed)| parsed.validity().is_valid())
}

/// Accepts the very bytes of a pinned certificate. Any other, and every handshake signature, gets the usual checks.
#[derive(Debug)]
struct Verifier {
    pinned: Vec<CertificateDer<'static>>,
    usual: Arc<WebPkiServerVerifier>,
}

type Signed = Result<HandshakeSignatureValid, Error>;

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if self.pinned.contains(leaf) && is_valid_for(leaf, name) {
            return Ok(ServerCertVerified::assertion());
        }
        self.usual.verify_server_cert(leaf, chain, name, ocsp, now)
    }

    fn verify_tls12_signature(&self, message: &[u8], leaf: &CertificateDer, signed: &DigitallySignedStruct) -> Signed {
        self.usual.verify_tls12_signature(message, leaf, signed)
    }

    fn verify_tls13_signature(&self, message: &[u8], leaf: &CertificateDer, signed: &DigitallySignedStruct) -> Signed {
        self.usual.verify_tls13_signature(message, leaf, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}
