//! The throw-away CA. It is made on first use, and its key never leaves this process's memory.

use std::sync::{Arc, LazyLock};

use anyhow::{Result, anyhow};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};
use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::PrivatePkcs8KeyDer;

static AUTHORITY: LazyLock<Result<CertifiedIssuer<'static, KeyPair>, rcgen::Error>> =
    LazyLock::new(|| {
        let mut params = CertificateParams::default();
        params
            .distinguished_name
            .push(DnType::CommonName, "tfrepro throw-away CA");
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        CertifiedIssuer::self_signed(params, KeyPair::generate()?)
    });

fn authority() -> Result<&'static CertifiedIssuer<'static, KeyPair>> {
    AUTHORITY
        .as_ref()
        .map_err(|error| anyhow!("cannot make a CA for the mocks: {error}"))
}

pub fn authority_pem() -> Result<String> {
    Ok(authority()?.pem())
}

/// The cryptography for mocks and granted hosts. It does not depend on the process's default.
pub fn ciphers() -> Arc<CryptoProvider> {
    Arc::new(crate::host::tls_provider())
}

/// A server with a certificate for `names`.
pub fn server(names: Vec<String>) -> Result<Arc<ServerConfig>> {
    let mut params = CertificateParams::new(names)?;
    params
        .distinguished_name
        .push(DnType::CommonName, "tfrepro mock");
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    params.use_authority_key_identifier_extension = true;
    let key = KeyPair::generate()?;
    let certificate = params.signed_by(&key, authority()?)?;
    let key = PrivatePkcs8KeyDer::from(key.serialize_der());
    let mut config = ServerConfig::builder_with_provider(ciphers())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![certificate.into()], key.into())?;
    // A resumed session would make the size of a ClientHello depend on the order of connections.
    config.send_tls13_tickets = 0;
    Ok(Arc::new(config))
}
