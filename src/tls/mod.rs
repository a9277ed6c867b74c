//! From PEM files to a server's TLS configuration, and in [`client`] to a client's.

mod ciphers;
pub mod client;
mod client_auth;
mod identity;
mod pem;
mod pin;
mod server;
mod server_auth;
mod validity;

pub use client_auth::ClientAuth;
pub use identity::Identity;
pub use pem::{TlsFile, TlsFiles};
pub use pem::{certificates, private_key};
pub use pin::Pin;
pub use server::{Protocols, ServerConfigs};
pub use validity::{Validity, is_clock_unset};

use crate::text::Fault;

/// Everything that is wrong with the files, by file.
pub fn faults(files: &TlsFiles) -> Vec<(TlsFile, Fault)> {
    let client_ca = ClientAuth::load(files).err().map(|fault| (TlsFile::ClientCa, fault));
    let of_identity = Identity::load(files).err();
    let is_key_unread = of_identity.as_ref().is_some_and(|(file, _)| *file == TlsFile::Cert) && files.key != files.cert;
    let of_key = is_key_unread.then(|| private_key(&files.key).err()).flatten().map(|fault| (TlsFile::Key, fault));
    of_identity.into_iter().chain(of_key).chain(client_ca).collect()
}
