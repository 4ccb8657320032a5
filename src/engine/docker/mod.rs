//! The Docker engine, which also serves Podman's socket and remote daemons.

mod build;
mod container;
mod extract;
mod guard;
pub(super) mod pull;
mod push;
mod service;
mod volumes;

use std::path::PathBuf;
use std::sync::atomic::AtomicBool;

use anyhow::{Context, Result};
use async_trait::async_trait;
pub use service::ServiceMonitor;
use tokio_util::sync::CancellationToken;

use super::{Engine, EngineContext, EngineKind, Image, Pipe};
use crate::axis::Platform;
use crate::image::Recipe;
use crate::store::{Blob, Scratch};

/// On every container that tfrepro makes.
const LABEL: &str = "tfrepro.worker";
const DEFAULT_HOST: &str = "unix:///var/run/docker.sock";

pub struct Docker {
    client: bollard::Docker,
    /// The daemon's, unless it is reached over a network.
    socket: Option<PathBuf>,
    engine_context: EngineContext,
    description: String,
    platform: Platform,
    is_podman: bool,
    /// Whether the daemon is believed to see the store. The first mount that fails settles it.
    sees_store: AtomicBool,
    /// Locked while this process lives, so that a later run can tell whose containers are orphans.
    presence: Scratch,
}

impl Docker {
    pub async fn connect(engine_context: EngineContext) -> Result<Self> {
        let host = bollard::context::resolve_host(DEFAULT_HOST)
            .context("cannot read the Docker context")?;
        let named = std::env::var("DOCKER_HOST").is_ok_and(|named| named == host);
        let place = if named {
            &host
        } else {
            "the current Docker context"
        };
        let reach = async {
            let client = bollard::Docker::connect_with_host(&host)?;
            // Each has the daemon run three programs, so they are asked at once.
            anyhow::Ok(tokio::try_join!(
                client.version(),
                client.clone().negotiate_version()
            )?)
        };
        let (version, client) = tokio::time::timeout(std::time::Duration::from_secs(20), reach)
            .await
            .unwrap_or_else(|elapsed| Err(elapsed.into()))
            .with_context(|| {
                format!("no Docker engine answers at {place}; start one, or set DOCKER_HOST")
            })?;
        let is_podman = version
            .components
            .iter()
            .flatten()
            .any(|part| part.name.contains("Podman"));
        let product = version
            .platform
            .map(|platform| platform.name)
            .unwrap_or_default();
        // A virtual machine's shared folders are slow, and do not keep the store's modes.
        // A remote machine may have a store of its own at the same path.
        let socket = host.strip_prefix("unix://").map(PathBuf::from);
        let local = cfg!(target_os = "linux") && !product.contains("Desktop") && socket.is_some();
        Ok(Self {
            client,
            socket,
            presence: engine_context.store.scratch()?,
            engine_context,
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
        ["DOCKER_HOST", "DOCKER_CONTEXT"]
            .iter()
            .filter_map(std::env::var_os)
            .any(|value| !value.is_empty())
    }
}

#[async_trait]
impl Engine for Docker {
    fn kind(&self) -> EngineKind {
        EngineKind::Docker
    }

    fn docker(&self) -> Option<&Docker> {
        Some(self)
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
