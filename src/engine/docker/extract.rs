//! Builds executables in containers: the agent, where the embedded one does not fit, and commits.

mod compile;

use std::path::Path;

use anyhow::{Context, Result};
use bollard::query_parameters::DownloadFromContainerOptionsBuilder;
use futures::TryStreamExt;
use tokio_util::io::{StreamReader, SyncIoBridge};

use super::Docker;
use crate::axis::Platform;
use crate::engine::agent;
use crate::image::{Base, Recipe};
use crate::store::{Blob, Fetched};

const COMPILER_IMAGE: &str = concat!("rust:", env!("CARGO_PKG_RUST_VERSION"), "-alpine");

impl Docker {
    /// The agent for `platform`.
    pub(super) async fn agent(&self, platform: Platform) -> Result<Blob> {
        let store = &self.engine_context.store;
        if let Some(agent) = agent::embedded(platform) {
            return store.put(agent);
        }
        let dockerfile = "ARG BASE\nFROM ${BASE}\nCOPY . /src\n\
                          RUN cd /src && rustc main.rs --edition=2024 $(cat flags) -o /agent\n";
        let base = Base::Pulled(COMPILER_IMAGE.parse().map_err(anyhow::Error::msg)?);
        let mut recipe = Recipe::new("agent", dockerfile, base, platform);
        for (name, text) in agent::SOURCES {
            recipe
                .context
                .insert((*name).to_owned(), store.put(text.as_bytes())?);
        }
        let compile = async |folder: std::path::PathBuf| {
            self.extract(&recipe, "/agent", &folder.join("agent"))
                .await?;
            Ok(Fetched::built(folder.join("agent")))
        };
        let built = store
            .package(&format!("agent {}", recipe.digest(COMPILER_IMAGE)), compile)
            .await;
        Ok(built
            .with_context(|| format!("cannot compile the agent for {platform}"))?
            .main)
    }

    /// Builds `recipe`, copies its file `inside` to `target`, and removes the image.
    pub async fn extract(&self, recipe: &Recipe, inside: &str, target: &Path) -> Result<()> {
        let image = self.build(recipe).await?;
        let sample = self.create_sample(&image).await?;
        let copied = self.copy_out(&sample.name, inside, target).await;
        self.discard(sample).await;
        self.remove_image(&image.name).await;
        copied
    }

    /// Copies one regular file out of a container, which need not be on this machine.
    async fn copy_out(&self, container: &str, inside: &str, target: &Path) -> Result<()> {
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
