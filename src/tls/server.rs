//! A listener's TLS configuration.

use std::sync::Arc;

use tokio_rustls::rustls::crypto::CryptoProvider;
use tokio_rustls::rustls::server::{ClientHello, NoClientAuth, ServerSessionMemoryCache};
use tokio_rustls::rustls::sign::SingleCertAndKey;
use tokio_rustls::rustls::{NamedGroup, ServerConfig};

use super::ciphers::{has_aes_instructions, provider};
use super::client_auth::ClientAuth;
use super::identity::Identity;

/// The names for ALPN, the preferred one first.
pub type Protocols = &'static [&'static str];

/// rustls prefers P-384, which takes a second round trip and costs twice as much as X25519. Traefik and browsers send
/// their key share for X25519, so a client that offers that group gets a configuration with no other.
pub struct ServerConfigs {
    x25519: Arc<ServerConfig>,
    any_group: Arc<ServerConfig>,
}

impl ServerConfigs {
    /// The session cache is new, so no session outlives the CA that admitted it.
    pub fn new(identity: &Identity, client_auth: Option<&ClientAuth>, protocols: Protocols) -> Self {
        let (has_aes, sessions) = (has_aes_instructions(), ServerSessionMemoryCache::new(64));
        let config = |provider: CryptoProvider| {
            let mut config = ServerConfig::builder_with_provider(Arc::new(provider))
                .with_safe_default_protocol_versions()
                .expect("ring supports TLS 1.2 and 1.3")
                .with_client_cert_verifier(client_auth.map_or(Arc::new(NoClientAuth), ClientAuth::verifier))
                .with_cert_resolver(Arc::new(SingleCertAndKey::from(identity.certified.clone())));
            config.ignore_client_order = !has_aes;
            config.session_storage = sessions.clone();
            config.alpn_protocols = protocols.iter().map(|&name| name.into()).collect();
            Arc::new(config)
        };
        let mut narrow = provider(has_aes);
        narrow.kx_groups.retain(|group| group.name() == NamedGroup::X25519);
        Self { x25519: config(narrow), any_group: config(provider(has_aes)) }
    }

    pub fn for_client(&self, hello: &ClientHello<'_>) -> Arc<ServerConfig> {
        let has_x25519 = hello.named_groups().is_some_and(|groups| groups.contains(&NamedGroup::X25519));
        if has_x25519 { self.x25519.clone() } else { self.any_group.clone() }
    }
}
