//! An app's PEM files. This is the only file that uses rustls-pemfile.

use std::error::Error;
use std::path::{Path, PathBuf};

use rustls_pemfile::Item;
use tokio_rustls::rustls::RootCertStore;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::text::{self, Fault, shell_path};

/// The file's certificates. It is an error if there is none, or if one is malformed.
pub fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, Fault> {
    let shown = path.display();
    let only_certificates = |item| if let Item::X509Certificate(der) = item { Some(der) } else { None };
    let found: Vec<_> = items(path, &read(path, "x509")?)?.into_iter().filter_map(only_certificates).collect();
    if found.is_empty() {
        return Err(Fault::new(
            format!("{shown} holds no certificate"),
            "name the PEM file with BEGIN CERTIFICATE in it",
        ));
    }
    if found.iter().any(|der| x509_parser::parse_x509_certificate(der).is_err()) {
        return Err(Fault::new(format!("{shown} holds a damaged certificate"), "copy the file again"));
    }
    Ok(found)
}

/// Adds the file's certificates to `roots`, and returns them.
pub fn add_authorities(roots: &mut RootCertStore, path: &Path) -> Result<Vec<CertificateDer<'static>>, Fault> {
    let authorities = certificates(path)?;
    authorities.iter().try_for_each(|der| roots.add(der.clone())).map_err(|error| not_a_ca(path, &error))?;
    Ok(authorities)
}

pub fn not_a_ca(path: &Path, error: &dyn Error) -> Fault {
    Fault::new(format!("{} cannot serve as a CA: {error}", path.display()), "name the CA's own certificate")
}

pub fn private_key(path: &Path) -> Result<PrivateKeyDer<'static>, Fault> {
    let shown = path.display();
    let text = read(path, "pkey")?;
    if text.contains("BEGIN ENCRYPTED PRIVATE KEY") || text.contains("Proc-Type: 4,ENCRYPTED") {
        let remedy = format!("remove the passphrase: openssl pkey -in {} -out plain.key", shell_path(path));
        return Err(Fault::new(format!("the key in {shown} is encrypted"), remedy));
    }
    let key = items(path, &text)?.into_iter().find_map(|item| match item {
        Item::Pkcs1Key(key) => Some(key.into()),
        Item::Pkcs8Key(key) => Some(key.into()),
        Item::Sec1Key(key) => Some(key.into()),
        _ => None,
    });
    key.ok_or_else(|| Fault::new(format!("{shown} holds no private key"), "set tls.key to the PEM file with the key"))
}

/// `tool` is the openssl command that converts this kind of file.
fn read(path: &Path, tool: &str) -> Result<String, Fault> {
    let bytes = text::read_file(path, 1).map_err(|error| Fault::unreadable(path, &error))?;
    let text = text::decode_lossy(&bytes);
    if bytes.starts_with(&[0x30]) && !text.contains("-----BEGIN") {
        let remedy = format!("convert it: openssl {tool} -inform DER -in {} -out converted.pem", shell_path(path));
        return Err(Fault::new(format!("{} is DER, not PEM", path.display()), remedy));
    }
    Ok(text)
}

fn items(path: &Path, text: &str) -> Result<Vec<Item>, Fault> {
    // A block pasted from YAML is indented, and `cat` joins files that lack a final line end.
    let text = text.replace("----------BEGIN", "-----\n-----BEGIN");
    let lines: String = text.lines().flat_map(|line| [line.trim(), "\n"]).collect();
    rustls_pemfile::read_all(&mut lines.as_bytes())
        .collect::<Result<_, _>>()
        .map_err(|_| Fault::new(format!("{} is cut short or damaged", path.display()), "copy the whole PEM file again"))
}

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
