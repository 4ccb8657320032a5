//! Builds recipes. An image is tagged by its contents, so an unchanged one is never built again.

use std::collections::VecDeque;

use anyhow::{Context, Result, anyhow};
use bollard::models::{BuildInfo, BuildInfoAux, ImageInspect};
use bollard::query_parameters::{
    BuildImageOptionsBuilder, BuilderVersion, InspectImageOptions, RemoveImageOptions,
};
use futures::StreamExt;
use itertools::Itertools;
use tokio_util::io::{ReaderStream, SyncIoBridge};

use super::{Docker, IMAGE_PREFIX};
use crate::engine::Image;
use crate::host::OrLog;
use crate::image::{Base, Recipe, parse_env};
use crate::store::ensure_intact;

/// How much of a failed build's output is shown.
const LAST_LINES: usize = 12;

impl Docker {
    pub(super) async fn build(&self, recipe: &Recipe) -> Result<Image> {
        // `base` is the name for the Dockerfile, and `identity` changes with the base's contents.
        let (base, identity, base_digest) = match &recipe.base {
            Base::Unmanaged => (None, String::new(), None),
            Base::Built(base) => {
                let base = Box::pin(self.build(base)).await?;
                (Some(base.name.clone()), base.name, base.base_digest)
            }
            Base::Pulled(reference) => {
                let pulled = self.pull(reference, recipe.platform).await?;
                (Some(pulled.name), pulled.id, pulled.digest)
            }
        };
        let name = format!(
            "{IMAGE_PREFIX}{}:{}",
            recipe.name,
            recipe.digest(&identity).short(16)
        );
        let mut found = self.inspect(&name).await?;
        if found.is_none() {
            let _only_builder = self.engine_context.store.exclusive(&name).await?;
            if self.inspect(&name).await?.is_none() {
                let built = self.run_build(recipe, &name, base).await;
                built.with_context(|| format!("cannot build the image {}", recipe.name))?;
                if let Err(damage) = ensure_intact(recipe.context.values()) {
                    self.remove_image(&name).await;
                    return Err(damage);
                }
            }
            found = self.inspect(&name).await?;
        }
        let env = found
            .with_context(|| format!("the engine did not keep {name}"))?
            .config
            .and_then(|config| config.env);
        let env = parse_env(&env.unwrap_or_default());
        Ok(Image {
            name,
            platform: recipe.platform,
            env,
            base_digest,
        })
    }

    pub(super) async fn inspect(&self, name: &str) -> Result<Option<ImageInspect>> {
        match self
            .client
            .inspect_image(name, None::<InspectImageOptions>)
            .await
        {
            Err(bollard::errors::Error::DockerResponseServerError {
                status_code: 404, ..
            }) => Ok(None),
            found => Ok(Some(found.context("the Docker engine does not answer")?)),
        }
    }

    /// Removes an image unless a container uses it, and says whether it did.
    pub(super) async fn remove_image(&self, name: &str) -> bool {
        let removed = self
            .client
            .remove_image(name, None::<RemoveImageOptions>, None);
        removed.await.or_log("cannot remove an image").is_some()
    }

    /// The legacy builder starts faster, but for another processor it fails on the containerd image
    /// store, and on the older stores it repoints the tag that a `FROM` names.
    fn needs_buildkit(&self, recipe: &Recipe) -> bool {
        !self.is_podman && (recipe.platform != self.platform || !self.has_legacy_builder)
    }

    async fn run_build(&self, recipe: &Recipe, name: &str, base: Option<String>) -> Result<()> {
        let _task = self
            .engine_context
            .events
            .task(format!("Building the image {}", recipe.name));
        let arguments = base
            .map(|base| ("BASE".to_owned(), base))
            .into_iter()
            .collect();
        let mut options = BuildImageOptionsBuilder::new()
            .t(name)
            .rm(true)
            .forcerm(true)
            .buildargs(&arguments);
        if recipe.platform != self.platform {
            options = options.platform(&recipe.platform.to_string());
        }
        let buildkit = self.needs_buildkit(recipe);
        if buildkit {
            let session = format!("tfrepro-{:016x}", rand::random::<u64>());
            options = options
                .version(BuilderVersion::BuilderBuildKit)
                .session(&session);
        }
        tracing::debug!(name, buildkit, "building an image");
        if self.engine_context.offline || !recipe.needs_network {
            options = options.networkmode("none");
        }
        let (reader, writer) = tokio::io::duplex(1 << 18);
        let (context, writer) = (recipe.clone(), SyncIoBridge::new(writer));
        tokio::task::spawn_blocking(move || context.write_context(writer));
        let body = bollard::body_try_stream(ReaderStream::with_capacity(reader, 1 << 18));
        let mut progress = self.client.build_image(options.build(), None, Some(body));
        let mut lines = VecDeque::new();
        while let Some(message) = progress.next().await {
            let reason = match message {
                Ok(message) => {
                    let output = console::strip_ansi_codes(&output_of(message)).into_owned();
                    lines.extend(
                        output
                            .lines()
                            .filter(|line| !line.is_empty())
                            .map(str::to_owned),
                    );
                    lines.drain(..lines.len().saturating_sub(LAST_LINES));
                    continue;
                }
                Err(bollard::errors::Error::DockerStreamError { error }) => error,
                Err(error) => error.to_string(),
            };
            return Err(anyhow!("{reason}\n{}", lines.iter().join("\n")));
        }
        Ok(())
    }
}

/// What the build's commands printed, from a message of either builder.
fn output_of(message: BuildInfo) -> String {
    match message.aux {
        Some(BuildInfoAux::BuildKit(status)) => {
            let logs = status.logs.iter();
            logs.map(|log| String::from_utf8_lossy(&log.msg)).join("")
        }
        _ => message.stream.unwrap_or_default(),
    }
}
