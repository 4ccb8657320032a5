//! The throw-away CA. It is made on first use, and its key never leaves this process's memory.

use std::sync::{Arc, LazyLock};

use anyhow::{Result, anyhow};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{PrivatePkcs8KeyDer, ServerName};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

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

/// Starts TLS on `stream` with the server `name`, whose certificate has to come from `roots`.
pub async fn connect<S: AsyncRead + AsyncWrite + Unpin>(
    name: &str,
    roots: Arc<RootCertStore>,
    stream: S,
) -> Result<TlsStream<S>> {
    let config = ClientConfig::builder_with_provider(ciphers())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    let name = ServerName::try_from(name.to_owned())?;
    Ok(TlsConnector::from(Arc::new(config))
        .connect(name, stream)
        .await?)
}

/// Starts TLS with a server whose certificate is from [`certificate_pem`].
pub async fn connect_trusting_own_ca<S: AsyncRead + AsyncWrite + Unpin>(
    name: &str,
    stream: S,
) -> Result<TlsStream<S>> {
    let mut roots = RootCertStore::empty();
    roots.add(authority()?.der().clone())?;
    connect(name, Arc::new(roots), stream).await
}

/// A certificate for `name` and its key, for a server in a worker.
pub fn certificate_pem(name: &str) -> Result<(String, String)> {
    let (certificate, key) = certificate(vec![name.to_owned()])?;
    Ok((certificate.pem(), key.serialize_pem()))
}

fn certificate(names: Vec<String>) -> Result<(rcgen::Certificate, KeyPair)> {
    let mut params = CertificateParams::new(names)?;
    params
        .distinguished_name
        .push(DnType::CommonName, "tfrepro mock");
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    params.use_authority_key_identifier_extension = true;
    let key = KeyPair::generate()?;
    Ok((params.signed_by(&key, authority()?)?, key))
}

/// A server with a certificate for `names`.
pub fn server(names: Vec<String>) -> Result<Arc<ServerConfig>> {
    let (certificate, key) = certificate(names)?;
    let key = PrivatePkcs8KeyDer::from(key.serialize_der());
    let mut config = ServerConfig::builder_with_provider(ciphers())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![certificate.into()], key.into())?;
    // A resumed session would make the size of a ClientHello depend on the order of connections.
    config.send_tls13_tickets = 0;
    Ok(Arc::new(config))
}
