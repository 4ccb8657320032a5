//! The settings that all of tfrepro's HTTP downloads share.

use std::time::Duration;

use anyhow::{Context, Result};
use reqwest::{Certificate, ClientBuilder};

/// A client that follows the host's proxy variables and trusts its CAs, `SSL_CERT_FILE` included.
/// Building one reads the CA store, so build it on first use and keep it.
pub fn http_client() -> Result<ClientBuilder> {
    crate::host::ensure_default_tls_provider();
    let builder = reqwest::Client::builder()
        .user_agent(concat!("tfrepro/", env!("CARGO_PKG_VERSION")))
        // A referrer would hand a signed URL to the next host.
        .referer(false)
        .connect_timeout(Duration::from_secs(20))
        .read_timeout(Duration::from_mins(1));
    // On Linux the certificate verifier reads this variable itself. Elsewhere it asks only the system.
    let (Some(path), false) = (std::env::var_os("SSL_CERT_FILE"), cfg!(target_os = "linux")) else {
        return Ok(builder);
    };
    let read = || anyhow::Ok(Certificate::from_pem_bundle(&std::fs::read(&path)?)?);
    Ok(builder.tls_certs_merge(read().context("cannot read SSL_CERT_FILE")?))
}
