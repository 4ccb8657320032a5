//! Pulls base images, at the digest that matrix.lock pins.

use anyhow::{Context, Result, ensure};
use bollard::auth::DockerCredentials;
use bollard::models::ImageInspect;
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
        let lock = &self.engine_context.lock;
        let source = reference.to_pull(platform, lock)?;
        let name = source.to_string();
        let present = async || {
            let image = self.inspect(&name).await?;
            anyhow::Ok(image.filter(|image| image.architecture.as_deref() == Some(platform.arch())))
        };
        // No registry has a newer copy of an image that was built here.
        let built_here =
            |image: &ImageInspect| image.repo_digests.iter().flatten().next().is_none();
        let mut image = present()
            .await?
            .filter(|image| lock.mode() != LockMode::Refresh || built_here(image));
        if image.is_none() {
            ensure!(
                !self.engine_context.offline,
                "the engine lacks {name}, and --offline forbids pulling it"
            );
            let _task = self
                .engine_context
                .events
                .task(format!("Pulling {reference}"));
            let options = CreateImageOptionsBuilder::new()
                .from_image(&name)
                .platform(&platform.to_string());
            let pull = self
                .client
                .create_image(Some(options.build()), None, credentials(&source));
            pull.try_for_each(async |_| Ok(()))
                .await
                .with_context(|| format!("cannot pull {name}"))?;
            image = present().await?;
        }
        let image = image.with_context(|| format!("{name} has no build for {platform}"))?;
        let mut digests = image
            .repo_digests
            .iter()
            .flatten()
            .filter_map(|entry| entry.split_once('@'));
        let same = |name: &str| {
            name.parse::<Reference>()
                .is_ok_and(|own| own.registry_and_path() == source.registry_and_path())
        };
        let digest = source.digest().or_else(|| {
            let (_, pulled) = digests.rfind(|(repository, _)| same(repository))?;
            reference.pin(platform, lock, pulled);
            Some(pulled)
        });
        let digest = digest.map(str::to_owned);
        Ok(Pulled {
            name,
            id: image.id.unwrap_or_default(),
            digest,
        })
    }
}

/// What `docker login` stored for the registry of `reference`.
pub(in crate::engine) fn credentials(reference: &Reference) -> Option<DockerCredentials> {
    let server = match reference.registry_and_path().0 {
        "docker.io" => "https://index.docker.io/v1/",
        host => host,
    };
    let base = DockerCredentials {
        serveraddress: Some(server.to_owned()),
        ..DockerCredentials::default()
    };
    Some(match docker_credential::get_credential(server).ok()? {
        DockerCredential::IdentityToken(token) => DockerCredentials {
            identitytoken: Some(token),
            ..base
        },
        DockerCredential::UsernamePassword(user, password) => DockerCredentials {
            username: Some(user),
            password: Some(password),
            ..base
        },
    })
}
