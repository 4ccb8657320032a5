//! Checks that the hosts which a profile downloads from can be reached.

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use reqwest::StatusCode;
use url::Url;

use super::access::host_of;

const TIMEOUT: Duration = Duration::from_secs(15);

/// A host that a profile needs.
#[derive(Debug, Clone)]
pub struct RemoteHost {
    /// What comes from it, such as "terraform releases".
    pub purpose: String,
    /// An address on it that is cheap to request.
    pub url: Url,
}

/// Sends one request, with no credentials, and describes the host if it answers. A request for a
/// login or a missing page still shows that the host can be reached.
pub async fn probe(host: &RemoteHost) -> Result<String> {
    let name = format!("{}, for {}", host_of(&host.url), host.purpose);
    let client = super::http_client()?.redirect(reqwest::redirect::Policy::none());
    let request = client.timeout(TIMEOUT).build()?.get(host.url.clone());
    let response = request.send().await.map_err(|error| {
        let error = anyhow::Error::new(error.without_url());
        anyhow!("{name}, cannot be reached: {}", error.root_cause())
    })?;
    let status = response.status();
    ensure!(
        !status.is_server_error() && status != StatusCode::TOO_MANY_REQUESTS,
        "{name}, answered {status}"
    );
    Ok(name)
}
