//! Pulls base images, at the digest that matrix.lock pins.
//!
//! A tag that the daemon already has is the user's, and is never repointed. Apart from the first
//! pull of a tag for the daemon's own processor, every pull is by digest.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use backon::Retryable;
use bollard::errors::Error as DaemonError;
use bollard::models::ImageInspect;
use bollard::query_parameters::CreateImageOptionsBuilder;
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};

use super::Docker;
use crate::axis::Platform;
use crate::engine::registry::{PULL_RETRIES, Repository, credentials};
use crate::host::OrLog;
use crate::image::Reference;
use crate::matrix::LockMode;
use crate::text::regex;

/// How long a registry has to confirm that it is the origin of a local image.
const CONFIRM_TIMEOUT: Duration = Duration::from_secs(15);

/// A base image that the daemon has.
pub struct Pulled {
    /// The name for a Dockerfile's `FROM`.
    pub name: String,
    pub id: String,
    /// Its digest in the registry. An image that was built on this machine has none.
    pub digest: Option<String>,
}

/// What a tag resolved to in an earlier run. It holds until the user changes their own tag.
#[derive(Serialize, Deserialize)]
struct ResolvedTag {
    /// The id of the image that had the tag in the daemon, if any did.
    local_id: Option<String>,
    digest: Option<String>,
}

impl Docker {
    pub(super) async fn pull(&self, reference: &Reference, platform: Platform) -> Result<Pulled> {
        let lock = &self.engine_context.lock;
        let source = reference.to_pull(platform, lock)?;
        let digest = match source.digest() {
            Some(pinned) => Some(pinned.to_owned()),
            None => self.resolve_tag(&source, platform).await?,
        };
        let name = match &digest {
            Some(digest) => self.pull_digest(&source, digest, platform).await?,
            None => source.to_string(),
        };
        let image = self.inspect(&name).await?;
        let image = image
            .filter(|image| is_for(image, platform))
            .with_context(|| format!("{source} has no build for {platform}"))?;
        if let (None, Some(digest)) = (source.digest(), &digest) {
            reference.pin(platform, lock, digest);
        }
        Ok(Pulled {
            name,
            id: image.id.unwrap_or_default(),
            digest,
        })
    }

    /// The digest to use for the tag `source`, or `None` for an image that was built locally.
    async fn resolve_tag(&self, source: &Reference, platform: Platform) -> Result<Option<String>> {
        let (name, store) = (source.to_string(), &self.engine_context.store);
        let key = format!("Docker tag {name} {platform}");
        let refresh = self.engine_context.lock.mode() == LockMode::Refresh;
        let mut local = self.inspect(&name).await?;
        if !refresh
            && let Some((earlier, _)) = store.recall::<ResolvedTag>(&key)
            && earlier.local_id.as_ref() == local.as_ref().and_then(|image| image.id.as_ref())
        {
            return Ok(earlier.digest);
        }
        let digest = match &local {
            None if platform == self.platform => {
                self.fetch(source, platform).await?;
                local = self.inspect(&name).await?;
                local.as_ref().and_then(|image| repo_digest(image, source))
            }
            Some(image) if is_for(image, platform) => match self.origin(image, source).await {
                Origin::Registry(digest) if !refresh => Some(digest),
                Origin::Local => None,
                // Nothing is pinned or remembered, so the next run asks again.
                Origin::Unknown if !refresh => return Ok(None),
                _ => Some(self.latest_digest(source, platform).await?),
            },
            _ => Some(self.latest_digest(source, platform).await?),
        };
        tracing::debug!(name, digest, "resolved an image's tag");
        let local_id = local.and_then(|image| image.id);
        let resolved = ResolvedTag { local_id, digest };
        store.remember(&key, &resolved)?;
        Ok(resolved.digest)
    }

    /// Whether `image` was pulled from the repository of `source`, or built on this machine.
    async fn origin(&self, image: &ImageInspect, source: &Reference) -> Origin {
        let Some(digest) = repo_digest(image, source) else {
            return Origin::Local;
        };
        // The containerd image store uses an image's digest as its id, and lists that digest for
        // local builds too. There, only the registry can say whether it has the image.
        if image.id.as_ref() != Some(&digest) {
            return Origin::Registry(digest);
        }
        if self.engine_context.offline {
            return Origin::Unknown;
        }
        let name = source.at(&digest).to_string();
        let ask = self
            .client
            .inspect_registry_image(&name, credentials(source));
        let answer = tokio::time::timeout(CONFIRM_TIMEOUT, ask).await;
        match answer.or_log("a registry does not answer") {
            Some(Ok(_)) => Origin::Registry(digest),
            Some(Err(error)) if is_refusal(&error) => Origin::Local,
            _ => Origin::Unknown,
        }
    }

    /// The digest that the tag `source` points at in its registry.
    async fn latest_digest(&self, source: &Reference, platform: Platform) -> Result<String> {
        self.ensure_online(source)?;
        let ask = async {
            // The daemon knows the user's mirrors and certificates, but Podman lacks this request.
            if self.is_podman {
                return Repository::of(source, platform)?.tag_digest().await;
            }
            let name = source.to_string();
            let ask = || {
                self.client
                    .inspect_registry_image(&name, credentials(source))
            };
            let found = ask.retry(PULL_RETRIES).when(is_temporary).await?;
            found
                .descriptor
                .digest
                .context("the registry gave no digest")
        };
        ask.await.with_context(|| format!("cannot pull {source}"))
    }

