//! The cipher suites, in the order that suits this CPU.

use tokio_rustls::rustls::CipherSuite;
use tokio_rustls::rustls::crypto::{CryptoProvider, ring};

/// A Pi 4 has no AES instructions, and runs ChaCha20 several times faster.
pub fn provider(has_aes: bool) -> CryptoProvider {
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

pub fn has_aes_instructions() -> bool {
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
