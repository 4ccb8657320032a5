//! The providers' one HTTP client. Like Go's, it trusts `SSL_CERT_FILE` or else the system's store.

use anyhow::{Context, Result};
use http::{Method, Request, Response};
use std::sync::{Arc, LazyLock};
use ureq::Agent;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

static AGENT: LazyLock<Agent> = LazyLock::new(|| {
    let roots = rustls_native_certs::load_native_certs().certs;
    let roots = roots
        .iter()
        .map(|root| Certificate::from_der(root).to_owned());
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::Specific(Arc::new(roots.collect())))
        .unversioned_rustls_crypto_provider(crate::crypto::provider())
        .build();
    Agent::config_builder()
        .tls_config(tls)
        .http_status_as_error(false)
        .user_agent("tfrepro-stand-in")
        .accept("application/json")
        .build()
        .new_agent()
});

/// Makes one request. Any status is a reply; only a failure to get one is an error.
pub fn send(
    method: &Method,
    url: &str,
    json: Option<serde_json::Value>,
) -> Result<Response<String>> {
    let exchange = || -> Result<Response<String>> {
        let request = Request::builder().method(method).uri(url);
        let response = match json {
            Some(json) => AGENT.run(
                request
                    .header("content-type", "application/json")
                    .body(json.to_string())?,
            ),
            None => AGENT.run(request.body(())?),
        };
        let (head, mut body) = response?.into_parts();
        Ok(Response::from_parts(head, body.read_to_string()?))
    };
    exchange().with_context(|| format!("{method} {url:?}"))
}
