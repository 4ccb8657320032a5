//! The Docker engine, which also serves Podman's socket and remote daemons.

mod build;
mod container;
mod extract;
pub(super) mod pull;
mod push;

use std::sync::atomic::AtomicBool;

use anyhow::{Context, Result};
use async_trait::async_trait;
use tokio_util::sync::CancellationToken;

use super::{Engine, EngineKind, Image, Pipe, Surroundings};
use crate::axis::Platform;
use crate::image::Recipe;
use crate::store::{Blob, Scratch};

/// On every container that tfrepro makes.
const LABEL: &str = "tfrepro.worker";

pub struct Docker {
    client: bollard::Docker,
    surroundings: Surroundings,
    description: String,
    platform: Platform,
    is_podman: bool,
    /// Whether the daemon is believed to see the store. The first mount that fails settles it.
    sees_store: AtomicBool,
    /// Locked while this process lives, so that a later run can tell whose containers are orphans.
    presence: Scratch,
}

impl Docker {
    pub async fn connect(surroundings: Surroundings) -> Result<Self> {
        let host = std::env::var("DOCKER_HOST").ok().filter(|host| !host.is_empty());
        let place = host.clone().unwrap_or_else(|| "the current Docker context".to_owned());
        let reach = async {
            let client = match &host {
                Some(host) => bollard::Docker::connect_with_host(host)?,
                None => bollard::Docker::connect_with_current_context()?,
            };
            let client = client.negotiate_version().await?;
            anyhow::Ok((client.version().await?, client))
        };
        let (version, client) = tokio::time::timeout(std::time::Duration::from_secs(20), reach)
            .await
            .unwrap_or_else(|elapsed| Err(elapsed.into()))
            .with_context(|| format!("no Docker engine answers at {place}; start one, or set DOCKER_HOST"))?;
        let is_podman = version.components.iter().flatten().any(|part| part.name.contains("Podman"));
        let product = version.platform.map(|platform| platform.name).unwrap_or_default();
        // A virtual machine's shared folders are slow, and do not keep the store's modes.
        // A remote machine may have a store of its own at the same path.
        let remote = host.as_ref().is_some_and(|host| !host.starts_with("unix://"));
        let local = cfg!(target_os = "linux") && !product.contains("Desktop") && !remote;
        Ok(Self {
            client,
            presence: surroundings.store.scratch()?,
            surroundings,
            description: format!(
                "{} {} at {place}",
                if is_podman { "Podman" } else { "Docker" },
                version.version.unwrap_or_default()
            ),
            platform: if version.arch.as_deref() == Some("arm64") {
                Platform::Arm64
            } else {
                Platform::Amd64
            },
            is_podman,
            sees_store: AtomicBool::new(local),
        })
    }

    /// Whether the person's variables say which daemon to use.
    pub(super) fn is_named() -> bool {
        ["DOCKER_HOST", "DOCKER_CONTEXT"].iter().filter_map(std::env::var_os).any(|value| !value.is_empty())
    }

    pub fn client(&self) -> &bollard::Docker {
        &self.client
    }
}

#[async_trait]
impl Engine for Docker {
    fn kind(&self) -> EngineKind {
        EngineKind::Docker
    }

    fn describe(&self) -> String {
        self.description.clone()
    }

    fn platform(&self) -> Platform {
        self.platform
    }

    async fn image(&self, recipe: &Recipe) -> Result<Image> {
        self.build(recipe).await
    }

    async fn start(&self, image: &Image, _: &[Blob], _: &CancellationToken) -> Result<Pipe> {
        self.start_worker(image).await
    }

    async fn close(&self) {
        self.sweep().await;
    }
}
