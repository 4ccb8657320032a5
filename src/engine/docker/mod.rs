//! The Docker engine, which also works with Podman's socket and with remote daemons.

mod agent;
mod build;
mod compile;
mod container;
mod guard;
mod prune;
mod pull;
#[cfg(feature = "kubernetes")]
mod push;
mod service;
mod volumes;

use std::io::ErrorKind;
use std::num::NonZero;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use async_trait::async_trait;
use bollard::models::{SystemInfo, SystemVersion};
pub use compile::BuildResult;
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;

use super::{Engine, EngineContext, EngineKind, Image, Pipe, RunningService, ServiceSpec, Worker};
use crate::axis::Platform;
use crate::host::{self, OrLog};
use crate::image::Recipe;
use crate::store::{Blob, Scratch};

/// Every container that tfrepro makes has this label.
const LABEL: &str = "tfrepro.worker";
/// Every image that tfrepro builds has this prefix. Its host keeps a builder from asking a registry.
const IMAGE_PREFIX: &str = "localhost/tfrepro/";
const DEFAULT_HOST: &str = "unix:///var/run/docker.sock";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// The newest major version of Docker that is known to have the legacy builder.
const LAST_WITH_LEGACY_BUILDER: u32 = 29;

/// A connection to a Docker or Podman daemon.
pub struct Docker {
    client: bollard::Docker,
    /// The daemon's Unix socket, unless it is reached over a network.
    socket: Option<PathBuf>,
    engine_context: EngineContext,
    description: String,
    platform: Platform,
    is_podman: bool,
    has_legacy_builder: bool,
    /// Whether the daemon runs on this machine's kernel, and not in a virtual or remote machine.
    is_local: bool,
    /// Whether workers mount the store. It is cleared when the daemon refuses that mount.
    mounts_store: AtomicBool,
    /// A folder that is locked while this process lives. A later run uses it to find orphans.
    presence: Scratch,
    agent_builds: agent::CompileResults,
    info: OnceCell<SystemInfo>,
}

impl Docker {
    /// Connects to the daemon that `DOCKER_HOST` or the current Docker context names.
    pub async fn connect(engine_context: EngineContext) -> Result<Self> {
        let host = bollard::context::resolve_host(DEFAULT_HOST)
            .context("cannot read the Docker context")?;
        let place = if std::env::var("DOCKER_HOST").is_ok_and(|named| named == host) {
            &host
        } else {
            "the current Docker context"
        };
        let socket = host.strip_prefix("unix://").map(PathBuf::from);
        let (version, client) = handshake(&host)
            .await
            .map_err(|error| explain_failure(error, socket.as_deref(), place))?;
        let mut components = version.components.iter().flatten();
        let is_podman = components.any(|component| component.name.contains("Podman"));
        let product = if is_podman { "Podman" } else { "Docker" };
        let number = version.version.unwrap_or_default();
        let major = number
            .split('.')
            .next()
            .and_then(|major| major.parse().ok());
        let is_desktop = version
            .platform
            .is_some_and(|platform| platform.name.contains("Desktop"));
        let is_local = cfg!(target_os = "linux") && socket.is_some() && !is_desktop;
        Ok(Self {
            client,
            socket,
            presence: engine_context.store.scratch()?,
            engine_context,
            description: format!("{product} {number} at {place}"),
            platform: if version.arch.as_deref() == Some("arm64") {
                Platform::Arm64
            } else {
                Platform::Amd64
            },
            is_podman,
            has_legacy_builder: major <= Some(LAST_WITH_LEGACY_BUILDER),
            is_local,
            // A virtual machine's shared folders are slow and lose the store's file modes, and a
            // remote machine may have another store at the same path. SELinux forbids a container
            // to run files from a home folder.
            mounts_store: AtomicBool::new(is_local && !selinux_is_enforcing()),
            agent_builds: agent::CompileResults::default(),
            info: OnceCell::new(),
        })
    }

    /// Whether the user's environment says which daemon to use.
    pub(super) fn is_named() -> bool {
        ["DOCKER_HOST", "DOCKER_CONTEXT"]
            .iter()
            .filter_map(std::env::var_os)
            .any(|value| !value.is_empty())
    }

    /// The daemon's description of itself. It is slow to get, so most runs never ask.
    async fn info(&self) -> Result<&SystemInfo> {
        let info = self.info.get_or_try_init(|| self.client.info()).await;
        info.context("the Docker engine does not answer")
    }

    /// The security options for a container that the agent does not run in.
    async fn security_options(&self) -> Result<Vec<String>> {
        // Under the snap's AppArmor profile, no program starts with `no-new-privileges`.
        let root = self.info().await?.docker_root_dir.as_deref();
        if root.is_some_and(|root| root.starts_with("/var/snap/")) {
            return Ok(Vec::new());
        }
        Ok(vec!["no-new-privileges".to_owned()])
    }
}

async fn handshake(host: &str) -> Result<(SystemVersion, bollard::Docker)> {
    if !host.starts_with("unix://") {
        host::ensure_default_tls_provider();
    }
    let client = bollard::Docker::connect_with_host(host)?;
    // The daemon runs three programs for each of these requests, so they are sent together.
    let both = async { tokio::try_join!(client.version(), client.clone().negotiate_version()) };
    Ok(tokio::time::timeout(CONNECT_TIMEOUT, both).await??)
}

/// Gives the cause of a failed connection, and its remedy.
fn explain_failure(error: anyhow::Error, socket: Option<&Path>, place: &str) -> anyhow::Error {
    if let Some(socket) = socket
        && UnixStream::connect(socket)
            .is_err_and(|error| error.kind() == ErrorKind::PermissionDenied)
    {
        return anyhow!(
            "you lack permission to use the Docker socket {}; run `sudo usermod -aG docker $USER` \
             and log in again, or set DOCKER_HOST to a rootless daemon",
            socket.display()
        );
    }
    error.context(format!(
        "no Docker engine answers at {place}; start one, or set DOCKER_HOST"
    ))
}

fn selinux_is_enforcing() -> bool {
    std::fs::read("/sys/fs/selinux/enforce").is_ok_and(|mode| mode.starts_with(b"1"))
}

#[async_trait]
impl Engine for Docker {
    fn kind(&self) -> EngineKind {
        EngineKind::Docker
    }

    fn context(&self) -> &EngineContext {
        &self.engine_context
    }

    fn describe(&self) -> String {
        self.description.clone()
    }

    fn platform(&self) -> Platform {
        self.platform
    }

    async fn processors(&self) -> Option<NonZero<usize>> {
        if self.is_local {
            return None;
        }
        let info = self
            .info()
            .await
            .or_log("cannot count the daemon's processors")?;
        NonZero::new(info.ncpu?.try_into().ok()?)
    }

    async fn image(&self, recipe: &Recipe) -> Result<Image> {
        self.build(recipe).await
    }

    async fn start(&self, image: &Image, _: &[Blob], _: &CancellationToken) -> Result<Pipe> {
        let started = self.start_worker(image).await;
        started.context("cannot start a worker container")
    }

    fn runs_services(&self) -> bool {
        true
    }

    async fn start_service(
        &self,
        worker: &Worker,
        spec: &ServiceSpec,
    ) -> Result<Arc<dyn RunningService>> {
        let worker = worker.container().context("the worker has no container")?;
        Ok(Arc::new(self.start_service_container(worker, spec).await?))
    }

    async fn close(&self) {
        self.sweep().await;
    }
}
