//! A client for image registries, and the credentials that `docker login` stored.

use std::time::Duration;

use anyhow::Result;
use backon::ExponentialBuilder;
use bollard::auth::DockerCredentials;
use docker_credential::DockerCredential;
use oci_client::Client;
use oci_client::client::{ClientConfig, ClientProtocol};
use oci_client::manifest::ImageIndexEntry;
use oci_client::secrets::RegistryAuth;

use crate::axis::Platform;
use crate::host::{self, OrLog};
use crate::image::Reference;

/// A pull that fails for a temporary reason is tried again after half a second, and after two more.
pub const PULL_RETRIES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(500))
    .with_factor(4.0)
    .with_max_times(2);

/// One repository of a registry, reached from this machine and not through a daemon.
pub struct Repository {
    pub client: Client,
    pub image: oci_client::Reference,
    pub auth: RegistryAuth,
}

impl Repository {
    /// The repository of `source`. From a multi-platform image, the client selects `platform`.
    pub fn of(source: &Reference, platform: Platform) -> Result<Self> {
        host::ensure_default_tls_provider();
        let (host, path) = source.registry_and_path();
        let mut plain_http = Vec::new();
        if source.is_on_loopback() {
            plain_http.push(host.to_owned());
        }
        let client = Client::try_from(ClientConfig {
            protocol: ClientProtocol::HttpsExcept(plain_http),
            platform_resolver: Some(Box::new(move |index| manifest_for(platform, index))),
            connect_timeout: Some(Duration::from_secs(20)),
            read_timeout: Some(Duration::from_mins(1)),
            user_agent: concat!("tfrepro/", env!("CARGO_PKG_VERSION")),
            ..ClientConfig::default()
        })?;
        let login = credentials(source).unwrap_or_default();
        let auth = match (login.username.zip(login.password), login.identitytoken) {
            (Some((user, password)), _) => RegistryAuth::Basic(user, password),
            // Azure's registries issue these tokens, and accept one as the null user's password.
            (None, Some(token)) => {
                RegistryAuth::Basic("00000000-0000-0000-0000-000000000000".to_owned(), token)
            }
            (None, None) => RegistryAuth::Anonymous,
        };
        Ok(Self {
            client,
            image: oci_client::Reference::with_tag(host.into(), path, source.tag().into()),
            auth,
        })
    }

    /// The digest that the tag points at now.
    pub async fn tag_digest(&self) -> Result<String> {
        Ok(self.client.pull_manifest(&self.image, &self.auth).await?.1)
    }

    /// The digest of the selected platform's manifest in the image `digest`.
    pub async fn manifest_digest(&self, digest: &str) -> Result<String> {
        let image = self.image.clone_with_digest(digest.to_owned());
        Ok(self.client.pull_image_manifest(&image, &self.auth).await?.1)
    }
}

fn manifest_for(wanted: Platform, index: &[ImageIndexEntry]) -> Option<String> {
    let entry = index.iter().find(|entry| {
        entry.platform.as_ref().is_some_and(|platform| {
            format!("{}/{}", platform.os, platform.architecture) == wanted.to_string()
        })
    });
    Some(entry?.digest.clone())
}

/// What `docker login` stored for the registry of `reference`.
pub fn credentials(reference: &Reference) -> Option<DockerCredentials> {
    let server = match reference.registry_and_path().0 {
        "docker.io" => "https://index.docker.io/v1/",
        host => host,
    };
    let mut credentials = DockerCredentials {
        serveraddress: Some(server.to_owned()),
        ..DockerCredentials::default()
    };
    // A credential helper's error includes its output, which may be a password.
    let stored = docker_credential::get_credential(server).map_err(|_| server);
    match stored.or_log("Docker has no usable login for this registry")? {
        DockerCredential::IdentityToken(token) => credentials.identitytoken = Some(token),
        DockerCredential::UsernamePassword(user, password) => {
            credentials.username = Some(user);
            credentials.password = Some(password);
        }
    }
    Some(credentials)
}
