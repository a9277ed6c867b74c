use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair, date_time_ymd};
use tokio::io::AsyncWriteExt;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::pki_types::PrivateKeyDer;
use tokio_rustls::rustls::sign::{CertifiedKey, SingleCertAndKey};
use tokio_rustls::rustls::version::{TLS12, TLS13};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use super::*;

fn params(name: &str, is_ca: bool) -> CertificateParams {
    let mut params = CertificateParams::new([name.to_owned()]).unwrap();
    params.distinguished_name.push(DnType::CommonName, name);
    params.is_ca = if is_ca { IsCa::Ca(BasicConstraints::Unconstrained) } else { IsCa::NoCa };
    params
}

fn trusting(certificate: &rcgen::Certificate) -> ServerTrust {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, certificate.pem()).unwrap();
    ServerTrust::ca_file(file.path()).unwrap()
}

/// "ok" or the error, which must be the same over TLS 1.2 and 1.3. The server shows `leaf` and signs with `key`.
async fn outcome(trust: &ServerTrust, name: &str, leaf: &rcgen::Certificate, key: &KeyPair) -> String {
    let mut outcomes = Vec::new();
    for version in [&TLS12, &TLS13] {
        let provider = Arc::new(provider(true));
        let key = provider.key_provider.load_private_key(PrivateKeyDer::Pkcs8(key.serialize_der().into())).unwrap();
        let identity = SingleCertAndKey::from(CertifiedKey::new(vec![leaf.der().clone()], key));
        let server = ServerConfig::builder_with_provider(provider).with_protocol_versions(&[version]).unwrap();
        let server = TlsAcceptor::from(Arc::new(server.with_no_client_auth().with_cert_resolver(Arc::new(identity))));
        let (ours, theirs) = tokio::io::duplex(1 << 16);
        let client = TlsConnector::from(trust.config()).connect(server_name(name).unwrap(), ours);
        let (connected, _) = tokio::join!(client, server.accept(theirs));
        outcomes.push(connected.map_or_else(|error| HandshakeError::from(&error).to_string(), |_| "ok".into()));
    }
    assert_eq!(outcomes[0], outcomes[1]);
    outcomes.remove(0)
}

#[tokio::test]
async fn a_ca_admits_only_its_own_certificates_by_name() {
    let (ca_key, key) = (KeyPair::generate().unwrap(), KeyPair::generate().unwrap());
    let trust = trusting(&params("ca.test", true).self_signed(&ca_key).unwrap());
    let leaf = params("app.test", false).signed_by(&key, &Issuer::new(params("ca.test", true), ca_key)).unwrap();
    assert_eq!(outcome(&trust, "APP.test", &leaf, &key).await, "ok");
    assert!(outcome(&trust, "[::1]", &leaf, &key).await.contains("not valid for name"));
    let stranger = params("app.test", false).self_signed(&key).unwrap();
    assert_eq!(outcome(&trust, "app.test", &stranger, &key).await, "its certificate is not from a trusted CA");
    assert_eq!(outcome(&ServerTrust::anything(), "other.test", &stranger, &key).await, "ok");
}

#[tokio::test]
async fn a_self_signed_certificate_is_its_own_authority_while_it_is_valid() {
    let key = KeyPair::generate().unwrap();
    let mut params = params("app.test", true);
    let leaf = params.self_signed(&key).unwrap();
    assert_eq!(outcome(&trusting(&leaf), "app.test", &leaf, &key).await, "ok");
    assert!(outcome(&trusting(&leaf), "other.test", &leaf, &key).await.contains("not valid for name"));
    params.not_after = date_time_ymd(2001, 1, 1);
    let old = params.self_signed(&key).unwrap();
    assert_eq!(outcome(&trusting(&old), "app.test", &old, &key).await, "its certificate has expired");
    assert!(outcome(&trusting(&old), "app.test", &leaf, &key).await.contains("is not trusted"));
}

#[tokio::test]
async fn a_pin_admits_only_the_holder_of_the_key() {
    let (key, other_key) = (KeyPair::generate().unwrap(), KeyPair::generate().unwrap());
    let [leaf, other] = [&key, &other_key].map(|key| params("app.test", false).self_signed(key).unwrap());
    let trust = ServerTrust::pins(vec![Pin::of(leaf.der()).unwrap()]);
    assert_eq!(outcome(&trust, "127.0.0.1", &leaf, &key).await, "ok");
    let shown = Pin::of(other.der()).unwrap().to_string();
    assert!(outcome(&trust, "app.test", &other, &other_key).await.contains(&shown));
    // Anyone can copy the certificate.
    assert!(outcome(&trust, "app.test", &leaf, &other_key).await.contains("signature"));
}

#[tokio::test]
async fn a_server_without_tls_is_told_from_one_that_closes() {
    for (answer, expected) in [("HTTP/1.1 400 Bad\r\n\r\n", HandshakeError::NotTls), ("", HandshakeError::Closed)] {
        let (ours, mut theirs) = tokio::io::duplex(1 << 16);
        theirs.write_all(answer.as_bytes()).await.unwrap();
        theirs.shutdown().await.unwrap();
        let client = TlsConnector::from(ServerTrust::anything().config());
        let error = client.connect(server_name("app.test").unwrap(), ours).await.unwrap_err();
        assert_eq!(HandshakeError::from(&error), expected);
    }
}
