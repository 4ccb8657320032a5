//! Engines: Docker, the embedded sandbox and Kubernetes.
//!
//! An engine builds images and starts workers. A worker is an isolated root filesystem in which
//! tfrepro's agent is the first process. The host talks to the agent through a pipe, and that
//! side, [`Worker`], is the same for every engine.

mod agent;
mod docker;
#[cfg(target_os = "linux")]
mod embedded;
#[cfg(feature = "kubernetes")]
mod kubernetes;
mod link;
mod pool;
#[path = "../../agent/protocol.rs"]
pub mod protocol;
mod registry;
mod select;
mod service;
#[path = "../../agent/wire.rs"]
pub mod wire;
mod worker;

use std::num::NonZero;
use std::pin::Pin;
use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
pub use docker::{BuildResult, Docker};
use futures::future::BoxFuture;
pub use link::{Connection, Link, LinkEvent, LinkHandle};
pub use pool::{Pool, WorkerLease};
pub use select::{EngineKind, EngineOptions, KubernetesOptions, connect};
pub use service::{RunningService, ServiceSpec};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::sync::CancellationToken;
pub use worker::{Finished, Process, ProcessEvent, Worker};

use crate::axis::Platform;
use crate::event::Events;
use crate::image::Recipe;
use crate::matrix::{Limits, Lock};
use crate::store::{Blob, Store};

const HOSTNAME: &str = "tfrepro";
/// The files that configure name lookup, for workers whose runtime does not write them.
const NAME_FILES: [(&str, &str); 2] = [
    (
        "/etc/resolv.conf",
        "nameserver 127.0.0.1\noptions ndots:1\n",
    ),
    (
        "/etc/hosts",
        "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n",
    ),
];
/// The capabilities that the agent needs in a container to run steps as another user, clean up
/// after them, and serve DNS. Steps have no capabilities.
const AGENT_CAPABILITIES: [&str; 7] = [
    "SETUID",
    "SETGID",
    "KILL",
    "CHOWN",
    "FOWNER",
    "DAC_OVERRIDE",
    "NET_BIND_SERVICE",
];

/// The store and the settings that every engine needs.
#[derive(Clone)]
pub struct EngineContext {
    pub store: Store,
    pub lock: Arc<Lock>,
    pub limits: Limits,
    pub offline: bool,
    pub events: Events,
}

/// An image that an engine has built.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Image {
    /// The engine's name for the image. It changes when the contents change.
    pub name: String,
    pub platform: Platform,
    /// The variables that the image sets, which steps inherit.
    pub env: Vec<(String, String)>,
    /// The registry's digest of the base, if one was pulled.
    pub base_digest: Option<String>,
}

/// How much of an image to check for changes. An image may have thousands of files.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CheckDepth {
    /// Only the large files.
    Quick,
    /// Every file.
    Thorough,
}

/// The agent's standard input and output, and the way to remove its worker.
pub struct Pipe {
    pub from_agent: Pin<Box<dyn AsyncRead + Send>>,
    pub to_agent: Pin<Box<dyn AsyncWrite + Send>>,
    /// Removes the worker, and completes when it is gone. It also ends when the pipe closes.
    pub remove: BoxFuture<'static, ()>,
    /// The name of the worker's container, on an engine whose services join that container.
    pub container: Option<String>,
}

/// Builds images, and starts workers and services.
#[async_trait]
pub trait Engine: Send + Sync {
    fn kind(&self) -> EngineKind;

    fn context(&self) -> &EngineContext;

    /// The engine and its version, for `doctor`.
    fn describe(&self) -> String;

    /// The processor that it runs without emulation.
    fn platform(&self) -> Platform;

    /// How many processors the workers share, if they do not run on this machine's own.
    async fn processors(&self) -> Option<NonZero<usize>> {
        None
    }

    /// Whether a worker serves one cell after another. If not, each cell gets a new one.
    fn reuses_workers(&self) -> bool {
        true
    }

    /// Builds `recipe`, unless it was built before.
    async fn image(&self, recipe: &Recipe) -> Result<Image>;

    /// Starts the agent in `image`, with the folders that [`protocol`] names and with no network.
    /// `blobs` are the first cell's binaries; any that the engine does not mount are sent through
    /// the pipe later. A slow start gives up and cleans up when `cancel` is cancelled.
    async fn start(
        &self,
        image: &Image,
        blobs: &[Blob],
        cancel: &CancellationToken,
    ) -> Result<Pipe>;

    /// Whether [`Self::start_service`] can work. The runner asks before it builds a service's image.
    fn runs_services(&self) -> bool {
        false
    }

    /// The command line that `image` runs when it is given `arguments`, if the engine knows it. A
    /// service can then run in a worker of its own.
    async fn command_line(&self, _image: &Image, _arguments: &[String]) -> Option<Vec<String>> {
        None
    }

    /// Starts a server in the network and process namespaces of `worker`, which may be in the
    /// middle of a cell. It does not wait for the server to be ready.
    async fn start_service(
        &self,
        _worker: &Worker,
        _spec: &ServiceSpec,
    ) -> Result<Arc<dyn RunningService>> {
        anyhow::bail!("the {} engine cannot start services", self.kind())
    }

    /// How many processes the kernel has killed because the machine ran out of memory, on an
    /// engine whose workers share that memory with tfrepro.
    fn memory_shortages(&self) -> Option<u64> {
        None
    }

    /// Whether `image` is still as it was built. A daemon or a cluster protects its images itself.
    async fn is_intact(&self, _image: &Image, _depth: CheckDepth) -> bool {
        true
    }

    /// Removes what the engine made for this run, after its last worker.
    async fn close(&self) {}
}