    /// Makes sure that the daemon has the image `digest` for `platform`, and returns its name.
    async fn pull_digest(
        &self,
        source: &Reference,
        digest: &str,
        platform: Platform,
    ) -> Result<String> {
        let mut wanted = source.at(digest);
        let mut local = self.inspect(&wanted.to_string()).await?;
        // A daemon takes the digest of a multi-platform image to mean its own processor's build,
        // or whichever it pulled first. Any other build is named by the digest of its manifest.
        if platform != self.platform || local.as_ref().is_some_and(|image| !is_for(image, platform))
        {
            wanted = source.at(&self.manifest_digest(source, digest, platform).await?);
            local = self.inspect(&wanted.to_string()).await?;
        }
        if local.is_none() {
            self.fetch(&wanted, platform).await?;
        }
        Ok(wanted.to_string())
    }

    /// No daemon reports this before a pull, so the registry is asked directly. It never changes.
    async fn manifest_digest(
        &self,
        source: &Reference,
        digest: &str,
        platform: Platform,
    ) -> Result<String> {
        let ask = async {
            self.ensure_online(source)?;
            let manifest = Repository::of(source, platform)?
                .manifest_digest(digest)
                .await;
            manifest.with_context(|| format!("cannot find a build of {source} for {platform}"))
        };
        let key = format!("manifest of {digest} for {platform}");
        self.engine_context
            .store
            .cached(&key, Duration::MAX, ask)
            .await
    }

    async fn fetch(&self, source: &Reference, platform: Platform) -> Result<()> {
        self.ensure_online(source)?;
        let name = source.to_string();
        let _task = self.engine_context.events.task(format!("Pulling {name}"));
        let pull = || {
            let options = CreateImageOptionsBuilder::new()
                .from_image(&name)
                .platform(&platform.to_string());
            self.client
                .create_image(Some(options.build()), None, credentials(source))
                .try_for_each(|_| std::future::ready(Ok(())))
        };
        pull.retry(PULL_RETRIES)
            .when(is_temporary)
            .notify(|error, _| tracing::debug!(name, "trying a pull again: {error}"))
            .await
            .with_context(|| format!("cannot pull {name}"))?;
        self.note_pulled(&name)
    }

    fn ensure_online(&self, source: &Reference) -> Result<()> {
        ensure!(
            !self.engine_context.offline,
            "the engine lacks {source}, and --offline forbids pulling it"
        );
        Ok(())
    }
}

/// Where an image in the daemon came from.
enum Origin {
    /// It was pulled, and has this digest in the registry.
    Registry(String),
    /// It was built or loaded on this machine.
    Local,
    /// The registry could not be asked.
    Unknown,
}

fn is_for(image: &ImageInspect, platform: Platform) -> bool {
    image.architecture.as_deref() == Some(platform.arch())
}

/// The digest that the daemon lists for `image` in the repository of `source`.
fn repo_digest(image: &ImageInspect, source: &Reference) -> Option<String> {
    let names = image.repo_digests.iter().flatten();
    let found = names
        .filter_map(|name| name.parse::<Reference>().ok())
        .rfind(|name| name.registry_and_path() == source.registry_and_path());
    found?.digest().map(str::to_owned)
}

/// Whether a registry has said that it lacks an image, or will not give it to this user. The
/// daemon passes many of those answers on as a status 500, so the text is read too.
fn is_refusal(error: &DaemonError) -> bool {
    let refusal =
        regex!(r"(?i)not found|(manifest|name) unknown|denied|unauthorized|no basic auth|no match");
    match error {
        DaemonError::DockerResponseServerError {
            status_code: 401 | 403 | 404,
            ..
        } => true,
        DaemonError::DockerResponseServerError { message, .. }
        | DaemonError::DockerStreamError { error: message } => refusal.is_match(message),
        _ => false,
    }
}

/// Docker Hub's rate limit lasts for hours, so it is not worth another try either.
fn is_temporary(error: &DaemonError) -> bool {
    !is_refusal(error) && !format!("{error:?}").contains("toomanyrequests")
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case(404, "manifest for a:1 not found: manifest unknown", false)]
    #[case(500, "pull access denied for a, repository does not exist", false)]
    #[case(500, "toomanyrequests: You have reached your pull rate limit", false)]
    #[case(500, "no matching manifest for linux/arm64/v8", false)]
    #[case(500, "received unexpected HTTP status: 503 Service Unavailable", true)]
    #[case(500, "read tcp: connection reset by peer", true)]
    #[case(500, "x509: certificate signed by unknown authority", true)]
    fn only_temporary_failures_are_tried_again(
        #[case] status_code: u16,
        #[case] message: String,
        #[case] again: bool,
    ) {
        let error = DaemonError::DockerResponseServerError {
            status_code,
            message,
        };
        assert_eq!(is_temporary(&error), again);
    }
}
