//! Pulls base images, at the digest that matrix.lock pins.

use anyhow::{Context, Result, ensure};
use bollard::auth::DockerCredentials;
use bollard::query_parameters::CreateImageOptionsBuilder;
use docker_credential::DockerCredential;
use futures::TryStreamExt;

use super::Docker;
use crate::axis::Platform;
use crate::image::Reference;
use crate::matrix::LockMode;

/// A base that the daemon has.
pub struct Pulled {
    pub name: String,
    pub id: String,
    /// An image that was built on this machine has none.
    pub digest: Option<String>,
}

impl Docker {
    pub async fn pull(&self, reference: &Reference, platform: Platform) -> Result<Pulled> {
        let lock = &self.surroundings.lock;
        let key = format!("{reference} {platform}");
        let pinned =
            reference.digest().map(str::to_owned).map_or_else(|| lock.image(&key), |own| Ok(Some(own)))?;
        let name = pinned
            .as_ref()
            .map_or_else(|| reference.to_string(), |digest| format!("{}@{digest}", reference.repository()));
        let present = async || {
            let image = self.inspect(&name).await?;
            anyhow::Ok(image.filter(|image| image.architecture.as_deref() == Some(platform.arch())))
        };
        let mut image = present().await?.filter(|_| lock.mode() != LockMode::Refresh);
        if image.is_none() {
            ensure!(!self.surroundings.offline, "the engine lacks {name}, and --offline forbids pulling it");
            let _task = self.surroundings.events.task(format!("Pulling {reference}"));
            let options = CreateImageOptionsBuilder::new().from_image(&name).platform(&platform.to_string());
            let pull = self.client.create_image(Some(options.build()), None, credentials(reference));
            pull.try_for_each(async |_| Ok(())).await.with_context(|| format!("cannot pull {name}"))?;
            image = present().await?;
        }
        let image = image.with_context(|| format!("{name} has no build for {platform}"))?;
        let mut digests = image.repo_digests.iter().flatten().filter_map(|entry| entry.split_once('@'));
        let own = digests.rfind(|(repository, _)| repository.ends_with(reference.repository()));
        let digest = pinned.or_else(|| {
            own.map(|(_, digest)| digest.to_owned()).inspect(|digest| lock.pin_image(&key, digest))
        });
        Ok(Pulled { name, id: image.id.unwrap_or_default(), digest })
    }
}

/// What `docker login` stored for the registry of `reference`.
fn credentials(reference: &Reference) -> Option<DockerCredentials> {
    let first = reference.repository().split_once('/').map(|(first, _)| first);
    let host = first.filter(|first| first.contains(['.', ':']) || *first == "localhost");
    let server = host.filter(|host| *host != "docker.io").unwrap_or("https://index.docker.io/v1/");
    let base = DockerCredentials { serveraddress: Some(server.to_owned()), ..DockerCredentials::default() };
    Some(match docker_credential::get_credential(server).ok()? {
        DockerCredential::IdentityToken(token) => DockerCredentials { identitytoken: Some(token), ..base },
        DockerCredential::UsernamePassword(user, password) => {
            DockerCredentials { username: Some(user), password: Some(password), ..base }
        }
    })
}
