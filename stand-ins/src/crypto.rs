//! The cryptography behind both the plugin's server and the providers' client.

use rustls::crypto::CryptoProvider;
use std::sync::Arc;

#[allow(
    deprecated,
    reason = "ring builds in seconds, and no peer needs post-quantum keys"
)]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}
