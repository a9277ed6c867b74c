//! The TLS handshake with an `https://` app.

use std::sync::Arc;

use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::ClientConfig;
use tokio_rustls::rustls::client::Resumption;
use tokio_rustls::rustls::pki_types::ServerName;

use super::failure::{Cause, Failure};
use crate::proxy::stream::Stream;
use crate::tls::client::{HandshakeError, ServerTrust};

/// The detail of a timeout after the app has accepted the connection.
pub const NO_HANDSHAKE: &str =
    "it accepts connections, but did not finish the TLS handshake; it is stuck, or has no TLS";

pub struct AppTls {
    trust: ServerTrust,
    name: ServerName<'static>,
    /// Holds the sessions to resume.
    config: Arc<ClientConfig>,
}

impl PartialEq for AppTls {
    fn eq(&self, other: &Self) -> bool {
        self.trust == other.trust && self.name == other.name
    }
}

impl AppTls {
    pub fn new(trust: ServerTrust, name: ServerName<'static>) -> Self {
        Self { config: trust.config(), trust, name }
    }

    /// The same trust and sessions, with another server name if one is given.
    pub(super) fn asking_for(&self, name: Option<ServerName<'static>>) -> Self {
        Self { trust: self.trust.clone(), name: name.unwrap_or_else(|| self.name.clone()), config: self.config.clone() }
    }

    pub async fn secure(&self, stream: Stream) -> Result<Stream, Failure> {
        self.shake_hands(self.config.clone(), stream).await
    }

    /// For probes. A full handshake checks the certificate that the app has now, and uses up no session ticket.
    pub async fn secure_afresh(&self, stream: Stream) -> Result<Stream, Failure> {
        let mut config = ClientConfig::clone(&self.config);
        config.resumption = Resumption::disabled();
        self.shake_hands(Arc::new(config), stream).await
    }

    async fn shake_hands(&self, config: Arc<ClientConfig>, stream: Stream) -> Result<Stream, Failure> {
        // Boxed, so that the state of a handshake is no part of a plain app's futures.
        let secured = Box::pin(TlsConnector::from(config).connect(self.name.clone(), stream.carrying_tls())).await;
        secured.map(Stream::tls).map_err(|error| match HandshakeError::from(&error) {
            why @ HandshakeError::Certificate(_) => Cause::Certificate.because(why),
            HandshakeError::NotTls => Cause::NotTls.because("its answer is not TLS; remove https:// from `upstream`"),
            why => Cause::Handshake.because(why),
        })
    }
}
