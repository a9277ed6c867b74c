//! The private CA, and the certificates that it signs.

use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, PublicKeyData,
};
use x509_parser::time::ASN1Time;

use crate::text::Fault;
use crate::tls::{self, Validity};

pub const DAY: u64 = 24 * 3600;
const LIFETIME: u64 = 20 * 365 * DAY;
/// Certificates are backdated, since a Pi boots with the date of its last shutdown or of its image.
const BACKDATING: u64 = 365 * DAY;

/// A certificate and its key, in PEM.
pub struct Credentials {
    pub cert: String,
    pub key: String,
    pub validity: Validity,
}

pub struct CertificateAuthority {
    pub credentials: Credentials,
    issuer: Issuer<'static, KeyPair>,
}

impl CertificateAuthority {
    pub fn new(now: u64) -> Result<Self, Fault> {
        let key = KeyPair::generate().map_err(cannot_sign)?;
        let validity = Validity { not_before: now - BACKDATING, not_after: now + LIFETIME };
        // Two CAs share a file while one replaces the other, so each gets a name of its own.
        let suffix = data_encoding::HEXLOWER.encode(&key.public_key_raw()[1..5]);
        let mut params = params(&format!("doorstep CA {suffix}"), validity)?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let cert = params.self_signed(&key).map_err(cannot_sign)?.pem();
        let credentials = Credentials { cert, key: key.serialize_pem(), validity };
        Ok(Self { credentials, issuer: Issuer::new(params, key) })
    }

    /// `cert_path` may hold other CAs beside the one that the key belongs to. They are kept.
    pub fn load(cert_path: &Path, key_path: &Path, now: u64) -> Result<Self, Fault> {
        let remedy = "restore ca.crt and ca.key from a backup, or make a new CA with --force";
        let unusable = |what: String| Fault::new(what, remedy);
        let (cert_name, key_name) = (cert_path.display(), key_path.display());
        let certificates = tls::certificates(cert_path).map_err(|fault| unusable(fault.what))?;
        let key = tls::private_key(key_path).map_err(|fault| unusable(fault.what))?;
        let key = KeyPair::try_from(&key).map_err(|_| unusable(format!("{key_name} holds no usable PKCS #8 key")))?;
        let is_own = |der: &[u8]| {
            x509_parser::parse_x509_certificate(der)
                .is_ok_and(|(_, cert)| cert.is_ca() && cert.public_key().raw == key.subject_public_key_info())
        };
        let der = certificates.iter().find(|der| is_own(der));
        let der = der.ok_or_else(|| unusable(format!("{key_name} is not the key of a CA in {cert_name}")))?;
        let validity = Validity::of(der).unwrap_or_default();
        if validity.not_after <= now {
            let what = format!("{cert_name} expired on {}", validity.expiry());
            return Err(Fault::new(what, "make a new CA with --force"));
        }
        // Only the certificates, so that a key kept in the same file never reaches the cluster.
        let cert = certificates.iter().map(|der| to_pem(der)).collect();
        let credentials = Credentials { cert, key: key.serialize_pem(), validity };
        let issuer = Issuer::from_ca_cert_der(der, key).map_err(|error| unusable(format!("{cert_name}: {error}")))?;
        Ok(Self { credentials, issuer })
    }

    /// Each certificate has one purpose, so the Pi's cannot pose as Traefik's. None expires after the CA.
    pub fn issue(
        &self,
        name: &str,
        purpose: ExtendedKeyUsagePurpose,
        now: u64,
        days: u64,
    ) -> Result<Credentials, Fault> {
        let not_after = (now + days * DAY).min(self.credentials.validity.not_after);
        let validity = Validity { not_before: now - BACKDATING, not_after };
        let mut params = params(name, validity)?;
        params.subject_alt_names = vec![rcgen::SanType::DnsName(name.try_into().map_err(cannot_sign)?)];
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![purpose];
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate().map_err(cannot_sign)?;
        let cert = params.signed_by(&key, &self.issuer).map_err(cannot_sign)?.pem();
        Ok(Credentials { cert, key: key.serialize_pem(), validity })
    }
}

fn to_pem(der: &[u8]) -> String {
    let lines: String = der.chunks(48).map(|chunk| STANDARD.encode(chunk) + "\n").collect();
    format!("-----BEGIN CERTIFICATE-----\n{lines}-----END CERTIFICATE-----\n")
}

fn params(common_name: &str, validity: Validity) -> Result<CertificateParams, Fault> {
    let date = |seconds: u64| {
        let time = ASN1Time::from_timestamp(seconds.cast_signed());
        time.map(|time| time.to_datetime()).map_err(|_| Fault::new("the date is out of range", "set the clock"))
    };
    let mut params = CertificateParams::default();
    params.not_before = date(validity.not_before)?;
    params.not_after = date(validity.not_after)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    Ok(params)
}

fn cannot_sign(error: rcgen::Error) -> Fault {
    Fault::new(format!("cannot make a certificate: {error}"), "no file was changed")
}
