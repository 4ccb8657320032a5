//! Provides the agent's executable, compiling it in a container if this build does not embed it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use bollard::query_parameters::DownloadFromContainerOptionsBuilder;
use futures::TryStreamExt;
use tokio::sync::OnceCell;
use tokio_util::io::{StreamReader, SyncIoBridge};

use super::Docker;
use crate::axis::Platform;
use crate::engine::agent;
use crate::image::{Base, Recipe};
use crate::store::{Blob, Fetched};

const COMPILER_IMAGE: &str = concat!("rust:", env!("CARGO_PKG_RUST_VERSION"), "-alpine");
const DOCKERFILE: &str = "ARG BASE\nFROM ${BASE}\nCOPY . /src\n\
    RUN cd /src && rustc main.rs --edition=2024 $(cat flags) -o /agent\n";

/// Whether the agent compiled for each platform. After a failure, other cells do not try again.
#[derive(Default)]
pub(super) struct CompileResults {
    amd64: OnceCell<Result<(), String>>,
    arm64: OnceCell<Result<(), String>>,
}

impl Docker {
    /// The agent for `platform`.
    pub(super) async fn agent(&self, platform: Platform) -> Result<Blob> {
        if let Some(agent) = agent::embedded(platform) {
            return self.engine_context.store.put(agent);
        }
        let first_try = match platform {
            Platform::Amd64 => &self.agent_builds.amd64,
            Platform::Arm64 => &self.agent_builds.arm64,
        };
        let compile = async || match self.compiled_agent(platform).await {
            Ok(_) => Ok(()),
            Err(error) => Err(format!("{error:#}")),
        };
        if let Err(reason) = first_try.get_or_init(compile).await {
            return Err(anyhow!("{reason}"));
        }
        // The store is asked each time, so that it replaces a copy that has been damaged since.
        self.compiled_agent(platform).await
    }

    async fn compiled_agent(&self, platform: Platform) -> Result<Blob> {
        let base = Base::Pulled(COMPILER_IMAGE.parse().map_err(anyhow::Error::msg)?);
        let mut recipe = Recipe::new("agent", DOCKERFILE, base, platform);
        recipe.needs_network = false;
        for (name, text) in agent::SOURCES {
            recipe
                .literals
                .insert((*name).to_owned(), text.as_bytes().into());
        }
        let compile = async |folder: PathBuf| {
            let target = folder.join("agent");
            self.extract(&recipe, "/agent", &target).await?;
            Ok(Fetched::built(target))
        };
        let key = format!("agent {}", recipe.digest(COMPILER_IMAGE));
        let package = self.engine_context.store.package(&key, compile).await;
        let package =
            package.with_context(|| format!("cannot compile the agent for {platform}"))?;
        Ok(package.main)
    }

    /// Builds `recipe`, copies its file `inside` to `target`, and removes the image.
    async fn extract(&self, recipe: &Recipe, inside: &str, target: &Path) -> Result<()> {
        let image = self.build(recipe).await?;
        let container = self.create_for_reading(&image).await?;
        let copied = self.copy_out(&container.name, inside, target).await;
        self.discard(container).await;
        self.remove_image(&image.name).await;
        copied
    }

    /// Copies one regular file out of a container, which need not be on this machine.
    pub(super) async fn copy_out(
        &self,
        container: &str,
        inside: &str,
        target: &Path,
    ) -> Result<()> {
        let options = DownloadFromContainerOptionsBuilder::new()
            .path(inside)
            .build();
        let archive = self
            .client
            .download_from_container(container, Some(options));
        let archive = SyncIoBridge::new(StreamReader::new(Box::pin(
            archive.map_err(std::io::Error::other),
        )));
        let target = target.to_owned();
        tokio::task::spawn_blocking(move || {
            let mut archive = tar::Archive::new(archive);
            let mut entry = archive
                .entries()?
                .next()
                .context("the build wrote no file")??;
            anyhow::ensure!(
                entry.header().entry_type().is_file(),
                "the build wrote no regular file"
            );
            Ok(std::io::copy(&mut entry, &mut std::fs::File::create(target)?).map(drop)?)
        })
        .await?
    }
}
